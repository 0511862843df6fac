"""Own a result folder: one run at a time, and whatever makes way for a file moves to earlier/N."""

import filecmp
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import count
from pathlib import Path, PurePosixPath

import filelock

from yoloconv.errors import UsageError, inform, warn
from yoloconv.files import explain_windows_error, sha256_of
from yoloconv.result_names import EARLIER_FOLDER, WRITTEN_FILE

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
        raise UsageError(f"{path}: another run is writing to it.", "Wait for that one, or choose another -o.") from None
    except OSError as cause:
        explain_windows_error(cause)
        raise UsageError(f"{path} cannot be written ({cause.strerror}).", "Choose another -o.") from None
    shutil.rmtree(path / _SCRATCH_FOLDER, ignore_errors=True)  # what a killed run left
    folder = Folder(path)
    try:
        yield folder
    except OSError as cause:
        explain_windows_error(cause)
        raise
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
        self.record(name)

    def record(self, name: str) -> None:
        """Note that the file, as it is now, holds nothing of the user's."""
        line = json.dumps([name, sha256_of(self.path / name)])
        with (self.path / WRITTEN_FILE).open("a", encoding="ascii") as written:
            written.write(f"{line}\n")

    def is_untouched(self, name: str) -> bool:
        """Whether the file is still as an earlier run recorded it."""
        path = self.path / name
        if name not in self._checksums or path.is_symlink() or not path.is_file():
            return False
        return sha256_of(path) == self._checksums[name]

    def forget(self) -> None:
        """Start the record afresh, once the earlier results have gone."""
        (self.path / WRITTEN_FILE).unlink(missing_ok=True)

    @cached_property
    def _checksums(self) -> dict[str, str]:
        checksums = {}
        with suppress(FileNotFoundError), (self.path / WRITTEN_FILE).open("rb") as lines:
            for line in lines:
                with suppress(ValueError, TypeError):  # a killed run may have left half a line
                    name, checksum = json.loads(line)
                    checksums[name] = checksum
        return checksums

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
        place = self._place_on_shelf(name)
        if path.is_symlink() and not path.readlink().is_absolute():  # it would lead elsewhere from its new place
            place.symlink_to(path.parent.absolute() / path.readlink(), path.is_dir())
            path.unlink()
        else:
            shutil.move(path, place)
        with suppress(OSError):  # not empty
            for parent in PurePosixPath(name).parents[:-2]:
                (self.path / parent).rmdir()

    def shelve_copy(self, name: str) -> None:
        shutil.copy2(self.path / name, self._place_on_shelf(name))

    def _place_on_shelf(self, name: str) -> Path:
        if self.shelf is None or os.path.lexists(self.shelf / name):
            self.shelf = self.path / EARLIER_FOLDER / str(self._last_number() + 1)
        place = self.shelf / name
        place.parent.mkdir(parents=True, exist_ok=True)
        return place

    def delete_untouched(self, name: str) -> None:
        """Whatever the user has edited or added stays."""
        path = self.path / name
        if path.is_dir() and not path.is_symlink():
            for child in list(path.iterdir()):
                self.delete_untouched(f"{name}/{child.name}")
            with suppress(OSError):  # not empty
                path.rmdir()
        elif self.is_untouched(name):
            path.unlink()

    def _last_number(self) -> int:
        """So that the latest has the highest number, also after some were deleted."""
        names = (path.name for path in (self.path / EARLIER_FOLDER).glob("*"))
        return max((int(name) for name in names if name.isdecimal()), default=0)


def _say_where(shelf: Path) -> None:
    inform(f"Earlier files were moved to {shelf}.")
    size_bytes = sum(path.lstat().st_size for path in shelf.parent.rglob("*"))
    if size_bytes >= _LARGE_BYTES:
        warn(
            f"{shelf.parent} takes {size_bytes / 1e9:.1f} GB.",
            "Delete what you no longer need there. With --overwrite, a run deletes the results before it that you "
            "have not edited.",
        )
