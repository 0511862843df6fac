"""`yoloconv verify`."""

import argparse

import yoloconv
from yoloconv.cli.flags import add_flags, add_json, keywords
from yoloconv.cli.terminal import say, say_json
from yoloconv.options.verifying import VerifyOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_flags(parser, VerifyOptions)
    add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    result = yoloconv.verify(**keywords(arguments, VerifyOptions))
    if arguments.json:
        say_json(result.to_dict())
    else:
        say(str(result))
    return 0 if result.passed else 1
