"""Pascal VOC's XML, a file for each picture."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree import ElementTree

from yoloconv.darknet.written_paths import find_written
from yoloconv.datasets.pixels import Labelled, from_corners, stored_size, upright
from yoloconv.datasets.truths import Dataset, Truth, Truths
from yoloconv.datasets.yolo import warn_of_unlabelled
from yoloconv.errors import LabelError, first_line
from yoloconv.files import is_file, read_lines, read_text
from yoloconv.progress import Progress, counted
from yoloconv.sources.finding import find_sources
from yoloconv.sources.items import Source

_XML_BYTES = 2**22
_LIST_BYTES = 2**26


def read_voc(
    sources: list[Source], files: Sequence[str | None], declared: Sequence[str], progress: Progress | None
) -> Dataset:
    """Its classes are those that are `declared`, and then those that it names, in alphabetical order."""
    warn_of_unlabelled(sources, files)
    numbers = {name: number for number, name in enumerate(dict.fromkeys(declared))}
    known = len(numbers)
    pairs = counted(zip(sources, files, strict=True), progress, "labels", len(files))
    truths = Truths(_objects(Path(file), source, numbers) if file else [] for source, file in pairs)
    names = (*list(numbers)[:known], *sorted(list(numbers)[known:]))
    places = {numbers[name]: place for place, name in enumerate(names)}
    return Dataset(sources, truths.renumbered(places), names, Path(next(filter(None, files))).parent)


def pictures_of_split(listing: Path) -> list[Source]:
    """`listing` is a file such as ImageSets/Main/val.txt."""
    found = find_sources(listing.absolute().parents[2] / "JPEGImages", videos=False)
    by_stem = {os.path.splitext(source.name)[0]: source for source in found}  # noqa: PTH122
    stems = [line.strip() for line in read_lines(listing, LabelError, _LIST_BYTES) if line.strip()]
    missing = [stem for stem in stems if stem not in by_stem]
    if missing:
        raise LabelError(f"{listing}: lists {missing[0][:80]!r}, which has no picture in JPEGImages. Correct the list.")
    if not stems:
        raise LabelError(f"{listing}: lists no pictures. Give another split.")
    return [by_stem[stem] for stem in dict.fromkeys(stems)]


def pictures_named_in(files: Sequence[Path]) -> Iterator[Source]:
    """For XML files that lie apart from their pictures."""
    for file in files:
        (path,) = find_written([_root(file).findtext("path") or ""], file)
        if not is_file(path):
            raise LabelError(
                f"{file}: its picture was not found. Give the folder of pictures, and this one with --labels."
            )
        yield Source(str(path), os.path.realpath(path), file.name)


def _root(path: Path) -> ElementTree.Element:
    text = read_text(path, LabelError, _XML_BYTES)
    if "<!ENTITY" in text:
        raise LabelError(
            f"{path}: declares entities, which a label file never needs, and which can fill the memory. Remove them."
        )
    try:
        root = ElementTree.fromstring(text.lstrip("\ufeff \t\r\n"))
    except (ElementTree.ParseError, ValueError) as cause:
        raise LabelError(f"{path}: is not valid XML ({first_line(cause)}). Save it again.") from None
    for element in (root, *root, *root.iterfind("*/*"), *root.iterfind("*/*/*")):
        element.tag = element.tag.rpartition("}")[2]
    if root.tag != "annotation" or root.find("*/*/*/*/*") is not None or root.find("*//object") is not None:
        raise LabelError(f"{path}: is not in Pascal VOC's form, an <annotation> with an <object> for each box.")
    return root


def _objects(path: Path, source: Source, numbers: dict[str, int]) -> list[Truth]:
    root = _root(path)
    truths = []
    try:
        width, height = (float(root.findtext(f"size/{side}") or 0) for side in ("width", "height"))
        size_wh = (width, height) if width > 0 and height > 0 else stored_size(source)
        for entry in root.iterfind("object"):
            if not (name := (entry.findtext("name") or "").strip()):
                raise ValueError("an object has no name")
            box = from_corners(
                [float(entry.findtext(f"bndbox/{key}") or "") for key in ("xmin", "ymin", "xmax", "ymax")], size_wh
            )
            is_difficult = (entry.findtext("difficult") or "").strip().lower() in ("1", "true")
            truths.append(Truth(numbers.setdefault(name, len(numbers)), box, difficult=is_difficult))
    except ValueError as cause:
        raise LabelError(
            f"{path}: has a missing or bad value ({first_line(cause)}). Each object needs a name and a bndbox in "
            "pixels."
        ) from None
    return upright(Labelled(source.name, size_wh, truths), source, path)
