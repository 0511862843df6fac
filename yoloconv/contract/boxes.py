"""The geometry of boxes."""

from typing import Any, NamedTuple

import numpy as np

from yoloconv.contract.tensors import Array


class Candidates(NamedTuple):
    """One entry for each box and class. Boxes are centre and size."""

    boxes: Array
    scores: Array
    class_ids: Array

    def take(self, index: Any) -> "Candidates":
        return Candidates(*(array[index] for array in self))


def corners(boxes_cxcywh: Array) -> Array:
    half = boxes_cxcywh[..., 2:4] / 2
    return np.concatenate([boxes_cxcywh[..., :2] - half, boxes_cxcywh[..., :2] + half], axis=-1)


def centres(boxes_xyxy: Array) -> Array:
    first = boxes_xyxy[..., :2]
    second = boxes_xyxy[..., 2:4]
    return np.concatenate([(first + second) / 2, second - first], axis=-1)


def iou(one_xyxy: Array, other_xyxy: Array) -> Array:
    """Broadcasts over the leading axes."""
    sides = np.minimum(one_xyxy[..., 2:], other_xyxy[..., 2:]) - np.maximum(one_xyxy[..., :2], other_xyxy[..., :2])
    common = _area(np.maximum(sides, 0))
    union = _area(one_xyxy[..., 2:] - one_xyxy[..., :2]) + _area(other_xyxy[..., 2:] - other_xyxy[..., :2]) - common
    return np.asarray(common / np.maximum(union, 1e-30))


def _area(sides_wh: Array) -> Array:
    return np.asarray(sides_wh[..., 0] * sides_wh[..., 1])
