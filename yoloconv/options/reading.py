"""The options that say how weights are to be read, wherever weights are taken."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any

from yoloconv.choices import Architecture, InputRange, ResizeMode, Trainer, listed
from yoloconv.files import StrPath
from yoloconv.options.declaring import Flag, Options, keywords_of
from yoloconv.options.values import Anchors

BUNDLED = " or ".join(listed(Architecture).rsplit(", ", 1))
_GROUP = "how the model was trained"

NamesOption = Annotated[
    StrPath | None, Flag("class names: a .names, .data or data.yaml file, or `coco`", "FILE", group="model")
]
ResizeOption = Annotated[
    ResizeMode | None, Flag("how images are fitted to the input (default: the model's own mode)", group="model")
]


@dataclass(frozen=True, kw_only=True)
class ReadingOptions(Options):
    trained_with: Annotated[
        Trainer | None,
        Flag(
            "compute as this trainer did; darknet reads the cfg as it stands, whatever file holds the weights. "
            "One of: %(choices)s",
            "PORT",
            group=_GROUP,
        ),
    ] = None
    anchors: Annotated[
        Anchors | None,
        Flag(
            "those of the training: widths and heights, smallest first, in its own units; or `default`; or "
            "`measure`, from the images",
            "LIST|FILE",
            group=_GROUP,
        ),
    ] = None
    source_range: Annotated[
        InputRange | None, Flag("the value of white in an export whose weights are recovered", group=_GROUP)
    ] = None
    weights_key: Annotated[
        str | None, Flag("which weights to take from a PyTorch file that holds several, as in ema", "KEY", group=_GROUP)
    ] = None


def reading_flags(options: ReadingOptions) -> dict[str, object]:
    """Those that were given, as the command line takes them."""
    flags: dict[str, object] = {}
    for name, value in keywords_of(options, ReadingOptions).items():
        if value is None:
            continue
        if not isinstance(value, str | int | os.PathLike):  # anchors, perhaps in pairs
            value = ",".join(map(str, _flattened(value)))
        flags["--" + name.replace("_", "-")] = value
    return flags


def _flattened(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, Iterable):
            yield from value
        else:
            yield value
