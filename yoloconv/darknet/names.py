"""Class names, from a .names file or from the one that a .data file points to."""

from pathlib import Path, PureWindowsPath

from yoloconv.darknet import limits
from yoloconv.darknet.bundled import COCO_NAMES
from yoloconv.errors import NamesError, warn
from yoloconv.files import StrPath, identify_impostor, read_bytes, read_lines


def read_data(path: Path) -> dict[str, str]:
    """The options of a .data file. As in a cfg, the first of a repeated key counts."""
    options: dict[str, str] = {}
    for line in read_lines(path, NamesError, limits.CFG_BYTES):
        key, _, value = (part.strip() for part in line.partition("="))
        if value and not key.startswith(("#", ";")):
            options.setdefault(key, value)
    return options


def find_written(written: str, referrer: Path) -> Path | None:
    """Find a path written in a .data or list file.

    Darknet takes it from its working folder, but these files travel: so also try each folder
    above the file, and at last the file's own folder with ever shorter ends of the path.
    """
    parts = PureWindowsPath(written).parts  # understands both kinds of slash
    relative = written.replace("\\", "/")
    folders = referrer.absolute().parents
    candidates = [Path(written), Path(relative), *(folder / relative for folder in folders)]
    candidates += [folders[0].joinpath(*parts[start:]) for start in range(1, len(parts))]
    for candidate in candidates:
        try:
            if candidate.is_file():
                return candidate
        except OSError:  # a name that is too long, for one
            continue
    return None


def find_names(given: StrPath) -> Path:
    """The file that holds the names: `given` itself, the one its .data names, or the bundled "coco"."""
    path = Path(given)
    if str(given) == "coco" and not path.is_file():
        return COCO_NAMES
    if path.suffix.lower() != ".data":
        return path
    options = read_data(path)
    written = options.get("names") or options.get("labels")
    if written is None:
        raise NamesError(f"{path}: has no names= line. Add one, or give the .names file itself.")
    if found := find_written(written, path):
        return found
    raise NamesError(f"{path}: names={written} was not found. Correct the path, or give the .names file itself.")


def read_names(given: StrPath, classes: int, *, allow_surplus: bool = False) -> tuple[str, ...]:
    path = find_names(given)
    if impostor := identify_impostor(read_bytes(path, NamesError, 512)):
        raise NamesError(f"{path}: {impostor}.")
    names = [line.strip() for line in read_lines(path, NamesError, limits.NAMES_BYTES)]
    while names and not names[-1]:
        names.pop()
    blank = f"line {names.index('') + 1} is blank and counts as a class, as in Darknet" if "" in names else ""
    if len(names) > classes and allow_surplus:
        warn(f"{path}: has {len(names):,} names for {classes:,} classes. The first {classes:,} are used.")
    elif len(names) != classes:
        raise NamesError(
            f"{path}: has {len(names):,} names, but the model has {classes:,} classes{blank and '; '}{blank}. "
            "Give the names file of the training: one name a line, in class order."
        )
    elif blank:
        warn(f"{path}: {blank}.")
    return tuple(names[:classes])


def numbered_names(classes: int) -> tuple[str, ...]:
    return tuple(f"class_{index}" for index in range(classes))
