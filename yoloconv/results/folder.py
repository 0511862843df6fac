"""Own a result folder: one run at a time, and whatever makes way for a file moves to earlier/N."""

import filecmp
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path, PurePosixPath

import filelock

from yoloconv.errors import UsageError, inform, warn
from yoloconv.layout import EARLIER_FOLDER

_LOCK_FILE = ".yoloconv.lock"
_SCRATCH_FOLDER = ".yoloconv-scratch"
_LARGE_BYTES = 10**9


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
    shutil.rmtree(path / _SCRATCH_FOLDER, ignore_errors=True)  # what a killed run left
    folder = Folder(path)
    try:
        yield folder
    finally:
        shutil.rmtree(path / _SCRATCH_FOLDER, ignore_errors=True)
        lock.release()
        if folder.shelf:
            _say_where(folder.shelf)


class Folder:
    """Names are relative paths with forward slashes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.shelf: Path | None = None  # this run's folder in earlier/, once something has moved there
        self._numbers = count()

    def scratch(self) -> Path:
        (self.path / _SCRATCH_FOLDER).mkdir(exist_ok=True)
        return self.path / _SCRATCH_FOLDER / str(next(self._numbers))

    def write(self, name: str, chunks: Iterable[bytes]) -> None:
        scratch = self.scratch()
        with scratch.open("wb") as file:
            file.writelines(chunks)
        self.put(name, scratch)

    def put(self, name: str, scratch: Path) -> None:
        """Move a finished file into place."""
        target = self.path / name
        if target.is_file() and filecmp.cmp(scratch, target, shallow=False):
            scratch.unlink()
        else:
            shutil.move(scratch, self.claim(name))  # a rename, unless a link leads to another disk

    def claim(self, name: str) -> Path:
        """An empty place for a file."""
        self.shelve(name)
        for parent in reversed(PurePosixPath(name).parents[:-1]):
            if not (self.path / parent).is_dir():
                self.shelve(str(parent))
                (self.path / parent).mkdir(parents=True)
        return self.path / name

    def shelve(self, name: str) -> None:
        """Move whatever is there to this run's folder in earlier/."""
        path = self.path / name
        if not os.path.lexists(path):
            return
        if self.shelf is None or os.path.lexists(self.shelf / name):
            self.shelf = self.path / EARLIER_FOLDER / str(self._last_number() + 1)
        place = self.shelf / name
        place.parent.mkdir(parents=True, exist_ok=True)
        if path.is_symlink():  # a relative one would lead elsewhere from its new place
            place.symlink_to(path.parent.absolute() / path.readlink())
            path.unlink()
        else:
            shutil.move(path, place)
        with suppress(OSError):  # not empty
            for parent in PurePosixPath(name).parents[:-2]:
                (self.path / parent).rmdir()

    def delete(self, name: str) -> None:
        path = self.path / name
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)

    def _last_number(self) -> int:
        """So that the latest has the highest number, also after some were deleted."""
        names = (path.name for path in (self.path / EARLIER_FOLDER).glob("*"))
        return max((int(name) for name in names if name.isdecimal()), default=0)


def _say_where(shelf: Path) -> None:
    inform(f"Earlier files were moved to {shelf}.")
    size_bytes = sum(path.lstat().st_size for path in shelf.parent.rglob("*"))
    if size_bytes >= _LARGE_BYTES:
        warn(
            f"Delete what you no longer need in {shelf.parent}, which takes {size_bytes / 1e9:.1f} GB. With "
            "--overwrite, a run deletes the results before it."
        )
