"""What `evaluate` returns. All figures run from 0 to 1."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, replace
from typing import Any

from yoloconv.contract.tensors import Array


@dataclass(frozen=True)
class OperatingPoint:
    """The detections that score above a threshold. As in Darknet, a false one counts as 0 in `average_iou`."""

    threshold: float
    tp: int
    fp: int
    fn: int
    precision: float
    recall: float
    f1: float
    average_iou: float


@dataclass(frozen=True)
class DarknetFigures(OperatingPoint):
    map50: float


@dataclass(frozen=True)
class ClassAccuracy:
    class_id: int
    name: str
    objects: int
    map50: float
    map: float
    darknet: DarknetFigures
    best_threshold: float | None  # None if no object was found
    at_best_threshold: OperatingPoint | None


@dataclass(frozen=True)
class SizeAccuracy:
    size: str
    objects: int
    map50: float
    recall: float  # at the threshold of the Darknet figures


@dataclass(frozen=True)
class BadPicture:
    path: str
    size_wh: tuple[int, int]
    boxes: tuple[tuple[str, str, float | None, tuple[float, ...]], ...]  # found, missed or false; name; score; corners


@dataclass(frozen=True)
class ReportDetails:
    """What only the report shows."""

    images: str
    names: tuple[str, ...]
    empty_classes: int  # those without objects
    precisions: Array  # [classes with objects, 101 recalls], at IoU 0.5
    points: tuple[OperatingPoint, ...]  # over all thresholds
    confusion: dict[tuple[int, int], int]  # by the object's class and the detection's; -1 is neither
    worst: tuple[BadPicture, ...]
    conditions: tuple[str, ...] = ()  # the settings that decide the figures
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Evaluation:
    """`map50` and `map` are COCO's: at IoU 0.5 and over IoU 0.5 to 0.95, of the classes that have objects."""

    map50: float
    map: float
    classes: tuple[ClassAccuracy, ...]
    images: int
    images_per_second: float
    model_bytes: int
    failures: tuple[str, ...]  # a message for each image that could not be read, and is left out
    darknet: DarknetFigures | None = None
    best_threshold: float | None = None
    at_best_threshold: OperatingPoint | None = None
    sizes: tuple[SizeAccuracy, ...] = ()
    evidence: ReportDetails | None = field(default=None, repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(replace(self, evidence=None)).items() if key != "evidence"}

    @property
    def rank(self) -> tuple[float, float]:
        """By which the best of several is chosen: Darknet's mAP50, as in training, and then COCO's mAP50-95."""
        return self.darknet.map50 if self.darknet else self.map50, self.map

    @property
    def found_nothing(self) -> bool:
        """Not one labelled object, at any threshold."""
        return self.rank == (0, 0)

    @property
    def why_they_differ(self) -> str:
        empty = self.evidence.empty_classes if self.evidence else 0
        zeros = f"counts the {empty} classes that have no objects here as 0, and " if empty else ""
        return f"Darknet's mAP50 {zeros}takes the whole area under each curve; COCO's samples it at 101 recalls."
