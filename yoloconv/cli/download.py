"""`yoloconv download`."""

import argparse

import yoloconv
from yoloconv.cli.flags import add_flags, keywords
from yoloconv.cli.terminal import ProgressBar, say
from yoloconv.options.tools import DownloadOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_flags(parser, DownloadOptions)


def run(arguments: argparse.Namespace) -> int:
    with ProgressBar("B") as progress:
        path = yoloconv.download(**keywords(arguments, DownloadOptions), progress=progress)
    say(str(path))
    return 0
