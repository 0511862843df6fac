"""The options that say how weights are to be read, wherever weights are taken."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

from yoloconv.choices import Architecture, ChannelOrder, ForeignRange, Official, ResizeMode, Trainer, listed
from yoloconv.files import StrPath
from yoloconv.options.declarations import Flag, Options, Scope, declared
from yoloconv.options.values import (
    Anchors,
    Names,
    ProgressOption,
)

BUNDLED = " or ".join(listed(Architecture).rsplit(", ", 1))
_GROUP = "how the model was trained"
NamesOption = Annotated[
    Names | None,
    Flag("class names: a .names, .data or data.yaml file, or `coco`", "FILE", group="model", scope=Scope.MODEL),
]
ResizeOption = Annotated[
    ResizeMode | None,
    Flag(
        "how images are fitted to the input (default: the model's own mode)",
        group="model",
        scope=(Scope.MODEL, Scope.RUNNABLE_FILE),
    ),
]


@dataclass(frozen=True, kw_only=True)
class ImportOptions(Options):
    trained_with: Annotated[
        Trainer | None,
        Flag(
            "compute as this trainer did; darknet reads the cfg as it stands, whatever file holds the weights. "
            "One of: %(choices)s",
            "PORT",
            group=_GROUP,
            scope=Scope.SOURCE_FILES,
        ),
    ] = None
    anchors: Annotated[
        Anchors | None,
        Flag(
            "those of the training: widths and heights, smallest first, in its own units; or `default`; or "
            "`measure`, from the images",
            "LIST|FILE",
            group=_GROUP,
            scope=Scope.ANCHORS,
        ),
    ] = None
    source_range: Annotated[
        ForeignRange | None,
        Flag(
            "the range that a graph's program feeds it: up to 255 or 1, from -1 to 1, (pixel - 128) / 255, or "
            "with ImageNet's mean and deviation",
            group=_GROUP,
            scope=Scope.GRAPH_WEIGHTS,
        ),
    ] = None
    source_order: Annotated[
        ChannelOrder | None,
        Flag(
            "the order of the channels in its training; the result takes RGB", group=_GROUP, scope=Scope.COLOUR_WEIGHTS
        ),
    ] = None
    weights_key: Annotated[
        str | None,
        Flag(
            "which weights to take from a PyTorch file that holds several, as in ema",
            "KEY",
            group=_GROUP,
            scope=Scope.PYTORCH,
        ),
    ] = None


def import_flags(options: ImportOptions) -> dict[str, object]:
    """Those that were given, as the command line takes them."""
    flags: dict[str, object] = {}
    for option in declared(ImportOptions):
        value = getattr(options, option.name)
        if value is None:
            continue
        if not isinstance(value, str | int | os.PathLike):  # anchors, perhaps in pairs
            value = ",".join(map(str, _flattened(value)))
        flags[option.flag_names[0]] = value
    return flags


def _flattened(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, Iterable):
            yield from value
        else:
            yield value


@dataclass(frozen=True)
class DownloadOptions(Options):
    name: Annotated[str, Flag(listed(Official), names="NAME", scope=Scope.ANY)]
    _: KW_ONLY
    folder: Annotated[
        StrPath | None,
        Flag("default: $YOLOCONV_CACHE, or the user's cache folder", "FOLDER", "-o --output", scope=Scope.ANY),
    ] = None
    mirror: Annotated[
        str | None,
        Flag("a folder to fetch from in place of the public ones (or set $YOLOCONV_MIRROR)", "URL", scope=Scope.ANY),
    ] = None
    progress: ProgressOption = None
