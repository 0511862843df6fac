"""LabelMe's and AnyLabeling's JSON, a file for each picture."""

import json
import math
from pathlib import Path
from typing import Any

from yoloconv.datasets.pixels import Labelled, PixelBox, checked_corners, stated_size
from yoloconv.errors import LabelError, first_line, inform
from yoloconv.files import read_text

_JSON_BYTES = 2**27  # it may hold the picture too
_WITHOUT_AREA = ("point", "points", "line", "linestrip")


def read(path: Path) -> Labelled:
    try:
        stored = json.loads(read_text(path, LabelError, _JSON_BYTES))
        size_wh = stated_size(float(stored.get("imageWidth") or 0), float(stored.get("imageHeight") or 0))
        boxes = [_box(shape, path) for shape in stored["shapes"] if shape.get("shape_type") not in _WITHOUT_AREA]
    except json.JSONDecodeError as cause:
        raise LabelError(f"{path}:{cause.lineno}: is not valid JSON ({cause.msg}). Save it again.") from None
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError, OverflowError) as cause:
        raise LabelError(
            f"{path}: is not in LabelMe's form, or has a bad value ({first_line(cause)}). It needs shapes, each with a "
            "label and points."
        ) from None
    if len(boxes) < len(stored["shapes"]):
        inform("The labels have points or lines, which are left out.")
    return Labelled(path.name, size_wh, boxes)


def _box(shape: dict[str, Any], path: Path) -> PixelBox:
    points = [(float(x), float(y)) for x, y in shape["points"]]
    if len(points) < 2 or not all(math.isfinite(x + y) for x, y in points):
        raise ValueError(f"the points {shape['points']}")
    if shape.get("shape_type") == "circle":  # its centre, and a point on its edge
        x, y = points[0]
        radius = math.dist(*points)
        points = [(x - radius, y - radius), (x + radius, y + radius)]
    xs, ys = zip(*points, strict=True)
    if not isinstance(shape["label"], str | int) or not (name := str(shape["label"]).strip()):
        raise ValueError("a shape has no label")
    corners = checked_corners([min(xs), min(ys), max(xs), max(ys)])
    return PixelBox(name, corners, str(path), difficult=shape.get("difficult") is True)
