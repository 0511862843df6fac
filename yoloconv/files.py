"""Read users' files, with clear errors."""

import codecs
import errno
import glob
import hashlib
import json
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from yoloconv.errors import UsageError, YoloconvError

StrPath = str | os.PathLike[str]
Paths = StrPath | Iterable[StrPath]
_YAML_BYTES = 2**20
_WINDOWS_PATH_CHARACTERS = 259
_WINDOWS_FOLDER_CHARACTERS = 247  # it keeps room for a short file name
_WINDOWS_IN_USE = 5, 32  # "access is denied" and "used by another process"
_UTF16_MARKS = codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE


def as_paths(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(given) for given in paths]


def is_file(path: StrPath) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (unlike pathlib, it takes a name that is too long for a missing one)


def glob_matches(pattern: Path) -> list[Path]:
    """No shell expands a pattern on Windows. The folders that exist are taken as they are, brackets and all."""
    root = next((parent for parent in pattern.parents if os.path.isdir(parent)), None)  # noqa: PTH112 (as above)
    if root is None:
        return []
    names = glob.glob(str(pattern.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207 (it skips hidden files)
    return [root / name for name in sorted(names)]


def lies_in(path: Path, folder: Path) -> bool:
    """Compares folders, not names, so links and case-blind file systems are covered."""
    if not os.path.isdir(folder):  # noqa: PTH112 (as above)
        return False
    real = Path(os.path.realpath(path))
    return any(os.path.isdir(place) and place.samefile(folder) for place in (real, *real.parents))  # noqa: PTH112


def explain_windows_error(cause: OSError, error: type[YoloconvError] = UsageError) -> None:
    """Raise for the two faults whose own text misleads. Windows calls a path that is too long a missing one."""
    paths = [path for path in (cause.filename2, cause.filename) if isinstance(path, str | os.PathLike)]
    if sys.platform != "win32" or not paths:
        return
    longest = max((Path(path).absolute() for path in paths), key=lambda path: len(str(path)))
    length = len(str(longest))
    if cause.errno in (errno.ENOENT, errno.EINVAL, errno.ENAMETOOLONG) and length > _WINDOWS_FOLDER_CHARACTERS:
        raise error(
            f"{longest} cannot be reached. Its path has {length} characters, and Windows allows "
            f"{_WINDOWS_PATH_CHARACTERS} for a file and {_WINDOWS_FOLDER_CHARACTERS} for a folder.",
            "Use a folder nearer to the drive's root, or set LongPathsEnabled in the registry.",
        ) from None
    if getattr(cause, "winerror", None) in _WINDOWS_IN_USE and is_file(paths[0]):
        raise error(f"{paths[0]} is open in another program, or read-only.", "Close it, and run this again.") from None


def file_size(path: Path, error: type[YoloconvError]) -> int:
    """The size of a regular file. Pipes and devices are refused: reading one can block forever."""
    try:
        status = path.stat()
    except FileNotFoundError as cause:
        explain_windows_error(cause, error)
        raise error(f"{path}: there is no such file.", "Check the path.") from None
    except (OSError, ValueError) as cause:
        raise error(f"{path} cannot be read ({cause}).", "Check the path.") from None
    if not stat.S_ISREG(status.st_mode):
        kind = "a folder" if stat.S_ISDIR(status.st_mode) else "not a regular file"
        raise error(f"{path} is {kind}.", "Give the path of a file.")
    return status.st_size


def read_bytes(path: Path, error: type[YoloconvError], count: int = -1) -> bytes:
    file_size(path, error)
    try:
        with path.open("rb") as file:
            return file.read(count)
    except OSError as cause:
        raise error(f"{path} cannot be read ({cause.strerror}).", "Check its permissions.") from None


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def decode_syntax(data: bytes) -> str:
    """A file whose meaning is all in ASCII, such as a cfg. Bytes of a legacy encoding can only be comments."""
    return data.decode(json.detect_encoding(data), "replace")


def read_text(path: Path, error: type[YoloconvError], max_bytes: int) -> str:
    """A file of names, paths or labels: UTF-8, or UTF-16 by its mark."""
    if file_size(path, error) > max_bytes:
        raise error(f"{path} is larger than the limit of {max_bytes:,} bytes.", "Check that it is the right file.")
    data = read_bytes(path, error)
    try:
        text = data.decode(_encoding_of(data))
    except UnicodeDecodeError as cause:
        line = data.count(b"\n", 0, cause.start) + 1
        raise error(f"{path} is not UTF-8, from line {line} on.", "Save it as UTF-8.") from cause
    if "\0" in text:
        raise error(f"{path} is not a text file, or not UTF-8.", "If it is the right file, save it as UTF-8.")
    return text


@contextmanager
def open_text(path: Path, error: type[YoloconvError]) -> Iterator[TextIO]:
    """As `read_text`, for a file that is too long to hold."""
    with path.open(encoding=_encoding_of(read_bytes(path, error, 2))) as file:
        try:
            yield file
        except UnicodeDecodeError as cause:
            raise error(f"{path} is not UTF-8.", "Save it as UTF-8.") from cause


def _encoding_of(start: bytes) -> str:
    return "utf-16" if start.startswith(_UTF16_MARKS) else "utf-8-sig"


def read_lines(path: Path, error: type[YoloconvError], max_bytes: int) -> list[str]:
    return split_lines(read_text(path, error, max_bytes))


def split_lines(text: str) -> list[str]:
    """Split at LF, or at CR in a file without LF. `str.splitlines` also splits inside names."""
    text = text.replace("\ufeff", "").rstrip("\x1a")  # marks left by joining files on Windows
    return [line.rstrip("\r") for line in text.split("\n" if "\n" in text else "\r")]


def refuse_overwriting(target: Path, inputs: Iterable[Path]) -> None:
    """Compares files, not names, so links and case-blind file systems are covered."""
    if target.exists():
        for given in inputs:
            if given.exists() and target.samefile(given):
                raise UsageError(f"{target} would overwrite the input {given}.", "Choose another output.")


def read_json(path: Path, error: type[YoloconvError], max_bytes: int) -> Any:
    try:
        return json.loads(read_text(path, error, max_bytes))
    except json.JSONDecodeError as cause:
        raise error(f"{path}:{cause.lineno} is not valid JSON ({cause.msg}).", "Save it again.") from None
    except (ValueError, RecursionError) as cause:
        raise error(f"{path} is not valid JSON ({cause}).", "Save it again.") from None


def read_yaml(path: Path, error: type[YoloconvError], *, typed: bool = False) -> dict[str, Any]:
    """Unless `typed`, every value stays text, so that a class may be called `no` or `1`. Nothing in it is run."""
    import yaml

    @cache
    def expanded_size(node: yaml.Node | tuple[yaml.Node, yaml.Node]) -> int:
        parts = node if isinstance(node, tuple) else node.value
        return 1 + (len(parts) if isinstance(parts, str) else sum(map(expanded_size, parts)))

    text = read_text(path, error, _YAML_BYTES)
    try:
        loader = yaml.SafeLoader(text) if typed else yaml.BaseLoader(text)
        root = loader.get_single_node()
        if root and expanded_size(root) > 2 * _YAML_BYTES:
            raise error(
                f"{path}: its aliases repeat more than {2 * _YAML_BYTES:,} letters.", "Check that it is the right file."
            )
        stored = root and loader.construct_document(root)
    except (yaml.YAMLError, RecursionError) as cause:
        raise error(f"{path} is not valid YAML ({' '.join(str(cause).split())[:200]}).", "Correct it.") from None
    if not isinstance(stored, dict):
        raise error(f"{path} has no keys such as names and val.", "Give the data set's data.yaml.")
    return stored


class FileStamp(NamedTuple):
    """A file's size and time, which show whether it has changed."""

    size_bytes: int
    modified_ns: int


def stamp_of(path: Path, error: type[YoloconvError]) -> FileStamp:
    return FileStamp(file_size(path, error), path.stat().st_mtime_ns)
