"""The command line. Nothing outside this package prints or exits.

A command's module has `add_arguments` and `run`. Its flags are declared in `yoloconv.options`.
"""

from yoloconv.cli.app import main

__all__ = ["main"]
