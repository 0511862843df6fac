"""Suppression that is built into a file."""

from dataclasses import dataclass

from yoloconv.choices import IOU_THRESHOLD, MAX_DETECTIONS, THRESHOLD
from yoloconv.contract.tensors import Dims

SUPPRESSION_RESULTS = {
    "boxes": "top, left, bottom, right, as fractions of the input",
    "classes": "class numbers, from 0",
    "scores": "objectness times class probability, best first",
    "count": "how many rows are filled",
}


@dataclass(frozen=True)
class BuiltInSuppression:
    """The settings built into an `nms` or `opencv-model` export."""

    score_threshold: float = THRESHOLD
    iou_threshold: float = IOU_THRESHOLD
    max_detections: int = MAX_DETECTIONS

    @property
    def output_shapes(self) -> tuple[Dims, ...]:
        """For a batch of one."""
        most = self.max_detections
        return (1, most, 4), (1, most), (1, most), (1,)
