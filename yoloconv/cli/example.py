"""`yoloconv example`."""

import argparse
import shlex
import textwrap

import yoloconv
from yoloconv.cli.flags import add_flags, keywords
from yoloconv.cli.terminal import say
from yoloconv.options.tools import ExampleOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_flags(parser, ExampleOptions)


def run(arguments: argparse.Namespace) -> int:
    made = yoloconv.example(**keywords(arguments, ExampleOptions))
    say(f"Wrote {made.folder}: {', '.join(str(path.relative_to(made.folder)) for path in made.files)}\n{made.checked}")
    say(
        "\nTo run it (README.md says more):\n\n"
        + textwrap.indent(f"cd {shlex.quote(str(made.folder))}\n{made.commands}", "    ")
    )
    return 0
