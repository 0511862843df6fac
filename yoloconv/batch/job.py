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

from yoloconv.batch.machines import Cluster, machines_for
from yoloconv.batch.stream import some_pictures
from yoloconv.batch.threads import check_speed
from yoloconv.choices import RECONNECT_SECONDS
from yoloconv.detection.detector import Detector, notice_shrinking, pipeline_of
from yoloconv.detection.drawing import Style
from yoloconv.errors import UsageError, warn
from yoloconv.files import StrPath
from yoloconv.interrupts import uninterrupted
from yoloconv.layout import PICTURES_FOLDER, picture_name
from yoloconv.progress import Progress, begin
from yoloconv.results.folder import owned
from yoloconv.results.journal import to_record
from yoloconv.results.pictures import Annotator, Pictures
from yoloconv.results.run import Run
from yoloconv.results.writers import check_formats
from yoloconv.sources.finding import Sources, find_sources
from yoloconv.sources.items import Item, Source
from yoloconv.sources.sampling import Sampling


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


def detect(
    model: StrPath | Detector,
    sources: Sources,
    output: StrPath,
    *,
    formats: Iterable[str] = (),
    pictures: bool = True,
    resume: bool = False,
    workers: int | None = None,
    batch: int | None = None,
    progress: Progress | None = None,
    labels: bool = True,
    scores: bool = True,
    line_width: int | None = None,
    font: StrPath | None = None,
    font_size: int | None = None,
    stride: int = 1,
    max_frames: int | None = None,
    reconnect: float = RECONNECT_SECONDS,
    on_record: Callable[[dict[str, Any]], None] | None = None,
    cluster: Cluster | None = None,
    crops: bool = False,
    skip_empty: bool = False,
) -> DetectionRun:
    """Detect in files, folders, globs, list files, videos, URLs and cameras, and write the results into `output`.

    Pass a `Detector` as `model` to set thresholds and the like. `formats` adds any of "darknet",
    "coco", "yolo", "csv", "voc" and "dataset" to detections.jsonl, and `on_record` gets each of its records as it
    is written.
    An unreadable source is skipped and listed in the result. Ctrl-C is the normal end of live sources.
    `crops` saves each object, and `skip_empty` writes pictures only where there is one.
    `cluster` is a Dask scheduler's address, or a client.
    """
    path, wanted = Path(output), check_formats(formats)
    check_speed(workers, batch)
    sampling = Sampling(stride, max_frames, reconnect)
    style = Style(labels, scores, line_width, None if font is None else os.fspath(font), font_size)
    found = find_sources(sources, path, progress=progress)
    if pictures:
        _protect(found, path)
    detector = model if isinstance(model, Detector) else Detector(model, images=some_pictures(s.path for s in found))
    pipeline = pipeline_of(detector)
    settings = pipeline.resume_key() | sampling.resume_key() | {"pictures": pictures}
    settings["style"] = asdict(style) if pictures and style != Style() else None
    annotator = Annotator(style if pictures else None, crops, "dataset" in wanted, skip_empty)
    settings |= {"crops": crops or None, "dataset": annotator.dataset or None, "skip_empty": skip_empty or None}
    with closing(machines_for(pipeline, sampling, workers, batch, cluster)) as machines:
        machines.check(found)
        with owned(path) as folder:
            run = Run(folder, found, settings, wanted)
            waiting, started = run.start(resume), time.perf_counter()
            tally = _Tally(len(waiting), detector, progress)
            try:
                with closing(machines.stream(waiting, annotator)) as items:
                    _record(items, run, Pictures(folder), tally, on_record)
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
    objects, failures = dict(tally.objects.most_common()), tuple(tally.failures.values())
    return DetectionRun(path, tally.images, objects, failures, len(found) - len(waiting), seconds, tally.dropped)


class _Tally:
    def __init__(self, sources: int, detector: Detector, progress: Progress | None) -> None:
        self.images, self.dropped = 0, 0
        self.settled = 0  # sources that have ended, or are live and have begun
        self.objects: Counter[str] = Counter()
        self.failures: dict[str, str] = {}
        self.live: set[str] = set()
        self._sources, self._detector, self._progress = sources, detector, progress
        self._frames_to_come = 0  # of the video in hand, less the one that it counts as until it ends
        begin(progress, "", "image")

    def add(self, item: Item) -> None:
        key = item.source.real_path
        self.settled += key not in self.live and (item.is_live or item.last or item.detections is None)
        if item.detections is None:
            self.failures[key], self._frames_to_come = str(item.error), 0
            warn(f"skipped: {item.error}" if key not in self.live else str(item.error))
            return
        if item.is_live:
            self.live.add(key)
        else:
            to_come = item.declared_frames - 2 if item.frame == 0 else self._frames_to_come - 1
            self._frames_to_come = 0 if item.last else max(to_come, 0)
        self.objects.update(item.detections.names)
        self.images, self.dropped = self.images + 1, self.dropped + item.dropped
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
                    lines.write(json.dumps(record := to_record(item, item.detections)) + "\n")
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
