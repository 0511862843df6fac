"""Pick the command, and turn its outcome into messages and an exit status."""

import argparse
import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from yoloconv.cli.terminal import note
from yoloconv.errors import VerificationError, YoloconvError, YoloconvWarning
from yoloconv.version import __version__

COMMANDS = {
    "convert": "Convert a Darknet model to a .pb, SavedModel, .tflite or .onnx, and verify it.",
    "verify": "Compare every box of an exported model with a reference.",
    "detect": "Find objects in pictures and videos.",
    "eval": "Measure the mAP of one or more models on labelled images.",
    "inspect": "Show the inputs, outputs and ops of a model file from any tool.",
    "optimize": "Strip a frozen graph for inference, and fold its batch norms.",
    "download": "Fetch the official weights of a bundled architecture.",
    "demo": "Convert, verify and run a small bundled model. Needs no download.",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status 0: done. 1: a check failed, or some inputs could not be processed. 2: bad usage or a bad file."""
    with _terminal_manners():
        try:
            status = run_command(sys.argv[1:] if argv is None else list(argv))
            sys.stdout.flush()
            return status
        except SystemExit as stop:  # from argparse
            return int(stop.code or 0)
        except YoloconvError as error:
            note(f"error: {error}")
            return 1 if isinstance(error, VerificationError) else 2
        except BrokenPipeError:  # as in `yoloconv inspect ... | head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141
        except OSError as error:
            note(f"error: {error}. Check the path, its permissions and the free space.")
            return 2
        except MemoryError:
            note("error: the machine ran out of memory. Use a smaller --size, --batch or --workers.")
            return 2
        except KeyboardInterrupt:
            note("Interrupted.")
            return 130


def run_command(argv: list[str]) -> int:
    if not argv or argv[0] not in COMMANDS:
        parser = argparse.ArgumentParser(
            prog="yoloconv",
            description="Convert Darknet models to TensorFlow, TFLite and ONNX, verify every box, and run them.",
            epilog="Start with `yoloconv demo`. `yoloconv COMMAND --help` gives a command's options.",
        )
        parser.add_argument("--version", action="version", version=f"yoloconv {__version__}")
        commands = parser.add_subparsers(title="commands", metavar="COMMAND")
        for name, summary in COMMANDS.items():
            commands.add_parser(name, help=summary)
        parser.parse_args(argv)
        parser.print_help(sys.stderr)
        return 2
    command = import_module(f"yoloconv.cli.{argv[0]}")
    # No abbreviations: a script that used one would break when a later option made it ambiguous.
    parser = argparse.ArgumentParser(prog=f"yoloconv {argv[0]}", description=COMMANDS[argv[0]], allow_abbrev=False)
    command.add_arguments(parser)
    return int(command.run(parser.parse_intermixed_args(argv[1:])))


@contextmanager
def _terminal_manners() -> Iterator[None]:
    """Our warnings once each and no library's, any text printable, and a kill that cleans up like Ctrl-C."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    shown: set[str] = set()

    def show(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
        if issubclass(category, YoloconvWarning) and str(message) not in shown:
            shown.add(str(message))
            note(f"warning: {message}")

    in_main_thread = threading.current_thread() is threading.main_thread()
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler) if in_main_thread else None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", YoloconvWarning)
            warnings.showwarning = show
            yield
    finally:
        if previous is not None:
            signal.signal(signal.SIGTERM, previous)
