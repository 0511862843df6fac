"""Run a detector over many sources on several threads, in order and in bounded memory."""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path

from yoloconv.choices import MOST_WORKERS
from yoloconv.detection.pipeline import Pipeline
from yoloconv.errors import ImageError, Message
from yoloconv.files import stamp_of
from yoloconv.images.image_files import check_channels, read_image
from yoloconv.images.items import Item, Source
from yoloconv.images.source_reader import Reader
from yoloconv.options.runs import Sampling
from yoloconv.parallel import uninterrupted, usable_cores

Finish = Callable[[Item], None]  # more work on an item that has its detections, in the worker's thread


def worker_count(sources: Sequence[Source], asked: int | None) -> int:
    workers = asked or min(usable_cores(), MOST_WORKERS)
    return workers if len(sources) >= workers or any(source.is_video for source in sources) else len(sources)


def reader_for(pipeline: Pipeline, sampling: Sampling) -> Reader:
    return Reader(sampling, pipeline.description.channels, pipeline.max_pixels)


class ThisMachine:
    """Each worker decodes, detects and calls `finish`, so those stages overlap between workers."""

    def __init__(self, pipeline: Pipeline, sampling: Sampling, workers: int | None, batch: int | None) -> None:
        self._pipeline = pipeline
        self._reader = reader_for(pipeline, sampling)
        self._workers = workers
        self._batch = batch

    def check(self, sources: Sequence[Source]) -> None:
        """What cannot start says so here, before any folder is touched."""
        self._pipeline.ready(worker_count(sources, self._workers), self._batch)
        self._reader.check(sources)

    def stream(self, sources: Sequence[Source], finish: Finish | None = None) -> Generator[Item, None, None]:
        if not sources:
            return
        workers = worker_count(sources, self._workers)
        size = self._pipeline.ready(workers, self._batch)
        pending: deque[Future[list[Item]]] = deque()
        pool = ThreadPoolExecutor(workers)
        try:
            with closing(self._reader.items(sources)) as items:
                for first in items:
                    if first:
                        group = [first]
                        for item in islice(items, size - 1):
                            if item is None:  # a live source has no further frame yet
                                break
                            group.append(item)
                        with uninterrupted():
                            pending.append(pool.submit(process, self._pipeline, group, finish))
                    # A live frame is chosen only when a worker is free for it, so that it is fresh.
                    yield from _finished(pending, workers - 1 if self._reader.is_live else 3 * workers)
            yield from _finished(pending, 0)
        finally:
            pool.shutdown(cancel_futures=True)

    def close(self) -> None:
        """Nothing outlasts a stream."""


def _finished(pending: deque[Future[list[Item]]], most_left: int) -> Iterator[Item]:
    """The items that are ready, in order. It waits for more while over `most_left` groups are pending."""
    while pending:
        with uninterrupted():
            if len(pending) <= most_left and not pending[0].done():
                return
            items = pending.popleft().result()
        yield from items


def process(pipeline: Pipeline, items: list[Item], finish: Finish | None) -> list[Item]:
    readable = []
    channels = pipeline.description.channels
    for item in items:
        with _contained(item):
            if item.error is None and item.pixels is None:
                item.stamp = stamp_of(Path(item.source.path), ImageError)
                item.pixels = read_image(Path(item.source.path), channels, pipeline.max_pixels)
            if item.pixels is not None:
                check_channels(item.pixels, channels, item.source.path)
                readable.append((item, item.pixels))
    try:
        results = pipeline.detect([pixels for _, pixels in readable])
    except MemoryError:  # each then goes alone, so that the others are kept
        results = []
    for number, (item, pixels) in enumerate(readable):
        with _contained(item):
            item.detections = results[number] if results else pipeline.detect([pixels])[0]
            if finish:
                finish(item)
            else:
                item.pixels = None
    return items


@contextmanager
def _contained(item: Item) -> Iterator[None]:
    """A fault that one file causes is that file's alone."""
    try:
        yield
    except ImageError as error:
        item.detections = None
        item.pixels = None
        item.error = error.message
    except MemoryError:
        item.detections = None
        item.pixels = None
        item.error = Message(f"{item.source.path} does not fit in memory.", "Scale it down, or use fewer --workers.")
