"""The usual mistakes of a program that runs a YOLO model. Each is a row, with the ways in which people make it."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import cv2
import numpy as np
from PIL import Image

from yoloconv.boxes.geometry import centres, corners
from yoloconv.boxes.thresholds import Thresholds
from yoloconv.choices import ResizeMode
from yoloconv.commands.compare.program import Program
from yoloconv.images.resize import Placement
from yoloconv.options.values import SizeWH
from yoloconv.tensors import Array

Variant = Mapping[str, Any]  # the fields of a `Program` that it changes


@dataclass(frozen=True)
class Mistake:
    cause: str  # it may name fields of the way, in braces
    remedy: str
    variants: tuple[Variant, ...]
    only_for: ResizeMode | None = None  # the model's own mode


def _by_opencv(image: Array, size_wh: SizeWH) -> Array:
    return np.asarray(cv2.resize(image, size_wh))


def _by_opencv_in_floats(image: Array, size_wh: SizeWH) -> Array:
    return _by_opencv(image.astype(np.float32), size_wh)


def _by_pillow(method: Image.Resampling) -> Variant:
    return {"resize": lambda image, size_wh: np.asarray(Image.fromarray(image).resize(size_wh, method))}


def _at_whole_pixels(placement: Placement, input_wh: SizeWH) -> Placement:
    return replace(placement, offset_xy=(int(placement.offset_xy[0]), int(placement.offset_xy[1])))


def _classes_alone(rows: Array, threshold: float) -> Array:
    return rows[:, 5:]


def _classes_of_likely_rows(rows: Array, threshold: float) -> Array:
    return np.asarray(rows[:, 5:] * (rows[:, 4:5] > threshold))


def _objectness_alone(rows: Array, threshold: float) -> Array:
    return np.asarray(rows[:, 4:5] * (rows[:, 5:] == rows[:, 5:].max(axis=1, keepdims=True)))


def _cut_as_in_tutorials(boxes_cxcywh: Array) -> Array:
    """`int` is applied to the centre and the size, and then to the corner that they give."""
    return _cut_corner_and_size(np.trunc(boxes_cxcywh))


def _cut_corner_and_size(boxes_cxcywh: Array) -> Array:
    sizes_wh = np.trunc(boxes_cxcywh[:, 2:])
    corners_xy = np.trunc(corners(boxes_cxcywh)[:, :2])
    return np.hstack([corners_xy + sizes_wh / 2, sizes_wh])


def _box_ways(*changes: Any) -> tuple[Variant, ...]:
    """A program may clip its boxes before it goes wrong."""
    clipping = (lambda boxes, size, change=change: change(boxes.clip(0, size * 2), size) for change in changes)
    return tuple({"boxes": change} for change in (*changes, *clipping))


def _swapped(boxes: Array, size_wh: SizeWH) -> Array:
    return boxes[:, [1, 0, 3, 2]]


def _swapped_as_fractions(boxes: Array, size_wh: SizeWH) -> Array:
    return np.asarray(_swapped(boxes / (size_wh * 2), size_wh) * (size_wh * 2))


def _as_centres(boxes: Array, size_wh: SizeWH) -> Array:
    return centres(boxes)


def _from_the_centre(boxes: Array, size_wh: SizeWH) -> Array:
    return np.asarray(boxes + np.tile(boxes[:, 2:] - boxes[:, :2], 2) / 2)


def _corners_as_centres(boxes: Array, size_wh: SizeWH) -> Array:
    return corners(boxes)


def _with_sizes(boxes: Array, size_wh: SizeWH) -> Array:
    return np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])


def _as_fractions(boxes: Array, size_wh: SizeWH) -> Array:
    return np.asarray(boxes / (size_wh * 2))


_LETTERBOXES = tuple(
    {"mode": "letterbox", "bars": bars, "rounds_size": rounds}
    for rounds, bars in product((False, True), (127.5, 114, 0))
)
_LIKE_THE_EXAMPLE = "Copy the resize that `yoloconv example` writes"

# Each of these needs another run of the model.
BEFORE_THE_MODEL = (
    Mistake(
        "it resizes with OpenCV, and the model was trained on Darknet's resize",
        f"{_LIKE_THE_EXAMPLE}, or accept the difference with --score-tolerance and --pixel-tolerance.",
        tuple(
            {"resize": resize, **rounding}
            for resize, rounding in product((_by_opencv, _by_opencv_in_floats), ({}, {"rounds_size": True}))
        ),
    ),
    Mistake(
        "it feeds BGR, and the model takes RGB",
        "Reverse the channels of the image, as in image[..., ::-1].",
        ({"colours": lambda image: image[..., ::-1]},),
    ),
    Mistake(
        "its input range is 255 times too small",
        "Do not divide the pixels by 255. `yoloconv inspect` shows the model's range.",
        ({"gain": 1 / 255},),
    ),
    Mistake("its input range is 255 times too large", "Divide the pixels by 255.", ({"gain": 255},)),
    Mistake(
        "it letterboxes the image, and the model expects it stretched",
        "Resize the image straight to the input's size, with no bars.",
        _LETTERBOXES,
        "stretch",
    ),
    Mistake(
        "it stretches the image, and the model expects it letterboxed",
        "Keep the image's proportions, and centre it between gray bars of 127.5.",
        ({"mode": "stretch"},),
        "letterbox",
    ),
    Mistake("it ignores the EXIF rotation", "Turn the image upright before you resize it.", ({"turns": False},)),
    Mistake("its bars have the value {bars}", "Fill them with 127.5.", ({"bars": 114}, {"bars": 0}), "letterbox"),
    Mistake(
        "it resizes with Pillow, and the model was trained on Darknet's resize",
        f"{_LIKE_THE_EXAMPLE}.",
        (_by_pillow(Image.Resampling.BILINEAR), _by_pillow(Image.Resampling.BICUBIC)),
    ),
)
AFTER_THE_MODEL = (
    Mistake(
        "it does not take the bars off the boxes",
        "Subtract the width of the bars, and then scale by the size of the image between them.",
        (
            {"placed": lambda placement, input_wh: Placement((0, 0), input_wh)},
            {"placed": lambda placement, input_wh: Placement((0, 0), placement.size_wh)},
        ),
    ),
    Mistake(
        "its scores lack the objectness",
        "Multiply each class probability by the objectness, which is the fifth value of a row.",
        ({"scores": _classes_of_likely_rows}, {"scores": _classes_alone}),
    ),
    Mistake(
        "its scores lack the class probability",
        "Multiply the fifth value of a row by the probability of each class.",
        ({"scores": _objectness_alone},),
    ),
    Mistake(
        "it has x and y swapped",
        "Check the order of a box's four values with `yoloconv inspect`.",
        _box_ways(_swapped, _swapped_as_fractions),
    ),
    Mistake(
        "it mixes up centres and corners",
        "A box is x0, y0, x1, y1. From a centre and a size, x0 is x - width / 2.",
        _box_ways(_as_centres, _from_the_centre, _corners_as_centres),
    ),
    Mistake("it prints a box's width and height", "Print x0, y0, x1, y1.", _box_ways(_with_sizes)),
    Mistake("it prints boxes as fractions", "Multiply them by the image's size.", _box_ways(_as_fractions)),
    Mistake(
        "it cuts its boxes to whole pixels",
        "Drop the int() around each centre, size and corner, or accept it with --pixel-tolerance 3.",
        ({"cut": _cut_as_in_tutorials}, {"cut": _cut_corner_and_size}),
    ),
    Mistake(
        "its class numbers are off by one",
        "Count the classes from 0, with no background class.",
        ({"class_shift": 1}, {"class_shift": -1}),
    ),
)
# It is named only where it is all that differs.
HALF_A_PIXEL = Mistake(
    "it takes whole pixels off the boxes for the bars, where Darknet takes half a pixel more",
    "That is no fault. Accept it with a larger --pixel-tolerance.",
    ({"placed": _at_whole_pixels},),
)


EMPTY_ROWS = Mistake(
    "it prints the empty rows of an output of fixed length", "Print only the rows that score above the threshold.", ()
)
OTHER_SIZE = Mistake(
    "it runs the model at {size}x{size}", "Feed the model at its own size, or give the program's size with --size.", ()
)


def in_choosing(right: Program, lowest_score: float) -> Iterator[Mistake]:
    """Mistakes in thresholds and NMS, which change no box. `lowest_score` is the lowest that the program printed."""
    guesses = (math.floor(lowest_score * steps) / steps for steps in (10, 20, 100, 1000))
    thresholds = [value for value in dict.fromkeys(guesses) if Thresholds(value) != right.thresholds]
    yield Mistake(
        "its score threshold is about {thresholds.default:g}",
        f"Use {right.thresholds.default:g} in it, or give its threshold to compare with --threshold.",
        tuple({"thresholds": Thresholds(value)} for value in thresholds),
    )
    ious = (0.5, 0.4, 0.3, 0.6, 0.7, 0.2, 0.45, 0.35, 0.55, 0.65, 0.25, 0.75, 0.8, 0.1, 0.15, 0.9)
    yield Mistake(
        "its IoU threshold for suppression (NMS) is about {iou_threshold:g}",
        f"Use {right.iou_threshold:g} in it, or give its value to compare with --iou.",
        tuple({"iou_threshold": value} for value in ious if value != right.iou_threshold),
    )
    yield Mistake("it has no suppression (NMS)", "Copy that of `yoloconv example`.", ({"iou_threshold": 1},))
    if not right.agnostic:
        yield Mistake("it suppresses boxes across classes", "Run NMS for each class apart.", ({"agnostic": True},))
    yield Mistake(
        "it keeps only the best class of each box",
        "Report a box for every class that scores above the threshold, as Darknet does.",
        ({"best_class_only": True},),
    )
    if right.nms_kind != "default":
        yield Mistake(
            f"it suppresses by plain overlap, and the model's cfg asks for {right.nms_kind}",
            "Copy the overlap function of `yoloconv example`, or give --nms-kind default to compare.",
            ({"nms_kind": "default"},),
        )
