"""`yoloconv download`."""

import argparse

import yoloconv
from yoloconv.options.declarations import parsed_keywords
from yoloconv.options.weights import DownloadOptions
from yoloconv.terminal import ProgressBar, say

OPTIONS = (DownloadOptions,)


def run(arguments: argparse.Namespace) -> int:
    with ProgressBar("B") as progress:
        path = yoloconv.download(**parsed_keywords(arguments, DownloadOptions), progress=progress)
    say(str(path))
    return 0
