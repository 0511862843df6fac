"""The `eval` job."""

from __future__ import annotations

import time
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from yoloconv.batch.machines import machines_for
from yoloconv.choices import EVALUATION_THRESHOLD, THRESHOLD
from yoloconv.datasets.classes import left_out, match_classes, names_to_show
from yoloconv.datasets.reading import read_dataset
from yoloconv.datasets.truths import Dataset
from yoloconv.detection.detector import Detector, notice_shrinking, pipeline_of
from yoloconv.errors import ImageError, LabelError, ModelError, UsageError, inform, recording_warnings, warn
from yoloconv.evaluation.cost import network_ms, peak_ram_bytes
from yoloconv.evaluation.figures import Evaluation
from yoloconv.evaluation.report import Report
from yoloconv.evaluation.tally import Tally, coco_limit
from yoloconv.models.anchors import check_anchors
from yoloconv.options.declaring import takes
from yoloconv.options.evaluating import EvaluateOptions
from yoloconv.options.running import Sampling
from yoloconv.passwords import without_passwords
from yoloconv.progress import begin
from yoloconv.sources.some import some_pictures


@takes(EvaluateOptions)
def evaluate(options: EvaluateOptions) -> Evaluation:
    """Measure accuracy on a folder, glob or list of images with YOLO labels, or on a data set: its root, a
    data.yaml, a .data file, Pascal VOC, LabelMe, CSV, keras-yolo3's annotation text, or COCO JSON.

    `labels` is a folder of label files or a COCO JSON file, where they are not in the usual places.
    A `Detector` passed as `model` keeps its own threshold, which should be about 0.005. `at` is the
    threshold at which true and false boxes are counted, and `report` an HTML file to write.
    `cluster` is a Dask scheduler's address, or a client.
    """
    page = None if options.report is None else Report(options.report)
    with recording_warnings() as heard:
        detector = options.model
        if not isinstance(detector, Detector):
            detector = Detector(
                detector, threshold=EVALUATION_THRESHOLD, images=some_pictures(options.images, options.labels)
            )
        result = _measure(detector, options)
    assert result.evidence
    pipeline = pipeline_of(detector)
    if result.found_nothing and without_passwords(pipeline.nan_notice) in heard:
        raise ModelError(f"{pipeline.model.label}: gives NaN, and finds nothing. Its training has probably diverged.")
    result = replace(result, evidence=replace(result.evidence, warnings=tuple(heard)))
    if page:
        name = pipeline.model.label if detector is options.model else str(options.model)
        page.write({name: result})
    return result


def _measure(detector: Detector, options: EvaluateOptions) -> Evaluation:
    images = options.images
    progress = options.progress
    if detector.description.is_classifier:
        raise UsageError(
            "this model is a classifier, and mAP is measured on boxes. Use `yoloconv detect` for its top classes."
        )
    pipeline = pipeline_of(detector)
    floor = pipeline.settings.thresholds.lowest
    at = options.at
    if at is None:
        at = floor if floor > EVALUATION_THRESHOLD else THRESHOLD
    if not floor <= at < 1:
        raise UsageError(f"--at is {at}. Use a score from the threshold, {floor}, up to 1.")
    dataset, numbers, reading = _labelled(options, detector)
    names = names_to_show(dataset, detector.names, numbers)
    if (asked := pipeline.settings.classes) is not None:
        numbers = {theirs: ours for theirs, ours in numbers.items() if ours in asked}
    chosen = sorted(set(numbers.values()))
    dataset = replace(dataset, truths=dataset.truths.renumbered(numbers))
    begin(progress, "", "image")
    tally = Tally(names, floor, at, coco_limit(dataset.truths))
    failures = []
    with ExitStack() as stack:
        machines = stack.enter_context(
            closing(machines_for(pipeline, Sampling(), options.workers, options.batch, options.cluster))
        )
        machines.check(dataset.sources)
        started = time.perf_counter()
        items = stack.enter_context(closing(machines.stream(dataset.sources)))
        for item, truths in zip(items, dataset.truths, strict=True):
            if item.detections is None:
                failures.append(str(item.error))
                warn(f"Check this file, which was skipped. {item.error}")
            else:
                tally.add(item.source.path, item.detections[np.isin(item.detections.class_ids, chosen)], truths)
                notice_shrinking(detector, item.detections.image_wh)
            if progress:
                progress(tally.images + len(failures), len(dataset.sources))
    speed = tally.images / (time.perf_counter() - started)
    if not tally.images:
        raise ImageError(f"{images}: none of its images could be read. The first: {failures[0]}")
    if not tally.has_objects:
        which = " of those classes" if len(chosen) < len(names) else ""
        raise LabelError(f"{images}: the labels hold no objects{which}, so there is nothing to measure.")
    result = tally.result(str(images), chosen)
    if not options.cluster:  # this machine may be too small to run the model
        check_anchors(pipeline.model, pipeline.description, dataset, progress)
        result = replace(result, network_ms=network_ms(pipeline.model))
    result = replace(result, peak_ram_bytes=peak_ram_bytes(pipeline.model.spec))
    assert result.evidence
    evidence = replace(
        result.evidence,
        conditions=(*pipeline.settings.in_words(pipeline.description), *reading),
        numbers_in_set={ours: theirs for theirs, ours in numbers.items()},
        names_file=dataset.origin.names if names != detector.names and names == dataset.names else None,
    )
    size_bytes = pipeline.model.spec.size_bytes
    return replace(result, images_per_second=speed, model_bytes=size_bytes, failures=tuple(failures), evidence=evidence)


def _labelled(options: EvaluateOptions, detector: Detector) -> tuple[Dataset, dict[int, int], list[str]]:
    """With the model's number for each of its classes, and sentences on how it was read."""
    pipeline = pipeline_of(detector)
    label = pipeline.model.label
    kept, whole = detector.description.cut_from or ((), len(detector.names))
    labels = None if options.labels is None else Path(options.labels)
    dataset = read_dataset(Path(options.images), labels, whole, options.progress, options.labelled_on)
    said = str(dataset.origin)
    if dataset.names is None:
        said += ", so its class numbers are taken as the model's"
    inform(f"{said}.")
    numbers = match_classes(dataset, detector.names, label)
    if kept and dataset.names is None:
        is_whole = any(truth.class_id >= len(kept) for own in dataset.truths for truth in own)
        numbers = {old: new for new, old in enumerate(kept)} if is_whole else numbers
        which = f"the {whole} classes that {label} was cut from" if is_whole else f"the own classes of {label}"
        warn(f"Add a classes.txt. {options.images}: has no class names, so its numbers are taken for {which}.")
    if lacking := left_out(detector.names, numbers):
        inform(f"{label}: {lacking}.")
    return dataset, numbers, list(filter(None, [said, lacking]))
