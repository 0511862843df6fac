"""How long jobs report their progress. Only the command line turns it into a bar."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol, TypeVar, runtime_checkable

Progress = Callable[[int, int], None]  # called with the amount done and the total
_T = TypeVar("_T")
_FILES_A_REPORT = 1000


@runtime_checkable
class Staged(Protocol):
    """A `Progress` that also wants to know what is being counted."""

    def __call__(self, done: int, total: int, /) -> None: ...

    def begin(self, stage: str, unit: str) -> None: ...


def begin(progress: Progress | None, stage: str, unit: str) -> None:
    if isinstance(progress, Staged):
        progress.begin(stage, unit)


def counted(files: Iterable[_T], progress: Progress | None, stage: str, total: int = 0) -> Iterator[_T]:
    """A stage before the job's own count, shown only if it is long. A plain callback hears nothing of it."""
    for count, file in enumerate(files, 1):
        if count >= _FILES_A_REPORT and (count % _FILES_A_REPORT == 0 or count == total):
            if count == _FILES_A_REPORT:
                begin(progress, stage, "file")
            if isinstance(progress, Staged):
                progress(count, total)
        yield file


@dataclass(frozen=True)
class LabelledProgress:
    """Puts a label before the name of each stage."""

    progress: Progress
    label: str

    def __call__(self, done: int, total: int) -> None:
        self.progress(done, total)

    def begin(self, stage: str, unit: str) -> None:
        begin(self.progress, f"{self.label} {stage}".strip(), unit)


def shown(items: Iterable[_T], total: int, progress: Progress | None, stage: str, unit: str) -> Iterator[_T]:
    """A stage of its own. A plain callback hears nothing of it."""
    if total:
        begin(progress, stage, unit)
    for count, item in enumerate(items, 1):
        if isinstance(progress, Staged):
            progress(count, total)
        yield item
