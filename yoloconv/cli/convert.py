"""`yoloconv convert`."""

import argparse
import shlex
import textwrap
from typing import Any, get_args

import yoloconv
from yoloconv import choices
from yoloconv.cli import options
from yoloconv.cli.terminal import ProgressBar, say, say_table, shape_text, size_text


class Arguments:
    cfg: str
    weights: str | None
    output: list[str] | None
    format: choices.FormatName | None
    names: str | None
    target: choices.Target | None
    layout: choices.Layout | None
    input_range: choices.InputRange | None
    size: tuple[int, int] | choices.AnySize | None
    batch: int | None
    outputs: choices.Outputs
    rename: list[tuple[str, str]] | None
    input_type: choices.InputType | None
    resize: choices.ResizeMode | None
    random_weights: bool
    seed: int
    quantize: choices.Quantize | None
    calibration: list[str] | None
    leaky_as_prelu: bool
    threshold: float | None
    iou: float | None
    max_detections: int | None
    images: list[str] | None
    tolerance: float | None
    no_verify: bool
    trained_with: choices.Trainer | None
    anchors: str | None
    classes: list[str] | None
    partial: bool


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cfg", metavar="CFG", help=f"a .cfg file; or {options.BUNDLED}; or WEIGHTS alone")
    parser.add_argument(
        "weights",
        metavar="WEIGHTS",
        nargs="?",
        help="a .weights, a trainer's checkpoint or an export (default: the file beside the cfg, or official weights)",
    )
    parser.add_argument(
        "-o",
        "--output",
        action="append",
        metavar="OUT",
        help="a .pb, .tflite, .onnx, .keras or .weights; may be repeated (default: a .pb named after the weights)",
    )
    parser.add_argument(
        "--format",
        choices=get_args(choices.FormatName),
        help="for an OUT without such a suffix; savedmodel writes a folder",
    )
    parser.add_argument(
        "--for",
        dest="target",
        choices=get_args(choices.Target),
        help="write ONNX for a program that you have: %(choices)s",
    )
    group = parser.add_argument_group("model")
    options.add_names(group)
    group.add_argument(
        "--size",
        type=lambda text: text if text in get_args(choices.AnySize) else options.size(text),
        metavar="416|WxH|any",
        help="the input size (default: the cfg's); any leaves it free",
    )
    group.add_argument("--batch", type=int, metavar="N", help="fix the batch size (default: free, and 1 in TFLite)")
    group.add_argument(
        "--outputs",
        choices=get_args(choices.Outputs),
        default="boxes",
        help="decoded boxes (default), undecoded heads, or the objects that suppression leaves",
    )
    group.add_argument(
        "--rename",
        type=options.assignment,
        action="append",
        metavar="OLD=NEW",
        help="rename the input or an output; may be repeated",
    )
    group.add_argument(
        "--input-type",
        choices=get_args(choices.InputType),
        help="default: float32; uint8 for nms; int8 for a raw int8 .tflite. encoded takes JPEG or PNG files",
    )
    group.add_argument(
        "--layout", choices=get_args(choices.Layout), help="of the input and of raw heads (default: nhwc)"
    )
    group.add_argument(
        "--input-range", type=int, choices=get_args(choices.InputRange), help="the value of white (default: 255)"
    )
    options.add_resize(group)
    options.add_trained_with(group)
    options.add_anchors(group)
    group.add_argument(
        "--classes", action="append", metavar="A,B", help="keep only these, numbered from 0 in this order"
    )
    group.add_argument(
        "--partial", action="store_true", help="take the layers that fit and start the rest afresh, for training"
    )
    options.add_random_weights(group, "use seeded weights, to try an architecture before training it")
    group = parser.add_argument_group("precision, for TFLite and ONNX")
    group.add_argument(
        "--quantize",
        choices=get_args(choices.Quantize),
        help="fp16 stores weights in half precision, and int8 runs all convolutions in integers",
    )
    group.add_argument(
        "--calibration",
        nargs="+",
        action="extend",
        metavar="IMAGE",
        help="for int8: files, folders or globs of 50 or so typical images",
    )
    group.add_argument("--leaky-as-prelu", action="store_true", help="write leaky as PRELU, for the Edge TPU")
    group = parser.add_argument_group("built-in suppression, for --outputs nms and --for opencv-model")
    group.add_argument(
        "--threshold",
        type=float,
        metavar="T",
        help=f"the score threshold (default {choices.THRESHOLD}; for OpenCV {choices.OPENCV_THRESHOLD})",
    )
    group.add_argument(
        "--iou", type=float, metavar="T", help=f"the suppression threshold (default {choices.IOU_THRESHOLD})"
    )
    group.add_argument(
        "--max-detections",
        type=int,
        metavar="N",
        help=f"the number of rows (default {choices.MAX_DETECTIONS}; for OpenCV {choices.OPENCV_MAX_DETECTIONS})",
    )
    group = parser.add_argument_group("verification")
    options.add_verification(group)
    group.add_argument("--no-verify", action="store_true", help="write the file without checking it")


def run(arguments: Arguments) -> int:
    with ProgressBar("B") as progress:
        exports = yoloconv.convert(
            arguments.cfg,
            arguments.weights,
            arguments.output,
            format=arguments.format,
            names=arguments.names,
            size=arguments.size,
            batch=arguments.batch,
            outputs=arguments.outputs,
            rename=dict(arguments.rename or ()),
            resize=arguments.resize,
            input_type=arguments.input_type,
            quantize=arguments.quantize,
            calibration=arguments.calibration,
            leaky_as_prelu=arguments.leaky_as_prelu,
            suppression=_suppression(arguments),
            random_weights=arguments.random_weights,
            seed=arguments.seed,
            verify=not arguments.no_verify,
            images=arguments.images,
            tolerance=arguments.tolerance,
            progress=progress,
            target=arguments.target,
            layout=arguments.layout,
            trained_with=arguments.trained_with,
            anchors=arguments.anchors,
            classes=arguments.classes,
            partial=arguments.partial,
            input_range=arguments.input_range,
        )
    for number, export in enumerate(exports):
        if number:
            say()
        _report(export)
    if models := [export.path for export in exports if export.outputs]:
        say(
            f"\nFor a whole program that gives the right boxes:\n\n    yoloconv example {shlex.quote(str(models[0]))} "
            "-o example"
        )
    return 0


def _suppression(arguments: Arguments) -> "yoloconv.Suppression | None":
    values = {
        "score_threshold": arguments.threshold,
        "iou_threshold": arguments.iou,
        "max_detections": arguments.max_detections,
    }
    given: dict[str, Any] = {name: value for name, value in values.items() if value is not None}
    return yoloconv.Suppression(**given) if given else None


def _report(export: "yoloconv.Export") -> None:
    description = export.description
    weights = ", random weights" if "random_weights_seed" in description.sources else ""
    facts = f"{size_text(export.size_bytes)}, {description.precision}, {len(description.names)} classes{weights}"
    say(f"Wrote {export.path} ({facts})" + "".join(f" and {path}" for path in export.companions))
    say(f" from {', '.join(map(str, export.made_from))}\n")
    say_table((t.name, t.dtype, shape_text(t.shape), t.meaning) for t in (*export.inputs, *export.outputs))
    say(f"\n{export.verification or 'Not verified.'}\n")
    if export.instructions:
        say(f"{export.instructions}\n")
    say("To run it in Python:\n\n" + textwrap.indent(export.python, "    "))
