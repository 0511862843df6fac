"""keras-yolo3's annotation text: on each line a picture, and then x0,y0,x1,y1,class for each object."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from yoloconv.darknet.written_paths import find_written
from yoloconv.datasets.pixels import Labelled, from_corners, stored_size, upright
from yoloconv.datasets.truths import Dataset, Truth, Truths
from yoloconv.errors import LabelError
from yoloconv.files import decode_syntax, is_file, read_bytes, read_lines
from yoloconv.sources.items import Source

_TEXT_BYTES = 2**30
_BOX = r"\s[-\d.]+(?:,[-\d.]*){3,}"


def is_annotation_text(path: Path) -> bool:
    return (
        path.suffix.lower() == ".txt"
        and path.is_file()
        and bool(re.search(_BOX, decode_syntax(read_bytes(path, LabelError, 2**20))))
    )


def read_keras(path: Path, classes: int, whose: str) -> Dataset:
    entries: dict[str, list[tuple[int, str]]] = {}  # a picture may have several lines
    for number, line in enumerate(read_lines(path, LabelError, _TEXT_BYTES), 1):
        first = re.search(_BOX, line)
        start = first.start() if first else len(line)
        if name := line[:start].strip():
            entries.setdefault(name, []).extend((number, word) for word in line[start:].split())
    sources = []
    for name, file in zip(entries, find_written(list(entries), path), strict=True):
        if not is_file(file):
            raise LabelError(
                f"{path}: its picture {name[:200]!r} was not found. Correct the paths, or move the file beside them."
            )
        sources.append(Source(str(file), os.path.realpath(file), name))

    def truths(source: Source, size_wh: tuple[int, int]) -> Iterator[Truth]:
        for number, word in entries[source.name]:
            try:
                *corners, class_id = map(float, word.split(","))
                box = from_corners(corners, size_wh)
            except ValueError:
                raise LabelError(
                    f"{path}:{number}: {word[:80]!r} is not x0,y0,x1,y1,class with the corners in pixels."
                ) from None
            if not class_id.is_integer() or not 0 <= class_id < classes:
                raise LabelError(
                    f"{path}:{number}: has class {class_id:g}, but {whose} classes are 0 to {classes - 1}."
                )
            yield Truth(int(class_id), box)

    sized = ((source, stored_size(source)) for source in sources)  # that port ignores the EXIF rotation
    return Dataset(
        sources, Truths(upright(Labelled(s.name, size, list(truths(s, size))), s, path) for s, size in sized)
    )
