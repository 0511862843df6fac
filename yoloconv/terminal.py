"""Print text that came from users' files without letting it drive the terminal."""

import errno
import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Literal

from yoloconv.errors import Message
from yoloconv.verdict import Check, last_line

# Control characters, line separators, and the marks that reorder text.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


Verbosity = Literal["quiet", "usual", "verbose"]
_verbosities: list[Verbosity] = ["usual"]


@contextmanager
def verbosity(level: Verbosity) -> Iterator[None]:
    """A command that another one runs keeps that one's."""
    _verbosities.append(_verbosities[-1] if level == "usual" else level)
    try:
        yield
    finally:
        _verbosities.pop()


def is_verbose() -> bool:
    return _verbosities[-1] == "verbose"


def _is_quiet() -> bool:
    return _verbosities[-1] == "quiet"


def one_line(text: object) -> str:
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), str(text))


def _safe(text: str) -> str:
    return "\n".join(map(one_line, text.split("\n")))


def say(text: str = "") -> None:
    if not _is_quiet():
        write_line(_safe(text))


def write_line(text: str) -> None:
    """All that goes to the standard output goes through here. A short report stays one write, as `| head` expects."""
    with _closed_pipe():
        print(text)


def flush() -> None:
    with _closed_pipe():
        sys.stdout.flush()


@contextmanager
def _closed_pipe() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno == errno.EINVAL:  # what Windows says of it
            raise BrokenPipeError(errno.EPIPE, "the output was closed") from None
        raise


def note(text: str) -> None:
    """A fact, beside a standard output that may be another program's input."""
    if not _is_quiet():
        _write_error(text)


def complain(kind: Literal["error", "warning"], message: Message) -> None:
    _write_error(f"{kind}: {message}")


def _write_error(text: str) -> None:
    with suppress(OSError):  # a terminal that has gone must not stop the clearing up
        sys.stdout.flush()
    with suppress(OSError):
        if tqdm := sys.modules.get("tqdm"):  # a bar may be on the screen
            tqdm.tqdm.write(_safe(text), file=sys.stderr)
        else:
            print(_safe(text), file=sys.stderr)


def conclude(checks: Sequence[Check], is_json: bool = False) -> int:
    """Print why each check failed, and then the verdict. The result is the exit status."""
    failed = [check for check in checks if not check.passed]
    for message in dict.fromkeys(check.message for check in failed):
        complain("error", message)
    if not is_json:
        say(last_line(checks))
    elif failed:
        note(last_line(checks))
    return 1 if failed else 0


def say_json(value: Any) -> None:
    write_line(json.dumps(value, indent=2))


def say_table(rows: Iterable[Sequence[object]], right: Sequence[int] = ()) -> None:
    """Aligned columns; those in `right` hold numbers."""
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), 72) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (cell.rjust(widths[n]) if n in right else cell.ljust(widths[n]) for n, cell in enumerate(row))
        say(("  " + "  ".join(padded)).rstrip())


def shape_text(shape: Sequence[int | None] | None) -> str:
    return (
        "unknown shape"
        if shape is None
        else "[" + ", ".join("?" if size is None else str(size) for size in shape) + "]"
    )


def size_text(size_bytes: int) -> str:
    return f"{size_bytes / 1e6:.2f} MB" if size_bytes >= 10**6 else f"{size_bytes / 1e3:.1f} kB"


class ProgressBar:
    """A bar for each stage. It appears with the first report, so a job with nothing to report shows none."""

    def __init__(self, unit: str) -> None:
        self._unit = unit
        self._stage = ""
        self._bar: Any = None

    def __enter__(self) -> "ProgressBar":
        return self

    def __exit__(self, *_: object) -> None:
        self.begin("", self._unit)

    def begin(self, stage: str, unit: str) -> None:
        if self._bar is not None:
            self._bar.close()
        self._stage = stage
        self._unit = unit
        self._bar = None

    def __call__(self, done: int, total: int) -> None:
        """A total of 0 is an unknown one."""
        if _is_quiet() or not sys.stderr.isatty():
            return
        if self._bar is None:
            from tqdm import tqdm

            label = one_line(self._stage)
            self._bar = tqdm(desc=label, total=total or None, unit=self._unit, unit_scale=self._unit == "B")
        self._bar.total = total or None
        self._bar.update(done - self._bar.n)


def say_recipe(recipe: Any) -> None:
    if recipe:
        say("\nHow the model was read:")
        say_table(recipe.rows())
