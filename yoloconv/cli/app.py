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
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yoloconv
from yoloconv import OpenQuestionError, VerificationError, YoloconvError, YoloconvWarning
from yoloconv.cli.commands import run_command
from yoloconv.errors import Message
from yoloconv.libraries import library_errors
from yoloconv.shell import command_line
from yoloconv.terminal import complain, flush, is_verbose, note

_MOST_ALIKE = 3  # warnings that differ only in the file


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status 0: done. 1: a check failed, or some inputs could not be processed. 2: bad usage or a bad file."""
    if argv is None:  # the process is ours
        _use_utf8_on_windows()
        _hide_native_notices()
        # NumPy's idle threads would spin for a tenth of a second after each product, and starve the engines.
        os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "12")
        # Imports make objects by the hundred thousand, which all stay. Searching them for garbage costs up to a second.
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
    with _terminal_manners():
        try:
            with library_errors():
                status = run_command(list(sys.argv[1:] if argv is None else argv))
            flush()
            return status
        except SystemExit as stop:  # from argparse
            return int(stop.code or 0)
        except OpenQuestionError as error:
            remedy = help_with_commands(error, list(sys.argv[1:] if argv is None else argv))
            complain("error", Message(error.problem, remedy))
            return 2
        except YoloconvError as error:
            complain("error", error.message)
            return 1 if isinstance(error, VerificationError) else 2
        except BrokenPipeError:  # as in `yoloconv inspect ... | head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141
        except OSError as error:
            complain(
                "error", Message(f"the system refused: {error}.", "Check the path, its permissions and the free space.")
            )
            return 2
        except ImportError as error:  # one that a library needs, or a part of Python itself
            complain(
                "error", Message(f"a library does not load ({error}).", "Install yoloconv again, in a new environment.")
            )
            return 2
        except MemoryError:
            complain("error", Message("the machine ran out of memory.", "Use a smaller --size, --batch or --workers."))
            return 2
        except KeyboardInterrupt:
            note("Interrupted.")
            return 130


def _use_utf8_on_windows() -> None:
    """A console has it already. A file or a pipe would get the code page, which lacks most of the world's letters."""
    if sys.platform != "win32" or os.environ.get("PYTHONIOENCODING"):
        return
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8")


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
    alike: dict[object, dict[Message, None]] = defaultdict(dict)

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if isinstance(message, YoloconvWarning):
            own = message.message
            others = alike[own.kind]
            if own not in others and len(others) < _MOST_ALIKE:
                complain("warning", own)
            others[own] = None

    try:
        with warnings.catch_warnings(), _signals_as_ctrl_c(), _facts_printed():
            warnings.simplefilter("always", YoloconvWarning)
            warnings.showwarning = show
            yield
    finally:
        for messages in alike.values():
            if rest := list(messages)[_MOST_ALIKE:]:
                problem = f"{len(rest)} more like those are not shown. The last: {rest[-1].problem}"
                complain("warning", Message(problem, rest[-1].help))


@contextmanager
def _signals_as_ctrl_c() -> Iterator[None]:
    def hung_up(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_IGN)  # the shell and the system each send one
        signal.raise_signal(signal.SIGTERM)

    handlers: dict[int, Any] = {signal.SIGTERM: signal.default_int_handler}
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:  # `nohup` ignores it
        handlers[signal.SIGHUP] = hung_up
    if hasattr(signal, "SIGBREAK"):  # Ctrl-Break, which is also how one Windows program asks another to stop
        handlers[signal.SIGBREAK] = signal.default_int_handler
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
        if record.getMessage() not in self._shown and (record.levelno >= logging.INFO or is_verbose()):
            self._shown.add(record.getMessage())
            note(record.getMessage())


@contextmanager
def _facts_printed() -> Iterator[None]:
    logger = logging.getLogger("yoloconv")
    printer = _Printer()
    logger.addHandler(printer)
    logger.setLevel(logging.DEBUG)
    logger.propagate = False  # a library may have given the root logger a handler
    try:
        yield
    finally:
        logger.removeHandler(printer)
        logger.setLevel(logging.NOTSET)
        logger.propagate = True


def help_with_commands(error: yoloconv.OpenQuestionError, argv: list[str]) -> str:
    """Each is whole: it varies one answer, and takes the first of every other question."""
    choices = [
        [(answer.option, answer.value) for answer in question.answers if not answer.is_example]
        for question in error.questions
    ]
    if not all(choices):
        return error.help
    commands = []
    for number, answers in enumerate(choices):
        for answer in answers:
            chosen = [others[0] for others in choices]
            chosen[number] = answer
            commands.append(command_line(["yoloconv", *_answered(argv, chosen)]))
    lines = "\n".join(f"  {command}" for command in dict.fromkeys(commands))
    return f"Run it again with the answers that are true, as in:\n{lines}"


def _answered(argv: list[str], answers: list[tuple[str, str]]) -> list[str]:
    end = argv.index("--") if "--" in argv else len(argv)
    words = argv[:end]
    for option, value in answers:
        words = [word for word in words if not word.startswith(f"{option}=")]
        if option in words:  # its answer was contradicted
            words[words.index(option) + 1] = value
        else:
            words += [option, value]
    return [*words, *argv[end:]]
