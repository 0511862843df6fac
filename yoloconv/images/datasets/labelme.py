"""LabelMe's and AnyLabeling's JSON, a file for each image."""

import math
from pathlib import Path
from typing import Any

from yoloconv.errors import LabelError, first_line, inform
from yoloconv.files import read_json
from yoloconv.images.datasets.pixel_boxes import Labelled, PixelBox, checked_corners, stated_size

_JSON_BYTES = 2**27  # it may hold the image too
_WITHOUT_AREA = ("point", "points", "line", "linestrip")


def read(path: Path) -> Labelled:
    stored = read_json(path, LabelError, _JSON_BYTES)
    try:
        size_wh = stated_size(float(stored.get("imageWidth") or 0), float(stored.get("imageHeight") or 0))
        shapes = [shape for shape in stored["shapes"] if shape.get("shape_type") not in _WITHOUT_AREA]
        boxes = _objects(shapes, path)
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError, OverflowError) as cause:
        raise LabelError(
            f"{path} is not in LabelMe's form, or has a bad value ({first_line(cause)}).",
            "Give it shapes, each with a label and points.",
        ) from None
    if len(shapes) < len(stored["shapes"]):
        inform("The labels have points or lines, which are left out.")
    return Labelled(path.name, size_wh, boxes)


def _objects(shapes: list[dict[str, Any]], path: Path) -> list[PixelBox]:
    """Shapes with one label and one `group_id` are the visible parts of one object."""
    objects: dict[object, PixelBox] = {}
    for number, shape in enumerate(shapes):
        box = _box(shape, path)
        key = number if shape.get("group_id") is None else (box.label, shape["group_id"])
        if key in objects:
            x0s, y0s, x1s, y1s = zip(box.corners, objects[key].corners, strict=True)
            box = box._replace(corners=(min(x0s), min(y0s), max(x1s), max(y1s)))
        objects[key] = box
    return list(objects.values())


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
