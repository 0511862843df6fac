"""`yoloconv example`."""

import argparse
import textwrap

import yoloconv
from yoloconv.commands.example.options import ExampleOptions
from yoloconv.options.declarations import parsed_keywords
from yoloconv.shell import change_folder
from yoloconv.terminal import conclude, say

OPTIONS = (ExampleOptions,)


def run(arguments: argparse.Namespace) -> int:
    made = yoloconv.example(**parsed_keywords(arguments, ExampleOptions))
    say(f"Wrote {made.folder}: {', '.join(str(path.relative_to(made.folder)) for path in made.files)}\n{made.checked}")
    say(
        "\nTo run it (README.md says more):\n\n"
        + textwrap.indent(f"{change_folder(made.folder)}\n{made.commands}", "    ")
    )
    say()
    return conclude(made.checks)
