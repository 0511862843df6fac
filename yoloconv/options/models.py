"""The options of a `Detector`, which `detect` and `eval` share."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

from yoloconv import choices
from yoloconv.choices import Arithmetic, ChannelOrder, EngineName, ForeignRange, NmsKind
from yoloconv.errors import UsageError
from yoloconv.files import StrPath
from yoloconv.options.declaring import Flag
from yoloconv.options.reading import BUNDLED, NamesOption, ReadingOptions, ResizeOption
from yoloconv.options.values import Classes, Size, Threshold, parse_size, size_wh, split_threshold
from yoloconv.progress import Progress

_TILES = "large images"
_FOREIGN = "another tool's file"
SIZE_HELP = "the input size, for Darknet files or a graph that records none"


@dataclass(frozen=True, kw_only=True)
class ModelOptions(ReadingOptions):
    cfg: Annotated[
        StrPath | None, Flag(f"the cfg of weights or of another tool's file: a path, or {BUNDLED}", group="model")
    ] = None
    names: NamesOption = None
    resize: ResizeOption = None
    threshold: Annotated[
        Threshold | None,
        Flag(
            f"keep scores above this, as in 0.3 or 0.3,person=0.5 (default: the model's own, or {choices.THRESHOLD}; "
            f"in eval {choices.EVALUATION_THRESHOLD})",
            "T",
            group="model",
        ),
    ] = None
    iou_threshold: Annotated[
        float | None, Flag(f"the suppression threshold (default {choices.IOU_THRESHOLD})", "T", "--iou", "model")
    ] = None
    nms_kind: Annotated[NmsKind | None, Flag("Darknet's measure of overlap", group="model")] = None
    classes: Annotated[
        Classes | None,
        Flag("keep only these classes, by name or number, with commas", "A,B", group="model", form="repeated"),
    ] = None
    agnostic: Annotated[bool, Flag("let a box suppress those of other classes too", group="model")] = False
    tile: Annotated[bool, Flag("also look at overlapping tiles, to find small objects", group=_TILES)] = False
    tile_size: Annotated[
        Size | None,
        Flag(
            f"in the image's pixels (default: the model's input, or {choices.LARGE_TILE_FACTOR} times it if free)",
            "416|WxH",
            group=_TILES,
            parse=parse_size,
        ),
    ] = None
    tile_overlap: Annotated[
        float | None,
        Flag(
            f"as a fraction of a tile (default {choices.TILE_OVERLAP}, or {choices.LARGE_TILE_OVERLAP} if large)",
            "F",
            group=_TILES,
        ),
    ] = None
    max_pixels: Annotated[int, Flag("refuse larger images (default %(default)s)", "N", group=_TILES)] = (
        choices.MAX_PIXELS
    )
    weights: Annotated[
        StrPath | None, Flag("its Darknet weights, by which its input convention is found", group=_FOREIGN)
    ] = None
    input_range: Annotated[
        ForeignRange | None,
        Flag("its pixels run from 0 to 255, from 0 to 1, or from -1 to 1; -128 is (pixel - 128) / 255", group=_FOREIGN),
    ] = None
    channel_order: Annotated[ChannelOrder | None, Flag("of its input", group=_FOREIGN)] = None
    engine: Annotated[
        EngineName | None,
        Flag(
            "what runs the model (default: the file's own, or for Darknet files the one that suits the network)",
            group="speed",
        ),
    ] = None

    precision: Annotated[
        Arithmetic, Flag("bf16 is quicker and less exact; it needs OpenVINO and a processor that has it", group="speed")
    ] = "float32"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.precision == "bf16" and self.engine not in (None, "openvino"):
            raise UsageError(f"--precision bf16 runs only in OpenVINO. Drop --engine {self.engine}.")
        split_threshold(self.threshold)
        if self.iou_threshold is not None and not 0 <= self.iou_threshold <= 1:
            raise UsageError(f"the NMS threshold is {self.iou_threshold}. Use a fraction from 0 to 1, such as 0.45.")
        if self.max_pixels < 1:
            raise UsageError(f"--max-pixels is {self.max_pixels}. Use a count of pixels, such as {choices.MAX_PIXELS}.")
        if self.tile_overlap is not None and not 0 <= self.tile_overlap <= 0.9:
            raise UsageError(
                f"--tile-overlap is {self.tile_overlap}. Use a fraction from 0 to 0.9, such as {choices.TILE_OVERLAP}."
            )
        tile_wh = size_wh(self.tile_size)
        if tile_wh and min(tile_wh) < 32:
            raise UsageError("--tile-size is {}x{}. Use at least 32 pixels a side.".format(*tile_wh))

    @property
    def wants_tiles(self) -> bool:
        return self.tile or self.tile_size is not None or self.tile_overlap is not None

    @property
    def foreign_flags(self) -> list[str]:
        """Those that were given and serve only another tool's file."""
        values = {"--weights": self.weights, "--input-range": self.input_range, "--channel-order": self.channel_order}
        return [flag for flag, value in values.items() if value is not None]


@dataclass(frozen=True)
class DetectorOptions(ModelOptions):
    model: Annotated[
        StrPath, Flag("an exported model, a .weights file, or a bundled name such as yolov3", names="MODEL")
    ]
    _: KW_ONLY
    size: Annotated[Size | None, Flag(SIZE_HELP, "416|WxH", group="model", parse=parse_size)] = None
    top: Annotated[int, Flag("how many classes a classifier reports (default %(default)s)", "N")] = choices.TOP_CLASSES
    threads: int | None = None
    progress: Progress | None = None
    images: Iterable[Any] | StrPath = ()  # that settle what the model's file leaves open

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.top < 1 or (self.threads is not None and self.threads < 1):
            raise UsageError("top and threads must be at least 1.")
