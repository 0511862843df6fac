"""Compare a model's boxes with the labels of the same objects."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from yoloconv.anchors.equations import Equation, is_along_a_strip, medians, objects_in, slot_sizes_of
from yoloconv.anchors.survey import Survey
from yoloconv.tensors import Array

_NEAR_LABEL = 0.15  # as a share of its size
_LEAST_MATCHED = 0.25  # of the objects that are found. With fewer, the labels are of other things.


class LabelledBoxes(NamedTuple):
    """An entry for each labelled object and each slot that sees it."""

    slots: Array
    log_factors_wh: Array  # by which the box is too small
    is_best: Array  # of the object's boxes
    is_along_a_strip: Array  # by axis

    def take(self, chosen: Array) -> "LabelledBoxes":
        return LabelledBoxes(*(column[chosen] for column in self))

    @property
    def best(self) -> "LabelledBoxes":
        return self.take(self.is_best)

    def equations(self) -> list[Equation]:
        samples: dict[tuple[int, int | None, int], list[float]] = defaultdict(list)
        for slot, log_factors in zip(self.slots.tolist(), self.log_factors_wh.tolist(), strict=True):
            for axis in (0, 1):
                samples[slot, None, axis].append(log_factors[axis])
        return medians(samples, fewest=1)

    def mean_iou(self, log_factors_wh: Array) -> float:
        """Of the boxes with their labels, once they are scaled so. Centres are taken to be right."""
        ratios_wh = np.exp(log_factors_wh - self.log_factors_wh)
        common = np.minimum(ratios_wh, 1).prod(axis=1)
        return float(np.mean(common / (1 + ratios_wh.prod(axis=1) - common)))


def labelled_boxes(survey: Survey) -> LabelledBoxes | None:
    """A box is of the label that has its class and centre. Its size plays no part in that."""
    entries = []
    matched = 0
    possible = 0
    for sample, found in survey.boxes():
        labels = sample.labels_cxcywh
        if not (len(labels) and len(found.scores)):
            continue
        found = found.take(np.argsort(-found.scores, kind="stable"))
        with np.errstate(all="ignore"):
            distances = (np.abs(found.centres_xy[:, None] - labels[:, :2]) / labels[:, 2:]).max(axis=2)
        distances[(found.class_ids[:, None] != sample.label_classes) | np.isnan(distances)] = np.inf
        nearest = np.where(distances.min(axis=1) <= _NEAR_LABEL, distances.argmin(axis=1), -1)
        possible += min(len(labels), len(objects_in(found, np.zeros((survey.slots, 2)))))
        for label in sorted(set(nearest.tolist()) - {-1}):
            matched += 1
            own = found.take(nearest == label)
            log_wh = np.log(labels[label, 2:])
            for slot, slot_log_wh in slot_sizes_of(own).items():
                entries.append((slot, log_wh - slot_log_wh, slot == own.slots[0], is_along_a_strip(log_wh)))
    if not matched or matched < _LEAST_MATCHED * possible:
        return None
    return LabelledBoxes(*map(np.array, zip(*entries, strict=True)))
