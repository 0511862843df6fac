"""Match the objects that two sides found in one image."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from yoloconv.boxes.geometry import Candidates, corners, iou
from yoloconv.boxes.thresholds import Thresholds
from yoloconv.choices import PIXEL_TOLERANCE, SAME_SCORE_TOLERANCE
from yoloconv.tensors import Array

_SAME_OBJECT_IOU = 0.5
_FEW_PAIRS = 10_000
_ALL = slice(None)
_AGREES = 2  # is added to the overlap of a pair within the tolerance

Pairs = list[tuple[int, int]]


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


def match(first: Candidates, second: Candidates, tolerance: Tolerance, thresholds: Thresholds) -> Matching:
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


def _are_same_in_order(first: Candidates, second: Candidates, tolerance: Tolerance) -> bool:
    """The usual case, which needs no search."""
    if not np.array_equal(first.class_ids, second.class_ids):
        return False
    scores_agree = (np.abs(first.scores - second.scores) <= tolerance.score).all()
    return bool(scores_agree and (np.abs(corners(first.boxes_cxcywh - second.boxes_cxcywh)) <= tolerance.pixels).all())


def _groups(first: Candidates, second: Candidates) -> Iterator[tuple[Array, Array]]:
    """A few objects are searched at once, and many class by class."""
    if 0 < len(first.scores) * len(second.scores) <= _FEW_PAIRS:
        yield np.arange(len(first.scores)), np.arange(len(second.scores))
        return
    for class_id in np.intersect1d(first.class_ids, second.class_ids):
        yield np.flatnonzero(first.class_ids == class_id), np.flatnonzero(second.class_ids == class_id)


def _paired(first: Candidates, second: Candidates, tolerance: Tolerance) -> Iterator[tuple[bool, int, int]]:
    """Each object once. Those within the tolerance choose first, and then those that overlap most."""
    first_xyxy = first.boxes_xyxy
    second_xyxy = second.boxes_xyxy

    def merits(ours: slice, theirs: slice) -> Array:
        """By row and column. It is 0 for two that cannot be one object."""
        overlaps = iou(first_xyxy[ours, None], second_xyxy[theirs])
        is_same = np.abs(first.scores[ours, None] - second.scores[theirs]) <= tolerance.score
        is_same &= (np.abs(first_xyxy[ours, None] - second_xyxy[theirs]) <= tolerance.pixels).all(axis=2)
        values = np.where(overlaps >= _SAME_OBJECT_IOU, overlaps, 0)
        values = np.where(is_same, _AGREES + np.nan_to_num(overlaps), values)
        return np.asarray(values * (first.class_ids[ours, None] == second.class_ids[theirs]))

    counts = len(first.scores), len(second.scores)
    pairs = _best_first(merits(_ALL, _ALL)) if math.prod(counts) <= _FEW_PAIRS else _by_chains(merits, counts)
    return ((bool(merit >= _AGREES), one, other) for merit, one, other in pairs)


def _best_first(merits: Array) -> Iterator[tuple[float, int, int]]:
    rows, columns = np.nonzero(merits)
    order = np.argsort(-merits[rows, columns], kind="stable")
    taken_rows = set()
    taken_columns = set()
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        if row not in taken_rows and column not in taken_columns:
            taken_rows.add(row)
            taken_columns.add(column)
            yield merits[row, column], row, column


def _by_chains(merits: Callable[[slice, slice], Array], counts: tuple[int, int]) -> Iterator[tuple[float, int, int]]:
    """The same pairs, with one row of merits in memory.

    It goes from an object to its best partner, and on to that one's, until two choose each other.
    """
    is_free = [np.ones(count, bool) for count in counts]
    for start in range(counts[0]):
        chain = [start] if is_free[0][start] else []
        while chain:
            side = (len(chain) - 1) % 2
            own = slice(chain[-1], chain[-1] + 1)
            values = (merits(_ALL, own) if side else merits(own, _ALL)).ravel() * is_free[1 - side]
            if not values.any():
                is_free[side][chain.pop()] = False
            elif len(chain) > 1 and values[chain[-2]] == values.max():
                last = chain.pop()
                before = chain.pop()
                is_free[side][last] = False
                is_free[1 - side][before] = False
                yield (values[before], before, last) if side else (values[before], last, before)
            else:
                chain.append(int(values.argmax()))
