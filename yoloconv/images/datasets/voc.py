"""Pascal VOC's XML, a file for each image."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree import ElementTree

from yoloconv.darknet.written_paths import find_written
from yoloconv.errors import LabelError, first_line
from yoloconv.files import is_file, read_lines, read_text
from yoloconv.images.datasets.pixel_boxes import Labelled, PixelBox, checked_corners, stated_size
from yoloconv.images.items import Source
from yoloconv.images.sources import find_sources

_XML_BYTES = 2**22
_LIST_BYTES = 2**26


def images_of_split(listing: Path) -> list[Source]:
    """`listing` is a file such as ImageSets/Main/val.txt."""
    found = find_sources(listing.absolute().parents[2] / "JPEGImages", videos=False)
    by_stem = {os.path.splitext(source.name)[0]: source for source in found}  # noqa: PTH122
    lines = filter(None, map(str.strip, read_lines(listing, LabelError, _LIST_BYTES)))
    # The list of one class has 1, 0 or -1 after each stem.
    stems = [line if line in by_stem else re.sub(r"\s+(-?1|0)$", "", line) for line in lines]
    missing = [stem for stem in stems if stem not in by_stem]
    if missing:
        raise LabelError(f"{listing} lists {missing[0][:80]!r}, which has no image in JPEGImages.", "Correct the list.")
    if not stems:
        raise LabelError(f"{listing} lists no images.", "Give another split.")
    return [by_stem[stem] for stem in dict.fromkeys(stems)]


def images_named_in(files: Sequence[Path]) -> Iterator[Source]:
    """For XML files that lie apart from their images."""
    for file in files:
        (path,) = find_written([_root(file).findtext("path") or ""], file)
        if not is_file(path):
            raise LabelError(
                f"{file}: its image was not found.", "Give the folder of images, and this one with --labels."
            )
        yield Source(str(path), os.path.realpath(path), file.name)


def _root(path: Path) -> ElementTree.Element:
    text = read_text(path, LabelError, _XML_BYTES)
    if "<!ENTITY" in text:
        raise LabelError(
            f"{path} declares entities, which a label file never needs, and which can fill the memory.", "Remove them."
        )
    try:
        root = ElementTree.fromstring(text.lstrip("\ufeff \t\r\n"))
    except (ElementTree.ParseError, ValueError) as cause:
        raise LabelError(f"{path} is not valid XML ({first_line(cause)}).", "Save it again.") from None
    for element in (root, *root, *root.iterfind("*/*"), *root.iterfind("*/*/*")):
        element.tag = element.tag.rpartition("}")[2]
    if root.tag != "annotation" or root.find("*/*/*/*/*") is not None or root.find("*//object") is not None:
        raise LabelError(
            f"{path} is not in Pascal VOC's form, an <annotation> with an <object> for each box.",
            "Export the labels again.",
        )
    return root


def read(path: Path) -> Labelled:
    root = _root(path)
    boxes = []
    try:
        width, height = (float(root.findtext(f"size/{side}") or 0) for side in ("width", "height"))
        for entry in root.iterfind("object"):
            if not (name := (entry.findtext("name") or "").strip()):
                raise ValueError("an object has no name")
            corners = [float(entry.findtext(f"bndbox/{key}") or "") for key in ("xmin", "ymin", "xmax", "ymax")]
            is_difficult = (entry.findtext("difficult") or "").strip().lower() in ("1", "true")
            boxes.append(PixelBox(name, checked_corners(corners), str(path), difficult=is_difficult))
    except ValueError as cause:
        raise LabelError(
            f"{path} has a missing or bad value ({first_line(cause)}).",
            "Give each object a name and a bndbox in pixels.",
        ) from None
    return Labelled(path.name, stated_size(width, height), boxes)
