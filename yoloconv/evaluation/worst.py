"""The report's worst pictures. Each box has a number, by which it is found in the list below its picture."""

import base64
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from yoloconv.contract.tensors import Array
from yoloconv.errors import ImageError, warn
from yoloconv.evaluation.figures import BadPicture
from yoloconv.pictures.reading import read_image

_SIDE = 720  # also for a small picture, so that all lettering has one size
_TAG_HEIGHT = 24
_DIGIT_WIDTH = 12
# Around a corner, in tags, the nearest first.
_STEPS = np.array(sorted(np.ndindex(21, 21), key=lambda step: np.hypot(step[0] - 10.1, step[1] - 10.2))) - 10
_KINDS = ("missed", "false", "found")


def drawn(worst: Sequence[BadPicture]) -> Iterator[dict[str, Any]]:
    for picture in worst:
        try:
            pixels = read_image(Path(picture.path), 3, picture.size_wh[0] * picture.size_wh[1])
        except ImageError as error:
            warn(f"Check this file, which is left out of the report. {error}")
            continue
        scale = _SIDE / max(picture.size_wh)
        width, height = (max(round(side * scale), 1) for side in picture.size_wh)
        small = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA) if scale < 1 else pixels
        data = cv2.imencode(".jpg", small[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 78])[1]
        corners_xyxy = np.reshape([box[3] for box in picture.boxes], (-1, 4)) * scale
        sizes_wh = corners_xyxy[:, 2:] - corners_xyxy[:, :2]
        taken = np.hstack([corners_xyxy[:, :2], sizes_wh])[
            sizes_wh.max(axis=1) < 2 * _TAG_HEIGHT
        ]  # a tag would hide those
        boxes = []
        for number, (kind, name, score, corners) in enumerate(sorted(picture.boxes, key=_place_in_list), 1):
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
            "path": picture.path,
            "size": (width, height),
            "address": f"data:image/jpeg;base64,{base64.b64encode(data.tobytes()).decode()}",
            "counts": picture.counts,
            "boxes": boxes,
        }


def _place_in_list(box: tuple[str, str, float | None, tuple[float, ...]]) -> tuple[int, float]:
    return _KINDS.index(box[0]), box[3][0]


def _tag_for(box: tuple[float, ...], width: int, picture_wh: tuple[int, int], taken: Array) -> list[float]:
    """Left, top, width and height of the free place that is nearest to the box's top left corner."""
    x0, y0, *_ = box
    size = np.array([width, _TAG_HEIGHT])
    places = (_STEPS * (size + 1) + (x0, y0 - _TAG_HEIGHT)).clip(0, np.maximum(picture_wh - size, 0))
    apart = (places[:, None] >= taken[:, :2] + taken[:, 2:]) | (places[:, None] + size <= taken[:, :2])
    return [*places[apart.any(axis=2).all(axis=1).argmax()].round(1).tolist(), width, _TAG_HEIGHT]
