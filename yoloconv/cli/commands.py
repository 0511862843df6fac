"""A row for each command, and the choice between them."""

import sys
from argparse import ArgumentParser
from importlib import import_module
from itertools import takewhile
from typing import NamedTuple

from yoloconv.cli.parser import Parser
from yoloconv.errors import UsageError
from yoloconv.options.declarations import DeclaredOption, Flag, Scope, declared
from yoloconv.shell import command_line
from yoloconv.terminal import Verbosity, say, verbosity
from yoloconv.version import __version__

_JSON = "print JSON for scripts"
_VERBOSITIES = {
    "quiet": "print only errors, warnings and JSON",
    "verbose": "also print the whole recipe, and routine facts",
}


class Command(NamedTuple):
    module: str  # with `OPTIONS`, the classes that declare its flags, and `run`
    summary: str
    examples: tuple[str, ...]
    common: str  # the options that most people need
    json_help: str = ""  # where it takes --json


COMMANDS = {
    "convert": Command(
        "yoloconv.commands.convert.cli",
        "Convert a model from Darknet or a port to .pb, SavedModel, .tflite, .onnx or .keras, and verify it.",
        (
            "my.cfg my.weights --names my.names -o my.onnx",
            "trained.h5 --anchors anchors.txt -o my.pb",
            "my.weights -o my.tflite --quantize int8 --calibration photos/",
        ),
        "--output --names --size --anchors --for --quantize --calibration --classes",
        "print a list with an entry for each file, as JSON",
    ),
    "example": Command(
        "yoloconv.commands.example.cli",
        "Write a program that runs an exported model, in Python, in C++, on the web or on a microcontroller.",
        ("my.onnx -o app", "my.onnx -o site --language web", "my.tflite -o firmware --language micro"),
        "--output --language --images",
    ),
    "detect": Command(
        "yoloconv.commands.detect.cli",
        "Find objects in images, videos and live streams.",
        ("my.onnx photos/ -o out", "my.weights clip.mp4 --classes person --format csv", "my.onnx 0 --json"),
        "--output --threshold --classes --format --cfg --names --tile --resume",
        "also print each record as a line of JSON, as it comes",
    ),
    "eval": Command(
        "yoloconv.commands.eval.cli",
        "Measure the mAP of one or more models on labelled images.",
        (
            "my.onnx data.yaml --report report.html",
            "backup/ obj.data --cfg my.cfg",
            "my.weights photos/ --size 320 --size 416",
            "new.onnx data.yaml --baseline old.onnx --min-recall 80",
        ),
        "--labels --report --cfg --names --size --classes --baseline --min-map50 --min-recall --json",
        _JSON,
    ),
    "compare": Command(
        "yoloconv.commands.compare.cli",
        "Check that two models, or a model and your program, find the same objects, and say why not.",
        (
            "old.pb new.onnx photos/",
            "my.onnx what-my-app-printed.jsonl photos/ -o differences",
            "my.onnx my-int8.onnx photos/ --score-tolerance 0.1 --pixel-tolerance 10 --allow 20",
        ),
        "--output --report --threshold --score-tolerance --pixel-tolerance --allow --json",
        _JSON,
    ),
    "verify": Command(
        "yoloconv.commands.verify.cli",
        "Compare every box of an exported model with a reference.",
        (
            "my.onnx --weights my.weights",
            "theirs.pb --cfg my.cfg --weights my.weights",
            "my.tflite --weights my.weights --images photos/",
        ),
        "--cfg --weights --images --size --json",
        _JSON,
    ),
    "inspect": Command(
        "yoloconv.commands.inspect.cli",
        "Show the inputs, outputs and ops of a model file from any tool.",
        ("theirs.pb", "my.cfg --size 320", "theirs.pb --nodes conv"),
        "--nodes --size --json",
        _JSON,
    ),
    "optimize": Command(
        "yoloconv.commands.optimize.cli",
        "Strip a frozen graph for inference, and fold its batch norms.",
        ("in.pb -o out.pb", "in.pb -o out.pb --set training=false", "in.pb -o out.pb --outputs logits"),
        "--output --outputs --inputs --set",
    ),
    "download": Command(
        "yoloconv.commands.download.cli",
        "Fetch the official weights of a bundled architecture.",
        ("yolov3", "yolov4-tiny -o models", "yolov4 --mirror file:///mnt/models"),
        "--output --mirror",
    ),
    "demo": Command(
        "yoloconv.cli.demo",
        "Convert, verify and run a small bundled model. Needs no download.",
        ("", "-o trial", "-o /tmp/trial"),
        "--output",
    ),
}


def parser_for(name: str) -> Parser:
    row = COMMANDS[name]
    options = [option for kind in import_module(row.module).OPTIONS for option in declared(kind)]
    if row.json_help:
        options.append(DeclaredOption("json", (bool,), False, Flag(row.json_help, scope=Scope.MANNER), row.json_help))
    for switch, about in _VERBOSITIES.items():
        options.append(DeclaredOption(switch, (bool,), False, Flag(about, scope=Scope.MANNER), about))
    examples = "\n".join(f"  yoloconv {name} {words}".rstrip() for words in row.examples)
    return Parser(f"yoloconv {name}", row.summary, f"examples:\n{examples}", options)


def run_command(argv: list[str]) -> int:
    if not argv or argv[0] not in COMMANDS:
        parser = _top_parser()
        parser.parse(argv[:1])
        parser.print_help(sys.stderr)
        return 2
    name, *words = argv
    row = COMMANDS[name]
    parser = parser_for(name)
    if "-h" in takewhile(lambda word: word != "--", words):
        say(parser.short_help(row.common.split()))
        return 0
    arguments = parser.parse(words)
    arguments.command = command_line(["yoloconv", *argv])
    if arguments.quiet and arguments.verbose:
        raise UsageError("--quiet and --verbose contradict each other.", "Drop one.")
    level: Verbosity = "usual"
    if arguments.quiet or arguments.verbose:
        level = "quiet" if arguments.quiet else "verbose"
    with verbosity(level):
        return int(import_module(row.module).run(arguments))


def _top_parser() -> Parser:
    parser = Parser(
        "yoloconv",
        "Convert YOLO models to TensorFlow, TFLite and ONNX, verify every box, and run them.",
        "Start with `yoloconv demo`.\n`yoloconv COMMAND -h` gives examples, and --help every option.",
        words=[*COMMANDS, "--version"],
    )
    parser.add_argument("--version", action="version", version=f"yoloconv {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", parser_class=ArgumentParser)
    for name, row in COMMANDS.items():
        commands.add_parser(name, help=row.summary)
    return parser
