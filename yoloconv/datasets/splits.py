"""From a data set's root, or its data.yaml, to its validation split and its class names."""

from pathlib import Path

from yoloconv.darknet.written_paths import find_written
from yoloconv.errors import LabelError, warn
from yoloconv.files import read_yaml
from yoloconv.layout import DATASET_FOLDER, RUN_FILE, VOC_FOLDER

_YAML_FILES = ("data.yaml", "data.yml", "dataset.yaml")
_NAMES_FILES = ("classes.txt", "_darknet.labels", "_classes.txt")
_HELD_OUT = ("val", "valid", "validation", "test")
_INNER_FOLDERS = (*_HELD_OUT, "train", "images", "jpegimages", "labels", "annotations")


def validation_split(root: Path) -> Path:
    """The folder itself, if it is no data set's root."""
    own = [root / DATASET_FOLDER / "data.yaml", root / VOC_FOLDER] if (root / RUN_FILE).is_file() else []
    for path in [*own, *(root / name for name in _YAML_FILES)]:
        if path.is_dir():
            return path
        if path.exists() and read_yaml(path, LabelError).keys() & {"val", "valid"}:
            return path
    candidates = [
        *(root / "ImageSets/Main" / f"{name}.txt" for name in _HELD_OUT),
        *sorted(root.glob("annotations/instances_val*.json")),
    ]
    for parent in (root, root / "images"):
        folders = {path.name.lower().rstrip("0123456789"): path for path in sorted(parent.glob("*/"))}
        candidates += [
            folders[name] for name in _HELD_OUT if name in folders and {"train", "training"} & folders.keys()
        ]
    if found := next((path for path in candidates if path.exists()), None):
        warn(
            f"{root}: is a data set's root, so only its validation split is used: {found}. Name another split to use "
            "that."
        )
    return found or (root / "JPEGImages" if (root / "JPEGImages").is_dir() else root)


def listed_in_yaml(path: Path) -> list[Path]:
    stored = read_yaml(path, LabelError)
    entries = stored.get("val") or stored.get("valid")
    entries = [entries] if isinstance(entries, str) else entries
    if not (isinstance(entries, list) and entries and all(isinstance(entry, str) for entry in entries)):
        raise LabelError(f"{path}: its `val` names no folder or list of pictures. Add that, or give the folder itself.")
    found = [_split_named(path, stored.get("path"), entry) for entry in entries]
    warn(f"{path}: its validation split is used: {', '.join(map(str, found))}.")
    return found


def _split_named(yaml: Path, root: object, entry: str) -> Path:
    home = yaml.parent
    entry = entry.replace("\\", "/")
    beside = home / entry.removeprefix("../")
    if entry.startswith("../") and beside.exists():  # Roboflow writes ../valid/images for a folder beside the file
        return beside
    roots = [base / root.replace("\\", "/") for base in (home, home / "..")] if isinstance(root, str) else []
    (found,) = find_written([entry], yaml, first=roots, folders=True)
    if not found.exists():
        raise LabelError(f"{yaml}: its validation split {entry[:200]!r} was not found. Correct `val` or `path`.")
    return found


def names_file_near(*folders: Path) -> Path | None:
    """In one of these folders, or above them as far as their names are those of a data set's parts."""
    for start in folders:
        start = start.absolute()
        for folder in (start, *start.parents):
            for path in (folder / name for name in (*_YAML_FILES, *_NAMES_FILES)):
                if path.is_file() and (path.name in _NAMES_FILES or "names" in read_yaml(path, LabelError)):
                    return path
            if folder.name.lower().rstrip("0123456789") not in _INNER_FOLDERS and folder.parent.name != "images":
                break
    return None
