"""What `evaluate` returns. All figures run from 0 to 1."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field, replace
from itertools import compress
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from yoloconv.choices import THRESHOLD
from yoloconv.errors import Message
from yoloconv.tensors import Array
from yoloconv.verdict import Check, Checked, verdict_keys
from yoloconv.words import brief, plural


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
class Confusion:
    labelled: str | None  # None for a box where there is no object
    detected: str | None  # None for a missed object
    count: int


@dataclass(frozen=True)
class BadImage:
    path: str
    size_wh: tuple[int, int]
    boxes: tuple[tuple[str, str, float | None, tuple[float, ...]], ...]  # found, missed or false; name; score; corners
    counts: dict[str, int]  # of each kind, with those that are not in `boxes`


@dataclass(frozen=True)
class Difference:
    """A model's mAP50 less that of another, with its 95% interval."""

    map50: float
    low: float
    high: float

    @property
    def is_clear(self) -> bool:
        return not self.low <= 0 <= self.high

    def __str__(self) -> str:
        return f"{100 * self.map50:+.1f} ({100 * self.low:+.1f} to {100 * self.high:+.1f})"


@dataclass(frozen=True)
class AgainstBaseline:
    model: str
    map50: float  # the baseline's, on the classes that both know
    difference: Difference
    fallen: dict[str, Difference]  # the classes whose AP50 is clearly lower, the worst first
    can_tell: bool  # whether the whole interval lies on one side of the allowed drop


@dataclass(frozen=True)
class Share:
    """With its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{100 * self.value:.1f} ({100 * self.low:.0f} to {100 * self.high:.0f})"


@dataclass(frozen=True)
class ChosenThreshold:
    """For a class that cannot reach what was asked, it is the one that comes nearest."""

    class_id: int
    name: str
    objects: int
    threshold: float
    recall: Share
    precision: Share
    is_reached: bool
    has_few_objects: bool


class ClassByImage(NamedTuple):
    """A class's outcomes by image, for resampling its AP50. Images are numbered in the order of the data set."""

    of_detections: Array  # the image of each, best first
    hits: Array
    of_objects: Array


@dataclass(frozen=True)
class ReportDetails:
    """What only the report shows."""

    images: str
    names: tuple[str, ...]
    empty_classes: int  # those without objects
    precisions: Array  # [classes with objects, 101 recalls], at IoU 0.5
    points: tuple[OperatingPoint, ...]  # over all thresholds
    confusion: dict[tuple[int, int], int]  # by the object's class and the detection's; -1 is neither
    worst: tuple[BadImage, ...]
    by_image: dict[int, ClassByImage]
    outcomes: dict[int, Array]  # of each class's detections, best first
    floor: float  # the lowest score that was kept
    model_names: tuple[str, ...] = ()  # as `convert` knows them, where `names` may be the data set's
    usual_threshold: float = THRESHOLD  # of the model
    conditions: tuple[str, ...] = ()  # the settings that decide the figures
    warnings: tuple[str, ...] = ()
    gaps: tuple[Message, ...] = ()  # on each part of the labels that was left out or guessed
    numbers_in_set: dict[int, int] = field(default_factory=dict)  # for each of the model's classes that count
    names_file: Path | None = None  # that gave the names, for a model that has none


@dataclass(frozen=True)
class Evaluation(Checked):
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
    confusions: tuple[Confusion, ...] = ()  # the commonest first, at the threshold of the Darknet figures
    network_ms: float | None = None  # for one image on one thread
    peak_ram_bytes: int | None = None
    counted_at: str = ""  # the thresholds of the Darknet figures, as --threshold takes them
    baseline: AgainstBaseline | None = None
    thresholds: str | None = None  # for `min_recall` and `min_precision`, as --threshold takes them
    class_thresholds: tuple[ChosenThreshold, ...] = ()
    checks: tuple[Check, ...] = ()
    evidence: ReportDetails | None = field(default=None, repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        values = asdict(replace(self, evidence=None))
        del values["evidence"]
        return values | verdict_keys(self)

    @property
    def rank(self) -> tuple[float, float]:
        """By which the best of several is chosen: Darknet's mAP50, as in training, and then COCO's mAP50-95."""
        return self.darknet.map50 if self.darknet else self.map50, self.map

    @property
    def by_set_number(self) -> dict[int, ClassAccuracy]:
        """Its classes by their numbers in the data set, which every model shares."""
        numbers = self.evidence.numbers_in_set if self.evidence else {}
        return {numbers.get(each.class_id, each.class_id): each for each in self.classes}

    def on_classes(self, set_numbers: Collection[int]) -> Evaluation:
        """With its three mAPs and its curves over only those."""
        assert self.darknet
        assert self.evidence
        is_kept = [number in set_numbers for number in self.by_set_number]
        classes = tuple(compress(self.classes, is_kept))
        return replace(
            self,
            map50=fmean(each.map50 for each in classes),
            map=fmean(each.map for each in classes),
            classes=classes,
            darknet=replace(self.darknet, map50=fmean(each.darknet.map50 for each in classes)),
            evidence=replace(self.evidence, precisions=self.evidence.precisions[is_kept]),
        )

    @property
    def found_nothing(self) -> bool:
        """Not one labelled object, at any threshold."""
        return self.rank == (0, 0)

    @property
    def on_its_thresholds(self) -> str:
        text = "The thresholds were chosen on these images, so on others expect figures as low as the intervals allow."
        if few := [each.name for each in self.class_thresholds if each.has_few_objects]:
            text += f" These classes have too few objects to promise much: {', '.join(few)}."
        if self.evidence and self.evidence.empty_classes:
            text += f" Nothing is promised for the {plural(self.evidence.empty_classes, 'class')} without objects."
        return text

    @property
    def why_they_differ(self) -> str:
        empty = self.evidence.empty_classes if self.evidence else 0
        zeros = f"counts the {plural(empty, 'class')} without objects here as 0, and " if empty else ""
        return f"Darknet's mAP50 {zeros}takes the whole area under each curve; COCO's samples it at 101 recalls."

    def __repr__(self) -> str:
        return brief(self, "passed", "map50", "map", "images", "best_threshold")


@dataclass(frozen=True)
class Standings:
    """Models are ranked on the classes that they all know: by Darknet's mAP50, and then by COCO's mAP50-95."""

    scores: dict[str, tuple[float, float]]  # by label
    classes: frozenset[int]  # by the data set's numbers
    is_narrowed: bool  # whether the figures of some model are over other classes

    @classmethod
    def of(cls, results: Mapping[str, Evaluation]) -> Standings:
        by_model = {label: result.by_set_number for label, result in results.items()}
        shared = set.intersection(*map(set, by_model.values())) if by_model else set()
        scores = {}
        for label, classes in by_model.items():
            own = [classes[number] for number in shared]
            if own:
                scores[label] = fmean(each.darknet.map50 for each in own), fmean(each.map for each in own)
        empty = {result.evidence.empty_classes for result in results.values() if result.evidence}
        return cls(
            scores, frozenset(shared), len(empty) > 1 or any(len(own) > len(shared) for own in by_model.values())
        )

    @property
    def best(self) -> str | None:
        """None where no model found anything."""
        label = max(self.scores, key=self.scores.__getitem__, default=None)
        return label if label and any(self.scores[label]) else None

    def __str__(self) -> str:
        if not self.is_narrowed:
            return "The best has the highest Darknet mAP50, as in a Darknet training. mAP50-95 settles a tie."
        if not self.scores:
            return "The models share no labelled class, so none is the best."
        listed = ", ".join(f"{label} {100 * map50:.1f}" for label, (map50, _) in self.scores.items())
        shared = plural(len(self.classes), "labelled class")
        return f"The models know different classes. On the {shared} that they share, Darknet's mAP50 is: {listed}."
