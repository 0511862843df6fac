"""Pick the command, and parse its options."""

import argparse
import re
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from importlib import import_module
from typing import NoReturn

import yoloconv

COMMANDS = {
    "convert": "Convert a Darknet model to a .pb, SavedModel, .tflite, .onnx or .keras, and verify it.",
    "verify": "Compare every box of an exported model with a reference.",
    "example": "Write a program that runs an exported model, in Python, in C++, on the web or on a microcontroller.",
    "detect": "Find objects in pictures, videos and live streams.",
    "eval": "Measure the mAP of one or more models on labelled images.",
    "inspect": "Show the inputs, outputs and ops of a model file from any tool.",
    "optimize": "Strip a frozen graph for inference, and fold its batch norms.",
    "download": "Fetch the official weights of a bundled architecture.",
    "demo": "Convert, verify and run a small bundled model. Needs no download.",
}


class _Parser(argparse.ArgumentParser):
    given: Sequence[str] = ()

    def error(self, message: str) -> NoReturn:
        lists = re.findall(r"(--[\w-]+)\s+\w+\s+\[\w+\s+\.\.\.\]", self.format_usage())
        if "are required" in message and (greedy := [flag for flag in lists if flag in self.given]):
            message += f". {greedy[0]} takes all the words after it, so put it last"
        super().error(str(yoloconv.UsageError(message)))  # which hides the password in a URL that it quotes


def run_command(argv: list[str]) -> int:
    if not argv or argv[0] not in COMMANDS:
        parser = _Parser(
            prog="yoloconv",
            description="Convert Darknet models to TensorFlow, TFLite and ONNX, verify every box, and run them.",
            epilog="Start with `yoloconv demo`. `yoloconv COMMAND --help` gives a command's options.",
        )
        parser.add_argument("--version", action="version", version=f"yoloconv {yoloconv.__version__}")
        commands = parser.add_subparsers(title="commands", metavar="COMMAND")
        for name, summary in COMMANDS.items():
            commands.add_parser(name, help=summary)
        parser.parse_args(argv)
        parser.print_help(sys.stderr)
        return 2
    command = import_module(f"yoloconv.cli.{argv[0]}")
    # No abbreviations: a script that used one would break when a later option made it ambiguous.
    parser = _Parser(prog=f"yoloconv {argv[0]}", description=COMMANDS[argv[0]], allow_abbrev=False)
    command.add_arguments(parser)
    parser.given = list(_with_lists_ended(argv[1:], getattr(command, "WORD_LISTS", {})))
    return int(command.run(parser.parse_intermixed_args(parser.given, command.Arguments())))


def _with_lists_ended(words: Sequence[str], lists: Mapping[str, Collection[str]]) -> Iterator[str]:
    """An option that takes several of some known words ends at the first other one."""
    flag = ""
    for before, word, after in zip(["", *words], words, [*words[1:], "-"], strict=False):
        if word in lists and not after.startswith("-"):
            flag = word
        elif flag and (before == flag or set(word.split(",")) <= {"", *lists[flag]}):
            yield f"{flag}={word}"
        else:
            flag = ""
            yield word
