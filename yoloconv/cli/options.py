"""Options and value types that several commands share."""

import argparse
import re
from collections.abc import Iterable
from typing import Any

import yoloconv
from yoloconv.cli.terminal import progress_bar

BUNDLED = "yolov3, yolov3-tiny, yolov3-spp, yolov4 or yolov4-tiny"


def size(text: str) -> tuple[int, int]:
    if match := re.fullmatch(r"([0-9]{1,9})(?:[xX]([0-9]{1,9}))?", text):
        return int(match[1]), int(match[2] or match[1])
    raise argparse.ArgumentTypeError(f"{text!r} is not a size: write 416, or width and height as in 640x384")


def assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"{text!r} needs a name, an equals sign and a value")
    return name, value


def comma_separated(values: Iterable[str] | None) -> list[str]:
    return [item for value in values or () for item in value.split(",") if item]


def add_size(parser: Any, help: str) -> None:
    parser.add_argument("--size", type=size, metavar="416|WxH", help=help)


def add_json(parser: Any) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON for scripts")


def add_names(parser: Any) -> None:
    parser.add_argument("--names", metavar="FILE", help="class names: a .names or .data file, or `coco`")


def add_resize(parser: Any) -> None:
    parser.add_argument(
        "--resize",
        choices=("stretch", "letterbox", "crop"),
        help="how images are fitted to the input (default: the model's own mode)",
    )


def add_random_weights(parser: Any, help: str) -> None:
    parser.add_argument("--random-weights", action="store_true", help=help)
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="the seed of the random weights (default 0)")


def add_verification(parser: Any) -> None:
    parser.add_argument(
        "--images",
        nargs="+",
        action="extend",
        metavar="IMAGE",
        help="files, folders or globs to verify on (default: a built-in image)",
    )
    parser.add_argument(
        "--tolerance",
        type=float,
        metavar="T",
        help="the limit on scores (default 5e-4); boxes get 10 T x (1 + |value|)",
    )


def add_detector(parser: argparse.ArgumentParser, threshold: float) -> None:
    group = parser.add_argument_group(
        "model", "These override what the model says of itself, and supply it for another tool's .pb."
    )
    group.add_argument("--cfg", help=f"the cfg of a .weights model: a path, or {BUNDLED}")
    add_names(group)
    add_size(group, "the input size, for Darknet files or a graph that records none")
    add_resize(group)
    group.add_argument("--threshold", type=float, metavar="T", help=f"keep scores above this (default {threshold})")
    group.add_argument("--iou", type=float, metavar="T", help="the suppression threshold (default 0.45)")
    group.add_argument("--nms-kind", choices=("default", "greedynms", "diounms"), help="Darknet's measure of overlap")
    group = parser.add_argument_group("speed")
    group.add_argument(
        "--workers", type=int, metavar="N", help="images in work at once (default: the usable cores, up to 8)"
    )
    group.add_argument(
        "--batch", type=int, metavar="N", help="images for each run, where the model's batch is free (default 1)"
    )


def open_detector(model: str, arguments: argparse.Namespace, **overrides: Any) -> "yoloconv.Detector":
    settings = {key: getattr(arguments, key) for key in ("cfg", "names", "size", "resize", "threshold", "nms_kind")}
    with progress_bar("B") as progress:
        return yoloconv.Detector(model, iou_threshold=arguments.iou, progress=progress, **settings | overrides)
