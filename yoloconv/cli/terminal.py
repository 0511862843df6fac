"""Print text that came from users' files without letting it drive the terminal."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

# Control characters, line separators, and the marks that reorder text.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def one_line(text: object) -> str:
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), str(text))


def _safe(text: str) -> str:
    return "\n".join(map(one_line, text.split("\n")))


def say(text: str = "") -> None:
    print(_safe(text))


def note(text: str) -> None:
    with suppress(OSError):  # a terminal that has gone must not stop the clearing up
        sys.stdout.flush()
    with suppress(OSError):
        if tqdm := sys.modules.get("tqdm"):  # a bar may be on the screen
            tqdm.tqdm.write(_safe(text), file=sys.stderr)
        else:
            print(_safe(text), file=sys.stderr)


def say_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def say_table(rows: Iterable[Sequence[object]], right: Sequence[int] = ()) -> None:
    """Aligned columns; those in `right` hold numbers."""
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), 72) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (cell.rjust(widths[n]) if n in right else cell.ljust(widths[n]) for n, cell in enumerate(row))
        print(("  " + "  ".join(padded)).rstrip())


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
        if not sys.stderr.isatty():
            return
        if self._bar is None:
            from tqdm import tqdm

            label = one_line(self._stage)
            self._bar = tqdm(desc=label, total=total or None, unit=self._unit, unit_scale=self._unit == "B")
        self._bar.total = total or None
        self._bar.update(done - self._bar.n)
