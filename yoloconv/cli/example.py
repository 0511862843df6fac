"""`yoloconv example`."""

import argparse
import shlex
import textwrap
from typing import get_args

import yoloconv
from yoloconv import choices
from yoloconv.cli.terminal import say


class Arguments:
    model: str
    output: str
    language: choices.LanguageName
    images: list[str] | None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file that `yoloconv convert` wrote")
    parser.add_argument("-o", "--output", required=True, metavar="FOLDER", help="where the project goes")
    parser.add_argument(
        "--language",
        choices=get_args(choices.LanguageName),
        default="python",
        help="python (default) takes any export; cpp and web take ONNX; micro takes raw int8 TFLite",
    )
    parser.add_argument(
        "--images",
        nargs="+",
        action="extend",
        metavar="IMAGE",
        help="on which the Python program is compared with `detect`",
    )


def run(arguments: Arguments) -> int:
    made = yoloconv.example(arguments.model, arguments.output, language=arguments.language, images=arguments.images)
    say(f"Wrote {made.folder}: {', '.join(str(path.relative_to(made.folder)) for path in made.files)}\n{made.checked}")
    say(
        "\nTo run it (README.md says more):\n\n"
        + textwrap.indent(f"cd {shlex.quote(str(made.folder))}\n{made.commands}", "    ")
    )
    return 0
