"""`yoloconv verify`."""

import argparse

import yoloconv
from yoloconv import choices
from yoloconv.cli import options
from yoloconv.cli.terminal import say, say_json


class Arguments:
    model: str
    cfg: str | None
    weights: str | None
    reference: str
    images: list[str] | None
    tolerance: float | None
    size: tuple[int, int] | None
    random_weights: bool
    seed: int
    json: bool
    trained_with: choices.Trainer | None
    anchors: str | None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="an exported model, by yoloconv or by another tool")
    parser.add_argument("--cfg", help=f"the model's cfg: a path, or {options.BUNDLED}")
    parser.add_argument("--weights", help="the model's Darknet weights, or its trainer's checkpoint")
    parser.add_argument(
        "--reference",
        default="numpy",
        metavar="numpy|opencv|FILE.npz",
        help="what to compare with (default numpy); opencv needs OpenCV 4",
    )
    options.add_verification(parser)
    options.add_size(parser, "the input size, for a graph that records none")
    options.add_random_weights(parser, "the model was converted with --random-weights")
    options.add_trained_with(parser)
    options.add_anchors(parser)
    options.add_json(parser)


def run(arguments: Arguments) -> int:
    result = yoloconv.verify(
        arguments.model,
        arguments.cfg,
        arguments.weights,
        images=arguments.images,
        reference=arguments.reference,
        tolerance=arguments.tolerance,
        size=arguments.size,
        random_weights=arguments.random_weights,
        seed=arguments.seed,
        trained_with=arguments.trained_with,
        anchors=arguments.anchors,
    )
    if arguments.json:
        say_json(result.to_dict())
    else:
        say(str(result))
    return 0 if result.passed else 1
