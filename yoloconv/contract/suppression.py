"""Suppression that is built into a file."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from yoloconv.boxes.thresholds import Thresholds
from yoloconv.choices import IOU_THRESHOLD, MAX_DETECTIONS, THRESHOLD
from yoloconv.contract.algebra import Algebra, T
from yoloconv.errors import UsageError
from yoloconv.tensors import Dims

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
    class_thresholds: tuple[float, ...] = ()  # one for each class, if they differ. `score_threshold` is the lowest.

    @property
    def thresholds(self) -> Thresholds:
        return Thresholds(self.score_threshold, dict(enumerate(self.class_thresholds)))

    def to_dict(self) -> dict[str, Any]:
        """Without what earlier releases lack, unless it is used."""
        return {key: value for key, value in asdict(self).items() if value != ()}

    def passing(self, b: Algebra[T], scores: T) -> T:
        """The scores, with 0 for each that is not above its class's threshold. An NMS op has only one."""
        if not self.class_thresholds:
            return scores
        margins = b.binary("sub", scores, np.array([self.class_thresholds], np.float32))
        return b.binary("min", scores, b.unary("relu", b.linear(margins, 1e30)))

    def refuse_lower(self, asked: Thresholds, names: Sequence[str], label: object) -> None:
        class_ids = np.arange(len(names))
        built_in = self.thresholds.of(class_ids)
        for class_id in np.flatnonzero(asked.of(class_ids) < built_in).tolist():
            raise UsageError(
                f"{label} has a threshold of {built_in[class_id]:g} built in for {names[class_id]!r}, so a lower "
                "--threshold finds no more.",
                "Drop it, or export the model again with it.",
            )

    @property
    def output_shapes(self) -> tuple[Dims, ...]:
        """For a batch of one."""
        most = self.max_detections
        return (1, most, 4), (1, most), (1, most), (1,)
