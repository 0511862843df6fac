"""Measure absolute box sizes without labels, by letting the input's edge cut each object. Centres need no anchors.

The cut edge: the box ends there, so its size is twice the distance from its centre. A model that was trained on few
cut objects draws past the edge, and then this cue is too small.
The far edge: it stays where it was, so the centre moves by half of what the box shrinks. This cue is mostly too large.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from yoloconv.anchors.equations import Equation, medians
from yoloconv.anchors.survey import Survey, slid
from yoloconv.progress import tracked
from yoloconv.tensors import Array

# Where the edge is put, as a share of the object's size past its centre.
_DEEP = 0.1
_SHALLOW = 0.4
_MOST_OBJECTS = 64
_TRIAL_OBJECTS = 16
_FEWEST_CUTS = 6
# The cut edge is trusted only within these three. Four models of COCO have a drift of up to about 1.1 and a gap of up
# to 1.14. Models that draw past the edge exceed one of the two.
_MOST_DRIFT = np.log(1.10)  # between the scales that the two depths give
_MOST_GAP = np.log(1.16)  # between the two cues
_ENOUGH_CUTS = 24
_MARGIN = np.log(1.05)  # by which the truth may lie outside the two cues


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
    moved: float  # twice the way of its centre, as a share of the size before
    log_size: float  # of the best box, after those factors


class BorderEvidence(NamedTuple):
    equations: list[Equation]  # by the cut edge
    log_range: Array  # [lowest and highest, axis]: what the truth may be, over what the equations give
    cues_agree: bool
    is_steady: bool  # the cut edge gives the same at two depths

    @property
    def is_trusted(self) -> bool:
        """Then the equations alone are good enough."""
        return self.cues_agree and self.is_steady


def at_borders(survey: Survey, log_factors: Array) -> BorderEvidence | None:
    """`log_factors` make the slots agree with each other, but may all be off by one scale."""
    surest = sorted(survey.objects(log_factors), key=lambda pair: -pair[1].scores[0])[:_MOST_OBJECTS]
    targets = []
    for sample, boxes in surest:
        size_wh = np.exp(np.median(np.log(boxes.sizes_wh) + log_factors[boxes.slots], axis=0))
        targets.append(_Target(sample.image_hwc, boxes.centres_xy[0], size_wh, int(boxes.class_ids[0])))
    trial = list(_cuts(survey, targets[:_TRIAL_OBJECTS], _DEEP, log_factors))
    if len(trial) < _FEWEST_CUTS:
        return None
    scale_wh = np.exp([np.median([cut.log_scale for cut in trial if cut.axis == axis] or [0]) for axis in (0, 1)])
    uncut_wh = np.array([target.size_wh for target in targets])
    targets = [target._replace(size_wh=target.size_wh * scale_wh) for target in targets]
    deep = list(_cuts(survey, targets, _DEEP, log_factors))
    shallow = _cuts(survey, targets[: 2 * _TRIAL_OBJECTS], _SHALLOW, log_factors)
    scales = {(cut.target, cut.axis): cut.log_scale for cut in shallow}
    drifts = [scales[cut.target, cut.axis] - cut.log_scale for cut in deep if (cut.target, cut.axis) in scales]
    if len(drifts) < _FEWEST_CUTS or {cut.axis for cut in deep} != {0, 1}:
        return None
    samples: dict[tuple[int, int | None, int], list[float]] = defaultdict(list)
    for cut in deep:
        for slot, log_factor in cut.log_factors.items():
            samples[slot, None, cut.axis].append(log_factor)
    gaps = np.array([_gap([cut for cut in deep if cut.axis == axis], uncut_wh, scale_wh[axis]) for axis in (0, 1)])
    log_range = np.array([np.minimum(gaps, 0) - _MARGIN, np.maximum(gaps, 0) + _MARGIN])
    is_steady = len(drifts) >= _ENOUGH_CUTS and abs(np.median(drifts)) <= _MOST_DRIFT
    return BorderEvidence(medians(samples), log_range, bool(np.abs(gaps).mean() <= _MOST_GAP), bool(is_steady))


def _gap(cuts: Sequence[_Cut], uncut_wh: Array, scale: float) -> float:
    """The log of the far edge's factor over the cut edge's. The cuts were made with the sizes times `scale`."""
    moved = scale * np.median([cut.moved for cut in cuts])
    shrunk = np.median([1 - np.exp(cut.log_size) / uncut_wh[cut.target, cut.axis] for cut in cuts])
    by_far_edge = max(moved, 0.01) / max(shrunk, 0.01)
    return float(np.log(by_far_edge) - np.median([cut.log_scale for cut in cuts]))


def _cuts(survey: Survey, targets: Sequence[_Target], depth: float, log_factors: Array) -> Iterator[_Cut]:
    edge_xy = survey.slot_model.size_wh
    slides = []
    for number, target in enumerate(targets):
        for axis in (0, 1):
            pixels = int(edge_xy[axis] - target.centre_xy[axis] - depth * target.size_wh[axis])
            if 0 <= pixels < edge_xy[axis]:
                slides.append((number, axis, pixels))
    results = survey.slot_model.boxes(slid(targets[number].image_hwc, axis, pixels) for number, axis, pixels in slides)
    results = tracked(results, survey.progress, "cutting objects at the border", "run", len(slides))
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
            log_factor = log_factors[found.slots[0], axis]
            moved = 2 * (target.centre_xy[axis] + pixels - found.centres_xy[0, axis]) / target.size_wh[axis]
            log_size = np.log(found.sizes_wh[0, axis]) + log_factor
            yield _Cut(number, axis, by_slot, float(ratios[0] - log_factor), float(moved), float(log_size))
