"""The `detect` job: sources in, a folder of results out."""

import json
import os
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, nullcontext, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from yoloconv.batch.machines import machines_for
from yoloconv.batch.stream import as_detector
from yoloconv.detection.detector import Detector, notice_shrinking, pipeline_of
from yoloconv.detection.drawing import check_font
from yoloconv.errors import UsageError, warn
from yoloconv.interrupts import uninterrupted
from yoloconv.layout import PICTURES_FOLDER, picture_name
from yoloconv.options.declaring import part_of, takes
from yoloconv.options.running import DetectOptions, Sampling, Style
from yoloconv.progress import Progress, begin
from yoloconv.results.folder import owned
from yoloconv.results.journal import to_record
from yoloconv.results.pictures import Annotator, Pictures
from yoloconv.results.run import Run
from yoloconv.results.writers import check_formats
from yoloconv.sources.finding import find_sources
from yoloconv.sources.items import Item, Source


@dataclass(frozen=True)
class DetectionRun:
    """What one call of `detect` did. A frame of a video counts as an image."""

    folder: Path
    images: int
    objects: dict[str, int]  # by class name, the commonest first
    failures: tuple[str, ...]  # a message for each source that could not be read
    already_done: int  # sources that a resumed run skipped
    seconds: float
    dropped: int = 0  # frames of live sources that the model had no time for


@takes(DetectOptions)
def detect(options: DetectOptions) -> DetectionRun:
    """Detect in files, folders, globs, list files, videos, URLs and cameras, and write the results into `output`.

    Pass a `Detector` as `model` to set thresholds and the like. `formats` adds any of "darknet",
    "coco", "yolo", "csv", "voc" and "dataset" to detections.jsonl, and `on_record` gets each of its records as it
    is written.
    An unreadable source is skipped and listed in the result. Ctrl-C is the normal end of live sources.
    `crops` saves each object, and `skip_empty` writes pictures only where there is one.
    Earlier results in `output` move to earlier/N, unless `resume` continues them or `overwrite` deletes them.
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
    with closing(machines_for(pipeline, sampling, options.workers, options.batch, options.cluster)) as machines:
        machines.check(found)
        with owned(path) as folder:
            run = Run(folder, found, pipeline.resume_key() | _resume_key(sampling, annotator), formats)
            waiting = run.start(options.resume, options.overwrite)
            started = time.perf_counter()
            tally = _Tally(len(waiting), detector, options.progress)
            try:
                with closing(machines.stream(waiting, annotator)) as items:
                    _record(items, run, Pictures(folder), tally, options.on_record)
            except BaseException as stop:
                if not tally.live:
                    raise
                if tally.settled < len(waiting) or not isinstance(stop, KeyboardInterrupt):
                    with suppress(OSError), uninterrupted():  # the first fault is the one to report
                        run.finish()
                    raise
            seconds = time.perf_counter() - started
            with uninterrupted() if tally.live else nullcontext():
                run.finish()
    objects = dict(tally.objects.most_common())
    failures = tuple(tally.failures.values())
    return DetectionRun(path, tally.images, objects, failures, len(found) - len(waiting), seconds, tally.dropped)


def _resume_key(sampling: Sampling, annotator: Annotator) -> dict[str, Any]:
    """Beside the pipeline's. What is at its default is stored as None."""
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


class _Tally:
    def __init__(self, sources: int, detector: Detector, progress: Progress | None) -> None:
        self.images = 0
        self.dropped = 0
        self.settled = 0  # sources that have ended, or are live and have begun
        self.objects: Counter[str] = Counter()
        self.failures: dict[str, str] = {}
        self.live: set[str] = set()
        self._sources = sources
        self._detector = detector
        self._progress = progress
        self._frames_to_come = 0  # of the video in hand, less the one that it counts as until it ends
        begin(progress, "", "image")

    def add(self, item: Item) -> None:
        key = item.source.real_path
        if key not in self.live and (item.is_live or item.last or item.detections is None):
            self.settled += 1
        if item.detections is None:
            self.failures[key] = str(item.error)
            self._frames_to_come = 0
            warn(f"Check this file, which was skipped. {item.error}" if key not in self.live else str(item.error))
            return
        if item.is_live:
            self.live.add(key)
        else:
            to_come = item.declared_frames - 2 if item.frame == 0 else self._frames_to_come - 1
            self._frames_to_come = 0 if item.last else max(to_come, 0)
        self.objects.update(item.detections.names)
        self.images = self.images + 1
        self.dropped = self.dropped + item.dropped
        notice_shrinking(self._detector, item.detections.image_wh)

    def report(self) -> None:
        if self._progress:
            done = self.images + len(self.failures)
            self._progress(done, 0 if self.live else done + self._sources - self.settled + self._frames_to_come)


def _record(
    items: Iterable[Item],
    run: Run,
    pictures: Pictures,
    tally: _Tally,
    on_record: Callable[[dict[str, Any]], None] | None,
) -> None:
    with closing(pictures), run.journal.path.open("a", encoding="ascii", newline="", buffering=1) as lines:
        for item in items:
            if item.source.real_path in tally.failures:  # once a frame has failed, the rest of its video is no result
                continue
            with uninterrupted() if item.is_live else nullcontext():  # the video and the journal stop at one frame
                pictures.take_in_order(item)  # the line comes after the picture, so whatever is listed is complete
                tally.add(item)
                if item.detections is not None:
                    record = to_record(item, item.detections)
                    lines.write(json.dumps(record) + "\n")
                    if on_record:
                        on_record(record)
            tally.report()


def _protect(sources: Sequence[Source], folder: Path) -> None:
    """No source lies in the output folder, but a link in that folder could still lead to one."""
    if (folder / PICTURES_FOLDER).exists():
        real_paths = {source.real_path for source in sources}
        for source in sources:
            target = folder / picture_name(source.name, source.is_video)
            if os.path.realpath(target) in real_paths:
                raise UsageError(f"{target}: is a link to a source, which would be overwritten. Choose another -o.")
