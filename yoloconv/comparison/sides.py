"""One side of a comparison: its objects for each picture, in 28 bytes each."""

from array import array
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from yoloconv.contract.matching import Found
from yoloconv.contract.tensors import Array
from yoloconv.contract.thresholds import Thresholds
from yoloconv.options.values import SizeWH

Label = tuple[int | None, str | None]  # a class's number and its name. A program may print only one.


class Shot(NamedTuple):
    """A picture, or a frame of a video."""

    path: str
    frame: int | None = None

    def __str__(self) -> str:
        return self.path if self.frame is None else f"{self.path}, frame {self.frame}"


class Side:
    def __init__(self, title: str, names: Sequence[str] | None = None, thresholds: Thresholds | None = None) -> None:
        self.title = title
        self.names = names  # of all its classes, where they are known
        self.thresholds = thresholds
        self.shots: dict[Shot, int] = {}
        self.labels: dict[Label, int] = {}
        self.is_relative = False  # its boxes are fractions of the picture
        self._label_numbers = array("i")
        self._scores = array("d")
        self._boxes = array("f")
        self._ends = array("q", [0])
        self._sizes = array("i")

    def add(self, shot: Shot, size_wh: SizeWH | None, objects: Iterable[tuple[Label, float, Sequence[float]]]) -> None:
        for label, score, box in objects:
            self._label_numbers.append(self.labels.setdefault(label, len(self.labels)))
            self._scores.append(score)
            self._boxes.extend(box)
        self.shots[shot] = len(self.shots)
        self._ends.append(len(self._scores))
        self._sizes.extend(size_wh or (0, 0))

    @property
    def lowest_score(self) -> float:
        return min(self._scores, default=0)

    def size_of(self, shot: Shot) -> SizeWH | None:
        number = self.shots[shot]
        width, height = self._sizes[2 * number : 2 * number + 2]
        return (width, height) if width and height else None

    def found_in(self, shot: Shot, class_ids: Array, size_wh: SizeWH | None) -> Found:
        """`class_ids` has a class for each of `labels`."""
        number = self.shots[shot]
        start, end = self._ends[number : number + 2]
        boxes_xyxy = np.array(self._boxes[4 * start : 4 * end], float).reshape(-1, 4)
        if self.is_relative and size_wh:
            boxes_xyxy *= size_wh * 2
        own_ids = class_ids[np.array(self._label_numbers[start:end], int)]
        return Found(own_ids, np.array(self._scores[start:end]), boxes_xyxy)
