"""The command line. Nothing outside this package prints or exits."""

from yoloconv.cli.app import main

__all__ = ["main"]
