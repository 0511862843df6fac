"""`yoloconv convert`."""

import argparse
import textwrap

import yoloconv
from yoloconv.cli import options
from yoloconv.cli.meanings import meaning
from yoloconv.cli.terminal import progress_bar, say, say_table, shape_text, size_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cfg", metavar="CFG", help=f"a .cfg file; or {options.BUNDLED}; or a .weights file alone")
    parser.add_argument(
        "weights",
        metavar="WEIGHTS",
        nargs="?",
        help="default: the file beside the cfg, or for a bundled name the official weights",
    )
    parser.add_argument(
        "-o",
        "--output",
        action="append",
        metavar="OUT",
        help="a .pb, .tflite or .onnx; may be repeated (default: a .pb named after the weights)",
    )
    parser.add_argument(
        "--format",
        choices=("pb", "savedmodel", "tflite", "onnx"),
        help="for an OUT without such a suffix; savedmodel writes a folder",
    )
    group = parser.add_argument_group("model")
    options.add_names(group)
    options.add_size(group, "the input size (default: the cfg's)")
    group.add_argument("--batch", type=int, metavar="N", help="fix the batch size (default: free, and 1 in TFLite)")
    group.add_argument(
        "--outputs",
        choices=("boxes", "raw", "nms"),
        default="boxes",
        help="decoded boxes (default), undecoded heads, or TFLite's four suppressed outputs",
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
        choices=("float32", "uint8", "int8"),
        help="default: float32; uint8 for nms; int8 for a raw int8 model",
    )
    options.add_resize(group)
    options.add_random_weights(group, "use seeded weights, to try an architecture before training it")
    group = parser.add_argument_group("TFLite")
    group.add_argument(
        "--quantize",
        choices=("fp16", "int8"),
        help="store weights in half precision, or run all convolutions in integers",
    )
    group.add_argument(
        "--calibration",
        nargs="+",
        action="extend",
        metavar="IMAGE",
        help="for int8: files, folders or globs of 50 or so typical images",
    )
    group.add_argument("--leaky-as-prelu", action="store_true", help="write leaky as PRELU, for the Edge TPU")
    group.add_argument("--threshold", type=float, metavar="T", help="for nms: the score threshold (default 0.25)")
    group.add_argument("--iou", type=float, metavar="T", help="for nms: the suppression threshold (default 0.45)")
    group.add_argument(
        "--max-detections", type=int, metavar="N", help="for nms: the number of output rows (default 10)"
    )
    group = parser.add_argument_group("verification")
    options.add_verification(group)
    group.add_argument("--no-verify", action="store_true", help="write the file without checking it")


def run(arguments: argparse.Namespace) -> int:
    asked = {
        "score_threshold": arguments.threshold,
        "iou_threshold": arguments.iou,
        "max_detections": arguments.max_detections,
    }
    settings = {key: value for key, value in asked.items() if value is not None}
    same: tuple[str, ...] = (
        "format",
        "names",
        "size",
        "batch",
        "outputs",
        "resize",
        "input_type",
        "quantize",
        "calibration",
    )
    same += ("leaky_as_prelu", "random_weights", "seed", "images", "tolerance")
    with progress_bar("B") as progress:
        exports = yoloconv.convert(
            arguments.cfg,
            arguments.weights,
            arguments.output,
            rename=dict(arguments.rename or ()),
            suppression=yoloconv.Suppression(**settings) if settings else None,
            verify=not arguments.no_verify,
            progress=progress,
            **{key: getattr(arguments, key) for key in same},
        )
    for number, export in enumerate(exports):
        if number:
            say()
        _report(export)
    return 0


def _report(export: "yoloconv.Export") -> None:
    description = export.description.to_dict()
    weights = ", random weights" if "random_weights_seed" in description["sources"] else ""
    facts = f"{size_text(export.size_bytes)}, {description['precision']}, {len(description['names'])} classes{weights}"
    say(f"Wrote {export.path} ({facts})\n")
    say_table(
        (t.name, t.dtype, shape_text(t.shape), meaning(t.name, description)) for t in (*export.inputs, *export.outputs)
    )
    say(f"\n{export.verification or 'Not verified.'}\n\nTo run it in Python:\n")
    say(textwrap.indent(export.python, "    "))
