"""How long jobs report their progress. Only the command line turns it into a bar."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol, TypeVar, runtime_checkable

Progress = Callable[[int, int], None]  # called with the amount done and the total
_T = TypeVar("_T")
_FILES_A_REPORT = 1000


@runtime_checkable
class StagedProgress(Protocol):
    """A `Progress` that also wants to know what is being counted."""

    def __call__(self, done: int, total: int, /) -> None: ...

    def begin(self, stage: str, unit: str) -> None: ...


@dataclass(frozen=True)
class LabelledProgress:
    """Puts a label before the name of each stage."""

    progress: Progress
    label: str

    def __call__(self, done: int, total: int) -> None:
        self.progress(done, total)

    def begin(self, stage: str, unit: str) -> None:
        begin(self.progress, f"{self.label} {stage}".strip(), unit)


def begin(progress: Progress | None, stage: str, unit: str) -> None:
    if isinstance(progress, StagedProgress):
        progress.begin(stage, unit)


def if_staged(progress: Progress | None) -> StagedProgress | None:
    """For work beside the job's own count. A plain callback could not tell the two apart, so it hears nothing."""
    return progress if isinstance(progress, StagedProgress) else None


def tracked(items: Iterable[_T], progress: Progress | None, stage: str, unit: str, total: int = 0) -> Iterator[_T]:
    """The items, counted as a stage of their own. Files go by in thousands, so a few of them show no stage."""
    staged = if_staged(progress)
    if staged is None or total == 1:
        yield from items
        return
    step = _FILES_A_REPORT if unit == "file" else 1
    for count, item in enumerate(items, 1):
        if count == step:
            staged.begin(stage, unit)
        if count % step == 0 or step < count == total:
            staged(count, total)
        yield item
