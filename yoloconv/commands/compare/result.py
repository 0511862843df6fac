"""What `compare` returns."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from yoloconv.verdict import Check, Checked, verdict_keys
from yoloconv.words import brief


@dataclass(frozen=True)
class ImageDifference:
    image: str
    frame: int | None
    changed: int
    lost: int
    new: int


@dataclass(frozen=True)
class Comparison(Checked):
    """`lost` objects are on the first side alone, and `new` ones on the second."""

    pictures: int  # that both sides have
    same: int
    changed: int
    lost: int
    new: int
    max_score_difference: float  # between objects that both sides have
    max_pixel_difference: float
    only_in_first: tuple[str, ...]  # images
    only_in_second: tuple[str, ...]
    worst: tuple[ImageDifference, ...]
    checks: tuple[Check, ...] = ()
    unread: tuple[str, ...] = ()  # a message for each image that could not be read
    cause: tuple[str, ...] = ()  # the program's mistakes
    remedy: tuple[str, ...] = ()  # for each of them
    candidates: tuple[str, ...] = ()  # further mistakes, of which any one would fit
    explanation: str = ""  # how far they were shown
    drawn: tuple[Path, ...] = ()

    @property
    def failure(self) -> str | None:
        """Why it did not pass."""
        return next((check.text for check in self.checks if not check.passed), None)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | verdict_keys(self) | {"failure": self.failure, "drawn": list(map(str, self.drawn))}

    def __repr__(self) -> str:
        return brief(self, "passed", "pictures", "same", "changed", "lost", "new")
