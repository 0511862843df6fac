"""The `detect` job: sources in, a folder of results out."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import cv2

from yoloconv.detection import journal
from yoloconv.detection.detections import Detections
from yoloconv.detection.detector import BaseDetector
from yoloconv.detection.drawing import draw
from yoloconv.detection.sources import Source, name_key
from yoloconv.detection.stream import Item, stream
from yoloconv.detection.video import VideoWriter
from yoloconv.detection.writers import WRITERS
from yoloconv.errors import UsageError, warn
from yoloconv.files import staged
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


def check_formats(formats: Iterable[str]) -> list[str]:
    wanted = [name for name in dict.fromkeys([formats] if isinstance(formats, str) else formats) if name != "jsonl"]
    for name in wanted:
        if name not in WRITERS:
            raise UsageError(f"{name!r} is not a result format. Choose from: jsonl, {', '.join(WRITERS)}.")
    return wanted


def detect_into(
    folder: Path,
    detector: BaseDetector,
    sources: Sequence[Source],
    *,
    formats: Sequence[str],
    pictures: bool,
    resume: bool,
    workers: int | None,
    batch: int | None,
    progress: Progress | None,
) -> DetectionRun:
    if pictures:
        _protect(sources, folder)
    done = journal.start(folder, detector._settings() | {"pictures": pictures}, resume)
    waiting = list(_still_to_do(sources, done))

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
        for item in stream(detector, waiting, workers, batch, finish):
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
    for name in formats:
        WRITERS[name](folder, detector.names)
    return DetectionRun(
        folder, images, dict(objects.most_common()), tuple(failures), len(sources) - len(waiting), seconds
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
