"""Seeded scenes of drawn shapes among clutter, with their labels."""

import string
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

CLASSES = ("circle", "square", "triangle", "star", "cross", "moon")
# Separate random streams, so that no sample or test scene is ever a training scene.
TRAINING, SAMPLES, TESTING = 0, 1, 2

Points = NDArray[np.float64]
Pixels = NDArray[np.uint8]


@dataclass(frozen=True)
class Scene:
    image_rgb: Pixels
    class_ids: NDArray[np.int64]
    boxes_xyxy: Points


def make_scene(stream: int, number: int, side: int = 416) -> Scene:
    random = np.random.default_rng([stream, number])
    image = _background(random, side)
    area = (side / 416) ** 2
    _scribble(random, image, int(random.integers(15, 45) * area))
    class_ids: list[int] = []
    boxes: list[Points] = []
    wanted = random.integers(3, 9)
    for _ in range(30):
        class_id = int(random.integers(len(CLASSES)))
        points = _place(random, _outline(CLASSES[class_id]), side)
        box = np.concatenate([points.min(0), points.max(0)])
        if len(boxes) < wanted and all(_overlap(box, other) < 0.12 for other in boxes):
            _paint(random, image, points)
            class_ids.append(class_id)
            boxes.append(box)
    _scribble(random, image, int(random.integers(2, 8) * area), thickest=2)
    blurred = cv2.GaussianBlur(image, (3, 3), random.uniform(0.2, 1.0))
    noisy = blurred + random.standard_normal(image.shape, np.float32) * np.float32(random.uniform(0, 7))
    return Scene(noisy.clip(0, 255).astype(np.uint8), np.array(class_ids), np.array(boxes))


def _ring(angles: Points, radii: Points | float = 1.0) -> Points:
    return np.stack([np.cos(angles) * radii, np.sin(angles) * radii], axis=1)


def _outline(name: str) -> Points:
    """A polygon of about unit radius."""
    if name == "star":
        return _ring(np.arange(10) * np.pi / 5, np.tile([1.0, 0.42], 5))
    if name == "cross":
        arm = np.array([1 - 0.3j, 1 + 0.3j, 0.3 + 0.3j])
        corners = np.concatenate([arm * 1j**turn for turn in range(4)])
        return np.stack([corners.real, corners.imag], axis=1)
    if name == "moon":
        outer = _ring(np.linspace(np.pi / 3, 5 * np.pi / 3, 24))
        inner = _ring(np.linspace(1.5 * np.pi, 0.5 * np.pi, 18), np.sin(np.pi / 3)) + np.array([0.5, 0])
        return np.concatenate([outer, inner])
    corner_count = {"circle": 48, "square": 4, "triangle": 3}[name]
    return _ring(np.arange(corner_count) * 2 * np.pi / corner_count)


def _place(random: np.random.Generator, outline: Points, side: int) -> Points:
    turn = random.uniform(0, 2 * np.pi)
    points = outline @ np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])
    points *= random.uniform(0.88, 1.12, 2)
    points -= points.min(0)
    points *= np.exp(random.uniform(np.log(28), np.log(165))) / points.max()
    return np.asarray(points + random.uniform(0, side - 1 - points.max(0)))


def _overlap(one: Points, other: Points) -> float:
    """The share of the smaller box that both cover."""
    common = (np.minimum(one[2:], other[2:]) - np.maximum(one[:2], other[:2])).clip(0).prod()
    return float(common / min((one[2:] - one[:2]).prod(), (other[2:] - other[:2]).prod()))


def _colour(random: np.random.Generator) -> list[int]:
    return [int(value) for value in random.integers(0, 256, 3)]


def _background(random: np.random.Generator, side: int) -> Pixels:
    def clouds(cells: int, spread: float) -> NDArray[np.float32]:
        coarse = random.normal(0, spread, (cells, cells, 3)).astype(np.float32)
        return np.asarray(cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC), np.float32)

    base = np.float32(random.uniform(50, 205)) + clouds(3, 28) + clouds(side // 16, random.uniform(2, 12))
    return np.asarray(base.clip(0, 255), np.uint8)


def _paint(random: np.random.Generator, image: Pixels, points: Points) -> None:
    x, y = points.mean(0).astype(int)
    behind = image[max(y - 8, 0) : y + 8, max(x - 8, 0) : x + 8].mean((0, 1))
    colour = _colour(random)
    while np.abs(colour - behind).sum() < 150:
        colour = _colour(random)
    polygon = [np.round(points * 16).astype(np.int32)]
    cv2.fillPoly(image, polygon, colour, cv2.LINE_AA, shift=4)
    if random.random() < 0.4:
        cv2.polylines(image, polygon, True, _colour(random), 2, cv2.LINE_AA, shift=4)


def _scribble(random: np.random.Generator, image: Pixels, count: int, thickest: int = 4) -> None:
    for _ in range(count):
        x, y = (int(value) for value in random.integers(0, len(image), 2))
        colour, thickness, kind = _colour(random), int(random.integers(1, thickest + 1)), random.random()
        if kind < 0.5:
            path = np.cumsum(random.normal(0, 35, (random.integers(2, 5), 2)), axis=0) + np.array([x, y])
            cv2.polylines(image, [path.astype(np.int32)], False, colour, thickness, cv2.LINE_AA)
        elif kind < 0.75:
            axes, turn = [int(value) for value in random.integers(10, 70, 2)], random.uniform(0, 360)
            cv2.ellipse(image, (x, y), axes, turn, 0, random.uniform(60, 200), colour, thickness, cv2.LINE_AA)
        else:
            word = "".join(random.choice(list(string.ascii_letters + string.digits), random.integers(2, 7)))
            cv2.putText(image, word, (x, y), cv2.FONT_HERSHEY_SIMPLEX, random.uniform(0.4, 0.9), colour, 1, cv2.LINE_AA)


def write_scenes(folder: Path, count: int, stream: int = TRAINING, brightness: float = 1) -> Path:
    """With YOLO labels beside them."""
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        scene = make_scene(stream, number)
        pixels = (scene.image_rgb[..., ::-1] * brightness).astype(np.uint8)
        cv2.imwrite(
            str(folder / f"scene-{number}.jpg"), pixels, [cv2.IMWRITE_JPEG_QUALITY, 88 if brightness == 1 else 100]
        )
        boxes = scene.boxes_xyxy
        fractions = np.hstack([(boxes[:, :2] + boxes[:, 2:] + 1) / 2, boxes[:, 2:] - boxes[:, :2] + 1]) / 416
        np.savetxt(folder / f"scene-{number}.txt", np.column_stack([scene.class_ids, fractions]), "%d" + " %.5f" * 4)
    return folder
