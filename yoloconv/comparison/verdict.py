"""What `compare` returns."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class PictureDifference:
    image: str
    frame: int | None
    changed: int
    lost: int
    new: int


@dataclass(frozen=True)
class Comparison:
    """`lost` objects are on the first side alone, and `new` ones on the second."""

    passed: bool
    pictures: int  # that both sides have
    same: int
    changed: int
    lost: int
    new: int
    max_score_difference: float  # between objects that both sides have
    max_pixel_difference: float
    only_in_first: tuple[str, ...]  # pictures
    only_in_second: tuple[str, ...]
    worst: tuple[PictureDifference, ...]
    failure: str | None = None  # why it did not pass
    cause: tuple[str, ...] = ()  # the program's mistakes
    remedy: tuple[str, ...] = ()  # for each of them
    explanation: str = ""  # how far they were shown
    drawn: tuple[Path, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"drawn": list(map(str, self.drawn))}
