"""Find the threshold at which each class has a recall, a precision, or both."""

import math
from collections.abc import Mapping

import numpy as np

from yoloconv.boxes.thresholds import Thresholds
from yoloconv.commands.eval.curves import threshold_between
from yoloconv.commands.eval.figures import ChosenThreshold, ClassAccuracy, ReportDetails, Share
from yoloconv.tensors import Array

FEW_OBJECTS = 30
_LEAST_GAP = 1e-5  # between two scores that a threshold can tell apart in every engine
_Z = 1.96


def chosen_threshold(entry: ClassAccuracy, evidence: ReportDetails, recall: float, precision: float) -> ChosenThreshold:
    """Both are fractions, and 0 where they are not asked for. With one of them, the other is as high as it can be."""
    outcomes = evidence.outcomes[entry.class_id]
    scores = np.r_[np.float32(1), outcomes["score"], np.float32(evidence.floor)]
    # From here on, entry k stands for keeping the k best detections.
    found, reported = _counts(outcomes)
    recalls = found / entry.objects
    precisions = found / np.maximum(reported, 1)
    can_cut = scores[:-1] - scores[1:] > _LEAST_GAP
    can_cut[-1] = True
    is_precise = can_cut & (precisions >= precision) & (found > 0)
    is_reached = is_precise & (recalls >= recall)
    if is_reached.any():
        f1 = found / (reported + entry.objects)
        merits = f1 if recall and precision else precisions if recall else recalls
        kept = _best(is_reached, merits, f1)
    elif is_precise.any():
        kept = _best(is_precise, recalls, precisions)
    else:
        kept = _best(can_cut, precisions, recalls)
    return ChosenThreshold(
        entry.class_id,
        entry.name,
        entry.objects,
        threshold_between(scores[kept + 1], scores[kept]),
        _share(int(found[kept]), entry.objects),
        _share(int(found[kept]), int(reported[kept])),
        bool(is_reached.any()),
        entry.objects < FEW_OBJECTS,
    )


def as_option(by_class: Mapping[int, float], evidence: ReportDetails) -> str:
    """As --threshold takes them. The classes without objects keep the model's own."""
    return Thresholds(evidence.usual_threshold, by_class).in_words(evidence.model_names)


def _counts(outcomes: Array) -> tuple[Array, Array]:
    """True and reported boxes, by the stricter of COCO's rule and Darknet's, so that both keep the promise."""
    by_darknet = np.cumsum(outcomes["iou"] > 0)
    by_coco = np.cumsum(outcomes["hits"] & ~outcomes["ignored"] & 1)
    counts = (outcomes["iou"] >= 0) | (outcomes["ignored"] & 1 == 0)
    return np.r_[0, np.minimum(by_darknet, by_coco.astype(int))], np.r_[0, np.cumsum(counts)]


def _best(is_allowed: Array, merits: Array, next_merits: Array) -> int:
    return int(np.lexsort((-next_merits, -merits, ~is_allowed))[0])


def _share(count: int, total: int) -> Share:
    """Wilson's interval, which also holds near 0 and 1."""
    if not total:
        return Share(0, 0, 1)
    centre = (count + _Z**2 / 2) / (total + _Z**2)
    reach = _Z * math.sqrt(count * (total - count) / total + _Z**2 / 4) / (total + _Z**2)
    return Share(count / total, max(centre - reach, 0), min(centre + reach, 1))
