"""Class names, from a .names file or from the one that a .data file points to."""

import os
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence, Set
from difflib import get_close_matches
from pathlib import Path

from yoloconv.bundled import COCO_NAMES
from yoloconv.darknet import limits
from yoloconv.darknet.written_paths import find_written
from yoloconv.errors import NamesError, UsageError, YoloconvError, inform, warn
from yoloconv.files import StrPath, is_file, read_bytes, read_json, read_lines, read_yaml
from yoloconv.options.values import Classes, Names
from yoloconv.signatures import identify_impostor
from yoloconv.words import plural

YAML_SUFFIXES = (".yaml", ".yml")
UNWRITABLE = re.compile("[\\n\\r\\x00\\ud800-\\udfff]")
_DARKNET_SPELLING = {"motorcycle": "motorbike", "airplane": "aeroplane", "couch": "sofa", "tv": "tvmonitor"}


def read_data(path: Path) -> dict[str, str]:
    """The options of a .data file. As in a cfg, the first of a repeated key counts."""
    options: dict[str, str] = {}
    for line in read_lines(path, NamesError, limits.CFG_BYTES):
        key, _, value = (part.strip() for part in line.partition("="))
        if value and not key.startswith(("#", ";")):
            options.setdefault(key, value)
    return options


def file_named_in(data: Path, *keys: str) -> Path:
    """The file that the first of these keys in a .data file points to."""
    options = read_data(data)
    key = next((key for key in keys if key in options), None)
    if key is None:
        raise NamesError(f"{data} has no {keys[0]}= line.", "Add one, or give the file that it would name.")
    (found,) = find_written([options[key].strip('"')], data)
    if not is_file(found):
        raise NamesError(f"{data}: {key}={options[key]} was not found.", "Correct the path, or give that file itself.")
    return found


def find_names(given: StrPath) -> Path:
    """The file that holds the names: `given` itself, the one its .data names, or the bundled "coco"."""
    path = Path(given)
    if str(given) == "coco" and not path.is_file():
        return COCO_NAMES
    return file_named_in(path, "names", "labels") if path.suffix.lower() == ".data" else path


def listed_names(path: Path) -> list[str]:
    if impostor := identify_impostor(read_bytes(path, NamesError, 512)):
        raise NamesError(f"{path} {impostor.problem}", impostor.help)
    if path.suffix.lower() in YAML_SUFFIXES:
        return _names_in_yaml(path)
    if path.suffix.lower() == ".json":
        return _names_in_json(path)
    names = [line.strip() for line in read_lines(path, NamesError, limits.NAMES_BYTES)]
    while names and not names[-1]:
        names.pop()
    check_names(names, path, NamesError)
    return names


def _names_in_json(path: Path) -> list[str]:
    """ImageAI's detection_config.json, or a plain list."""
    stored = read_json(path, NamesError, limits.NAMES_BYTES)
    names = stored.get("labels") if isinstance(stored, dict) else stored
    if not (names and isinstance(names, list) and all(isinstance(name, str) for name in names)):
        raise NamesError(
            f"{path} is no list of names, and has none as its `labels`.", "Give a file with a name a line."
        )
    check_names(names, path, NamesError)
    return names


def _names_in_yaml(path: Path) -> list[str]:
    stored = read_yaml(path, NamesError)
    names = stored.get("names")
    if isinstance(names, dict):
        names = [names.get(str(number)) for number in range(len(names))]
    if not (names and isinstance(names, list) and all(isinstance(name, str) for name in names)):
        raise NamesError(
            f"{path}: its `names` is neither a list of names nor a map from 0, 1, 2 and so on.", "Correct it."
        )
    if stored.get("nc", str(len(names))) != str(len(names)):
        raise NamesError(f"{path}: its `nc` is not the number of its {len(names)} names.", "Correct one of them.")
    names = [name.strip() for name in names]
    check_names(names, path, NamesError)
    return names


def names_in(given: Names) -> list[str]:
    if isinstance(given, str | os.PathLike):
        return listed_names(find_names(given))
    if isinstance(given, Mapping | Set) or not all(isinstance(name, str) for name in given):
        raise NamesError("names= holds something other than a list of text.", "Give each class's name, in their order.")
    names = list(map(str, given))
    check_names(names, "names=", NamesError)
    return names


def names_files(given: Names) -> tuple[Path, ...]:
    """Those that `names_in` reads, the one that holds the names first."""
    return (find_names(given), Path(given)) if isinstance(given, str | os.PathLike) else ()


def read_names(given: Names, classes: int, *, allow_surplus: bool = False) -> tuple[str, ...]:
    path = next(iter(names_files(given)), "names=")
    names = names_in(given)
    blank = f"line {names.index('') + 1} is blank and counts as a class, as in Darknet" if "" in names else ""
    if len(names) > classes and allow_surplus:
        inform(f"{path} has {len(names):,} names for {classes:,} classes. The first {classes:,} are used.")
    elif len(names) != classes:
        raise NamesError(
            f"{path} has {plural(len(names), 'name')}, but the model has "
            f"{plural(classes, 'class')}{'; ' if blank else ''}{blank}.",
            "Give the names file of the training: one name a line, in class order.",
        )
    elif blank:
        warn(f"{path}: {blank}.", "Check your class names.")
    return tuple(names[:classes])


def numbered_names(classes: int) -> tuple[str, ...]:
    return tuple(f"class_{index}" for index in range(classes))


def are_cocos(names: Sequence[str]) -> bool:
    """Whether these are COCO's 80 classes in order, in COCO's spelling or Darknet's."""
    return len(names) == 80 and list(map(plain_name, names)) == list(map(plain_name, read_names(COCO_NAMES, 80)))


def plain_name(name: str) -> str:
    """The same for two spellings of one class."""
    letters = re.sub(r"[\s_-]", "", unicodedata.normalize("NFKC", name).casefold()).rstrip(".")
    return _DARKNET_SPELLING.get(letters, letters)


def class_ids(wanted: Classes, names: Sequence[str]) -> tuple[int, ...]:
    """Text is a name, or else a number, or else a list of those with commas."""
    found: list[int] = []
    for entry in wanted if isinstance(wanted, Iterable) and not isinstance(wanted, str) else [wanted]:
        if isinstance(entry, str) and entry.strip() in names:
            found.extend(number for number, name in enumerate(names) if name == entry.strip())
        elif isinstance(entry, str) and "," in entry:
            found.extend(class_ids([part for part in entry.split(",") if part.strip()], names))
        elif str(entry).strip().isdecimal() and int(entry) < len(names):
            found.append(int(entry))
        else:
            near = get_close_matches(str(entry).lower(), names, 3) or names[:3]
            raise UsageError(
                f"this model has no class {entry!r}.",
                f"Give a number from 0 to {len(names) - 1}, or a name such as {' or '.join(map(repr, near))}. --names "
                "gives the model other names.",
            )
    if not found:
        raise UsageError("the list of classes is empty.", "Name a class, or drop --classes.")
    return tuple(dict.fromkeys(found))


def check_names(names: Iterable[str], label: object, error: type[YoloconvError]) -> None:
    """Many files hold a name on each line, in UTF-8."""
    for name in names:
        if UNWRITABLE.search(name):
            raise error(f"{label}: its class name {name[:80]!r} has a line break or half a character.", "Correct it.")
