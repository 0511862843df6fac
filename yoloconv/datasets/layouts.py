"""The ways in which a data set lies on a disk. Each row says where its pictures and its other files are."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from yoloconv.darknet.names import YAML_SUFFIXES, file_named_in, read_data
from yoloconv.darknet.written_paths import find_written
from yoloconv.datasets.forms import form_of_file
from yoloconv.errors import LabelError, NamesError
from yoloconv.files import read_yaml
from yoloconv.layout import DATASET_FOLDER, RUN_FILE, VOC_FOLDER
from yoloconv.pictures.reading import IMAGE_SUFFIXES

_HELD_OUT = ("val", "valid", "validation", "test")
_USUAL_YAMLS = ("data.yaml", "data.yml", "dataset.yaml")


@dataclass(frozen=True)
class Places:
    pictures: tuple[Path, ...] = ()  # folders, globs or lists. There are none where only the labels name them.
    labels: Path | None = None  # where they are not in the usual places
    description: Path | None = None  # the YAML or .data file that led here
    split: str = ""  # why these pictures, where the set has others

    def __str__(self) -> str:
        listed = ", ".join(map(str, self.pictures)) or f"those in {self.labels}"
        return f"{listed} ({self.split})" if self.split else listed


def places_of(given: Path) -> Places:
    rows = _FOLDERS if given.is_dir() else _FILES
    return next(filter(None, (row(given) for row in rows)), Places((given,)))


def _yaml(path: Path) -> Places | None:
    if path.suffix.lower() not in YAML_SUFFIXES:
        return None
    stored = read_yaml(path, LabelError)
    key = next((key for key in (*_HELD_OUT, "train") if stored.get(key)), "val")
    entries = [stored.get(key)] if isinstance(stored.get(key), str) else stored.get(key)
    if not (isinstance(entries, list) and all(isinstance(entry, str) for entry in entries)):
        raise LabelError(f"{path}: its `val` names no folder or list of images. Add that, or give the folder itself.")
    found = tuple(_split_named(path, stored.get("path"), entry) for entry in entries)
    return Places(found, description=path, split=_split_of(path, key))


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
        raise LabelError(f"{yaml}: its validation split {entry[:200]!r} was not found. Correct `val` or `path`.")
    return found


def _data_file(path: Path) -> Places | None:
    if path.suffix.lower() != ".data":
        return None
    key = "valid" if "valid" in read_data(path) else "train"
    return Places((file_named_in(path, "valid", "train"),), description=path, split=_split_of(path, key))


def _split_of(path: Path, key: str) -> str:
    return f"`{key}` of {path.name}" + (", which has no validation split" if key == "train" else "")


def _label_file(path: Path) -> Places | None:
    return Places(labels=path) if form_of_file(path) else None


def _results(root: Path) -> Places | None:
    """Of `detect`."""
    if (root / RUN_FILE).is_file():
        if (root / DATASET_FOLDER / "data.yaml").is_file():
            return Places((root / DATASET_FOLDER / "images",), description=root / DATASET_FOLDER / "data.yaml")
        if (root / VOC_FOLDER).is_dir():
            return Places(labels=root / VOC_FOLDER)
    return None


def _root_with_yaml(root: Path) -> Places | None:
    found = [path for path in yamls_in(root) if read_yaml(path, LabelError).keys() & {*_HELD_OUT, "train"}]
    if len(found) > 1:
        raise LabelError(f"{root}: holds both {found[0].name} and {found[1].name}. Give the one that is meant.")
    return _yaml(found[0]) if found else None


def yamls_in(folder: Path) -> Iterator[Path]:
    """That of the usual name, or else any that describe a data set."""
    if usual := [folder / name for name in _USUAL_YAMLS if (folder / name).is_file()]:
        yield usual[0]
        return
    for path in sorted(folder.glob("[!.]*.y*ml")):
        with suppress(LabelError):  # it is about something else
            if path.suffix in YAML_SUFFIXES and read_yaml(path, LabelError).keys() & {"names", "nc", "kpt_shape"}:
                yield path


def _root_with_data_file(root: Path) -> Places | None:
    found = list(root.glob("[!.]*.data"))
    with suppress(NamesError):  # it is another kind of file, or its list was left on another machine
        if len(found) == 1 and "valid" in read_data(found[0]):
            return _data_file(found[0])
    return None


def _root_with_splits(root: Path) -> Places | None:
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
    return replace(_label_file(found) or Places((found,)), split=f"the validation split of {root}")


def _voc_root(root: Path) -> Places | None:
    return Places((root / "JPEGImages",)) if (root / "JPEGImages").is_dir() else None


def _xml_without_pictures(folder: Path) -> Places | None:
    has_pictures = any(path.suffix.lower() in IMAGE_SUFFIXES for path in folder.rglob("*"))
    return Places(labels=folder) if not has_pictures and any(folder.rglob("*.xml")) else None


Layout = Callable[[Path], Places | None]
_FILES: tuple[Layout, ...] = (_yaml, _data_file, _label_file)
# What a folder says of itself comes before what the names of its parts suggest.
_FOLDERS: tuple[Layout, ...] = (
    _results,
    _root_with_yaml,
    _root_with_data_file,
    _root_with_splits,
    _voc_root,
    _xml_without_pictures,
)
