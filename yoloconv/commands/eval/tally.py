"""Collect the outcomes image by image, in 16 bytes for each detection."""

from __future__ import annotations

import heapq
from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import asdict, replace

import numpy as np

from yoloconv.boxes.detections import Detections
from yoloconv.boxes.geometry import iou
from yoloconv.boxes.thresholds import Thresholds
from yoloconv.commands.eval.curves import Counts, coco_precisions, darknet_average_precision
from yoloconv.commands.eval.figures import (
    BadImage,
    ClassAccuracy,
    ClassByImage,
    Confusion,
    DarknetFigures,
    Evaluation,
    ReportDetails,
    SizeAccuracy,
)
from yoloconv.commands.eval.matching import IOU_LANES, OUTCOME, SIZES, Matched, match
from yoloconv.images.datasets.truths import Truth
from yoloconv.tensors import Array

_WORST_IMAGES = 12
_MOST_DRAWN = 100  # boxes of each kind, in one of those
_COCO_DETECTIONS = 100


def coco_limit(truths: Iterable[Sequence[Truth]]) -> int | None:
    """COCO's limit for each image and class, unless it would cut off right detections."""
    most = max((count for own in truths for count in Counter(truth.class_id for truth in own).values()), default=0)
    return None if 2 * most > _COCO_DETECTIONS else _COCO_DETECTIONS


class Tally:
    """`floor` is the detector's threshold, and `at` has those at which true and false boxes are counted."""

    def __init__(self, names: Sequence[str], floor: float, at: Thresholds, most: int | None) -> None:
        self.images = 0
        self._names = tuple(names)
        self._floor = floor
        self._at = at
        self._most = most
        self._outcomes = bytearray()
        self._detections_in = array("i")  # each image
        self._images_with: dict[int, array[int]] = defaultdict(lambda: array("i"))  # each object, by class
        self._objects = np.zeros((len(names), IOU_LANES + len(SIZES)), np.int64)  # by class and lane
        self._found = np.zeros(IOU_LANES + len(SIZES), np.int64)
        self._confusion: Counter[tuple[int, int]] = Counter()
        self._worst: list[tuple[int, int, BadImage]] = []

    @property
    def has_objects(self) -> bool:
        return bool(self._objects.any())

    def add(self, path: str, detections: Detections, truths: Sequence[Truth]) -> None:
        matched = match(detections, truths, self._most)
        self._detections_in.append(len(matched.outcomes))
        for class_id in matched.class_ids[matched.counted[:, 0]].tolist():
            self._images_with[class_id].append(self.images)
        self.images += 1
        self._outcomes += matched.outcomes.tobytes()
        np.add.at(self._objects, matched.class_ids, matched.counted)
        self._found += matched.counted[matched.found_at > self._at.of(matched.class_ids)].sum(axis=0)
        self._add_mistakes(path, detections, matched)

    def result(self, images: str, chosen: Collection[int] | None) -> Evaluation:
        """Darknet's mean is over the `chosen` classes, or all. The speed and the like are for the caller to fill in."""
        outcomes = np.frombuffer(self._outcomes, OUTCOME)
        objects = self._objects
        classes = []
        precisions = []
        by_image = {}
        by_class = {}
        by_size = {size: list[float]() for size in SIZES}
        for class_id in np.flatnonzero(objects[:, 0]).tolist():
            numbers = np.flatnonzero(outcomes["class_id"] == class_id)
            numbers = numbers[np.argsort(-outcomes["score"][numbers], kind="stable")]
            own = outcomes[numbers]
            by_class[class_id] = own
            by_image[class_id] = self._by_image(class_id, numbers, own)
            count = int(objects[class_id, 0])
            curves = [coco_precisions(own, count, lane) for lane in range(IOU_LANES)]
            counts = Counts(own, count)
            counted = counts.at(self._at.by_class.get(class_id, self._at.default))
            darknet = DarknetFigures(**asdict(counted), map50=darknet_average_precision(own, count))
            best = counts.best(self._floor)
            coco = (float(curves[0].mean()), float(np.mean(curves)))
            threshold = best.threshold if best else None
            classes.append(ClassAccuracy(class_id, self._names[class_id], count, *coco, darknet, threshold, best))
            precisions.append(curves[0])
            for lane, size in enumerate(SIZES, IOU_LANES):
                if objects[class_id, lane]:
                    by_size[size].append(coco_precisions(own, objects[class_id, lane], lane).mean())
        totals = objects.sum(axis=0).tolist()
        kept = range(len(self._names)) if chosen is None else chosen
        counts = Counts(outcomes, totals[0])
        best = counts.best(self._floor)
        mean = sum(entry.darknet.map50 for entry in classes) / len(kept)
        sizes = tuple(
            SizeAccuracy(size, totals[lane], float(np.mean(by_size[size])), float(self._found[lane] / totals[lane]))
            for lane, size in enumerate(SIZES, IOU_LANES)
            if totals[lane]
        )
        points = tuple(map(counts.at, np.linspace(self._floor, 1, 200, endpoint=False).tolist()))
        worst = tuple(image for *_, image in sorted(self._worst, reverse=True))
        evidence = ReportDetails(
            images,
            self._names,
            len(kept) - len(classes),
            np.array(precisions),
            points,
            dict(self._confusion),
            worst,
            by_image,
            by_class,
            self._floor,
        )
        map50, overall = np.mean([(entry.map50, entry.map) for entry in classes], axis=0).tolist()
        shown = outcomes[outcomes["score"] > self._at.of(outcomes["class_id"])]
        counted = replace(Counts(shown, totals[0]).at(0), threshold=self._at.default)
        darknet = DarknetFigures(**asdict(counted), map50=mean)
        threshold = best.threshold if best else None
        names: dict[int, str] = dict(enumerate(self._names))
        confusions = tuple(
            Confusion(names.get(labelled), names.get(detected), count)
            for (labelled, detected), count in self._confusion.most_common()
            if labelled != detected
        )
        return Evaluation(
            map50,
            overall,
            tuple(classes),
            self.images,
            0,
            0,
            (),
            darknet,
            threshold,
            best,
            sizes,
            confusions,
            counted_at=self._at.in_words(self._names),
            evidence=evidence,
        )

    def _by_image(self, class_id: int, numbers: Array, own: Array) -> ClassByImage:
        counts = own["ignored"] & 1 == 0
        hits = own["hits"][counts] & 1 == 1
        end = np.flatnonzero(hits).max(initial=-1) + 1  # what follows the last hit changes nothing
        images = np.searchsorted(np.cumsum(self._detections_in), numbers[counts][:end], "right").astype(np.int32)
        return ClassByImage(images, hits[:end], np.array(self._images_with[class_id]))

    def _add_mistakes(self, path: str, detections: Detections, matched: Matched) -> None:
        outcomes = matched.outcomes
        boxes = detections.boxes_xyxy
        shown = outcomes["score"] > self._at.of(outcomes["class_id"])
        true = np.flatnonzero(shown & (outcomes["iou"] > 0))
        false = np.flatnonzero(shown & (outcomes["iou"] == 0))
        missed = np.flatnonzero(matched.counted[:, 0] & (matched.found_at <= self._at.of(matched.class_ids)))
        self._confusion.update((class_id, class_id) for class_id in outcomes["class_id"][true].tolist())
        self._confusion.update(_mix_ups(detections.class_ids[false], boxes[false], matched, missed))

        def listed(kind: str, rows: Array) -> list[tuple[str, str, float | None, tuple[float, ...]]]:
            ids, corners = (matched.class_ids, matched.boxes) if kind == "missed" else (detections.class_ids, boxes)
            scores = [None] * len(rows) if kind == "missed" else detections.scores[rows].tolist()
            return [
                (kind, self._names[ids[n]], s, tuple(corners[n].tolist())) for n, s in zip(rows, scores, strict=True)
            ]

        mistakes = len(false) + len(missed)
        if mistakes > (self._worst[0][0] if len(self._worst) == _WORST_IMAGES else 0):
            kinds = {"missed": missed, "false": false, "found": true}
            drawn = tuple(box for kind, rows in kinds.items() for box in listed(kind, rows[:_MOST_DRAWN]))
            image = BadImage(path, detections.image_wh, drawn, {kind: len(rows) for kind, rows in kinds.items()})
            heapq.heappush(self._worst, (mistakes, -self.images, image))
            if len(self._worst) > _WORST_IMAGES:
                heapq.heappop(self._worst)


def _mix_ups(class_ids: Array, boxes: Array, matched: Matched, missed: Array) -> Iterator[tuple[int, int]]:
    """What was there and what was said, for false boxes and missed objects. -1 is nothing."""
    is_near = np.zeros(len(boxes), bool)
    for box in matched.boxes[missed]:
        is_near |= iou(box, boxes) > 0.5
    yield from ((-1, class_id) for class_id in class_ids[~is_near].tolist())
    for class_id, box in zip(class_ids[is_near].tolist(), boxes[is_near], strict=True):
        overlaps = np.where(matched.class_ids[missed] != class_id, iou(box, matched.boxes[missed]), 0)
        if overlaps.max(initial=0) > 0.5:
            yield int(matched.class_ids[missed[overlaps.argmax()]]), class_id
            missed = np.delete(missed, overlaps.argmax())
        else:
            yield -1, class_id
    yield from ((class_id, -1) for class_id in matched.class_ids[missed].tolist())
