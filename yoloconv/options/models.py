"""The options of a `Detector`, which `detect` and `eval` share."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

from yoloconv import choices
from yoloconv.choices import Arithmetic, ChannelOrder, EngineName, ForeignRange, ImageFit, NmsKind
from yoloconv.errors import UsageError
from yoloconv.files import StrPath
from yoloconv.options.declarations import Flag, Options, Scope
from yoloconv.options.values import (
    Classes,
    ProgressOption,
    Size,
    Threshold,
    parse_numbers,
    parse_size,
    size_wh,
    split_threshold,
)
from yoloconv.options.weights import ImportOptions, NamesOption

_TILES = "large images"
_FOREIGN = "another tool's file"
_WeightsOption = Annotated[
    StrPath | None,
    Flag(
        "the weights of a cfg, or those of another tool's file, which show how it is fed",
        group=_FOREIGN,
        scope=Scope.FOREIGN_EXPORT,
    ),
]
SIZE_HELP = "the input size, for Darknet files or a graph that records none"


@dataclass(frozen=True, kw_only=True)
class ModelOptions(ImportOptions):
    cfg: Annotated[
        StrPath | None,
        Flag(
            "the cfg of weights or of another tool's file: a path, or a bundled name such as yolov3",
            group="model",
            scope=Scope.SOURCE_FILES,
        ),
    ] = None
    names: NamesOption = None
    resize: Annotated[
        ImageFit | None,
        Flag(
            "how images are fitted to the input; top-left is YOLOX's (default: the model's own mode)",
            group="model",
            scope=Scope.MODEL,
        ),
    ] = None
    threshold: Annotated[
        Threshold | None,
        Flag(
            f"keep scores above this, as in 0.3 or 0.3,person=0.5 (default: the model's own, or {choices.THRESHOLD}; "
            f"in eval {choices.EVALUATION_THRESHOLD})",
            "T",
            group="model",
            scope=Scope.DETECTOR,
        ),
    ] = None
    iou_threshold: Annotated[
        float | None,
        Flag(
            f"the suppression threshold (default {choices.IOU_THRESHOLD})",
            "T",
            "--iou",
            "model",
            scope=(Scope.DETECTOR, Scope.MODEL, Scope.OPEN_NMS),
        ),
    ] = None
    nms_kind: Annotated[
        NmsKind | None,
        Flag("Darknet's measure of overlap", group="model", scope=(Scope.DETECTOR, Scope.MODEL, Scope.OPEN_NMS)),
    ] = None
    classes: Annotated[
        Classes | None,
        Flag(
            "keep only these classes, by name or number, with commas",
            "A,B",
            group="model",
            form="repeated",
            scope=Scope.ANY,
        ),
    ] = None
    agnostic: Annotated[
        bool, Flag("let a box suppress those of other classes too", group="model", scope=(Scope.DETECTOR, Scope.MODEL))
    ] = False
    tile: Annotated[
        bool,
        Flag(
            "also look at overlapping tiles, to find small objects", group=_TILES, scope=(Scope.DETECTOR, Scope.MODEL)
        ),
    ] = False
    tile_size: Annotated[
        Size | None,
        Flag(
            f"in the image's pixels (default: the model's input, or {choices.LARGE_TILE_FACTOR} times it if free)",
            "416|WxH",
            group=_TILES,
            parse=parse_size,
            scope=(Scope.DETECTOR, Scope.MODEL),
        ),
    ] = None
    tile_overlap: Annotated[
        float | None,
        Flag(
            f"as a fraction of a tile (default {choices.TILE_OVERLAP}, or {choices.LARGE_TILE_OVERLAP} if large)",
            "F",
            group=_TILES,
            scope=(Scope.DETECTOR, Scope.MODEL),
        ),
    ] = None
    max_pixels: Annotated[
        int, Flag("refuse larger images (default %(default)s)", "N", group=_TILES, scope=Scope.MANNER)
    ] = choices.MAX_PIXELS
    weights: _WeightsOption = None
    input_range: Annotated[
        ForeignRange | None,
        Flag(
            "its pixels run from 0 to 255, from 0 to 1, or from -1 to 1; -128 is (pixel - 128) / 255, and "
            "imagenet has that data set's mean and deviation",
            group=_FOREIGN,
            scope=Scope.FOREIGN_EXPORT,
        ),
    ] = None
    input_mean: Annotated[
        Sequence[float] | None,
        Flag("it takes (pixel - mean) / std", "A,B,C", group=_FOREIGN, parse=parse_numbers, scope=Scope.FOREIGN_EXPORT),
    ] = None
    input_std: Annotated[
        Sequence[float] | None,
        Flag(
            "that deviation; both are in its own order of channels",
            "A,B,C",
            group=_FOREIGN,
            parse=parse_numbers,
            scope=Scope.FOREIGN_EXPORT,
        ),
    ] = None
    channel_order: Annotated[ChannelOrder | None, Flag("of its input", group=_FOREIGN, scope=Scope.FOREIGN_EXPORT)] = (
        None
    )
    engine: Annotated[
        EngineName | None,
        Flag(
            "what runs the model (default: the file's own, or for Darknet files the one that suits the network)",
            group="speed",
            scope=Scope.MANNER,
        ),
    ] = None

    precision: Annotated[
        Arithmetic,
        Flag(
            "bf16 is quicker and less exact; it needs OpenVINO and a processor that has it",
            group="speed",
            scope=Scope.FLOAT_ONNX,
        ),
    ] = "float32"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.precision == "bf16" and self.engine not in (None, "openvino"):
            raise UsageError("--precision bf16 runs only in OpenVINO.", f"Drop --engine {self.engine}.")
        if self.input_range and (self.input_mean or self.input_std):
            raise UsageError("--input-mean and --input-std give the range already.", "Drop --input-range.")
        if self.input_std and not all(0 < value < math.inf for value in self.input_std):
            raise UsageError("--input-std holds a deviation that is not above 0.", "Give those of the training.")
        split_threshold(self.threshold)
        if self.iou_threshold is not None and not 0 <= self.iou_threshold <= 1:
            raise UsageError(f"the NMS threshold is {self.iou_threshold}.", "Use a fraction from 0 to 1, such as 0.45.")
        if self.max_pixels < 1:
            raise UsageError(
                f"--max-pixels is {self.max_pixels}.", f"Use a count of pixels, such as {choices.MAX_PIXELS}."
            )
        if self.tile_overlap is not None and not 0 <= self.tile_overlap <= 0.9:
            raise UsageError(
                f"--tile-overlap is {self.tile_overlap}.",
                f"Use a fraction from 0 to 0.9, such as {choices.TILE_OVERLAP}.",
            )
        tile_wh = size_wh(self.tile_size)
        if tile_wh and min(tile_wh) < 32:
            raise UsageError("--tile-size is {}x{}.".format(*tile_wh), "Use at least 32 pixels a side.")

    @property
    def wants_tiles(self) -> bool:
        return self.tile or self.tile_size is not None or self.tile_overlap is not None


@dataclass(frozen=True)
class _ModelPath(Options):
    model: Annotated[
        StrPath,
        Flag("an exported model, a .weights file, or a bundled name such as yolov3", names="MODEL", scope=Scope.ANY),
    ]


@dataclass(frozen=True)
class DetectorOptions(ModelOptions, _ModelPath):
    weights: _WeightsOption = None  # again, so that it can follow the model without its name
    _: KW_ONLY
    size: Annotated[Size | None, Flag(SIZE_HELP, "416|WxH", group="model", parse=parse_size, scope=Scope.MODEL)] = None
    top: Annotated[
        int, Flag("how many classes a classifier reports (default %(default)s)", "N", scope=Scope.CLASSIFIER)
    ] = choices.TOP_CLASSES
    threads: Annotated[int | None, "how many the engine may use (default: the usable cores)"] = None
    progress: ProgressOption = None
    images: Annotated[Iterable[Any] | StrPath, "some images, which settle what the model's file leaves open"] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.top < 1 or (self.threads is not None and self.threads < 1):
            raise UsageError("top or threads is below 1.", "Use at least 1.")
