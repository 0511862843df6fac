"""The geometry of boxes."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from yoloconv.tensors import Array


class Candidates(NamedTuple):
    """Scored boxes, before or after NMS, with one entry for each box and class. The caller knows their units."""

    boxes_cxcywh: Array
    scores: Array
    class_ids: Array

    @classmethod
    def from_corners(cls, boxes_xyxy: Array, scores: Array, class_ids: Array) -> "Candidates":
        return cls(centres(boxes_xyxy), scores, class_ids)

    @classmethod
    def from_json(cls, objects: Sequence[Mapping[str, Any]]) -> "Candidates":
        """As in detections.jsonl."""
        boxes_xyxy = np.array([each["box"] for each in objects], float).reshape(-1, 4)
        scores = np.array([each["score"] for each in objects], float)
        class_ids = np.array([each["class_id"] for each in objects], int)
        return cls.from_corners(boxes_xyxy, scores, class_ids)

    @property
    def boxes_xyxy(self) -> Array:
        return corners(self.boxes_cxcywh)

    def take(self, index: Any) -> "Candidates":
        return Candidates(*(array[index] for array in self))

    def clipped(self, size_wh: tuple[int, int] | None) -> "Candidates":
        return Candidates.from_corners(clipped(self.boxes_xyxy, size_wh), self.scores, self.class_ids)


def clipped(boxes_xyxy: Array, size_wh: tuple[int, int] | None) -> Array:
    """To an image of that size. Without one, only the left and the top are known."""
    inside = np.maximum(boxes_xyxy, 0)
    return np.asarray(np.minimum(inside, size_wh * 2) if size_wh else inside)


def corners(boxes_cxcywh: Array) -> Array:
    half = boxes_cxcywh[..., 2:4] / 2
    centre = boxes_cxcywh[..., :2]
    return np.concatenate([centre - half, centre + half], axis=-1)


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
