"""Run the model on the pictures at several sizes, and relate its boxes to each other and to the labels."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from yoloconv.contract.tensors import Array
from yoloconv.measuring import evidence
from yoloconv.measuring.evidence import Equation
from yoloconv.measuring.samples import Sample
from yoloconv.measuring.subject import SlotBoxes, Subject
from yoloconv.measuring.views import zoomed, zoomed_back
from yoloconv.progress import Progress, shown

ZOOMS = (1, 0.7, 0.45)
_NEAR_LABEL = 0.15  # as a share of its size
_LEAST_MATCHED = 0.25  # of the objects that are found. With fewer, the labels are of other things.


class Survey:
    def __init__(
        self, subject: Subject, samples: Iterable[Sample], progress: Progress | None, zooms: tuple[float, ...] = ZOOMS
    ) -> None:
        self.subject = subject
        self.progress = progress
        self.samples: list[Sample] = []
        self._waiting = iter(samples)
        self._zooms = zooms
        self._found: list[SlotBoxes] = []  # of each sample, from all its sizes

    def look_at(self, count: int, stage: str) -> bool:
        """That many more pictures. False if there are none."""
        fresh = list(islice(self._waiting, count))
        views = (zoomed(sample.image_hwc, zoom) for sample in fresh for zoom in self._zooms)
        results = list(shown(self.subject.boxes(views), len(fresh) * len(self._zooms), self.progress, stage, "run"))
        for start in range(0, len(results), len(self._zooms)):
            own = zip(results[start:], self._zooms, strict=False)
            parts = [zoomed_back(found, self.subject.size_wh, zoom) for found, zoom in own]
            self._found.append(SlotBoxes(*map(np.concatenate, zip(*parts, strict=True))))
        self.samples += fresh
        return bool(fresh)

    @property
    def slots(self) -> int:
        return len(self.subject.anchors_wh)

    def objects(self, log_factors: Array | None = None) -> Iterator[tuple[Sample, SlotBoxes]]:
        if log_factors is None:
            log_factors = np.zeros((self.slots, 2))
        for sample, found in zip(self.samples, self._found, strict=True):
            for boxes in evidence.objects_in(found, log_factors):
                yield sample, boxes

    def between_slots(self) -> tuple[list[Equation], Array]:
        """With the factors that make the slots agree. Which boxes are of one object depends on those, so it repeats."""
        log_factors = np.zeros((self.slots, 2))
        for _ in range(2):
            equations = evidence.between_slots(boxes for _, boxes in self.objects(log_factors))
            log_factors = evidence.solved(equations, self.slots)
        return equations, log_factors

    def against_labels(self) -> list[Equation]:
        """A box is of the label that has its class and centre. Its size plays no part in that."""
        ratios: dict[tuple[int, int | None, int], list[float]] = defaultdict(list)
        matched = 0
        for sample, found in zip(self.samples, self._found, strict=True):
            labels = sample.labels_cxcywh
            if not len(labels):
                continue
            found = found.take(np.argsort(-found.scores, kind="stable"))
            with np.errstate(all="ignore"):
                distances = (np.abs(found.centres_xy[:, None] - labels[:, :2]) / labels[:, 2:]).max(axis=2)
            distances[(found.class_ids[:, None] != sample.label_classes) | np.isnan(distances)] = np.inf
            nearest = np.where(distances.min(axis=1) <= _NEAR_LABEL, distances.argmin(axis=1), -1)
            for label in set(nearest.tolist()) - {-1}:
                matched += 1
                for slot, log_wh in evidence.sighting_of(found.take(nearest == label)).items():
                    for axis in (0, 1):
                        ratios[slot, None, axis].append(np.log(labels[label, 2 + axis]) - log_wh[axis])
        labelled = sum(len(sample.label_classes) for sample in self.samples)
        if matched < _LEAST_MATCHED * min(labelled, len(list(self.objects()))):
            return []
        return evidence.medians(ratios)
