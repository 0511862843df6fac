"""Figures from the outcomes of detections, which come best first."""

from __future__ import annotations

import numpy as np

from yoloconv.commands.eval.figures import OperatingPoint
from yoloconv.tensors import Array

RECALLS = np.linspace(0, 1, 101)


def coco_precisions(outcomes: Array, objects: int, lane: int) -> Array:
    """The best precision at each of `RECALLS` or above."""
    hits = outcomes["hits"][outcomes["ignored"] >> lane & 1 == 0] >> lane & 1
    recalls, precisions = _envelope(hits, objects)
    return np.asarray(np.append(precisions, 0)[np.searchsorted(recalls, RECALLS)])


def darknet_average_precision(outcomes: Array, objects: int) -> float:
    recalls, precisions = _envelope(outcomes["iou"][outcomes["iou"] >= 0] > 0, objects)
    return float(np.diff(recalls, prepend=0) @ precisions)


def _envelope(hits: Array, objects: int) -> tuple[Array, Array]:
    found = np.cumsum(hits)
    return found / objects, np.maximum.accumulate((found / np.arange(1, len(found) + 1))[::-1])[::-1]


def threshold_between(low: np.float32, high: np.float32) -> float:
    """It keeps the higher score and drops the lower. It has few digits, since the user will type it."""
    middle = (float(high) + float(low)) / 2
    room = (high - low) / 10  # another engine gives slightly other scores
    short = (round(middle, digits) for digits in range(2, 9))
    return next((value for value in short if low + room <= np.float32(value) < high - room), float(low))


class Counts:
    """True and false positives by Darknet's rule, at any threshold."""

    def __init__(self, outcomes: Array, objects: int) -> None:
        counted = outcomes["iou"] >= 0
        self._objects = objects
        self._rising = np.sort(outcomes["score"][counted])
        ious = outcomes["iou"]
        self._true_scores = outcomes["score"][ious > 0]
        self._true_ious = ious[ious > 0]

    def at(self, threshold: float) -> OperatingPoint:
        true = self._true_scores > np.float32(threshold)
        tp = int(true.sum())
        reported = int(self._above(np.float32(threshold), "right"))
        precision = tp / max(reported, 1)
        recall = tp / max(self._objects, 1)
        average_iou = float(self._true_ious[true].sum(dtype=np.float64)) / max(reported, 1)
        f1 = 2 * tp / max(reported + self._objects, 1)
        return OperatingPoint(threshold, tp, reported - tp, self._objects - tp, precision, recall, f1, average_iou)

    def best(self, floor: float) -> OperatingPoint | None:
        """At the best F1, which always lies just below the score of a true positive. None if there is none."""
        scores = np.sort(self._true_scores)
        if not len(scores):
            return None
        true = len(scores) - np.searchsorted(scores, scores)
        reported = self._above(scores, "left")
        best = np.argmax(true / (reported + self._objects))
        lower = self._rising[: len(self._rising) - reported[best]]
        high = scores[best]
        low = lower[-1] if len(lower) else np.float32(floor)
        return self.at(threshold_between(low, high))

    def _above(self, scores: Array | np.float32, side: str) -> Array:
        return np.asarray(len(self._rising) - self._rising.searchsorted(scores, "left" if side == "left" else "right"))
