"""Run a detector over many sources on several threads, in order and in bounded memory."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from yoloconv.batch.sources import Source
from yoloconv.choices import MOST_WORKERS
from yoloconv.contract.tensors import Array
from yoloconv.detection.detections import Detections
from yoloconv.detection.images import check_channels, read_image
from yoloconv.detection.pipeline import Pipeline
from yoloconv.engines.runner import usable_cores
from yoloconv.errors import ImageError, UsageError
from yoloconv.files import file_size

if TYPE_CHECKING:
    from yoloconv.batch.video import Frame


@dataclass
class Item:
    """A picture, or a frame of a video. It ends with either `detections` or `error`."""

    source: Source
    frame: int | None = None
    last: bool = True  # of its source
    declared_frames: int = 1
    file_bytes: int = 0
    timing: "Frame | None" = None  # of a video's frame
    pixels: Array | None = None
    detections: Detections | None = None
    error: str | None = None


def check_speed(workers: int | None, batch: int | None) -> None:
    for name, value in (("workers", workers), ("batch", batch)):
        if value is not None and value < 1:
            raise UsageError(f"{name} is {value}. Use at least 1.")


def stream(
    pipeline: Pipeline,
    sources: Sequence[Source],
    workers: int | None = None,
    batch: int | None = None,
    finish: Callable[[Item], None] | None = None,
) -> Generator[Item, None, None]:
    """Each worker decodes, detects and calls `finish`, so those stages overlap between workers."""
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
        yield from _frames(source) if source.is_video else [Item(source)]


def _frames(source: Source) -> Iterator[Item]:
    """Only a video that was read whole has a last frame, so a resumed run tries a damaged one again."""
    from yoloconv.batch.video import VideoReader

    held = None
    try:
        video, size = VideoReader(Path(source.path)), file_size(Path(source.path), ImageError)
        for number, frame in enumerate(video):
            if held:
                yield held
            held = Item(source, number, False, video.declared_frames, size, frame, frame.pixels)
    except ImageError as error:
        yield from [held] if held else []
        yield Item(source, error=str(error))
    else:
        assert held
        yield replace(held, last=True)


def _process(pipeline: Pipeline, items: list[Item], finish: Callable[[Item], None] | None) -> list[Item]:
    readable, channels = [], pipeline.settings.description.channels
    for item in items:
        with _contained(item):
            if item.error is None and item.pixels is None:
                item.file_bytes = file_size(Path(item.source.path), ImageError)
                item.pixels = read_image(Path(item.source.path), channels)
            if item.pixels is not None:
                check_channels(item.pixels, channels, item.source.path)
                readable.append((item, item.pixels))
    for (item, _), detections in zip(readable, pipeline.detect([pixels for _, pixels in readable]), strict=True):
        with _contained(item):
            item.detections = detections
            if finish:
                finish(item)
        if item.frame is None:
            item.pixels = None
    return items


@contextmanager
def _contained(item: Item) -> Iterator[None]:
    """A fault that one file causes is that file's alone."""
    try:
        yield
    except ImageError as error:
        item.detections, item.error = None, str(error)
