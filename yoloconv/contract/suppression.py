"""Suppression that is built into a file."""

from dataclasses import astuple, dataclass

from yoloconv.choices import IOU_THRESHOLD, MAX_DETECTIONS, THRESHOLD
from yoloconv.contract.tensors import Dims

SUPPRESSION_RESULTS = {
    "boxes": "top, left, bottom, right, as fractions of the input",
    "classes": "class numbers, from 0",
    "scores": "objectness times class probability, best first",
    "count": "how many rows are filled",
}


class _UnsaidFloat(float):
    """A default, which unlike the same number from a caller gives way to that of a target."""


class _UnsaidInt(int):
    pass


_UNSAID = _UnsaidFloat(THRESHOLD), _UnsaidFloat(IOU_THRESHOLD), _UnsaidInt(MAX_DETECTIONS)


@dataclass(frozen=True)
class Suppression:
    """The settings built into an `nms` or `opencv-model` export. What is left out is the usual value for that kind."""

    score_threshold: float = _UNSAID[0]
    iou_threshold: float = _UNSAID[1]
    max_detections: int = _UNSAID[2]

    @property
    def output_shapes(self) -> tuple[Dims, ...]:
        """For a batch of one."""
        most = self.max_detections
        return (1, most, 4), (1, most), (1, most), (1,)


def completed(given: Suppression | None, usual: Suppression) -> Suppression:
    pairs = zip(astuple(given or usual), astuple(usual), strict=True)
    score, iou, most = (other if isinstance(own, _UnsaidFloat | _UnsaidInt) else own for own, other in pairs)
    return Suppression(float(score), float(iou), int(most))
