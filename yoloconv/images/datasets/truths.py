"""Ground truth, from whichever kind of file."""

from array import array
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from struct import Struct
from typing import NamedTuple

from yoloconv.errors import LabelError
from yoloconv.images.items import Source

_PACKED = Struct("<i4d??")


class Truth(NamedTuple):
    class_id: int
    box_xywh: tuple[float, ...]  # left, top, width and height, in fractions of the upright image
    crowd: bool = False
    difficult: bool = False  # as with a crowd, neither finding nor missing it counts


class ClassLimit(NamedTuple):
    classes: int
    whose: str  # where that count comes from

    def check(self, class_id: float, where: str) -> None:
        if not class_id.is_integer() or not 0 <= class_id < self.classes:
            raise LabelError(
                f"{where} has class {class_id:g}, but {self.whose} classes are 0 to {self.classes - 1}.",
                "Correct the label, or give the names that the set was labelled with.",
            )


class Truths:
    """Those of each image in turn, in 38 bytes for an object. One that is listed twice is kept once."""

    def __init__(self, images: Iterable[Iterable[Truth]]) -> None:
        self._packed = bytearray()
        self._ends = array("q")
        self.repeats = 0
        self.first_with_repeats = 0
        for number, listed in enumerate(map(list, images)):
            distinct = dict.fromkeys(listed)
            self.first_with_repeats = self.first_with_repeats if self.repeats else number
            self.repeats += len(listed) - len(distinct)
            self._packed += b"".join(_PACKED.pack(class_id, *box, *flags) for class_id, box, *flags in distinct)
            self._ends.append(len(self._packed))

    def renumbered(self, numbers: Mapping[int, int]) -> "Truths":
        """Objects of any other class are left out."""
        result = Truths(
            [t._replace(class_id=numbers[t.class_id]) for t in own if t.class_id in numbers] for own in self
        )
        result.repeats = self.repeats
        result.first_with_repeats = self.first_with_repeats
        return result

    def __iter__(self) -> Iterator[list[Truth]]:
        start = 0
        for end in self._ends:
            yield [
                Truth(values[0], values[1:5], *values[5:]) for values in _PACKED.iter_unpack(self._packed[start:end])
            ]
            start = end


@dataclass(frozen=True)
class Origin:
    """Where each part of a data set was found."""

    images: str
    labels: str
    names: Path | None  # the file or folder that gave them

    def __str__(self) -> str:
        names = f"Class names: from {self.names}" if self.names else "It has no class names"
        return f"Images: {self.images}. Labels: {self.labels}. {names}"


@dataclass(frozen=True)
class Dataset:
    sources: list[Source]
    truths: Truths
    names: tuple[str, ...] | None  # of its classes, if it has any
    origin: Origin
    has_order: bool = True  # whether its classes have numbers, and not only names
    is_in_pixels: bool = True  # its labels were, so that an EXIF rotation leaves a doubt
