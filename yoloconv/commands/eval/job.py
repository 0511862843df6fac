"""The `eval` job."""

from __future__ import annotations

import statistics
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from yoloconv.boxes.thresholds import Thresholds
from yoloconv.choices import EVALUATION_THRESHOLD
from yoloconv.commands.eval.figures import Evaluation
from yoloconv.commands.eval.gates import Baseline, gated
from yoloconv.commands.eval.options import EvaluateOptions
from yoloconv.commands.eval.report import Report
from yoloconv.commands.eval.tally import Tally, coco_limit
from yoloconv.darknet.names import class_ids
from yoloconv.detection.batch import Monitor, machines_for
from yoloconv.detection.detector import Detector, notice_shrinking, pipeline_of, scoring_pipeline_of
from yoloconv.detection.pipeline import Pipeline
from yoloconv.engines.table import ENGINES
from yoloconv.errors import (
    GapWarning,
    ImageError,
    LabelError,
    ModelError,
    NanWarning,
    UsageError,
    inform,
    recording_warnings,
    warn,
)
from yoloconv.images.datasets.classes import left_out, match_classes, names_to_show, unscored
from yoloconv.images.datasets.loader import read_dataset
from yoloconv.images.datasets.truths import Dataset
from yoloconv.images.image_set import ImageSet
from yoloconv.models.anchors import check_anchors
from yoloconv.models.model import Model, ModelSpec
from yoloconv.options.declarations import Scope, refuse_options
from yoloconv.options.keywords import takes
from yoloconv.options.runs import Sampling
from yoloconv.options.values import ModelOrDetector
from yoloconv.progress import Progress
from yoloconv.quantization.outline import ram_with_raw_heads
from yoloconv.reference.synthetic import builtin_image
from yoloconv.verdict import Check, run_checks

_LEAST_RUNS = 3
_ENOUGH_SECONDS = 0.1
_WITH_THREAD_COUNTS = ("litert", "onnxruntime", "openvino")


@takes(EvaluateOptions)
def evaluate(options: EvaluateOptions) -> Evaluation:
    """Measure accuracy on a folder, glob or list of images with YOLO labels, or on a data set: its root, a
    data.yaml, a .data file, Pascal VOC, LabelMe, CSV, keras-yolo3's annotation text, or COCO JSON.

    `labels` is a folder of label files or a COCO JSON file, where they are not in the usual places.
    `at` is the threshold at which true and false boxes are counted, and `report` an HTML file to write.
    The result is false if an image was not read, if the anchors are wrong, or if a limit such as `min_map50` is missed.
    `baseline` is the model to stay level with. `min_recall` and `min_precision` give `thresholds` by class.
    `cluster` is a Dask scheduler's address, or a client.
    """
    page = None if options.report is None else Report(options.report)
    with recording_warnings() as heard:
        detector = _opened(options.model, options)
        baseline = None if options.baseline is None else baseline_of(_opened(options.baseline, options), options)
        result = gated(scored(detector, options), options, baseline)
    if page:
        name = pipeline_of(detector).model.label if detector is options.model else str(options.model)
        page.write({name: result}, warnings=map(str, heard))
    return result


def _opened(model: ModelOrDetector, options: EvaluateOptions) -> Detector:
    if isinstance(model, Detector):
        return model
    return Detector(model, images=ImageSet.of(options.images, options.labels))


def baseline_of(detector: Detector, options: EvaluateOptions) -> Baseline:
    return Baseline(
        pipeline_of(detector).model.label, scored(detector, replace(options, min_map50=None), is_timed=False)
    )


def scored(detector: Detector, options: EvaluateOptions, *, is_timed: bool = True) -> Evaluation:
    """With the checks that every evaluation has, and none yet for the limits."""
    with recording_warnings() as heard:
        result = _measure(detector, options)
    pipeline = pipeline_of(detector)
    if result.found_nothing and NanWarning in heard.values():
        raise ModelError(
            f"{pipeline.model.label} gives NaN, and finds nothing. Its training has probably diverged.",
            "Use an earlier checkpoint.",
        )
    if is_timed:
        milliseconds = None if options.cluster else network_ms(pipeline.model)
        result = replace(result, network_ms=milliseconds, peak_ram_bytes=peak_ram_bytes(pipeline.model.spec))
    assert result.evidence
    gaps = [message for message, category in heard.items() if category is GapWarning]
    evidence = replace(result.evidence, warnings=tuple(map(str, heard)), gaps=(*result.evidence.gaps, *gaps))
    checks = *run_checks(result.images, result.failures, heard), *result.checks
    return replace(result, checks=checks, evidence=evidence)


def _measure(detector: Detector, options: EvaluateOptions) -> Evaluation:
    images = options.images
    progress = options.progress
    if detector.description.is_classifier:
        raise UsageError(
            "this model is a classifier, and mAP is measured on boxes.", "Use `yoloconv detect` for its top classes."
        )
    pipeline = scoring_pipeline_of(detector)
    floor = pipeline.settings.thresholds.lowest
    at = _counted_at(options.at, pipeline)
    dataset, numbers, dataset_notes = _labelled(options, detector)
    names = names_to_show(dataset, detector.names, numbers)
    if (asked := pipeline.settings.classes) is not None:
        numbers = {theirs: ours for theirs, ours in numbers.items() if ours in asked}
    for name in options.floors[1]:
        class_ids([name], names)  # a misspelt one is refused before the slow work
    chosen = sorted(set(numbers.values()))
    gaps = unscored(dataset, detector.names, numbers, asked)
    dataset = replace(dataset, truths=dataset.truths.renumbered(numbers))
    monitor = Monitor(len(dataset.sources), progress)
    tally = Tally(names, floor, at, coco_limit(dataset.truths))
    with ExitStack() as stack:
        machines = stack.enter_context(
            closing(machines_for(pipeline, Sampling(), options.workers, options.batch, options.cluster))
        )
        machines.check(dataset.sources)
        started = time.perf_counter()
        items = stack.enter_context(closing(machines.stream(dataset.sources)))
        for item, truths in zip(monitor.watch(items), dataset.truths, strict=True):
            monitor.count(item)
            if item.detections is not None:
                tally.add(item.source.path, item.detections[np.isin(item.detections.class_ids, chosen)], truths)
                notice_shrinking(detector, item.detections.image_wh)
    failures = tuple(map(str, monitor.failures.values()))
    speed = tally.images / (time.perf_counter() - started)
    if not tally.images:
        first = next(iter(monitor.failures.values()))
        raise ImageError(f"{images}: none of its images could be read. The first: {first.problem}", first.help)
    if not tally.has_objects:
        which = " of those classes" if len(chosen) < len(names) else ""
        raise LabelError(
            f"{images}: the labels hold no objects{which}, so there is nothing to measure.",
            "Give a set in which the model's objects are labelled.",
        )
    result = tally.result(str(images), chosen)
    if not options.cluster:  # this machine may be too small to run the model
        result = replace(result, checks=tuple(_anchor_checks(pipeline, dataset, progress)))
    assert result.evidence
    evidence = replace(
        result.evidence,
        conditions=(*pipeline.settings.in_words(pipeline.description), *dataset_notes),
        gaps=tuple(gaps),
        model_names=detector.names,
        usual_threshold=max(pipeline.description.default_thresholds.default, floor),
        numbers_in_set={ours: theirs for theirs, ours in numbers.items()},
        names_file=dataset.origin.names if names != detector.names and names == dataset.names else None,
    )
    size_bytes = pipeline.model.spec.size_bytes
    return replace(result, images_per_second=speed, model_bytes=size_bytes, failures=failures, evidence=evidence)


def _anchor_checks(pipeline: Pipeline, dataset: Dataset, progress: Progress | None) -> Iterator[Check]:
    """There is none where the model or the images cannot show its anchors."""
    model = pipeline.model
    check = check_anchors(model, pipeline.description, ImageSet(dataset=dataset), progress)
    if check is None:
        return
    if check.passed:
        yield check
        return
    anchors = pipeline.description.recipe and pipeline.description.recipe.anchors
    is_weights = model.spec.network is not None
    if is_weights and anchors and anchors.ground == "--anchors default":
        warn(f"{model.label}: {check.text}.", "Check the anchors, which --anchors default confirms.")
        return
    remedy = "Give those of the training, or use --anchors measure."
    if is_weights:
        remedy += " If you know them to be right, add --anchors default."
    elif not (model.spec.adapter and model.spec.adapter.needs_anchors):
        remedy = "They are built in, so convert its weights again, with the right ones or with --anchors measure."
    yield replace(check, text=f"The labels contradict its anchors: {check.text}.", help=remedy)


def _counted_at(at: float | None, pipeline: Pipeline) -> Thresholds:
    """By default, as the model is deployed."""
    used = pipeline.settings.thresholds
    if at is None:
        return used if used.lowest > EVALUATION_THRESHOLD else pipeline.description.default_thresholds
    if not used.lowest <= at < 1:
        raise UsageError(f"--at is {at}.", f"Use a score from the threshold, {used.lowest}, up to 1.")
    return Thresholds(at)


def _labelled(options: EvaluateOptions, detector: Detector) -> tuple[Dataset, dict[int, int], list[str]]:
    """With the model's number for each of its classes, and sentences on how it was read."""
    pipeline = pipeline_of(detector)
    label = pipeline.model.label
    kept, whole = detector.description.cut_from or ((), len(detector.names))
    labels = None if options.labels is None else Path(options.labels)
    dataset = read_dataset(Path(options.images), labels, whole, options.progress, options.labelled_on)
    if not dataset.is_in_pixels:
        refuse_options(options, dataset.origin.labels, Scope.PIXEL_LABELS)
    said = str(dataset.origin)
    if dataset.names is None:
        said += ", so its class numbers are taken as the model's"
    inform(f"{said}.")
    numbers = match_classes(dataset, detector.names, label)
    if kept and dataset.names is None:
        is_whole = any(truth.class_id >= len(kept) for own in dataset.truths for truth in own)
        numbers = {old: new for new, old in enumerate(kept)} if is_whole else numbers
        which = f"the {whole} classes that {label} was cut from" if is_whole else f"the own classes of {label}"
        warn(f"{options.images} has no class names, so its numbers are taken for {which}.", "Add a classes.txt.")
    if lacking := left_out(detector.names, numbers):
        inform(f"{label}: {lacking}.")
    return dataset, numbers, list(filter(None, [said, lacking]))


def network_ms(model: Model) -> float:
    """Processor time, so that it stands for one thread also in an engine whose threads cannot be set."""
    if model.spec.engine in _WITH_THREAD_COUNTS:
        model = replace(model.spec, larger=None).open(threads=1)
    image = builtin_image(model.description.input_shape).astype(np.float32)
    adapter = model.spec.adapter
    batch = adapter.convention.apply(model.batch_of([image])) if adapter else model.batch_of([image])
    names = (
        adapter.table.names if adapter else list(map(model.description.node, model.description.output_kind.essential))
    )
    model.runner.run(batch, names)  # the first run sets things up
    seconds: list[float] = []
    while len(seconds) < _LEAST_RUNS or sum(seconds) < _ENOUGH_SECONDS:
        started = time.process_time()
        model.runner.run(batch, names)
        seconds.append(time.process_time() - started)
    # On Windows that clock moves in steps of 16 ms, so only a mean tells a short time.
    return 1000 * (statistics.median(seconds) or statistics.fmean(seconds)) / len(batch)


def peak_ram_bytes(spec: ModelSpec) -> int | None:
    """In TFLite Micro: of a .tflite as it is, and of weights in float32 with raw heads."""
    if spec.network and ENGINES["litert"].installed:
        return ram_with_raw_heads(spec.network, "float32").size_bytes
    if spec.file.format.name == "tflite" and isinstance(spec.file.content, Path):
        return spec.file.format.summarize(spec.file.content, False).details.get("peak_ram_bytes")
    return None
