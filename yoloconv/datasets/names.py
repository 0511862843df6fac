"""Find the file with a data set's class names."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from yoloconv.darknet.names import YAML_SUFFIXES, find_names, listed_names, read_data
from yoloconv.datasets.layouts import yamls_in
from yoloconv.errors import LabelError, NamesError, warn
from yoloconv.files import read_yaml

_USUAL = ("classes.txt", "_darknet.labels", "_classes.txt", "obj.names")
_PART_OF_A_SET = re.compile(r"(?i)(val|valid|validation|test|train|(jpeg)?images|labels|annot\w*|obj|obj_\w+_data)\d*")


def names_file_for(description: Path | None, near: Iterable[Path]) -> Path | None:
    """The one that the set's YAML or .data file gives, or else the nearest."""
    if description and (named := _named_by(description)):
        return named
    for folder in folders_of_the_set(near):
        described = (path for path in yamls_in(folder) if _named_by(path))
        usual = (folder / name for name in _USUAL if (folder / name).is_file())
        found = list(described) or list(usual)[:1] or sorted(folder.glob("[!.]*.names"))
        if len({tuple(listed_names(path)) for path in found}) > 1:
            raise LabelError(
                f"{folder}: the names of its classes could be those in {found[0].name} or in {found[-1].name}. Give "
                "the set's YAML or .data file, or copy the right names to classes.txt."
            )
        if found:
            return found[0]
    return None


def folders_of_the_set(near: Iterable[Path]) -> Iterator[Path]:
    """These, and those above them as far as their names are those of a data set's parts."""
    for start in dict.fromkeys(near):
        start = Path(os.path.abspath(start))  # noqa: PTH100 (it also removes "..")
        for folder in (start, *start.parents):
            yield folder
            if not _PART_OF_A_SET.fullmatch(folder.name) and folder.parent.name not in ("images", "labels"):
                break


def _named_by(description: Path) -> Path | None:
    if description.suffix.lower() in YAML_SUFFIXES:
        return description if "names" in read_yaml(description, LabelError) else None
    try:
        return find_names(description) if {"names", "labels"} & read_data(description).keys() else None
    except NamesError as error:
        warn(f"Check the class names. {error}")
        return None
