"""Turn a command's outcome into messages and an exit status."""

import atexit
import faulthandler
import gc
import io
import logging
import os
import signal
import sys
import threading
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from yoloconv import OpenQuestionError, VerificationError, YoloconvError, YoloconvWarning
from yoloconv.cli.commands import run_command
from yoloconv.cli.questions import commands_for
from yoloconv.cli.terminal import note

_MOST_ALIKE = 3  # warnings that differ only in the file


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status 0: done. 1: a check failed, or some inputs could not be processed. 2: bad usage or a bad file."""
    if argv is None:  # the process is ours
        _hide_native_notices()
        # NumPy's idle threads would spin for a tenth of a second after each product, and starve the engines.
        os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "12")
        # Imports make objects by the hundred thousand, which all stay. Searching them for garbage costs up to a second.
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
    with _terminal_manners():
        try:
            status = run_command(list(sys.argv[1:] if argv is None else argv))
            sys.stdout.flush()
            return status
        except SystemExit as stop:  # from argparse
            return int(stop.code or 0)
        except OpenQuestionError as error:
            note(f"error: {error}{commands_for(error, list(sys.argv[1:] if argv is None else argv))}")
            return 2
        except YoloconvError as error:
            note(f"error: {error}")
            return 1 if isinstance(error, VerificationError) else 2
        except BrokenPipeError:  # as in `yoloconv inspect ... | head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141
        except OSError as error:
            note(f"error: {error}. Check the path, its permissions and the free space.")
            return 2
        except ImportError as error:  # a library that no command can do without
            note(f"error: a library does not load ({error}). Install yoloconv again, in a new environment.")
            return 2
        except MemoryError:
            note("error: the machine ran out of memory. Use a smaller --size, --batch or --workers.")
            return 2
        except KeyboardInterrupt:
            note("Interrupted.")
            return 130


def _hide_native_notices() -> None:
    """Engines write notices straight to the error descriptor, and LiteRT has no switch for them.

    Python's stream moves to a copy of it, so no message or traceback of any thread is lost.
    """
    if os.environ.get("YOLOCONV_NATIVE_LOG") or not (ours := sys.__stderr__) or sys.stderr is not ours:
        return
    ours.flush()
    sys.stderr = os.fdopen(os.dup(2), "w", buffering=1, encoding=ours.encoding)
    faulthandler.enable(sys.stderr)  # a crash in an engine must not be silent
    with Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)


@contextmanager
def _terminal_manners() -> Iterator[None]:
    """Our warnings once each and no library's, any text printable, and a kill that cleans up like Ctrl-C."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    shown: set[str] = set()
    alike: Counter[str] = Counter()

    def show(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
        if issubclass(category, YoloconvWarning) and str(message) not in shown:
            shown.add(str(message))
            cause = str(message).partition(": ")[2] or str(message)  # what follows the file's name
            alike[cause] += 1
            if alike[cause] <= _MOST_ALIKE:
                note(f"warning: {message}")

    try:
        with warnings.catch_warnings(), _signals_as_ctrl_c(), _facts_printed():
            warnings.simplefilter("always", YoloconvWarning)
            warnings.showwarning = show
            yield
    finally:
        for cause, count in alike.items():
            if count > _MOST_ALIKE:
                note(f"warning: and {count - _MOST_ALIKE} more files: {cause}")


@contextmanager
def _signals_as_ctrl_c() -> Iterator[None]:
    def hung_up(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_IGN)  # the shell and the system each send one
        signal.raise_signal(signal.SIGTERM)

    handlers: dict[int, Any] = {signal.SIGTERM: signal.default_int_handler}
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:  # `nohup` ignores it
        handlers[signal.SIGHUP] = hung_up
    in_main_thread = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handler) for number, handler in handlers.items() if in_main_thread}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


class _Printer(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._shown: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if record.getMessage() not in self._shown:
            self._shown.add(record.getMessage())
            note(record.getMessage())


@contextmanager
def _facts_printed() -> Iterator[None]:
    logger = logging.getLogger("yoloconv")
    printer = _Printer()
    logger.addHandler(printer)
    logger.setLevel(logging.INFO)
    logger.propagate = False  # a library may have given the root logger a handler
    try:
        yield
    finally:
        logger.removeHandler(printer)
        logger.setLevel(logging.NOTSET)
        logger.propagate = True
