"""Turn sources into items: files in their order, and live sources as their frames come."""

import math
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from yoloconv.errors import ImageError
from yoloconv.files import FileStamp, stamp_of
from yoloconv.images.image_files import load_image
from yoloconv.images.items import NO_FILE, Frame, Item, Source
from yoloconv.options.runs import Sampling

if TYPE_CHECKING:
    from yoloconv.images.connection import Connection
    from yoloconv.images.feed import Feed

_POLL_SECONDS = 0.004


class Reader:
    def __init__(self, sampling: Sampling, channels: int, max_pixels: int) -> None:
        self.sampling = sampling
        self._channels = channels
        self._max_pixels = max_pixels
        self._feeds: list[Feed] = []
        self._opened: dict[Source, Connection | ImageError] = {}

    @property
    def is_live(self) -> bool:
        return bool(self._feeds)

    def check(self, sources: Sequence[Source]) -> None:
        """Raise what would leave the run with nothing, before an earlier run's results make way for it."""
        if any(source.is_video for source in sources):
            import yoloconv.images.video  # noqa: F401 (PyAV may be missing)
        if all(source.address for source in sources):
            errors = []
            for source in sources:
                self._opened[source] = opened = self._connect(source)
                if not isinstance(opened, ImageError):
                    return
                errors.append(opened)
            raise errors[0]

    def items(self, sources: Iterable[Source]) -> Generator[Item | None, None, None]:
        """None stands for a moment in which no live source had a frame."""
        try:
            for source in sources:
                for item in self._items_of(source):
                    yield item
                    yield from self._fresh()
            while not all(feed.ended for feed in self._feeds):
                if not (yield from self._fresh()):
                    yield None
                    time.sleep(_POLL_SECONDS)
        finally:
            for feed in self._feeds:
                feed.stop()
            for feed in self._feeds:
                feed.close()

    def _fresh(self) -> Generator[Item, None, bool]:
        any_frame = False
        for feed in self._feeds:
            if not feed.ended and (item := feed.take()):
                any_frame = True
                yield item
        return any_frame

    def _connect(self, source: Source) -> "Connection | ImageError":
        from yoloconv.images.connection import connect

        try:
            return self._opened.pop(source, None) or connect(source, self._max_pixels, self.sampling.insecure)
        except ImageError as error:
            return error

    def _items_of(self, source: Source) -> Iterator[Item]:
        try:
            if source.problem:
                yield Item(source, error=source.problem)
            elif source.address:
                yield from self._remote(source)
            elif source.is_video:
                from yoloconv.images.video import VideoReader

                video = VideoReader.of_file(Path(source.path), self._max_pixels)
                stamp = stamp_of(Path(source.path), ImageError)
                yield from self._frames(source, iter(video), lambda: video.declared_frames, stamp)
            else:
                yield Item(source)
        except ImageError as error:
            yield Item(source, error=error.message)

    def _remote(self, source: Source) -> Iterator[Item]:
        from yoloconv.images.feed import Feed

        opened = self._connect(source)
        if isinstance(opened, ImageError):
            raise opened
        if opened.is_live:
            self._feeds.append(Feed(source, opened, self.sampling, self._max_pixels))
        elif opened.image is None:
            yield from self._frames(
                source, opened.frames, lambda: opened.reader.declared_frames if opened.reader else 0
            )
        else:
            try:
                pixels = load_image(opened.image, self._channels, self._max_pixels)
            except ImageError as error:
                raise ImageError(f"{source.path}: {error.problem}", error.help) from None
            yield Item(source, stamp=FileStamp(len(opened.image), 0), pixels=pixels)

    def _frames(
        self,
        source: Source,
        frames: Generator[Frame, None, None],
        declared: Callable[[], int],
        stamp: FileStamp = NO_FILE,
    ) -> Iterator[Item]:
        """Only a video that was read whole has a last frame, so a resumed run tries a damaged one again."""
        held = None
        stride = self.sampling.stride
        limit = self.sampling.max_frames
        try:
            with closing(frames):
                for number, (timing, pixels) in islice(islice(enumerate(frames), 0, None, stride), limit):
                    count = math.ceil(declared() / stride)
                    lasting = replace(timing, duration=timing.duration * stride)
                    item = Item(source, number, False, min(count, limit or count), stamp, lasting, pixels())
                    yield from [held] if held else []
                    held = item
        except ImageError:
            yield from [held] if held else []
            raise
        assert held
        yield replace(held, last=True)
