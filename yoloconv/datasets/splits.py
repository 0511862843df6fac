"""From a data set's root, or its data.yaml, to its validation split and its class names."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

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
    for path in (path for path in (*own, *(root / name for name in _YAML_FILES)) if path.exists()):
        if path.is_dir() or "val" in (stored := read_yaml(path, LabelError)) or "valid" in stored:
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
    found = []
    for entry in entries:
        if not (place := next((place for place in _places(path, stored.get("path"), entry) if place.exists()), None)):
            raise LabelError(f"{path}: its validation split {entry[:200]!r} was not found. Correct `val` or `path`.")
        found.append(place)
    warn(f"{path}: its validation split is used: {', '.join(map(str, found))}.")
    return found


def _places(yaml: Path, root: object, entry: str) -> Iterator[Path]:
    written, home = PurePosixPath(entry.replace("\\", "/")), yaml.parent
    if written.parts[:1] == ("..",) and not root:  # Roboflow writes ../valid/images for a folder beside the file
        yield home.joinpath(*written.parts[1:])
    if isinstance(root, str):
        yield from (base / root.replace("\\", "/") / written for base in (home, home / ".."))
    yield home / written
    if written.is_absolute() or ":" in entry:  # from another machine
        yield from (home.joinpath(*written.parts[start:]) for start in range(1, len(written.parts) - 1))


def names_file_near(*folders: Path) -> Path | None:
    """In one of these folders, or above them as far as their names are those of a data set's parts."""
    for start in folders:
        for folder in (start := start.absolute(), *start.parents):
            for path in (folder / name for name in (*_YAML_FILES, *_NAMES_FILES)):
                if path.is_file() and (path.name in _NAMES_FILES or "names" in read_yaml(path, LabelError)):
                    return path
            if folder.name.lower().rstrip("0123456789") not in _INNER_FOLDERS and folder.parent.name != "images":
                break
    return None
