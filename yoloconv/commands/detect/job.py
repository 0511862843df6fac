"""The `detect` job: sources in, a folder of results out."""

import json
import os
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing, nullcontext, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from yoloconv.commands.detect.options import DetectOptions
from yoloconv.detection.batch import Monitor, machines_for
from yoloconv.detection.detector import notice_shrinking, pipeline_of
from yoloconv.detection.drawing import check_font
from yoloconv.detection.results.annotations import AnnotationWriter, Annotator
from yoloconv.detection.results.folder import owned
from yoloconv.detection.results.journal import Record, to_record
from yoloconv.detection.results.run import Run
from yoloconv.detection.results.writers import check_formats
from yoloconv.detection.stream import as_detector
from yoloconv.errors import UsageError, recording_warnings
from yoloconv.images.items import Item, Source
from yoloconv.images.sources import find_sources
from yoloconv.options.declarations import part_of
from yoloconv.options.keywords import takes
from yoloconv.options.runs import Sampling, Style
from yoloconv.parallel import uninterrupted
from yoloconv.result_names import PICTURES_FOLDER, annotated_name
from yoloconv.verdict import Check, Checked, run_checks
from yoloconv.words import brief


@dataclass(frozen=True)
class DetectionRun(Checked):
    """What one call of `detect` did. A frame of a video counts as an image."""

    folder: Path
    images: int
    objects: dict[str, int]  # by class name, the commonest first
    failures: tuple[str, ...]  # a message for each source that could not be read
    already_done: int  # sources that a resumed run skipped
    seconds: float
    dropped: int = 0  # frames of live sources that the model had no time for
    checks: tuple[Check, ...] = ()

    def __repr__(self) -> str:
        return brief(self, "passed", "images", "folder")


@takes(DetectOptions)
def detect(options: DetectOptions) -> DetectionRun:
    """Detect in files, folders, globs, list files, videos, URLs and cameras, and write the results into `output`.

    Pass a `Detector` as `model` to set thresholds and the like. `formats` adds any of "darknet",
    "coco", "yolo", "csv", "voc" and "dataset" to detections.jsonl, and `on_record` gets each of its records as it
    is written.
    An unreadable source is skipped and listed in the result. Ctrl-C is the normal end of live sources.
    `crops` saves each object, and `skip_empty` writes images only where there is one.
    Earlier results in `output` move to earlier/N, unless `resume` continues them or `overwrite` deletes
    those that were not edited.
    `cluster` is a Dask scheduler's address, or a client.
    """
    path = Path(options.output)
    formats = check_formats(options.formats)
    style = part_of(options, Style)
    check_font(style)
    found = find_sources(options.sources, path, progress=options.progress)
    if options.pictures:
        _protect(found, path)
    detector = as_detector(options.model, found)
    pipeline = pipeline_of(detector)
    annotator = Annotator(style if options.pictures else None, options.crops, "dataset" in formats, options.skip_empty)
    sampling = part_of(options, Sampling)
    objects: Counter[str] = Counter()

    def on_record(record: Record) -> None:
        objects.update(found["name"] for found in record["detections"])
        notice_shrinking(detector, (record["width"], record["height"]))
        if options.on_record:
            options.on_record(record)

    with closing(machines_for(pipeline, sampling, options.workers, options.batch, options.cluster)) as machines:
        machines.check(found)
        with owned(path) as folder, recording_warnings() as heard, ExitStack() as stack:
            run = Run(folder, found, pipeline.resume_key() | _resume_key(sampling, annotator), formats)
            waiting = run.start(options.resume, options.overwrite)
            stack.callback(run.close)
            started = time.perf_counter()
            monitor = Monitor(len(waiting), options.progress)
            try:
                with closing(machines.stream(waiting, annotator)) as items:
                    _record(items, run, AnnotationWriter(folder), monitor, on_record)
            except BaseException as stop:
                if not monitor.live:
                    raise
                if monitor.settled < len(waiting) or not isinstance(stop, KeyboardInterrupt):
                    with suppress(OSError), uninterrupted():  # the first fault is the one to report
                        run.finish()
                    raise
            seconds = time.perf_counter() - started
            with uninterrupted() if monitor.live else nullcontext():
                run.finish()
    counts = dict(objects.most_common())
    failures = tuple(map(str, monitor.failures.values()))
    already_done = len(found) - len(waiting)
    checks = run_checks(monitor.images, failures, heard)
    return DetectionRun(path, monitor.images, counts, failures, already_done, seconds, monitor.dropped, checks)


def _resume_key(sampling: Sampling, annotator: Annotator) -> dict[str, Any]:
    """The settings that a resumed run must share, beside the pipeline's. A default is stored as None."""
    style = None
    if annotator.style and annotator.style != Style():
        style = asdict(annotator.style) | {"font": annotator.style.font and os.fspath(annotator.style.font)}
    return {
        "stride": sampling.stride if sampling.stride > 1 else None,
        "max_frames": sampling.max_frames,
        "pictures": annotator.style is not None,
        "style": style,
        "crops": annotator.crops or None,
        "dataset": annotator.dataset or None,
        "skip_empty": annotator.skip_empty or None,
    }


def _record(
    items: Iterable[Item],
    run: Run,
    annotations: AnnotationWriter,
    monitor: Monitor,
    on_record: Callable[[Record], None],
) -> None:
    with closing(annotations), run.journal.path.open("a", encoding="ascii", newline="", buffering=1) as lines:
        for item in monitor.watch(items):
            with uninterrupted() if item.is_live else nullcontext():  # the video and the journal stop at one frame
                annotations.take_in_order(item)  # the line comes after the image, so whatever is listed is complete
                monitor.count(item)
                if item.detections is not None:
                    record = to_record(item, item.detections)
                    lines.write(json.dumps(record) + "\n")
                    on_record(record)


def _protect(sources: Sequence[Source], folder: Path) -> None:
    """No source lies in the output folder, but a link in that folder could still lead to one."""
    if (folder / PICTURES_FOLDER).exists():
        real_paths = {source.real_path for source in sources}
        for source in sources:
            target = folder / annotated_name(source.name, source.is_video)
            if os.path.realpath(target) in real_paths:
                raise UsageError(f"{target} is a link to a source, which would be overwritten.", "Choose another -o.")
