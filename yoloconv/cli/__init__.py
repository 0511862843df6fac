"""The command line. Nothing outside this package prints or exits.

A command's module has `add_arguments`, `run`, and a class `Arguments` that gives mypy the type of each option.
"""

from yoloconv.cli.app import main

__all__ = ["main"]
