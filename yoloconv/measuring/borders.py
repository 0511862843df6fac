"""An absolute size without labels: the box of an object that the input's edge cuts ends at that edge.

Its centre needs no anchor, so its true size is twice the distance from there to the edge.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from yoloconv.contract.tensors import Array
from yoloconv.measuring import evidence
from yoloconv.measuring.evidence import Equation
from yoloconv.measuring.survey import Survey
from yoloconv.measuring.views import slid
from yoloconv.progress import shown

# Where the edge is put, as a share of the object's size past its centre.
_DEEP = 0.1
_SHALLOW = 0.4
_MOST_OBJECTS = 64
_TRIAL_OBJECTS = 16
_FEWEST_CUTS = 6
# Between the scales that the two depths give. Models trained on photographs stay below 1.15.
_MOST_DRIFT = 1.22


class _Target(NamedTuple):
    image_hwc: Array
    centre_xy: Array
    size_wh: Array
    class_id: int


class _Cut(NamedTuple):
    target: int
    axis: int
    log_factors: dict[int, float]  # by slot
    log_scale: float  # of the best box, after the factors that make the slots agree


class BorderEvidence(NamedTuple):
    equations: list[Equation]
    draws_past: bool  # as a model does that never saw a cut object. The equations are then worthless.


def at_borders(survey: Survey, log_factors: Array) -> BorderEvidence:
    """`log_factors` make the slots agree with each other, but may all be off by one scale."""
    surest = sorted(survey.objects(log_factors), key=lambda pair: -pair[1].scores[0])[:_MOST_OBJECTS]
    targets = []
    for sample, boxes in surest:
        size_wh = np.exp(np.median(np.log(boxes.sizes_wh) + log_factors[boxes.slots], axis=0))
        targets.append(_Target(sample.image_hwc, boxes.centres_xy[0], size_wh, int(boxes.class_ids[0])))
    trial = list(_cuts(survey, targets[:_TRIAL_OBJECTS], _DEEP, log_factors))
    if len(trial) < _FEWEST_CUTS:
        return BorderEvidence([], draws_past=False)
    scale_wh = np.exp([np.median([cut.log_scale for cut in trial if cut.axis == axis] or [0]) for axis in (0, 1)])
    targets = [target._replace(size_wh=target.size_wh * scale_wh) for target in targets]
    deep = list(_cuts(survey, targets, _DEEP, log_factors))
    shallow = _cuts(survey, targets[: 2 * _TRIAL_OBJECTS], _SHALLOW, log_factors)
    scales = {(cut.target, cut.axis): cut.log_scale for cut in shallow}
    drifts = [scales[cut.target, cut.axis] - cut.log_scale for cut in deep if (cut.target, cut.axis) in scales]
    if len(drifts) < _FEWEST_CUTS:
        return BorderEvidence([], draws_past=False)
    samples: dict[tuple[int, int | None, int], list[float]] = defaultdict(list)
    for cut in deep:
        for slot, log_factor in cut.log_factors.items():
            samples[slot, None, cut.axis].append(log_factor)
    return BorderEvidence(evidence.medians(samples), bool(np.exp(np.median(drifts)) > _MOST_DRIFT))


def _cuts(survey: Survey, targets: Sequence[_Target], depth: float, log_factors: Array) -> Iterator[_Cut]:
    edge_xy = survey.subject.size_wh
    slides = []
    for number, target in enumerate(targets):
        for axis in (0, 1):
            pixels = int(edge_xy[axis] - target.centre_xy[axis] - depth * target.size_wh[axis])
            if 0 <= pixels < edge_xy[axis]:
                slides.append((number, axis, pixels))
    results = survey.subject.boxes(slid(targets[number].image_hwc, axis, pixels) for number, axis, pixels in slides)
    results = shown(results, len(slides), survey.progress, "cutting objects at the border", "run")
    for found, (number, axis, pixels) in zip(results, slides, strict=True):
        target = targets[number]
        along = (found.centres_xy[:, axis] - pixels - target.centre_xy[axis]) / target.size_wh[axis]
        across = (found.centres_xy[:, 1 - axis] - target.centre_xy[1 - axis]) / target.size_wh[1 - axis]
        is_same = (found.class_ids == target.class_id) & (np.abs(across) < 0.2) & (along > -0.5) & (along < 0.15)
        found = found.take(is_same & (found.centres_xy[:, axis] < edge_xy[axis]))
        if len(found.scores):
            ratios = np.log(2 * (edge_xy[axis] - found.centres_xy[:, axis]) / found.sizes_wh[:, axis])
            slots, firsts = np.unique(found.slots, return_index=True)
            by_slot = dict(zip(slots.tolist(), ratios[firsts].tolist(), strict=True))
            yield _Cut(number, axis, by_slot, float(ratios[0] - log_factors[found.slots[0], axis]))
