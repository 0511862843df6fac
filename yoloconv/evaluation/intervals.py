"""Whether two models can be told apart on these pictures, by a paired bootstrap."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from yoloconv.contract.tensors import Array
from yoloconv.evaluation.curves import RECALLS
from yoloconv.evaluation.figures import ClassByPicture, Evaluation, Standings

_RESAMPLES = 1000
_AT_ONCE = 100


@dataclass(frozen=True)
class Difference:
    """A model's mAP50 less that of the best, with its 95% interval."""

    map50: float
    low: float
    high: float

    @property
    def is_clear(self) -> bool:
        return not self.low <= 0 <= self.high

    def __str__(self) -> str:
        return f"{100 * self.map50:+.1f} ({100 * self.low:+.1f} to {100 * self.high:+.1f})"


def differences_from_best(results: Mapping[str, Evaluation], standings: Standings) -> dict[str, Difference]:
    """For each other model that was scored on the same pictures."""
    if standings.best is None or len(results) < 2:
        return {}
    best = results[standings.best]
    of_best = resampled_map50(best, standings.classes)
    differences = {}
    for label, result in results.items():
        if result is not best and result.failures == best.failures:
            gaps = resampled_map50(result, standings.classes) - of_best
            differences[label] = Difference(float(gaps[0]), *np.nanpercentile(gaps[1:], [2.5, 97.5]).tolist())
    return differences


def resampled_map50(result: Evaluation, classes: Collection[int]) -> Array:
    """On the pictures as they are, and then on each draw of as many. Every model gets the same draws."""
    assert result.evidence
    numbers = result.evidence.numbers_in_set
    own = [each for class_id, each in result.evidence.by_picture.items() if numbers.get(class_id, class_id) in classes]
    random = np.random.default_rng(0)
    parts = [_map50(own, np.ones((result.images, 1), np.uint8))]
    for _ in range(_RESAMPLES // _AT_ONCE):
        draws = random.multinomial(result.images, np.full(result.images, 1 / result.images), _AT_ONCE)
        parts.append(_map50(own, np.ascontiguousarray(draws.T, np.uint8)))
    return np.concatenate(parts)


def _map50(classes: Sequence[ClassByPicture], times_drawn: Array) -> Array:
    """`times_drawn` is by picture and draw. As in COCO's mAP, a class without objects is left out."""
    sums = np.zeros(times_drawn.shape[1])
    counts = np.zeros(times_drawn.shape[1])
    for own in classes:
        objects = times_drawn[own.of_objects].sum(axis=0)
        counts += objects > 0
        if own.hits.any():
            hits = np.flatnonzero(own.hits)
            weights = times_drawn[own.of_detections]
            reported = np.add.reduceat(weights, np.r_[0, hits[:-1] + 1], dtype=np.int32).cumsum(axis=0)
            found = weights[hits].cumsum(axis=0)
            envelope = np.maximum.accumulate((found / np.maximum(reported, 1))[::-1])[::-1]
            recalls_reached = np.searchsorted(RECALLS, found / np.maximum(objects, 1), "right")
            sums += (np.diff(recalls_reached, axis=0, prepend=0) * envelope).sum(axis=0) / len(RECALLS)
    return np.asarray(sums / np.where(counts, counts, np.nan))
