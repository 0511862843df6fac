"""The `detect` job: sources in, a folder of results out."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import cv2

from yoloconv.batch import journal
from yoloconv.batch.sources import Source, find_sources, name_key
from yoloconv.batch.stream import Item, stream
from yoloconv.batch.video import VideoWriter
from yoloconv.batch.writers import writers_for
from yoloconv.detection.detections import Detections
from yoloconv.detection.detector import Detector, pipeline_of
from yoloconv.detection.drawing import draw
from yoloconv.errors import UsageError, warn
from yoloconv.files import Paths, StrPath, staged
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
    folder, writers = Path(output), writers_for(formats)
    found = find_sources(sources, folder)
    pipeline = pipeline_of(model if isinstance(model, Detector) else Detector(model))
    if pictures:
        _protect(found, folder)
    done = journal.start(folder, pipeline.settings.resume_key() | {"pictures": pictures}, resume)
    waiting = list(_still_to_do(found, done))

    def finish(item: Item) -> None:
        assert item.detections is not None and item.pixels is not None
        item.detections = _shown(item.detections)
        if pictures:
            item.pixels = draw(item.pixels, item.detections)
            if item.frame is None:
                path = _picture_path(folder, item.source)
                with staged(path) as scratch:
                    scratch.write_bytes(
                        cv2.imencode(path.suffix, cv2.cvtColor(item.pixels, cv2.COLOR_RGB2BGR))[1].tobytes()
                    )

    objects: Counter[str] = Counter()
    failures, images, total, started = [], 0, len(waiting), time.perf_counter()
    with (folder / journal.JOURNAL_FILE).open("a", encoding="ascii", buffering=1) as lines, ExitStack() as open_video:
        for item in stream(pipeline, waiting, workers, batch, finish):
            if item.detections is None:
                failures.append(str(item.error))
                warn(f"skipped: {item.error}")
            else:
                if item.frame == 0:
                    total += max(item.declared_frames - 1, 0)
                if pictures and item.pixels is not None:
                    if item.frame == 0:
                        video = VideoWriter(open_video, _picture_path(folder, item.source), item.fps, item.pixels)
                    video.write(item.pixels)
                    if item.last:
                        open_video.close()
                # The line comes after the picture, so whatever the journal lists is complete.
                lines.write(journal.to_line(item, item.detections))
                objects.update(item.detections.names)
                images += 1
            if progress:
                progress(images + len(failures), max(total, images + len(failures)))
    seconds = time.perf_counter() - started
    for write in writers:
        write(folder, journal.Records(folder), pipeline.settings.description.names)
    return DetectionRun(
        folder, images, dict(objects.most_common()), tuple(failures), len(found) - len(waiting), seconds
    )


def _shown(detections: Detections) -> Detections:
    """Darknet leaves out the classes whose names start with "dont_show"."""
    return detections[[index for index, name in enumerate(detections.names) if not name.startswith("dont_show")]]


def _picture_path(folder: Path, source: Source) -> Path:
    path = folder / "pictures" / source.name
    if source.is_video:
        return path.with_suffix(".mp4")
    return path if path.suffix.lower() in (".jpg", ".jpeg", ".png") else path.with_suffix(".png")


def _protect(sources: Sequence[Source], folder: Path) -> None:
    """No source lies in the output folder, but a link in that folder could still lead to one."""
    if (folder / "pictures").exists():
        real_paths = {source.real_path for source in sources}
        for source in sources:
            if str((target := _picture_path(folder, source)).resolve()) in real_paths:
                raise UsageError(f"{target}: is a link to a source, which would be overwritten. Choose another -o.")


def _still_to_do(sources: Sequence[Source], done: dict[str, str]) -> Iterator[Source]:
    """A source that is new to a resumed run must not take the output name of a finished one."""
    finished = set(map(name_key, done.values()))
    planned = {name_key(source.name) for source in sources} if done else set()
    for source in sources:
        if source.real_path not in done:
            name = source.name
            while name_key(name) in finished or (name != source.name and name_key(name) in planned):
                name = Path(name).with_stem(f"{Path(name).stem}+").as_posix()
            if name != source.name:
                planned.add(name_key(name))
            yield replace(source, name=name)
