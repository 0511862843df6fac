"""The kinds of value that options take, and how the command line spells them."""

import argparse
import re
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Annotated, Any, get_args

from yoloconv.choices import THRESHOLD, AnySize
from yoloconv.errors import UsageError
from yoloconv.files import StrPath
from yoloconv.progress import Progress

SizeWH = tuple[int, int]
Size = int | SizeWH
Anchors = StrPath | Sequence[float] | Sequence[Sequence[float]]
Names = StrPath | Sequence[str]  # their file, or the names themselves
Classes = Iterable[int | str] | int | str
ByClass = float | str | Mapping[int | str, float]  # 0.3, "0.3,person=0.5" or {"person": 0.5}
Threshold = ByClass
ByteCount = int | str  # 512000, "512kB" or "500KiB"
Sources = StrPath | int | Iterable[StrPath | int]
Cluster = Any  # a scheduler's address, a scheduler file, or a Dask client or cluster
ProgressOption = Annotated[Progress | None, "a function that is called with the amount done and the total"]
ModelOrDetector = Any  # what `Detector` opens, or a `Detector`, which lies above this package
ModelOption = Annotated[ModelOrDetector, "a Detector, or a file that one opens"]


def size_wh(size: Size | None) -> SizeWH | None:
    return (size, size) if isinstance(size, int) else size


def parse_size(text: str) -> SizeWH:
    if match := re.fullmatch(r"([0-9]{1,9})(?:[xX]([0-9]{1,9}))?", text):
        return int(match[1]), int(match[2] or match[1])
    raise argparse.ArgumentTypeError(f"{text!r} is not a size: write 416, or width and height as in 640x384")


def parse_size_or_any(text: str) -> SizeWH | str:
    return text if text in get_args(AnySize) else parse_size(text)


def parse_assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"{text!r} needs a name, an equals sign and a value")
    return name, value


def parse_named_shape(text: str) -> tuple[str, list[int | None]]:
    name, _, listed = text.rpartition("=")
    sizes = re.split(r"\s*[,x]\s*", listed.strip("[]() "))
    if not all(re.fullmatch(r"[1-9][0-9]{0,8}|-1|\?|None", size) for size in sizes):
        raise argparse.ArgumentTypeError(f"{text!r} is not a shape: write 1,224,224,3, with ? for a free size")
    return name, [int(size) if size.isdigit() else None for size in sizes]


def parse_named_file(text: str) -> tuple[str, str]:
    return parse_assignment(text) if "=" in text else ("", text)


def split_threshold(given: Threshold | None) -> tuple[float | None, dict[int | str, float]]:
    """The default, and the thresholds of single classes."""
    default, named = split_by_class(given, "a threshold", "0.3, or with single classes 0.3,person=0.5")
    for value in (default, *named.values()):
        if value is not None and not 0 <= value <= 1:
            raise UsageError(f"the threshold is {value}.", f"Use a fraction from 0 to 1, such as {THRESHOLD}.")
    return default, named


def split_by_class(given: ByClass | None, wanted: str, example: str) -> tuple[float | None, dict[int | str, float]]:
    """The value for all classes, and those of single ones. `wanted` and `example` are for an error."""
    if isinstance(given, str):
        return _parse_by_class(given, wanted, example)
    if isinstance(given, Mapping):
        return None, dict(given)
    return None if given is None else float(given), {}


def _parse_by_class(text: str, wanted: str, example: str) -> tuple[float | None, dict[int | str, float]]:
    """A name may hold commas and equals signs."""
    number = r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(?:,|$)"
    first = re.match(number, text)
    rest = text[first.end() :] if first else text
    pairs = re.findall(f"(.+?)={number}", rest)
    named = {name.strip(): float(value) for name, value in pairs}
    if not (first or named) or re.sub(f"(.+?)={number}", "", rest).strip() or len(named) < len(pairs):
        raise UsageError(f"{text!r} is not {wanted}.", f"Write {example}.")
    return float(first[1]) if first else None, named


def byte_count(given: ByteCount | None) -> int | None:
    if given is None:
        return None
    match = re.fullmatch(r"(?i)\s*(\d{1,12}(?:\.\d{1,6})?)\s*(?:([kmg])(i?)b|b?)\s*", str(given))
    if not match or not float(match[1]):
        raise UsageError(f"{given!r} is not a size in bytes.", "Write 512000, 512kB (512,000) or 512KiB (524,288).")
    power = " kmg".index((match[2] or " ").lower())
    return int(Decimal(match[1]) * (1024 if match[3] else 1000) ** power)


def parse_numbers(text: str) -> tuple[float, ...]:
    try:
        return tuple(float(word) for word in text.split(","))
    except ValueError:
        raise UsageError(f"{text!r} is not a list of numbers.", "Give them with commas, as in 0.5,0.5,0.5.") from None
