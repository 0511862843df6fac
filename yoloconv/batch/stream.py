"""Run a detector over many sources on several threads, in order and in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from yoloconv.batch.sources import Source
from yoloconv.batch.video import VideoReader
from yoloconv.choices import MOST_WORKERS
from yoloconv.detection.detections import Detections
from yoloconv.detection.images import Pixels, read_image
from yoloconv.detection.pipeline import Pipeline
from yoloconv.engines.runner import usable_cores
from yoloconv.errors import ImageError, UsageError


@dataclass
class Item:
    """A picture, or a frame of a video. It ends with either `detections` or `error`."""

    source: Source
    frame: int | None = None
    last: bool = True  # of its source
    fps: float = 0.0
    declared_frames: int = 1
    pixels: Pixels | None = None
    detections: Detections | None = None
    error: str | None = None


def stream(
    pipeline: Pipeline,
    sources: Sequence[Source],
    workers: int | None = None,
    batch: int | None = None,
    finish: Callable[[Item], None] | None = None,
) -> Iterator[Item]:
    """Each worker decodes, detects and calls `finish`, so those stages overlap between workers."""
    for name, value in (("workers", workers), ("batch", batch)):
        if value is not None and value < 1:
            raise UsageError(f"{name} is {value}. Use at least 1.")
    if not sources:
        return
    workers = workers or min(usable_cores(), MOST_WORKERS)
    if not any(source.is_video for source in sources):
        workers = min(workers, len(sources))
    size = pipeline.ready(workers, batch)
    items = _items(sources)
    pending: deque[Future[list[Item]]] = deque()
    pool = ThreadPoolExecutor(workers)
    try:
        while group := list(islice(items, size)):
            pending.append(pool.submit(_process, pipeline, group, finish))
            if len(pending) > 3 * workers:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _items(sources: Iterable[Source]) -> Iterator[Item]:
    for source in sources:
        if not source.is_video:
            yield Item(source)
            continue
        try:
            video = VideoReader(Path(source.path))
            for number, (pixels, last) in enumerate(video.frames()):
                yield Item(source, number, last, video.fps, video.declared_frames, pixels)
        except ImageError as error:
            yield Item(source, error=str(error))


def _process(pipeline: Pipeline, items: list[Item], finish: Callable[[Item], None] | None) -> list[Item]:
    readable = []
    for item in items:
        try:
            if item.error is None:
                item.pixels = read_image(Path(item.source.path)) if item.pixels is None else item.pixels
                readable.append((item, item.pixels))
        except ImageError as error:
            item.error = str(error)
    for (item, _), detections in zip(readable, pipeline.detect([pixels for _, pixels in readable]), strict=True):
        item.detections = detections
        if finish:
            finish(item)
        if item.frame is None:
            item.pixels = None
    return items
