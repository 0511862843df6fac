"""One side of a comparison: its objects for each image, in 28 bytes each."""

from array import array
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from yoloconv.boxes.geometry import Candidates, clipped
from yoloconv.boxes.thresholds import Thresholds
from yoloconv.errors import Message
from yoloconv.options.values import SizeWH
from yoloconv.tensors import Array

Label = tuple[int | None, str | None]  # a class's number and its name. A program may print only one.


class ImageKey(NamedTuple):
    """An image, or a frame of a video."""

    path: str
    frame: int | None = None

    def __str__(self) -> str:
        return self.path if self.frame is None else f"{self.path}, frame {self.frame}"


class Side:
    def __init__(self, title: str, names: Sequence[str] | None = None, thresholds: Thresholds | None = None) -> None:
        self.title = title
        self.names = names  # of all its classes, where they are known
        self.thresholds = thresholds
        self.image_keys: dict[ImageKey, int] = {}
        self.labels: dict[Label, int] = {}
        self.unread: dict[str, Message] = {}  # a message for each real path
        self.input_wh: SizeWH | None = None  # of its model, where that is known
        self.is_relative = False  # its boxes are fractions of the image
        self._label_numbers = array("i")
        self._scores = array("d")
        self._boxes = array("f")
        self._ends = array("q", [0])
        self._sizes = array("i")

    def add(
        self, image_key: ImageKey, size_wh: SizeWH | None, objects: Iterable[tuple[Label, float, Sequence[float]]]
    ) -> None:
        for label, score, box in objects:
            self._label_numbers.append(self.labels.setdefault(label, len(self.labels)))
            self._scores.append(score)
            self._boxes.extend(box)
        self.image_keys[image_key] = len(self.image_keys)
        self._ends.append(len(self._scores))
        self._sizes.extend(size_wh or (0, 0))

    @property
    def lowest_score(self) -> float:
        return min(filter(None, self._scores), default=0)

    def size_of(self, image_key: ImageKey) -> SizeWH | None:
        number = self.image_keys[image_key]
        width, height = self._sizes[2 * number : 2 * number + 2]
        return (width, height) if width and height else None

    def found_in(self, image_key: ImageKey, class_ids: Array, size_wh: SizeWH | None, clips: bool) -> Candidates:
        """`class_ids` has a class for each of `labels`."""
        number = self.image_keys[image_key]
        start, end = self._ends[number : number + 2]
        boxes_xyxy = np.array(self._boxes[4 * start : 4 * end], float).reshape(-1, 4)
        if self.is_relative and size_wh:
            boxes_xyxy *= size_wh * 2
        if clips:
            boxes_xyxy = clipped(boxes_xyxy, size_wh)
        own_ids = class_ids[np.array(self._label_numbers[start:end], int)]
        return Candidates.from_corners(boxes_xyxy, np.array(self._scores[start:end]), own_ids)
