"""The one rule for the paths that one file gives of others, as a list or a data.yaml does. docs/results.md states it.

Darknet takes them from its working folder, but these files travel. All the entries of a file
move together, so two of them can never become the same file.
"""

import os
import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from yoloconv.errors import UsageError, inform, warn
from yoloconv.files import is_file

_SAMPLE = 200  # entries by which the places are judged
_MOVED_WITHIN = 3  # folders, from the file's own upwards


@dataclass(frozen=True)
class _Place:
    root: Path
    dropped: int = 0  # leading folders of each entry that the root replaces
    guessed: bool = False

    def of(self, entry: str) -> Path:
        return self.root.joinpath(*_parts(entry)[self.dropped :]) if self.dropped else self.root / entry


def find_written(
    entries: Sequence[str],
    referrer: Path,
    *,
    first: Sequence[Path] = (),
    alike: Sequence[Path] = (),
    among: Container[str] | None = None,
    folders: bool = False,
) -> list[Path]:
    """Where each path that `referrer` names should be. One that is missing is for the caller to report.

    `first` are folders to try before the usual ones. `alike` are further ones with no order of merit
    among them, so it is an error if several fit. With `among`, only those real paths count as found.
    With `folders`, an entry may be a folder too.
    """

    def is_there(path: Path) -> bool:
        exists = os.path.exists(path) if folders else is_file(path)  # noqa: PTH110 (the name may be too long)
        return exists and (among is None or os.path.realpath(path) in among)

    entries = [entry.replace("\\", "/") if "\\" in entry and not is_file(Path(entry)) else entry for entry in entries]
    sample = entries[:: len(entries) // _SAMPLE + 1]
    for places in _places(entries, referrer, first, alike):
        found = {place: [entry for entry in sample if is_there(place.of(entry))] for place in places}
        most = [place for place in places if 2 * len(found[place]) > len(sample)]
        some = [place for place in places if found[place] and not place.dropped]
        if chosen := most[0] if most else max(some, key=lambda place: len(found[place]), default=None):
            _announce(chosen, found, referrer, alike)
            return [chosen.of(entry) for entry in entries]
    return [Path(entry) for entry in entries]


def _places(
    entries: Sequence[str], referrer: Path, first: Sequence[Path], alike: Sequence[Path]
) -> Iterator[list[_Place]]:
    """Those that take the entries as written, and then those that take them to come from another machine."""
    own, *above = Path(os.path.abspath(referrer)).parents  # noqa: PTH100 (it also removes "..")
    here = Path.cwd()
    near = [*first, own, *alike, *above, referrer.resolve().parent]
    roots = dict.fromkeys(Path() if root == here else root for root in (*near, here))
    yield [_Place(root, guessed=root not in (*first, own, Path())) for root in roots]
    shared = len(os.path.commonprefix([_parts(entry)[:-1] for entry in entries]))  # noqa: RUF071 (of lists)
    moved = dict.fromkeys([*first, own, *alike, *above[: _MOVED_WITHIN - 1]])
    yield [_Place(root, dropped, guessed=True) for root in moved for dropped in range(1, shared + 1)]


def _announce(chosen: _Place, found: dict[_Place, list[str]], referrer: Path, alike: Sequence[Path]) -> None:
    ours = set(found[chosen])
    rivals = (
        (entry, place)
        for place, entries in found.items()
        for entry in entries
        if entry in ours and not place.of(entry).samefile(chosen.of(entry))
    )
    if rival := next(rivals, None):
        entry, other = rival
        both = f"{referrer}: {entry!r} fits both {chosen.of(entry)} and {other.of(entry)}."
        if chosen.root in alike and other.root in alike:
            raise UsageError(both, "Name the one folder that is meant.")
        warn(f"{both} The first is used.", "Check which file is meant.")
    elif chosen.guessed:
        entry = found[chosen][0]
        inform(f"{referrer}: its paths are taken from {chosen.root}, so that {entry!r} is {chosen.of(entry)}.")


def _parts(entry: str) -> list[str]:
    return re.split("/+", entry.removeprefix("./"))
