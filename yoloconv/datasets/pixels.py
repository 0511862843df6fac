"""Boxes that were labelled in pixels, on a picture that may have been turned or resized since."""

import math
from dataclasses import dataclass
from pathlib import Path

from yoloconv.datasets.truths import Truth
from yoloconv.errors import LabelError, warn
from yoloconv.pictures.exif import TURNS
from yoloconv.pictures.reading import read_geometry
from yoloconv.sources.items import Source


@dataclass(frozen=True)
class Labelled:
    file_name: str
    size_wh: tuple[float, float]  # as the labels give it
    truths: list[Truth]  # in fractions of that


def stored_size(source: Source) -> tuple[int, int]:
    """Before any EXIF rotation. An unreadable picture is reported when it is its turn."""
    size_wh, orientation = read_geometry(Path(source.path)) or ((1, 1), 1)
    return size_wh[::-1] if orientation >= 5 else size_wh


def from_corners(corners: list[float], size_wh: tuple[float, float]) -> tuple[float, ...]:
    x0, y0, x1, y1 = corners
    if not all(map(math.isfinite, corners)) or x1 < x0 or y1 < y0:
        raise ValueError(f"{corners} are not the left, top, right and bottom of a box")
    if 0 < max(corners) <= 1 < min(size_wh) and any(value % 1 for value in corners):
        raise ValueError(f"{corners} are fractions, where pixels are expected")
    return x0 / size_wh[0], y0 / size_wh[1], (x1 - x0) / size_wh[0], (y1 - y0) / size_wh[1]


def upright(image: Labelled, source: Source, path: Path) -> list[Truth]:
    """Some labelling tools ignore the EXIF rotation, which shows in the size that they record."""
    geometry = read_geometry(Path(source.path))
    if geometry is None:
        return image.truths
    (width, height), orientation = geometry
    stated_w, stated_h = image.size_wh
    if (stated_w, stated_h) == (width, height):
        if orientation in TURNS and (orientation < 5 or width == height) and image.truths:
            warn(f"{source.path}: has an EXIF rotation, and its boxes in {path} are taken to be upright.")
        return image.truths
    if orientation >= 5 and math.isclose(stated_w * width, stated_h * height, rel_tol=0.01):
        warn(f"{source.path}: was labelled in {path} without its EXIF rotation, so its boxes are turned with it.")
        return [truth._replace(box_xywh=_turned(truth.box_xywh, orientation)) for truth in image.truths]
    if (stated_h, stated_w) == (width, height):
        raise LabelError(
            f"{path}: gives {image.file_name!r} as {stated_w:g}x{stated_h:g}, but {source.path} is {width}x{height} "
            "and has no EXIF rotation. Was it turned, or are the two numbers exchanged? Correct one of them."
        )
    warn(f"{source.path}: has another size than {path} gives. Its boxes are scaled, as for a resized copy.")
    return image.truths


def _turned(box_xywh: tuple[float, ...], orientation: int) -> tuple[float, ...]:
    exchange, rows, columns = TURNS[orientation]
    x, y, width, height = (box_xywh[index] for index in ((1, 0, 3, 2) if exchange else range(4)))
    return 1 - x - width if columns else x, 1 - y - height if rows else y, width, height
