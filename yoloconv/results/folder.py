"""Own a result folder: one run at a time, and no file lost that yoloconv did not write."""

import hashlib
import json
import os
import shutil
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path, PurePosixPath

import filelock

from yoloconv.errors import UsageError, warn
from yoloconv.files import sha256_of
from yoloconv.layout import RECORDINGS_FOLDER, SET_ASIDE_FOLDER

_LOCK_FILE = ".yoloconv.lock"
_RECORD_FILE = ".yoloconv.files"  # a line of JSON for each file: its name and its checksum
_SCRATCH_FOLDER = ".yoloconv-scratch"


@contextmanager
def owned(path: Path) -> Iterator["Folder"]:
    """The system releases the lock when its process ends, however that happens."""
    lock = filelock.FileLock(path / _LOCK_FILE, blocking=False)
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise UsageError(f"{path}: another run is writing to it. Wait for that one, or choose another -o.") from None
    except OSError as cause:
        raise UsageError(f"{path}: cannot be written ({cause.strerror}). Choose another -o.") from None
    folder = Folder(path)
    try:
        yield folder
    finally:
        shutil.rmtree(path / _SCRATCH_FOLDER, ignore_errors=True)
        lock.release()
        if moved := folder.moved_aside:
            warn(
                f"{path}: {len(moved)} of its files were in the way and not as yoloconv wrote them. They were moved "
                f"to {path / SET_ASIDE_FOLDER}, as in {moved[0]}."
            )


class Folder:
    """Names are relative paths with forward slashes. A file is ours while it has a checksum that we recorded.

    So one that the user has edited, such as a corrected label file, is the user's.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.moved_aside: list[Path] = []
        self.has_record = (path / _RECORD_FILE).is_file()
        self._checksums: dict[str, tuple[str, ...]] = defaultdict(tuple)
        self._lock = threading.Lock()
        self._numbers = count()
        with suppress(FileNotFoundError), (path / _RECORD_FILE).open("rb") as lines:
            for line in lines:
                with suppress(
                    ValueError, TypeError, RecursionError
                ):  # an empty line, or one that a full disk cut short
                    name, checksum = json.loads(line)
                    if not (name.startswith("/") or ".." in PurePosixPath(name).parts):
                        self._checksums[name] += (checksum,)

    def clear_scratch(self) -> None:
        """What a killed run left."""
        for left in self.path.glob(".yoloconv-*"):
            shutil.rmtree(left, ignore_errors=True)

    def scratch(self) -> Path:
        (self.path / _SCRATCH_FOLDER).mkdir(exist_ok=True)
        return self.path / _SCRATCH_FOLDER / str(next(self._numbers))

    def write(self, name: str, chunks: Iterable[bytes]) -> None:
        scratch = self.scratch()
        with scratch.open("wb") as file:
            file.writelines(chunks)
        self.put(name, scratch)

    def put(self, name: str, scratch: Path) -> None:
        """Move a finished file into place. It is recorded first, so an interruption leaves no stray file."""
        checksum = _checksum(scratch)
        target = self.path / name
        with self._lock:
            self._make_parents(name)
            if not self.is_ours(name):
                self.set_aside(name)
            self.record(name, checksum)
            shutil.move(scratch, target)  # a rename, unless a link leads to another disk

    def claim(self, name: str) -> Path:
        """An empty place for what cannot be made again. It gets no checksum, so no later run deletes it."""
        with self._lock:
            self._make_parents(name)
            self._vacate(name)
            self.record(name, "")
        return self.path / name

    def shelve(self, *names: str) -> Path:
        """Move all the recorded files to a new folder, and last these."""
        places = (self.path / RECORDINGS_FOLDER / str(number) for number in count(1))
        place = next(place for place in places if not os.path.lexists(place))
        for name in (*self._checksums, _RECORD_FILE, *names):
            if os.path.lexists(self.path / name):
                (place / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(self.path / name, place / name)
                self._prune(name)
        self._checksums.clear()
        return place

    def record(self, name: str, checksum: str) -> None:
        with (self.path / _RECORD_FILE).open("a", encoding="ascii") as lines:
            lines.write("\n" + json.dumps([name, checksum]))
        self._checksums[name] += (checksum,)

    def adopt(self, name: str, chunks: Iterable[bytes] | None = None) -> bool:
        """Take a file as ours if it has this content, or with None whatever it holds."""
        path = self.path / name
        if path.is_symlink() or not path.is_file():
            return False
        digest = hashlib.sha256()
        for chunk in chunks or ():
            digest.update(chunk)
        found = _checksum(path)
        if chunks is None or digest.hexdigest().startswith(found):
            self.record(name, found)
        return self.is_ours(name)

    def is_ours(self, name: str) -> bool:
        path = self.path / name
        return (
            name in self._checksums
            and not path.is_symlink()
            and path.is_file()
            and _checksum(path) in self._checksums[name]
        )

    def set_aside(self, name: str) -> None:
        """Whatever is there, if anything is."""
        if os.path.lexists(self.path / name):
            places = (self.path / SET_ASIDE_FOLDER / str(number) / name for number in count(1))
            place = next(
                place
                for place in places
                if not os.path.lexists(place) and not any(map(Path.is_file, place.parents[: name.count("/") + 1]))
            )
            place.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(self.path / name, place)
            self.moved_aside.append(place)

    def remove(self, unwanted: Callable[[str], bool]) -> None:
        """Delete those of our files, and the folders that this leaves empty."""
        for name in [name for name in self._checksums if unwanted(name)]:
            if self.is_ours(name):
                (self.path / name).unlink()
                self._prune(name)
            del self._checksums[name]
        scratch = self.scratch()
        with scratch.open("w", encoding="ascii") as lines:
            for name, checksums in self._checksums.items():
                lines.writelines("\n" + json.dumps([name, checksum]) for checksum in dict.fromkeys(checksums))
        os.replace(scratch, self.path / _RECORD_FILE)

    def _prune(self, name: str) -> None:
        with suppress(OSError):  # not empty
            for parent in PurePosixPath(name).parents[:-1]:
                (self.path / parent).rmdir()

    def _make_parents(self, name: str) -> None:
        for parent in reversed(PurePosixPath(name).parents[:-1]):
            if not (self.path / parent).is_dir():
                self._vacate(str(parent))
                (self.path / parent).mkdir()

    def _vacate(self, name: str) -> None:
        if self.is_ours(name):
            (self.path / name).unlink()
        self.set_aside(name)


def _checksum(path: Path) -> str:
    return sha256_of(path)[:20]  # enough to tell two versions apart, and half the memory
