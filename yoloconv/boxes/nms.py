"""Non-maximum suppression by class, as in Darknet's `diounms_sort`."""

import numpy as np
from numpy.typing import NDArray

from yoloconv.boxes.geometry import Candidates, corners, iou
from yoloconv.choices import NmsKind
from yoloconv.darknet.layers import BETA_NMS
from yoloconv.tensors import Array


def suppress(
    found: Candidates, threshold: float, kind: NmsKind = "default", beta: float = BETA_NMS, agnostic: bool = False
) -> Candidates:
    """The survivors, best first. Darknet measures distances in fractions of the image, so pass those."""
    found = found.take(np.argsort(-found.scores, kind="stable"))
    boxes = corners(found.boxes_cxcywh.astype(np.float64))
    power = {"default": None, "greedynms": 0.6, "diounms": beta}[kind]  # greedynms is not plain IoU
    kept: list[int] = []
    groups = np.zeros_like(found.class_ids) if agnostic else found.class_ids
    for group in set(groups.tolist()):
        waiting = np.flatnonzero(groups == group)
        while waiting.size > 1:
            kept.append(waiting[0])
            waiting = waiting[1:][_overlap(boxes[waiting[0]], boxes[waiting[1:]], power) <= threshold]
        kept.extend(waiting)
    return found.take(np.sort(np.array(kept, np.intp)))


def _overlap(box: Array, others: Array, power: float | None) -> NDArray[np.float64]:
    if power is None:
        return iou(box, others)
    distance = (((others[:, :2] + others[:, 2:] - box[:2] - box[2:]) / 2) ** 2).sum(axis=1)
    diagonal = ((np.maximum(box[2:], others[:, 2:]) - np.minimum(box[:2], others[:, :2])) ** 2).sum(axis=1)
    return np.asarray(iou(box, others) - (distance / np.maximum(diagonal, 1e-30)) ** power)
