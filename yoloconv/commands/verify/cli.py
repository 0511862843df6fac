"""`yoloconv verify`."""

import argparse

import yoloconv
from yoloconv.commands.verify.options import VerifyOptions
from yoloconv.options.declarations import parsed_keywords
from yoloconv.terminal import conclude, say, say_json

OPTIONS = (VerifyOptions,)


def run(arguments: argparse.Namespace) -> int:
    result = yoloconv.verify(**parsed_keywords(arguments, VerifyOptions))
    if arguments.json:
        say_json(result.to_dict())
    else:
        say(str(result))
    return conclude(result.checks, arguments.json)
