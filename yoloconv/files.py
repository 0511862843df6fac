"""Read users' files, with clear errors."""

import codecs
import hashlib
import json
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from yoloconv.errors import UsageError, YoloconvError

StrPath = str | os.PathLike[str]
Paths = StrPath | Iterable[StrPath]
_YAML_BYTES = 2**20
_UTF16_MARKS = codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE


def as_paths(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(given) for given in paths]


def is_file(path: StrPath) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (unlike pathlib, it takes a name that is too long for a missing one)


def file_size(path: Path, error: type[YoloconvError]) -> int:
    """The size of a regular file. Pipes and devices are refused: reading one can block forever."""
    try:
        status = path.stat()
    except FileNotFoundError:
        raise error(f"{path}: no such file. Check the path.") from None
    except (OSError, ValueError) as cause:
        raise error(f"{path}: cannot be read ({cause}).") from None
    if not stat.S_ISREG(status.st_mode):
        kind = "a folder" if stat.S_ISDIR(status.st_mode) else "not a regular file"
        raise error(f"{path}: is {kind}. Give the path of a file.")
    return status.st_size


def read_bytes(path: Path, error: type[YoloconvError], count: int = -1) -> bytes:
    file_size(path, error)
    try:
        with path.open("rb") as file:
            return file.read(count)
    except OSError as cause:
        raise error(f"{path}: cannot be read ({cause.strerror}).") from None


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def decode_syntax(data: bytes) -> str:
    """A file whose meaning is all in ASCII, such as a cfg. Bytes of a legacy encoding can only be comments."""
    return data.decode(json.detect_encoding(data), "replace")


def read_text(path: Path, error: type[YoloconvError], max_bytes: int) -> str:
    """A file of names, paths or labels: UTF-8, or UTF-16 by its mark."""
    if file_size(path, error) > max_bytes:
        raise error(f"{path}: is larger than the limit of {max_bytes:,} bytes. Is it the right file?")
    data = read_bytes(path, error)
    try:
        text = data.decode(_encoding_of(data))
    except UnicodeDecodeError as cause:
        line = data.count(b"\n", 0, cause.start) + 1
        raise error(f"{path}: is not UTF-8, from line {line} on. Save it as UTF-8.") from cause
    if "\0" in text:
        raise error(f"{path}: is not a text file, or not UTF-8. If it is the right file, save it as UTF-8.")
    return text


@contextmanager
def open_text(path: Path, error: type[YoloconvError]) -> Iterator[TextIO]:
    """As `read_text`, for a file that is too long to hold."""
    with path.open(encoding=_encoding_of(read_bytes(path, error, 2))) as file:
        try:
            yield file
        except UnicodeDecodeError as cause:
            raise error(f"{path}: is not UTF-8. Save it as UTF-8.") from cause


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
                raise UsageError(f"{target}: would overwrite the input {given}. Choose another output.")


def read_yaml(path: Path, error: type[YoloconvError]) -> dict[str, Any]:
    """Every value stays text, so that a class may be called `no` or `1`. Nothing in it is expanded or run."""
    import yaml

    try:
        stored = yaml.load(read_text(path, error, _YAML_BYTES), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as cause:
        raise error(f"{path}: is not valid YAML ({' '.join(str(cause).split())[:200]}). Correct it.") from None
    if not isinstance(stored, dict):
        raise error(f"{path}: has no keys such as names and val. Give the data set's data.yaml.")
    return stored


class FileStamp(NamedTuple):
    """By which a file is seen to have changed."""

    size_bytes: int
    modified_ns: int


def stamp_of(path: Path, error: type[YoloconvError]) -> FileStamp:
    return FileStamp(file_size(path, error), path.stat().st_mtime_ns)
