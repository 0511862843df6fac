"""The model whose anchors are measured, and its boxes before NMS, each with the slot that made it.

A slot is one anchor of one head. Slots are numbered through the heads, in the order of the rows.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from yoloconv.contract.description import Description
from yoloconv.parallel import in_order
from yoloconv.tensors import Array

LEAST_SCORE = 0.2
_MOST_BOXES = 300  # of an image


class SlotBoxes(NamedTuple):
    centres_xy: Array  # in pixels of the input
    sizes_wh: Array
    scores: Array
    class_ids: Array
    slots: Array

    def take(self, chosen: Array | slice) -> "SlotBoxes":
        return SlotBoxes(*(column[chosen] for column in self))


@dataclass(frozen=True)
class SlotModel:
    description: Description
    rows_of: Callable[[Array], Array]  # every row for an image of the input's size, as in the `detections` node
    workers: int = 1

    @property
    def size_wh(self) -> Array:
        return np.array(self.description.input_shape.size_wh)

    @cached_property
    def anchors_wh(self) -> Array:
        """Each slot's anchor, in the cfg's units."""
        return np.array([anchor for head in self.description.heads for anchor in head.anchors_wh], float)

    @cached_property
    def head_of_slot(self) -> Array:
        heads = self.description.heads
        return np.repeat(np.arange(len(heads)), [head.boxes_per_cell for head in heads])

    @cached_property
    def _slot_of_row(self) -> Array:
        slots = []
        for number, head in enumerate(self.description.heads):
            slots.append(np.resize(np.flatnonzero(self.head_of_slot == number), head.rows))
        return np.concatenate(slots)

    def boxes(self, images: Iterable[Array]) -> Iterator[SlotBoxes]:
        """The boxes of each image, best first."""
        return in_order(self._boxes_in, images, self.workers, 2 * self.workers)

    def _boxes_in(self, image: Array) -> SlotBoxes:
        with np.errstate(all="ignore"):
            rows = self.rows_of(image)
            numbers = np.flatnonzero(rows[:, 4] > LEAST_SCORE)
            if is_noise(len(numbers), len(rows)):
                numbers = numbers[:0]
            rows = rows[numbers].astype(float)
            scores = rows[:, 4] * rows[:, 5:].max(axis=1)
        found = SlotBoxes(rows[:, :2], rows[:, 2:4], scores, rows[:, 5:].argmax(axis=1), self._slot_of_row[numbers])
        is_sound = np.isfinite(rows).all(axis=1) & (found.sizes_wh > 0).all(axis=1)
        found = found.take(is_sound & (scores > LEAST_SCORE))
        return found.take(np.argsort(-found.scores, kind="stable")[:_MOST_BOXES])


def can_be_measured(description: Description) -> bool:
    """The method needs anchors, and centres that do not depend on them."""
    heads = description.heads
    return bool(heads) and all(head.anchors_wh and head.yolo_point == "center" for head in heads)


def is_noise(sure_boxes: int, boxes: int) -> bool:
    """An untrained model finds objects everywhere, and they are no evidence of anything."""
    return sure_boxes > boxes / 4
