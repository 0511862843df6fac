"""Whether two models can be told apart on these images, by a paired bootstrap."""

from collections.abc import Collection, Mapping

import numpy as np

from yoloconv.commands.eval.curves import RECALLS
from yoloconv.commands.eval.figures import ClassByImage, Difference, Evaluation, Standings
from yoloconv.tensors import Array

_RESAMPLES = 1000
_AT_ONCE = 100


def differences_from_best(results: Mapping[str, Evaluation], standings: Standings) -> dict[str, Difference]:
    """For each other model that was scored on the same images."""
    if standings.best is None or len(results) < 2:
        return {}
    best = results[standings.best]
    of_best = resampled_ap50(best, standings.classes)
    differences = {}
    for label, result in results.items():
        if result is not best and result.failures == best.failures:
            differences[label] = mean_difference(resampled_ap50(result, standings.classes) - of_best)
    return differences


def mean_difference(gaps: Array) -> Difference:
    """`gaps` is by class and draw. As in COCO's mAP, a class without objects is left out."""
    has_objects = ~np.isnan(gaps)
    means = np.nansum(gaps, axis=0) / np.maximum(has_objects.sum(axis=0), 1)
    drawn = means[1:][has_objects[:, 1:].any(axis=0)]
    return Difference(float(means[0]), *np.percentile(drawn, [2.5, 97.5]).tolist())


def resampled_ap50(result: Evaluation, set_numbers: Collection[int]) -> Array:
    """By class, in the data set's order: on the images as they are, and then on each draw of as many.

    Every model gets the same draws. A class that has no object in a draw is NaN there.
    """
    assert result.evidence
    classes = result.by_set_number
    own = [result.evidence.by_image[classes[number].class_id] for number in sorted(set_numbers)]
    random = np.random.default_rng(0)
    parts = [[_ap50(each, np.ones((result.images, 1), np.uint8)) for each in own]]
    for _ in range(_RESAMPLES // _AT_ONCE):
        draws = random.multinomial(result.images, np.full(result.images, 1 / result.images), _AT_ONCE)
        times_drawn = np.ascontiguousarray(draws.T, np.uint8)
        parts.append([_ap50(each, times_drawn) for each in own])
    return np.hstack(parts)


def _ap50(own: ClassByImage, times_drawn: Array) -> Array:
    """`times_drawn` is by image and draw."""
    objects = times_drawn[own.of_objects].sum(axis=0)
    if not own.hits.any():
        return np.where(objects, 0, np.nan)
    hits = np.flatnonzero(own.hits)
    weights = times_drawn[own.of_detections]
    reported = np.add.reduceat(weights, np.r_[0, hits[:-1] + 1], dtype=np.int32).cumsum(axis=0)
    found = weights[hits].cumsum(axis=0)
    envelope = np.maximum.accumulate((found / np.maximum(reported, 1))[::-1])[::-1]
    recalls_reached = np.searchsorted(RECALLS, found / np.maximum(objects, 1), "right")
    areas = (np.diff(recalls_reached, axis=0, prepend=0) * envelope).sum(axis=0) / len(RECALLS)
    return np.where(objects, areas, np.nan)
