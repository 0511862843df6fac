"""The command line: a row for each command, the parser and the exit status. Nothing else exits."""

from yoloconv.cli.app import main

__all__ = ["main"]
