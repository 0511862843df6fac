"""keras-yolo3's annotation text: on each line an image, and then x0,y0,x1,y1,class for each object."""

import re
from pathlib import Path

from yoloconv.errors import LabelError
from yoloconv.files import decode_syntax, read_bytes, read_lines
from yoloconv.images.datasets.pixel_boxes import Labelled, Listing, PixelBox, checked_corners

_TEXT_BYTES = 2**30
_BOX = r"\s[-\d.]+(?:,[-\d.]*){3,}"


def recognises(path: Path) -> bool:
    return bool(re.search(rf"\.[a-zA-Z]\w+\s*{_BOX}", decode_syntax(read_bytes(path, LabelError, 2**18))))


def read(path: Path) -> Listing:
    images = []
    for number, line in enumerate(read_lines(path, LabelError, _TEXT_BYTES), 1):
        first = re.search(_BOX, line)
        start = first.start() if first else len(line)
        if name := line[:start].strip():
            boxes = [_box(word, f"{path}:{number}") for word in line[start:].split()]
            images.append(Labelled(name, None, boxes, "stored"))  # that port ignores the EXIF rotation
    return Listing(images)


def _box(word: str, where: str) -> PixelBox:
    *corners, class_id = word.split(",")
    try:
        return PixelBox(int(class_id.removesuffix(".0")), checked_corners(list(map(float, corners))), where)
    except ValueError:
        raise LabelError(
            f"{where}: {word[:80]!r} is not x0,y0,x1,y1,class with the corners in pixels.", "Correct that line."
        ) from None
