"""How long jobs report their progress. Only the command line turns it into a bar."""

from collections.abc import Callable
from typing import Protocol, runtime_checkable

Progress = Callable[[int, int], None]  # called with the amount done and the total


@runtime_checkable
class Staged(Protocol):
    """A `Progress` that also wants to know what is being counted."""

    def __call__(self, done: int, total: int, /) -> None: ...

    def begin(self, stage: str, unit: str) -> None: ...


def begin(progress: Progress | None, stage: str, unit: str) -> None:
    if isinstance(progress, Staged):
        progress.begin(stage, unit)
