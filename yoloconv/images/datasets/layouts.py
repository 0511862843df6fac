"""Where a data set keeps its images, labels and class names. Each usual layout is a row."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from yoloconv.darknet.names import YAML_SUFFIXES, file_named_in, find_names, listed_names, read_data
from yoloconv.darknet.written_paths import find_written
from yoloconv.errors import GapWarning, LabelError, NamesError, warn
from yoloconv.files import read_yaml
from yoloconv.images.datasets.forms import form_of_file
from yoloconv.images.image_files import IMAGE_SUFFIXES
from yoloconv.result_names import DATASET_FOLDER, RUN_FILE, VOC_FOLDER

_HELD_OUT = ("val", "valid", "validation", "test")
_USUAL_YAMLS = ("data.yaml", "data.yml", "dataset.yaml")
_USUAL = ("classes.txt", "_darknet.labels", "_classes.txt", "obj.names")
_PART_OF_A_SET = re.compile(r"(?i)(val|valid|validation|test|train|(jpeg)?images|labels|annot\w*|obj|obj_\w+_data)\d*")


@dataclass(frozen=True)
class DatasetPaths:
    images: tuple[Path, ...] = ()  # folders, globs or lists. There are none where only the labels name them.
    labels: Path | None = None  # where they are not in the usual places
    description: Path | None = None  # the YAML or .data file that led here
    split: str = ""  # why these images, where the set has others

    def __str__(self) -> str:
        listed = ", ".join(map(str, self.images)) or f"those in {self.labels}"
        return f"{listed} ({self.split})" if self.split else listed


def dataset_paths_of(given: Path) -> DatasetPaths:
    rows = _FOLDERS if given.is_dir() else _FILES
    return next(filter(None, (row(given) for row in rows)), DatasetPaths((given,)))


def _yaml(path: Path) -> DatasetPaths | None:
    if path.suffix.lower() not in YAML_SUFFIXES:
        return None
    stored = read_yaml(path, LabelError)
    key = next((key for key in (*_HELD_OUT, "train") if stored.get(key)), "val")
    entries = [stored.get(key)] if isinstance(stored.get(key), str) else stored.get(key)
    if not (isinstance(entries, list) and all(isinstance(entry, str) for entry in entries)):
        raise LabelError(
            f"{path}: its `val` names no folder or list of images.", "Add that, or give the folder itself."
        )
    found = tuple(_split_named(path, stored.get("path"), entry) for entry in entries)
    return DatasetPaths(found, description=path, split=_split_of(path, key))


def _split_named(yaml: Path, root: object, entry: str) -> Path:
    home = yaml.parent
    entry = entry.replace("\\", "/")
    roots = [base / root.replace("\\", "/") for base in (home, home / "..")] if isinstance(root, str) else []
    if entry.startswith("../"):  # Roboflow writes ../valid/images for a folder beside the file
        for place in (base / entry.removeprefix("../") for base in (home, *roots)):
            if place.exists():
                return place
    (found,) = find_written([entry], yaml, first=roots, folders=True)
    if not found.exists():
        raise LabelError(f"{yaml}: its validation split {entry[:200]!r} was not found.", "Correct `val` or `path`.")
    return found


def _data_file(path: Path) -> DatasetPaths | None:
    if path.suffix.lower() != ".data":
        return None
    key = "valid" if "valid" in read_data(path) else "train"
    return DatasetPaths((file_named_in(path, "valid", "train"),), description=path, split=_split_of(path, key))


def _split_of(path: Path, key: str) -> str:
    return f"`{key}` of {path.name}" + (", which has no validation split" if key == "train" else "")


def _label_file(path: Path) -> DatasetPaths | None:
    return DatasetPaths(labels=path) if form_of_file(path) else None


def _results(root: Path) -> DatasetPaths | None:
    """A result folder of `detect`."""
    if (root / RUN_FILE).is_file():
        if (root / DATASET_FOLDER / "data.yaml").is_file():
            return DatasetPaths((root / DATASET_FOLDER / "images",), description=root / DATASET_FOLDER / "data.yaml")
        if (root / VOC_FOLDER).is_dir():
            return DatasetPaths(labels=root / VOC_FOLDER)
    return None


def _root_with_yaml(root: Path) -> DatasetPaths | None:
    found = [path for path in yamls_in(root) if read_yaml(path, LabelError).keys() & {*_HELD_OUT, "train"}]
    if len(found) > 1:
        raise LabelError(f"{root} holds both {found[0].name} and {found[1].name}.", "Give the one that is meant.")
    return _yaml(found[0]) if found else None


def yamls_in(folder: Path) -> Iterator[Path]:
    """The YAML file of the usual name, or else all that describe a data set."""
    if usual := [folder / name for name in _USUAL_YAMLS if (folder / name).is_file()]:
        yield usual[0]
        return
    for path in sorted(folder.glob("[!.]*.y*ml")):
        with suppress(LabelError):  # it is about something else
            if path.suffix in YAML_SUFFIXES and read_yaml(path, LabelError).keys() & {"names", "nc", "kpt_shape"}:
                yield path


def _root_with_data_file(root: Path) -> DatasetPaths | None:
    found = list(root.glob("[!.]*.data"))
    with suppress(NamesError):  # it is another kind of file, or its list was left on another machine
        if len(found) == 1 and "valid" in read_data(found[0]):
            return _data_file(found[0])
    return None


def _root_with_splits(root: Path) -> DatasetPaths | None:
    candidates = [
        *(root / "ImageSets/Main" / f"{name}.txt" for name in _HELD_OUT),
        *sorted(root.glob("annotations/instances_val*.json")),
    ]
    for parent in (root, root / "images"):
        folders = {path.name.lower().rstrip("0123456789"): path for path in sorted(parent.glob("*/"))}
        if {"train", "training"} & folders.keys():
            candidates += [folders[name] for name in _HELD_OUT if name in folders]
    found = next((path for path in candidates if path.exists()), None)
    if found is None:
        return None
    return replace(_label_file(found) or DatasetPaths((found,)), split=f"the validation split of {root}")


def _voc_root(root: Path) -> DatasetPaths | None:
    return DatasetPaths((root / "JPEGImages",)) if (root / "JPEGImages").is_dir() else None


def _xml_without_images(folder: Path) -> DatasetPaths | None:
    has_images = any(path.suffix.lower() in IMAGE_SUFFIXES for path in folder.rglob("*"))
    return DatasetPaths(labels=folder) if not has_images and any(folder.rglob("*.xml")) else None


Layout = Callable[[Path], DatasetPaths | None]
_FILES: tuple[Layout, ...] = (_yaml, _data_file, _label_file)
# What a folder says of itself comes before what the names of its parts suggest.
_FOLDERS: tuple[Layout, ...] = (
    _results,
    _root_with_yaml,
    _root_with_data_file,
    _root_with_splits,
    _voc_root,
    _xml_without_images,
)


def names_file_for(description: Path | None, near: Iterable[Path]) -> Path | None:
    """The names file that the set's YAML or .data file gives, or else the nearest one."""
    if description and (named := _named_by(description)):
        return named
    for folder in folders_of_the_set(near):
        described = (path for path in yamls_in(folder) if _named_by(path))
        usual = (folder / name for name in _USUAL if (folder / name).is_file())
        found = list(described) or list(usual)[:1] or sorted(folder.glob("[!.]*.names"))
        if len({tuple(listed_names(path)) for path in found}) > 1:
            raise LabelError(
                f"{folder}: the names of its classes could be those in {found[0].name} or in {found[-1].name}.",
                "Give the set's YAML or .data file, or copy the right names to classes.txt.",
            )
        if found:
            return found[0]
    return None


def folders_of_the_set(near: Iterable[Path]) -> Iterator[Path]:
    """These folders, and their parents for as long as those are named like parts of a data set."""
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
        warn(*error.message, GapWarning)
        return None
