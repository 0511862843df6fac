"""The options of `convert`."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from yoloconv import choices
from yoloconv.choices import AnySize, FormatName, InputRange, InputType, Layout, Outputs, Quantize, Target
from yoloconv.commands.verify.options import CheckOptions
from yoloconv.errors import UsageError
from yoloconv.files import Paths, StrPath
from yoloconv.options.declarations import Flag, Scope
from yoloconv.options.values import (
    ByteCount,
    Classes,
    ProgressOption,
    Size,
    Threshold,
    byte_count,
    parse_assignment,
    parse_size_or_any,
    split_threshold,
)
from yoloconv.options.weights import BUNDLED, NamesOption, ResizeOption

_PRECISION = "precision, for TFLite and ONNX"
_BUDGET = "a device's budget"
_BUILT_IN = "built-in suppression, for --outputs nms and --for opencv-model"


@dataclass(frozen=True)
class Suppression:
    """What to build into an `nms` or `opencv-model` export. What is left out is the usual value for that kind."""

    score_threshold: float | None = None
    iou_threshold: float | None = None
    max_detections: int | None = None


@dataclass(frozen=True)
class ConvertOptions(CheckOptions):
    cfg: Annotated[StrPath, Flag(f"a .cfg file; or {BUNDLED}; or WEIGHTS alone", names="CFG", scope=Scope.ANY)]
    weights: Annotated[
        StrPath | None,
        Flag(
            "a .weights, a trainer's checkpoint or an export (default: the file beside the cfg, or official weights)",
            names="WEIGHTS",
            form="optional",
            scope=Scope.ANY,
        ),
    ] = None
    output: Annotated[
        Paths | None,
        Flag(
            "a .pb, .tflite, .onnx, .keras or .weights; may be repeated (default: a .pb named after the weights)",
            "OUT",
            "-o --output",
            form="repeated",
            scope=Scope.ANY,
        ),
    ] = None
    _: KW_ONLY
    format: Annotated[
        FormatName | None,
        Flag("for an OUT without such a suffix; savedmodel writes a folder", scope=Scope.RUNNABLE_FILE),
    ] = None
    target: Annotated[
        Target | None,
        Flag(
            "write ONNX for a program that you have: %(choices)s",
            names="--for",
            scope=(Scope.DETECTOR, Scope.RUNNABLE_FILE),
        ),
    ] = None
    names: NamesOption = None
    size: Annotated[
        Size | AnySize | None,
        Flag(
            "the input size (default: the cfg's); any leaves it free",
            "416|WxH|any",
            group="model",
            parse=parse_size_or_any,
            scope=Scope.ANY,
        ),
    ] = None
    batch: Annotated[
        int | None,
        Flag("fix the batch size (default: free, and 1 in TFLite)", "N", group="model", scope=Scope.RUNNABLE_FILE),
    ] = None
    outputs: Annotated[
        Outputs,
        Flag(
            "decoded boxes (default), undecoded heads, or the objects that suppression leaves",
            group="model",
            scope=(Scope.DETECTOR, Scope.RUNNABLE_FILE),
        ),
    ] = "boxes"
    rename: Annotated[
        Mapping[str, str] | None,
        Flag(
            "rename the input or an output; may be repeated",
            "OLD=NEW",
            group="model",
            parse=parse_assignment,
            form="mapping",
            scope=Scope.RUNNABLE_FILE,
        ),
    ] = None
    input_type: Annotated[
        InputType | None,
        Flag(
            "default: float32; uint8 for nms; int8 for a raw int8 .tflite. encoded takes JPEG or PNG files",
            group="model",
            scope=Scope.RUNNABLE_FILE,
        ),
    ] = None
    layout: Annotated[
        Layout | None, Flag("of the input and of raw heads (default: nhwc)", group="model", scope=Scope.RUNNABLE_FILE)
    ] = None
    input_range: Annotated[
        InputRange | None, Flag("the value of white (default: 255)", group="model", scope=Scope.RUNNABLE_FILE)
    ] = None
    resize: ResizeOption = None
    classes: Annotated[
        Classes | None,
        Flag("keep only these, numbered from 0 in this order", "A,B", group="model", form="repeated", scope=Scope.ANY),
    ] = None
    partial: Annotated[
        bool,
        Flag(
            "take the layers that fit and start the rest afresh, for training",
            group="model",
            scope=Scope.DARKNET_WEIGHTS,
        ),
    ] = False
    quantize: Annotated[
        Quantize | None,
        Flag(
            "fp16 stores weights in half precision, and int8 runs all convolutions in integers",
            group=_PRECISION,
            scope=Scope.RUNNABLE_FILE,
        ),
    ] = None
    calibration: Annotated[
        Paths | None,
        Flag(
            "for int8: files, folders or globs of 50 or so typical images",
            "IMAGE",
            group=_PRECISION,
            form="several",
            scope=Scope.RUNNABLE_FILE,
        ),
    ] = None
    max_ram: Annotated[
        ByteCount | None,
        Flag(
            "take the largest input size that runs in this much RAM in TFLite Micro, as in 512kB",
            "SIZE",
            group=_BUDGET,
            scope=Scope.RUNNABLE_FILE,
        ),
    ] = None
    max_bytes: Annotated[
        ByteCount | None, Flag("refuse to write a larger file", "SIZE", group=_BUDGET, scope=Scope.RUNNABLE_FILE)
    ] = None
    leaky_as_prelu: Annotated[
        bool, Flag("write leaky as PRELU, for the Edge TPU", group=_PRECISION, scope=Scope.RUNNABLE_FILE)
    ] = False
    threshold: Annotated[
        Threshold | None,
        Flag(
            "the file's own score threshold, as in 0.3 or 0.3,person=0.5, which detect and example then use",
            "T",
            group="model",
            scope=(Scope.DETECTOR, Scope.RUNNABLE_FILE),
        ),
    ] = None
    iou_threshold: Annotated[
        float | None,
        Flag(
            f"the suppression threshold (default {choices.IOU_THRESHOLD})",
            "T",
            "--iou",
            _BUILT_IN,
            scope=(Scope.DETECTOR, Scope.RUNNABLE_FILE),
        ),
    ] = None
    max_detections: Annotated[
        int | None,
        Flag(
            f"the number of rows (default {choices.MAX_DETECTIONS}; for OpenCV {choices.OPENCV_MAX_DETECTIONS})",
            "N",
            group=_BUILT_IN,
            scope=(Scope.DETECTOR, Scope.RUNNABLE_FILE),
        ),
    ] = None
    suppression: Annotated[Suppression | None, "threshold, iou_threshold and max_detections as one value"] = None
    verify: Annotated[bool, Flag("write the file without checking it", group="verification", scope=Scope.ANY)] = True
    progress: ProgressOption = None

    def __post_init__(self) -> None:
        super().__post_init__()
        split_threshold(self.threshold)
        byte_count(self.max_ram)
        byte_count(self.max_bytes)
        if isinstance(self.size, str) and self.size != "any":
            raise UsageError(
                f"size is {self.size!r}, which is no size.", "Give a number, a pair of width and height, or 'any'."
            )
