"""The report's worst images. Each box has a number, by which it is found in the list below its image."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from yoloconv.commands.eval.figures import BadImage
from yoloconv.errors import ImageError, warn
from yoloconv.html_page import data_address
from yoloconv.images.image_files import read_image
from yoloconv.tensors import Array

_SIDE = 720  # also for a small image, so that all lettering has one size
_TAG_HEIGHT = 24
_DIGIT_WIDTH = 12
# Around a corner, in tags, the nearest first.
_STEPS = np.array(sorted(np.ndindex(21, 21), key=lambda step: np.hypot(step[0] - 10.1, step[1] - 10.2))) - 10
_KINDS = ("missed", "false", "found")


def drawn(worst: Sequence[BadImage]) -> Iterator[dict[str, Any]]:
    for image in worst:
        try:
            pixels = read_image(Path(image.path), 3, image.size_wh[0] * image.size_wh[1])
        except ImageError as error:
            warn(f"{error.problem} It is left out of the report.", error.help)
            continue
        scale = _SIDE / max(image.size_wh)
        width, height = (max(round(side * scale), 1) for side in image.size_wh)
        small = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA) if scale < 1 else pixels
        data = cv2.imencode(".jpg", small[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 78])[1]
        corners_xyxy = np.reshape([box[3] for box in image.boxes], (-1, 4)) * scale
        sizes_wh = corners_xyxy[:, 2:] - corners_xyxy[:, :2]
        taken = np.hstack([corners_xyxy[:, :2], sizes_wh])[
            sizes_wh.max(axis=1) < 2 * _TAG_HEIGHT
        ]  # a tag would hide those
        boxes = []
        for number, (kind, name, score, corners) in enumerate(sorted(image.boxes, key=_place_in_list), 1):
            x0, y0, x1, y1 = (round(value * scale, 1) for value in corners)
            tag = _tag_for((x0, y0, x1, y1), _DIGIT_WIDTH * len(str(number)) + 6, (width, height), taken)
            taken = np.vstack([taken, tag])
            sides = (round(abs(x1 - x0), 1), round(abs(y1 - y0), 1))
            text = name if score is None else f"{name} {score:.2f}"
            area = sides[0] * sides[1]
            boxes.append(
                {"number": number, "kind": kind, "text": text, "xywh": (x0, y0, *sides), "area": area, "tag": tag}
            )
        yield {
            "path": image.path,
            "size": (width, height),
            "address": data_address(data.tobytes(), "image/jpeg"),
            "counts": image.counts,
            "boxes": boxes,
        }


def _place_in_list(box: tuple[str, str, float | None, tuple[float, ...]]) -> tuple[int, float]:
    return _KINDS.index(box[0]), box[3][0]


def _tag_for(box: tuple[float, ...], width: int, image_wh: tuple[int, int], taken: Array) -> list[float]:
    """Left, top, width and height of the free place that is nearest to the box's top left corner."""
    x0, y0, *_ = box
    size = np.array([width, _TAG_HEIGHT])
    places = (_STEPS * (size + 1) + (x0, y0 - _TAG_HEIGHT)).clip(0, np.maximum(image_wh - size, 0))
    apart = (places[:, None] >= taken[:, :2] + taken[:, 2:]) | (places[:, None] + size <= taken[:, :2])
    return [*places[apart.any(axis=2).all(axis=1).argmax()].round(1).tolist(), width, _TAG_HEIGHT]
