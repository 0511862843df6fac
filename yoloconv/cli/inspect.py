"""`yoloconv inspect`."""

import argparse

import yoloconv
from yoloconv import choices
from yoloconv.cli import options
from yoloconv.cli.summaries import say_summary
from yoloconv.cli.terminal import say_json


class Arguments:
    file: str
    nodes: str | None
    size: tuple[int, int] | None
    json: bool
    trained_with: choices.Trainer | None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        metavar="FILE",
        help="a .pb, .pbtxt, SavedModel, .tflite, .onnx, .keras, .cfg or .weights, or a bundled name",
    )
    parser.add_argument(
        "--nodes",
        nargs="?",
        const="",
        metavar="PATTERN",
        help="list the nodes, or those whose name or op contains PATTERN (* and ? are wildcards)",
    )
    options.add_size(parser, "for a cfg: the input size (default: its own)")
    options.add_trained_with(parser)
    options.add_json(parser)


def run(arguments: Arguments) -> int:
    summary = yoloconv.inspect(
        arguments.file, nodes=arguments.nodes, size=arguments.size, trained_with=arguments.trained_with
    )
    if arguments.json:
        say_json(summary.to_dict())
    else:
        say_summary(arguments.file, summary)
    return 0
