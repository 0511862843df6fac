"""The `eval` job: COCO's mAP, by pycocotools."""

import contextlib
import io
import time
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from yoloconv.batch.stream import check_speed, stream
from yoloconv.choices import EVALUATION_THRESHOLD
from yoloconv.detection.detections import Detections
from yoloconv.detection.detector import Detector, pipeline_of
from yoloconv.errors import ImageError, LabelError, UsageError, missing_package, warn
from yoloconv.evaluation.labels import names_for, read_dataset
from yoloconv.evaluation.truths import Truth
from yoloconv.files import StrPath
from yoloconv.progress import Progress


@dataclass(frozen=True)
class ClassAccuracy:
    class_id: int
    name: str
    objects: int
    map50: float
    map: float


@dataclass(frozen=True)
class Evaluation:
    """Average precision from 0 to 1, at IoU 0.5 and over IoU 0.5 to 0.95, of the classes that have objects."""

    map50: float
    map: float
    classes: tuple[ClassAccuracy, ...]
    images: int
    images_per_second: float
    model_bytes: int
    failures: tuple[str, ...]  # a message for each image that could not be read, and is left out

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def evaluate(
    model: StrPath | Detector,
    images: StrPath,
    *,
    labels: StrPath | None = None,
    workers: int | None = None,
    batch: int | None = None,
    progress: Progress | None = None,
) -> Evaluation:
    """Measure mAP on a folder, glob or list of images with YOLO labels, a .data file, or COCO JSON.

    `labels` is a folder of label files or a COCO JSON file, where they are not in the usual places.
    A `Detector` passed as `model` keeps its own threshold, which should be about 0.005.
    """
    try:
        import pycocotools  # noqa: F401
    except ImportError as cause:
        raise missing_package("pycocotools", "Measuring mAP", cause, "eval") from None
    check_speed(workers, batch)
    detector = model if isinstance(model, Detector) else Detector(model, threshold=EVALUATION_THRESHOLD)
    if detector.description.is_classifier:
        raise UsageError(
            "this model is a classifier, and mAP is measured on boxes. Use `yoloconv detect` for its top classes."
        )
    names = detector.names if pipeline_of(detector).settings.names_given else names_for(Path(images), detector.names)
    dataset = read_dataset(Path(images), None if labels is None else Path(labels), names)
    pairs, failures, started = [], [], time.perf_counter()
    for item, truths in zip(
        stream(pipeline_of(detector), dataset.sources, workers, batch), dataset.truths, strict=True
    ):
        if item.detections is None:
            failures.append(str(item.error))
            warn(f"skipped: {item.error}")
        else:
            pairs.append((item.detections, truths))
        if progress:
            progress(len(pairs) + len(failures), len(dataset.sources))
    speed = len(pairs) / (time.perf_counter() - started)
    if not pairs:
        raise ImageError(f"{images}: none of its images could be read. The first: {failures[0]}")
    classes = average_precisions(pairs, names)
    if not classes:
        raise LabelError(f"{images}: the labels hold no objects, so there is nothing to measure.")
    map50, overall = np.mean([(entry.map50, entry.map) for entry in classes], axis=0).tolist()
    return Evaluation(map50, overall, classes, len(pairs), speed, pipeline_of(detector).model_bytes, tuple(failures))


def average_precisions(
    pairs: list[tuple[Detections, list[Truth]]], names: tuple[str, ...]
) -> tuple[ClassAccuracy, ...]:
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    def indexed(annotations: list[dict[str, Any]]) -> Any:
        for number, annotation in enumerate(annotations, 1):
            annotation |= {"id": number, "area": annotation["bbox"][2] * annotation["bbox"][3]}
        collection = COCO()
        images = [{"id": number} for number in range(len(pairs))]
        collection.dataset = {"images": images, "categories": [{"id": n} for n in counts], "annotations": annotations}
        collection.createIndex()
        return collection

    wanted, found = [], []
    for image_id, (detections, truths) in enumerate(pairs):
        for class_id, box, crowd in truths:
            pixels = np.multiply(box, np.tile(detections.image_wh, 2)).tolist()
            wanted.append({"image_id": image_id, "category_id": class_id, "bbox": pixels, "iscrowd": int(crowd)})
        for class_id, _, score, (x0, y0, x1, y1) in detections:
            found.append(
                {"image_id": image_id, "category_id": class_id, "bbox": [x0, y0, x1 - x0, y1 - y0], "score": score}
            )
    ids, totals = np.unique([entry["category_id"] for entry in wanted if not entry["iscrowd"]], return_counts=True)
    counts = dict(zip(ids.tolist(), totals.tolist(), strict=True))
    if not counts:
        return ()
    # COCO's limit of 100 detections for each image and class would cut off right ones.
    crowded = max(Counter((entry["image_id"], entry["category_id"]) for entry in wanted).values()) > 50
    with contextlib.redirect_stdout(io.StringIO()):  # pycocotools narrates each step
        evaluation = COCOeval(indexed(wanted), indexed(found), "bbox")
        evaluation.params.areaRng, evaluation.params.maxDets = [[0, np.inf]], [len(found) if crowded else 100]
        evaluation.evaluate()
        evaluation.accumulate()
    precision = evaluation.eval["precision"][..., 0, 0]  # by IoU, recall and class
    return tuple(
        ClassAccuracy(
            class_id, names[class_id], count, float(precision[0, :, slot].mean()), float(precision[..., slot].mean())
        )
        for slot, (class_id, count) in enumerate(counts.items())
    )
