"""Match one image's detections with its objects, by COCO's rule and by Darknet's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from yoloconv.boxes.detections import Detections
from yoloconv.boxes.geometry import corners, iou
from yoloconv.images.datasets.truths import Truth
from yoloconv.tensors import Array

SIZES = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, np.inf)}  # COCO's, in square pixels
IOU_LANES = 10
# COCO's rule is followed in 13 lanes at once: all sizes at each of its ten IoUs, and each size at IoU 0.5.
_IOUS = np.r_[np.linspace(0.5, 0.95, IOU_LANES), [0.5] * len(SIZES)]
_AREAS = np.array([(0, np.inf)] * IOU_LANES + list(SIZES.values()))
_BITS = 1 << np.arange(len(_IOUS))

# All that is kept of a detection. `hits` and `ignored` have a bit for each lane. `iou` is by Darknet's rule: above 0
# for a true positive, 0 for a false one, and -1 for one inside a crowd, which does not count.
OUTCOME = np.dtype([("score", "f4"), ("class_id", "i4"), ("hits", "u2"), ("ignored", "u2"), ("iou", "f4")])


@dataclass(frozen=True)
class Matched:
    outcomes: Array  # an OUTCOME for each detection
    boxes: Array  # of the objects, as corners in pixels
    class_ids: Array
    counted: Array  # [objects, lanes]: neither a crowd nor of another size
    found_at: Array  # for each object, the score of its true positive, or 0


def match(found: Detections, truths: Sequence[Truth], most: int | None) -> Matched:
    """`found` is best first. COCO counts only the `most` best of each class."""
    size_whwh = np.tile(found.image_wh, 2)
    boxes = np.reshape([truth.box_xywh for truth in truths], (-1, 4)) * size_whwh
    areas = boxes[:, 2] * boxes[:, 3]
    boxes[:, 2:] += boxes[:, :2]
    class_ids = np.array([t.class_id for t in truths], int)
    crowds = np.array([t.crowd for t in truths], bool)
    ignored = crowds | np.array([t.difficult for t in truths], bool)
    counted = _in_lanes(areas) & ~ignored[:, None]
    found_at = np.zeros(len(truths), np.float32)
    clipped = found.boxes_xyxy
    unclipped = corners(found.relative_boxes) * size_whwh
    outcomes = np.zeros(len(found), OUTCOME)
    outcomes["score"] = found.scores
    outcomes["class_id"] = found.class_ids
    outcomes["ignored"] = ~_in_lanes((clipped[:, 2:] - clipped[:, :2]).prod(axis=1)) @ _BITS
    for class_id in np.unique(class_ids):
        ours = np.flatnonzero(found.class_ids == class_id)
        theirs = np.flatnonzero(class_ids == class_id)
        taken = np.zeros((len(theirs), len(_IOUS)), bool)
        for part in np.array_split(ours, len(ours) * len(theirs) // 2**18 + 1):  # bounds the memory for a crowd
            overlaps = _overlaps(clipped[part], boxes[theirs], crowds[theirs])
            for row in np.flatnonzero((overlaps >= 0.5).any(axis=1)):
                _coco_rule(outcomes[part[row]], overlaps[row], taken, counted[theirs], ignored[theirs])
            overlaps = _overlaps(unclipped[part], boxes[theirs], crowds[theirs])
            for row in np.flatnonzero((overlaps > 0.5).any(axis=1)):
                _darknet_rule(outcomes[part[row]], overlaps[row], theirs, ignored[theirs], found_at)
    if most:
        for class_id in np.flatnonzero(np.bincount(found.class_ids) > most):
            outcomes["ignored"][np.flatnonzero(found.class_ids == class_id)[most:]] = _BITS.sum()
    return Matched(outcomes, boxes, class_ids, counted, found_at)


def _in_lanes(areas: Array) -> Array:
    return np.asarray((_AREAS[:, 0] <= areas[:, None]) & (areas[:, None] <= _AREAS[:, 1]))


def _overlaps(found: Array, objects: Array, crowds: Array) -> Array:
    """IoU, but for a crowd the share of the detection that lies in it."""
    overlaps = iou(found[:, None], objects)
    if crowds.any():
        inner = np.minimum(found[:, None, 2:], objects[crowds, 2:]) - np.maximum(
            found[:, None, :2], objects[crowds, :2]
        )
        areas = (found[:, 2:] - found[:, :2]).prod(axis=1, keepdims=True)
        overlaps[:, crowds] = inner.clip(min=0).prod(axis=2) / np.maximum(areas, 1e-30)
    return overlaps


def _coco_rule(outcome: Array, overlaps: Array, taken: Array, counted: Array, crowds: Array) -> None:
    """It takes the free object that it overlaps most, and one that does not count only if there is no other."""
    free = (overlaps[:, None] >= _IOUS) & (~taken | crowds[:, None])
    merit = np.where(free, overlaps[:, None] + 2 * counted, 0)
    best = len(merit) - 1 - merit[::-1].argmax(axis=0)
    lanes = np.flatnonzero(free.any(axis=0))  # the last of equals
    taken[best[lanes], lanes] = True
    outcome["hits"] = hits = int(_BITS[lanes].sum())
    outcome["ignored"] = int(outcome["ignored"]) & ~hits | int(~counted[best[lanes], lanes] @ _BITS[lanes])


def _darknet_rule(outcome: Array, overlaps: Array, objects: Array, crowds: Array, found_at: Array) -> None:
    """It takes the object that it overlaps most. If that one is taken, it does not fall back to another."""
    best = np.where(crowds, 0, overlaps).argmax()
    if crowds[best] or overlaps[best] <= 0.5:
        outcome["iou"] = -1
    elif not found_at[objects[best]]:
        outcome["iou"] = overlaps[best]
        found_at[objects[best]] = outcome["score"]
