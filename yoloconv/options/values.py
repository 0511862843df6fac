"""The kinds of value that options take, and how the command line spells them."""

import argparse
import re
from collections.abc import Iterable, Sequence
from typing import Any, get_args

from yoloconv.choices import AnySize
from yoloconv.files import StrPath

SizeWH = tuple[int, int]
Size = int | SizeWH
Anchors = StrPath | Sequence[float] | Sequence[Sequence[float]]
Classes = Iterable[int | str] | int | str
Sources = StrPath | int | Iterable[StrPath | int]
Cluster = Any  # a scheduler's address, a scheduler file, or a Dask client or cluster
ModelOrDetector = Any  # what `Detector` opens, or a `Detector`, which lies above this package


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
