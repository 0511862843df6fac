"""Match the objects that two sides found in one picture."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from yoloconv.choices import PIXEL_TOLERANCE, SAME_SCORE_TOLERANCE
from yoloconv.contract.boxes import iou
from yoloconv.contract.detections import Detections
from yoloconv.contract.tensors import Array
from yoloconv.contract.thresholds import Thresholds

_SAME_OBJECT_IOU = 0.5
_FEW_PAIRS = 10_000
_MOST_PAIRS = 2**20  # in memory at once

Pairs = list[tuple[int, int]]


class Found(NamedTuple):
    class_ids: Array
    scores: Array
    boxes_xyxy: Array

    @classmethod
    def of(cls, detections: Detections) -> "Found":
        return cls(detections.class_ids, detections.scores, detections.boxes_xyxy)

    @classmethod
    def listed(cls, objects: Sequence[Mapping[str, Any]]) -> "Found":
        """As in detections.jsonl."""
        class_ids = np.array([each["class_id"] for each in objects], int)
        boxes_xyxy = np.array([each["box"] for each in objects], float).reshape(-1, 4)
        return cls(class_ids, np.array([each["score"] for each in objects], float), boxes_xyxy)

    def clipped(self, size_wh: tuple[int, int] | None) -> "Found":
        """A program need not clip its boxes to the picture."""
        return self._replace(boxes_xyxy=self.boxes_xyxy.clip(0, size_wh * 2 if size_wh else None))

    def take(self, index: Any) -> "Found":
        return Found(*(column[index] for column in self))


@dataclass(frozen=True)
class Tolerance:
    score: float = SAME_SCORE_TOLERANCE
    pixels: float = PIXEL_TOLERANCE


class Matching(NamedTuple):
    """By the objects' numbers on the first side and on the second."""

    same: Pairs
    changed: Pairs  # of one class and overlapping, but outside the tolerance
    lost: list[int]
    new: list[int]

    @property
    def differences(self) -> int:
        return len(self.changed) + len(self.lost) + len(self.new)


def match(first: Found, second: Found, tolerance: Tolerance, thresholds: Thresholds) -> Matching:
    """An object within the tolerance of the threshold may be on one side alone."""
    orders = [np.lexsort((found.scores, found.class_ids)) for found in (first, second)]
    if _are_same_in_order(first.take(orders[0]), second.take(orders[1]), tolerance):
        return Matching(list(zip(orders[0].tolist(), orders[1].tolist(), strict=True)), [], [], [])
    same: Pairs = []
    changed: Pairs = []
    for ours, theirs in _groups(first, second):
        for is_same, one, other in _paired(first.take(ours), second.take(theirs), tolerance):
            (same if is_same else changed).append((int(ours[one]), int(theirs[other])))
    alone = []
    for side, found in enumerate((first, second)):
        is_clear = np.abs(found.scores - thresholds.of(found.class_ids)) > tolerance.score
        is_clear[[pair[side] for pair in (*same, *changed)]] = False
        alone.append(np.flatnonzero(is_clear).tolist())
    return Matching(same, changed, *alone)


def _are_same_in_order(first: Found, second: Found, tolerance: Tolerance) -> bool:
    """The usual case, which needs no search."""
    if not np.array_equal(first.class_ids, second.class_ids):
        return False
    scores_agree = (np.abs(first.scores - second.scores) <= tolerance.score).all()
    return bool(scores_agree and (np.abs(first.boxes_xyxy - second.boxes_xyxy) <= tolerance.pixels).all())


def _groups(first: Found, second: Found) -> Iterator[tuple[Array, Array]]:
    """A few objects are searched at once, and many class by class."""
    if 0 < len(first.scores) * len(second.scores) <= _FEW_PAIRS:
        yield np.arange(len(first.scores)), np.arange(len(second.scores))
        return
    for class_id in np.intersect1d(first.class_ids, second.class_ids):
        yield np.flatnonzero(first.class_ids == class_id), np.flatnonzero(second.class_ids == class_id)


def _paired(first: Found, second: Found, tolerance: Tolerance) -> Iterator[tuple[bool, int, int]]:
    """Each object once. Those within the tolerance choose first, and then those that overlap most."""
    candidates = []
    step = _MOST_PAIRS // len(second.scores) + 1
    for start in range(0, len(first.scores), step):
        part = first.take(slice(start, start + step))
        overlaps = iou(part.boxes_xyxy[:, None], second.boxes_xyxy)
        is_same = np.abs(part.scores[:, None] - second.scores) <= tolerance.score
        for side in range(4):
            is_same &= np.abs(part.boxes_xyxy[:, side, None] - second.boxes_xyxy[:, side]) <= tolerance.pixels
        rows, columns = np.nonzero(
            (is_same | (overlaps >= _SAME_OBJECT_IOU)) & (part.class_ids[:, None] == second.class_ids)
        )
        candidates.append(np.column_stack([is_same[rows, columns], overlaps[rows, columns], rows + start, columns]))
    table = np.vstack(candidates)
    free_first = np.ones(len(first.scores), bool)
    free_second = np.ones(len(second.scores), bool)
    for agrees, _, one, other in table[np.lexsort((-table[:, 1], -table[:, 0]))].astype(int).tolist():
        if free_first[one] and free_second[other]:
            free_first[one] = False
            free_second[other] = False
            yield bool(agrees), one, other
