"""`yoloconv inspect`."""

import argparse

import yoloconv
from yoloconv.cli.flags import add_flags, add_json, keywords
from yoloconv.cli.summaries import say_summary
from yoloconv.cli.terminal import say_json
from yoloconv.options.tools import InspectOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_flags(parser, InspectOptions)
    add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    summary = yoloconv.inspect(**keywords(arguments, InspectOptions))
    if arguments.json:
        say_json(summary.to_dict())
    else:
        say_summary(arguments.file, summary)
    return 0
