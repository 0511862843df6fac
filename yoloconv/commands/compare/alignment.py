"""Pair the images and the classes of one side with those of the other."""

import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from yoloconv.commands.compare.sides import Side
from yoloconv.darknet.names import numbered_names, plain_name
from yoloconv.tensors import Array


def same_paths(first: Collection[str], second: Collection[str]) -> dict[str, str]:
    """For each path of the first side, the second side's path for the same image.

    They may come from two machines. As in any list, only folders that all of a side's paths share are dropped. As a
    last resort the file names alone count, if they are all different.
    """
    if set(first) == set(second):  # the usual case, in which no path needs to be taken apart
        return {path: path for path in first}
    best: dict[str, str] = {}
    for dropped_first, dropped_second in _dropped_folders(_shared_folders(first), _shared_folders(second)):
        by_tail = {_tail(path, dropped_second): path for path in second}
        tails = {_tail(path, dropped_first): path for path in first}
        pairs = {path: by_tail[tail] for tail, path in tails.items() if tail in by_tail}
        are_distinct = len(by_tail) == len(second) and len(tails) == len(first)
        if len(pairs) > len(best) and (are_distinct or dropped_first >= 0):
            best = pairs
        if len(best) == min(len(first), len(second)):
            break
    return best


def _dropped_folders(shared_first: int, shared_second: int) -> Iterator[tuple[int, int]]:
    """How many leading folders to drop on each side. -1 leaves the file name."""
    yield 0, 0
    for kept in range(min(shared_first, shared_second), 0, -1):
        yield shared_first - kept, shared_second - kept
    yield from ((dropped, shared_second) for dropped in range(shared_first + 1))
    yield from ((shared_first, dropped) for dropped in range(shared_second))
    yield -1, -1


def _shared_folders(paths: Collection[str]) -> int:
    first = _parts(next(iter(paths), ""))[:-1]
    count = len(first)
    for path in paths:
        folders = _parts(path)[:-1]
        while folders[:count] != first[:count]:
            count -= 1
    return count


def _parts(path: str) -> list[str]:
    plain = unicodedata.normalize("NFC", path).replace("\\", "/")
    return [part for part in plain.split("/") if part not in ("", ".")]


def _tail(path: str, dropped: int) -> str:
    return "/".join(_parts(path)[dropped:])


@dataclass(frozen=True)
class Classes:
    names: dict[int, str]
    of_first: Array  # the class for each of that side's labels
    of_second: Array
    mismatches: dict[int, str]  # a sentence for each class that a side lacks, or calls otherwise


def same_classes(first: Side, second: Side) -> Classes:
    """With the first side's numbers. Two models are matched by name, and a program by its numbers if it has any."""
    names = _names_of(first)
    numbers = {plain_name(name): number for number, name in reversed(names.items())}
    own = _names_of(second)
    share_names = any(plain_name(name) in numbers for name in own.values())
    by_name = bool(second.names and share_names and list(second.names) != list(first.names or ()))

    def class_of(class_id: int | None, name: str | None, is_by_name: bool) -> int:
        if class_id is not None and not (is_by_name and name):
            names.setdefault(class_id, name or f"class_{class_id}")
            return class_id
        assert name is not None
        if plain_name(name) not in numbers:
            numbers[plain_name(name)] = max([*names, *own], default=0) + 1
            names[numbers[plain_name(name)]] = name
        return numbers[plain_name(name)]

    lack_numbers = any(class_id is None for class_id, _ in first.labels)
    of_first = [class_of(*label, False) for label in first.labels]
    of_second = [class_of(*label, by_name or lack_numbers) for label in second.labels]
    mismatches = {}
    for class_id, (_, name) in zip(of_second, second.labels, strict=True):
        if name and _are_different(name, names[class_id], class_id):
            mismatches[class_id] = (
                f"{second.title} calls class {class_id} {name!r}, and {first.title} {names[class_id]!r}."
            )
    if first.names and second.names:
        mismatches |= _lacking(first, second, numbers)
    return Classes(names, np.array(of_first, int), np.array(of_second, int), mismatches)


def _are_different(name: str, other: str, class_id: int) -> bool:
    """A number in place of a name contradicts nothing."""
    return len({plain_name(name), plain_name(other)} - {str(class_id), f"class{class_id}"}) > 1


def _lacking(first: Side, second: Side, numbers: dict[str, int]) -> dict[int, str]:
    """Both sides list all their classes, so those count too of which neither found an object."""
    ours = tuple(first.names or ())
    theirs = tuple(second.names or ())
    if len(ours) == len(theirs) and numbered_names(len(ours)) in (ours, theirs):
        return {}
    lacking = {}
    for side, other in ((second, first), (first, second)):
        known = set(map(plain_name, other.names or ()))
        for number, name in enumerate(side.names or ()):
            if plain_name(name) not in known and not name.startswith("dont_show"):
                class_id = numbers.get(plain_name(name), -1 - number)
                lacking[class_id] = f"{side.title} has the class {name!r}, and {other.title} has none of that name."
    return lacking


def _names_of(side: Side) -> dict[int, str]:
    if side.names:
        return dict(enumerate(side.names))
    return {class_id: name for class_id, name in side.labels if class_id is not None and name is not None}
