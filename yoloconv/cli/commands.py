"""Pick the command, and parse its options."""

import argparse
import re
import shlex
import sys
import textwrap
from collections.abc import Collection, Iterator, Mapping, Sequence
from difflib import get_close_matches
from functools import partial
from importlib import import_module
from typing import NamedTuple, NoReturn

import yoloconv
from yoloconv.cli.terminal import say


class Command(NamedTuple):
    summary: str
    examples: tuple[str, ...]
    common: str  # the options that most people need


COMMANDS = {
    "convert": Command(
        "Convert a model from Darknet or a port to .pb, SavedModel, .tflite, .onnx or .keras, and verify it.",
        (
            "my.cfg my.weights --names my.names -o my.onnx",
            "trained.h5 --anchors anchors.txt -o my.pb",
            "my.weights -o my.tflite --quantize int8 --calibration photos/",
        ),
        "--output --names --size --anchors --for --quantize --calibration --classes",
    ),
    "example": Command(
        "Write a program that runs an exported model, in Python, in C++, on the web or on a microcontroller.",
        ("my.onnx -o app", "my.onnx -o site --language web", "my.tflite -o firmware --language micro"),
        "--output --language --images",
    ),
    "detect": Command(
        "Find objects in images, videos and live streams.",
        ("my.onnx photos/ -o out", "my.weights clip.mp4 --classes person --format csv", "my.onnx 0 --json"),
        "--output --threshold --classes --format --cfg --names --tile --resume",
    ),
    "eval": Command(
        "Measure the mAP of one or more models on labelled images.",
        (
            "my.onnx data.yaml --report report.html",
            "backup/ obj.data --cfg my.cfg",
            "my.weights photos/ --size 320 --size 416",
        ),
        "--labels --report --cfg --names --size --classes --json",
    ),
    "compare": Command(
        "Check that two models, or a model and your program, find the same objects, and say why not.",
        (
            "old.pb new.onnx photos/",
            "my.onnx what-my-app-printed.jsonl photos/ -o differences",
            "my.onnx my-int8.onnx photos/ --score-tolerance 0.1 --pixel-tolerance 10 --allow 20",
        ),
        "--output --threshold --score-tolerance --pixel-tolerance --allow --json",
    ),
    "verify": Command(
        "Compare every box of an exported model with a reference.",
        (
            "my.onnx --weights my.weights",
            "theirs.pb --cfg my.cfg --weights my.weights",
            "my.tflite --weights my.weights --images photos/",
        ),
        "--cfg --weights --images --size --json",
    ),
    "inspect": Command(
        "Show the inputs, outputs and ops of a model file from any tool.",
        ("theirs.pb", "my.cfg --size 320", "theirs.pb --nodes conv"),
        "--nodes --size --json",
    ),
    "optimize": Command(
        "Strip a frozen graph for inference, and fold its batch norms.",
        ("in.pb -o out.pb", "in.pb -o out.pb --set training=false", "in.pb -o out.pb --outputs logits"),
        "--output --outputs --inputs --set",
    ),
    "download": Command(
        "Fetch the official weights of a bundled architecture.",
        ("yolov3", "yolov4-tiny -o models", "yolov4 --mirror file:///mnt/models"),
        "--output --mirror",
    ),
    "demo": Command(
        "Convert, verify and run a small bundled model. Needs no download.",
        ("", "-o trial", "-o /tmp/trial"),
        "--output",
    ),
}


class _Parser(argparse.ArgumentParser):
    given: Sequence[str] = ()
    words: Sequence[str] = ()  # that it knows

    def error(self, message: str) -> NoReturn:
        """One line, with the nearest word that would have been valid."""
        lists = re.findall(r"(--[\w-]+)\s+\w+\s+\[\w+\s+\.\.\.\]", self.format_usage())
        if "are required" in message and (greedy := [flag for flag in lists if flag in self.given]):
            message += f". {greedy[0]} takes all the words after it, so put it last"
        strangers = [word.partition("=")[0] for word in self.given if word.startswith("--") or self.prog == "yoloconv"]
        near = [get_close_matches(word, self.words, 1) for word in strangers if word not in self.words]
        advice = next((f"Did you mean {match[0]}?" for match in near if match), f"See `{self.prog} -h`.")
        raise yoloconv.UsageError(f"{message}. {advice}")


def run_command(argv: list[str]) -> int:
    if not argv or argv[0] not in COMMANDS:
        parser = _Parser(
            prog="yoloconv",
            description="Convert YOLO models to TensorFlow, TFLite and ONNX, verify every box, and run them.",
            epilog="Start with `yoloconv demo`. `yoloconv COMMAND -h` gives examples, and --help every option.",
        )
        parser.add_argument("--version", action="version", version=f"yoloconv {yoloconv.__version__}")
        commands = parser.add_subparsers(title="commands", metavar="COMMAND")
        for name, row in COMMANDS.items():
            commands.add_parser(name, help=row.summary)
        parser.given = argv[:1]
        parser.words = [*COMMANDS, "--version", "--help"]
        parser.parse_args(argv)
        parser.print_help(sys.stderr)
        return 2
    command = import_module(f"yoloconv.cli.{argv[0]}")
    row = COMMANDS[argv[0]]
    examples = "examples:\n" + "\n".join(f"  yoloconv {argv[0]} {words}".rstrip() for words in row.examples)
    # No abbreviations: a script that used one would break when a later option made it ambiguous.
    parser = _Parser(
        f"yoloconv {argv[0]}",
        None,
        row.summary,
        examples,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    command.add_arguments(parser)
    if "-h" in argv[1 : argv.index("--") if "--" in argv else None]:
        say(_short_help(parser, row, examples))
        return 0
    parser.given = list(_with_lists_ended(argv[1:], getattr(command, "WORD_LISTS", {})))
    parser.words = re.findall(r"--[\w-]+", parser.format_help())
    parser.set_defaults(command=shlex.join(["yoloconv", *argv]))
    return int(command.run(parser.parse_intermixed_args(parser.given)))


def _short_help(parser: argparse.ArgumentParser, row: Command, examples: str) -> str:
    """The entries of the full help for the common options, a line each."""
    parser.formatter_class = partial(argparse.RawDescriptionHelpFormatter, max_help_position=200, width=1000)
    entries = re.findall(r"^  (-\S+(?: \S+)*) {2,}(.*)", parser.format_help(), re.MULTILINE)
    by_flag = {flag: entry for entry in entries for flag in re.findall(r"--[\w-]+", entry[0])}
    lines = []
    for flag in row.common.split():
        words, about = by_flag[flag]
        words = re.sub(r"\{.*\}", "NAME", words.split(", ")[0]).partition(" [")[0]
        lines.append(textwrap.fill(about, 100, initial_indent=f"  {words:<22}", subsequent_indent=" " * 24))
    ending = f"`{parser.prog} --help` has every option."
    return "\n".join([row.summary, "", examples, "", "common options:", *lines, "", ending])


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
