"""Write files so that a failure loses nothing, and a killed run leaves nothing for long."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from yoloconv.errors import UsageError
from yoloconv.files import explain_windows_error

_PREFIX = ".yoloconv."
_PATTERN = _PREFIX + "[0-9a-f]" * 16
_LOCK_FILE = "lock"


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a scratch path, which replaces `target` only if the block ends without an error.

    The scratch file has the target's name and is alone in its folder, so engines can open it.
    """
    target = Path(os.path.realpath(target))
    if target.exists() and not target.is_file():
        raise UsageError(f"{target} exists and is not a file.", "Choose another output.")
    with scratch_beside(target) as scratch:
        yield scratch / target.name
        os.replace(scratch / target.name, target)


@contextmanager
def scratch_beside(target: Path) -> Iterator[Path]:
    """An empty folder on the target's disk. Folders that were made for it go with it, unless they got a file."""
    created = [folder for folder in target.parents if not folder.exists()]
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        # Not owner-only: on Windows, that would pass to the result.
        scratch = _made_in(target.parent, mode=0o777)
    except OSError as cause:
        explain_windows_error(cause)
        raise UsageError(f"{target} cannot be written ({cause.strerror}).", "Choose another output.") from None
    try:
        with _held(scratch) as inner:
            yield inner
    except OSError as cause:
        explain_windows_error(cause)
        raise
    finally:
        for folder in created:
            with suppress(OSError):  # not empty, so in use
                folder.rmdir()


def temporary_folder() -> AbstractContextManager[Path]:
    return _held(_made_in(Path(tempfile.gettempdir()), mode=0o700))


def _made_in(parent: Path, mode: int) -> Path:
    scratch = parent / f"{_PREFIX}{secrets.token_hex(8)}"
    scratch.mkdir(mode)
    return scratch


@contextmanager
def _held(scratch: Path) -> Iterator[Path]:
    """The system releases its lock when the process ends, however that happens. The next run then clears it."""
    import filelock

    try:
        with filelock.FileLock(scratch / _LOCK_FILE):
            for other in scratch.parent.glob(_PATTERN):
                with suppress(OSError):  # it is in use
                    if other.lstat().st_uid == scratch.lstat().st_uid and _has_begun(other):
                        with filelock.FileLock(other / _LOCK_FILE, blocking=False):
                            pass
                        shutil.rmtree(other)
            (scratch / "files").mkdir()
            yield scratch / "files"
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _has_begun(scratch: Path) -> bool:
    """Until then, its run may be just about to take the lock."""
    return any(entry.name != _LOCK_FILE for entry in scratch.iterdir())
