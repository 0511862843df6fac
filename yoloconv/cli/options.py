"""Options and value types that several commands share."""

import argparse
import re
from collections.abc import Iterable, Sequence
from typing import Any, get_args

import yoloconv
from yoloconv import choices
from yoloconv.cli.terminal import ProgressBar

BUNDLED = " or ".join(choices.listed(choices.Architecture).rsplit(", ", 1))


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
    parser.add_argument("--names", metavar="FILE", help="class names: a .names, .data or data.yaml file, or `coco`")


def add_trained_with(parser: Any) -> None:
    parser.add_argument(
        "--trained-with",
        choices=get_args(choices.Trainer),
        metavar="PORT",
        help=f"compute as this trainer did (default: the checkpoint's, or Darknet): {choices.listed(choices.Trainer)}",
    )


def add_anchors(parser: Any) -> None:
    parser.add_argument(
        "--anchors",
        metavar="LIST|FILE",
        help="those of the training: widths and heights, smallest first, in its own units",
    )


def add_resize(parser: Any) -> None:
    parser.add_argument(
        "--resize",
        choices=get_args(choices.ResizeMode),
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
        help=f"the limit on scores (default {choices.SCORE_TOLERANCE}); boxes get 10 T x (1 + |value|)",
    )


class DetectorArguments:
    cfg: str | None
    names: str | None
    resize: choices.ResizeMode | None
    threshold: float | None
    iou: float | None
    nms_kind: choices.NmsKind | None
    trained_with: choices.Trainer | None
    anchors: str | None
    weights: str | None
    input_range: choices.ForeignRange | None
    channel_order: choices.ChannelOrder | None
    classes: list[str] | None
    agnostic: bool
    tile: bool
    tile_size: tuple[int, int] | None
    tile_overlap: float | None
    max_pixels: int
    cluster: str | None
    engine: choices.EngineName | None
    workers: int | None
    batch: int | None


def add_detector(parser: argparse.ArgumentParser, threshold: float, several_sizes: bool = False) -> None:
    group = parser.add_argument_group(
        "model", "These override what the model says of itself, and supply it for another tool's file."
    )
    group.add_argument("--cfg", help=f"the cfg of weights or of another tool's file: a path, or {BUNDLED}")
    add_names(group)
    about = "the input size, for Darknet files or a graph that records none" + "; may be repeated" * several_sizes
    group.add_argument(
        "--size", type=size, action="append" if several_sizes else "store", metavar="416|WxH", help=about
    )
    add_resize(group)
    group.add_argument("--threshold", type=float, metavar="T", help=f"keep scores above this (default {threshold})")
    group.add_argument(
        "--iou", type=float, metavar="T", help=f"the suppression threshold (default {choices.IOU_THRESHOLD})"
    )
    group.add_argument("--nms-kind", choices=get_args(choices.NmsKind), help="Darknet's measure of overlap")
    group.add_argument(
        "--classes", action="append", metavar="A,B", help="keep only these classes, by name or number, with commas"
    )
    group.add_argument("--agnostic", action="store_true", help="let a box suppress those of other classes too")
    add_trained_with(group)
    add_anchors(group)
    group = parser.add_argument_group("large pictures")
    group.add_argument("--tile", action="store_true", help="also look at overlapping tiles, to find small objects")
    group.add_argument(
        "--tile-size",
        type=size,
        metavar="416|WxH",
        help=f"in the picture's pixels (default: the model's input, or {choices.LARGE_TILE_FACTOR} times it if free)",
    )
    group.add_argument(
        "--tile-overlap",
        type=float,
        metavar="F",
        help=f"as a fraction of a tile (default {choices.TILE_OVERLAP}, or {choices.LARGE_TILE_OVERLAP} if large)",
    )
    group.add_argument(
        "--max-pixels",
        type=int,
        default=choices.MAX_PIXELS,
        metavar="N",
        help="refuse larger pictures (default %(default)s)",
    )
    group = parser.add_argument_group("another tool's file")
    group.add_argument("--weights", help="its Darknet weights, by which its input convention is found")
    group.add_argument(
        "--input-range",
        type=int,
        choices=get_args(choices.ForeignRange),
        help="its pixels run from 0 to 255, from 0 to 1, or from -1 to 1; -128 is (pixel - 128) / 255",
    )
    group.add_argument("--channel-order", choices=get_args(choices.ChannelOrder), help="of its input")
    group = parser.add_argument_group("speed")
    group.add_argument(
        "--engine",
        choices=get_args(choices.EngineName),
        help="what runs the model (default: the file's own, or for Darknet files the one that suits the network)",
    )
    group.add_argument(
        "--workers",
        type=int,
        metavar="N",
        help=f"images in work at once (default: the usable cores, up to {choices.MOST_WORKERS})",
    )
    group.add_argument(
        "--batch", type=int, metavar="N", help="images for each run, where the model's batch is free (default 1)"
    )
    group.add_argument("--cluster", metavar="ADDRESS", help="run on the workers of this Dask scheduler")


def open_detector(
    model: str,
    arguments: DetectorArguments,
    sources: Sequence[str],
    size: tuple[int, int] | None,
    *,
    threshold: float | None = None,
    top: int = choices.TOP_CLASSES,
) -> "yoloconv.Detector":
    """`threshold` applies unless the user gave one."""
    with ProgressBar("B") as progress:
        return yoloconv.Detector(
            model,
            cfg=arguments.cfg,
            names=arguments.names,
            size=size,
            threshold=threshold if arguments.threshold is None else arguments.threshold,
            iou_threshold=arguments.iou,
            resize=arguments.resize,
            nms_kind=arguments.nms_kind,
            top=top,
            progress=progress,
            trained_with=arguments.trained_with,
            weights=arguments.weights,
            input_range=arguments.input_range,
            channel_order=arguments.channel_order,
            classes=arguments.classes,
            agnostic=arguments.agnostic,
            tile=arguments.tile,
            tile_size=arguments.tile_size,
            tile_overlap=arguments.tile_overlap,
            max_pixels=arguments.max_pixels,
            engine=arguments.engine,
            anchors=arguments.anchors,
            images=yoloconv.some_pictures(sources),
        )
