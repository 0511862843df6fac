"""`yoloconv download`."""

import argparse

import yoloconv
from yoloconv.cli import options
from yoloconv.cli.terminal import ProgressBar, say


class Arguments:
    name: str
    output: str | None
    mirror: str | None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help=options.BUNDLED)
    parser.add_argument("-o", "--output", metavar="FOLDER", help="default: $YOLOCONV_CACHE, or the user's cache folder")
    parser.add_argument(
        "--mirror", metavar="URL", help="a folder to fetch from in place of the public ones (or set $YOLOCONV_MIRROR)"
    )


def run(arguments: Arguments) -> int:
    with ProgressBar("B") as progress:
        path = yoloconv.download(arguments.name, folder=arguments.output, mirror=arguments.mirror, progress=progress)
    say(str(path))
    return 0
