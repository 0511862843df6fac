"""The `detect` job: sources in, a folder of results out."""

import os
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from yoloconv.batch.folder import owned
from yoloconv.batch.journal import to_line
from yoloconv.batch.layout import PICTURES_FOLDER, picture_name
from yoloconv.batch.pictures import Pictures
from yoloconv.batch.run import Run
from yoloconv.batch.sources import Source, find_sources
from yoloconv.batch.stream import Item, check_speed, stream
from yoloconv.batch.writers import check_formats
from yoloconv.detection.detections import Detections
from yoloconv.detection.detector import Detector, pipeline_of
from yoloconv.errors import UsageError, warn
from yoloconv.files import Paths, StrPath
from yoloconv.progress import Progress


@dataclass(frozen=True)
class DetectionRun:
    """What one call of `detect` did. A frame of a video counts as an image."""

    folder: Path
    images: int
    objects: dict[str, int]  # by class name, the commonest first
    failures: tuple[str, ...]  # a message for each source that could not be read
    already_done: int  # sources that a resumed run skipped
    seconds: float


def detect(
    model: StrPath | Detector,
    sources: Paths,
    output: StrPath,
    *,
    formats: Iterable[str] = (),
    pictures: bool = True,
    resume: bool = False,
    workers: int | None = None,
    batch: int | None = None,
    progress: Progress | None = None,
) -> DetectionRun:
    """Detect in files, folders, globs, list files and videos, and write the results into the folder `output`.

    Pass a `Detector` as `model` to set thresholds and the like. `formats` adds any of "darknet",
    "coco", "yolo" and "csv" to detections.jsonl. An unreadable source is skipped and listed in the result.
    """
    path, wanted = Path(output), check_formats(formats)
    check_speed(workers, batch)
    found = find_sources(sources, path)
    if any(source.is_video for source in found):
        import yoloconv.batch.video  # noqa: F401 (a missing PyAV is reported before the folder is touched)
    if pictures:
        _protect(found, path)
    pipeline = pipeline_of(model if isinstance(model, Detector) else Detector(model))
    pipeline.ready(1, batch)  # an engine that cannot start says so before the folder is touched
    with owned(path) as folder, ExitStack() as stack:
        run = Run(folder, found, pipeline.resume_key() | {"pictures": pictures}, wanted)
        waiting, tally, started = run.start(resume), _Tally(), time.perf_counter()
        annotated = stack.enter_context(closing(Pictures(folder))) if pictures else None

        def finish(item: Item) -> None:
            assert item.detections is not None
            item.detections = _shown(item.detections)
            if annotated:
                annotated.draw(item)

        total = len(waiting)
        with run.journal.path.open("a", encoding="ascii", newline="", buffering=1) as lines:
            for item in stack.enter_context(closing(stream(pipeline, waiting, workers, batch, finish))):
                if annotated:  # the line comes after the picture, so whatever the journal lists is complete
                    annotated.take_in_order(item)
                if tally.add(item) and item.detections is not None:
                    lines.write(to_line(item, item.detections))
                total += max(item.declared_frames - 1, 0) if item.frame == 0 else 0
                if progress:
                    progress(tally.count, max(total, tally.count))
        seconds = time.perf_counter() - started
        run.finish()
    objects, failures = dict(tally.objects.most_common()), tuple(tally.failures.values())
    return DetectionRun(path, tally.images, objects, failures, len(found) - len(waiting), seconds)


class _Tally:
    def __init__(self) -> None:
        self.images = 0
        self.objects: Counter[str] = Counter()
        self.failures: dict[str, str] = {}

    @property
    def count(self) -> int:
        return self.images + len(self.failures)

    def add(self, item: Item) -> bool:
        """Whether it is a result. Once a frame has failed, the rest of its video is not."""
        if item.source.real_path in self.failures:
            return False
        if item.detections is None:
            self.failures[item.source.real_path] = str(item.error)
            warn(f"skipped: {item.error}")
            return False
        self.objects.update(item.detections.names)
        self.images += 1
        return True


def _shown(detections: Detections) -> Detections:
    """Darknet leaves out the classes whose names start with "dont_show"."""
    return detections[[index for index, name in enumerate(detections.names) if not name.startswith("dont_show")]]


def _protect(sources: Sequence[Source], folder: Path) -> None:
    """No source lies in the output folder, but a link in that folder could still lead to one."""
    if (folder / PICTURES_FOLDER).exists():
        real_paths = {source.real_path for source in sources}
        for source in sources:
            target = folder / picture_name(source.name, source.is_video)
            if os.path.realpath(target) in real_paths:
                raise UsageError(f"{target}: is a link to a source, which would be overwritten. Choose another -o.")
