"""Read ground truth from COCO JSON."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from yoloconv.errors import LabelError, first_line
from yoloconv.files import decode_syntax, read_bytes, read_json
from yoloconv.images.datasets.pixel_boxes import Labelled, Listing, PixelBox, checked_corners

_JSON_BYTES = 2**32


def recognises(path: Path) -> bool:
    """Whether the file starts like COCO JSON, with one of its three lists or its usual preamble."""
    start = decode_syntax(read_bytes(path, LabelError, 2**16))
    return start.lstrip().startswith("{") and bool(re.search(r'"(images|annotations|licenses)"\s*:\s*\[', start))


def read(path: Path) -> Listing:
    stored = read_json(path, LabelError, _JSON_BYTES)
    place = "the top level"
    try:
        for part in ("images", "categories"):
            _check_ids(stored[part], part, path)
        categories = _classes_among(stored["categories"], stored["annotations"])
        class_ids = {entry["id"]: number for number, entry in enumerate(categories)}
        names = tuple(str(entry["name"]).strip() for entry in categories)
        place = "the list of images"
        images = {entry["id"]: _image(entry) for entry in stored["images"]}
        for number, annotation in enumerate(stored["annotations"]):
            place = f"annotation {number}"
            left, top, width, height = map(float, annotation["bbox"])
            corners = checked_corners([left, top, left + width, top + height])
            is_crowd = bool(int(annotation.get("iscrowd") or 0))
            box = PixelBox(class_ids[annotation["category_id"]], corners, f"{path}: {place}", is_crowd)
            images[annotation["image_id"]].boxes.append(box)
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError, OverflowError) as cause:
        raise LabelError(
            f"{path} is not COCO ground truth: {place} has a missing or bad value ({first_line(cause)}).",
            "Give it images (id, file_name, width, height), categories, and annotations (image_id, category_id, bbox).",
        ) from None
    return Listing(list(images.values()), names)


def _image(entry: dict[str, Any]) -> Labelled:
    size_wh = float(entry["width"]), float(entry["height"])
    if not all(0 < side < math.inf for side in size_wh):
        raise ValueError(f"the size {size_wh}")
    return Labelled(str(entry["file_name"]), size_wh)


def _classes_among(categories: list[dict[str, Any]], annotations: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The real classes, in order. Roboflow's category 0 is the project, and some tools' is the background."""
    ordered = sorted(categories, key=lambda entry: (len(str(entry["id"])), entry["id"]))
    if len(ordered) < 2 or ordered[0]["id"] != 0 or any(entry.get("category_id") == 0 for entry in annotations):
        return ordered
    name = str(ordered[0]["name"])
    is_parent = any(entry.get("supercategory") == name for entry in ordered[1:])
    return ordered[1:] if is_parent or name.strip("_ ").lower() in ("", "background") else ordered


def _check_ids(entries: Iterable[dict[str, Any]], part: str, path: Path) -> None:
    for key, count in Counter(entry["id"] for entry in entries).most_common(1):
        if count > 1:
            raise LabelError(
                f"{path}: {count} of its {part} have the id {key!r}, so an annotation could mean any of them. Were "
                "two files joined?",
                "Give each an id of its own.",
            )
