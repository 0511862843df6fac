"""Read video through PyAV. This module is imported only when there is a video."""

import math
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, contextmanager
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from packaging.version import Version

from yoloconv.choices import MAX_PIXELS
from yoloconv.errors import ImageError, first_line
from yoloconv.files import file_size
from yoloconv.images.items import Frame, Timing
from yoloconv.libraries import library_errors
from yoloconv.tensors import Array
from yoloconv.words import plural

with library_errors("Video"):
    import av

_USUAL_RATE = Fraction(25)


class VideoReader:
    """Iterate over it once. A damaged video gives the frames that it has, and then raises `ImageError`."""

    def __init__(
        self, label: object, opened: AbstractContextManager[Any], max_pixels: int, patience_seconds: float = math.inf
    ) -> None:
        """It gives up after `patience_seconds` without a frame, whatever else arrives."""
        self._label = label
        self._opened = opened
        self._max_pixels = max_pixels
        self._patience = patience_seconds
        self._fault = ""
        self._end_seconds = 0.0
        self.declared_frames = 0  # known once it has started, and only an estimate

    @classmethod
    def of_file(cls, path: Path, max_pixels: int = MAX_PIXELS) -> "VideoReader":
        if file_size(path, ImageError) == 0:
            raise ImageError(f"{path} is empty (0 bytes).", "Copy it again.")
        return cls(path, _opened_file(path), max_pixels)

    def __iter__(self) -> Generator[Frame, None, None]:
        count = 0
        try:
            with self._opened as container:
                for frame in self._frames(container):
                    count += 1
                    yield frame
        except (av.FFmpegError, OSError, ValueError) as cause:
            self._fault = getattr(cause, "strerror", None) or first_line(cause)
        if count == 0:
            raise ImageError(
                f"{self._label} is damaged, or not a video in a known format ({self._fault or 'it has no frames'}).",
                "Copy it again, or save it as MP4.",
            )
        if self._fault:
            raise ImageError(
                f"{self._label} is damaged, and gave {plural(count, 'frame')} ({self._fault}). It may be cut off.",
                "Copy it again.",
            )

    def _frames(self, container: Any) -> Iterator[Frame]:
        stream = container.streams.best("video")
        if stream is None or stream.codec_context is None:
            raise ValueError("it has no video track that can be decoded")
        if stream.codec_context.width * stream.codec_context.height > self._max_pixels:
            raise ImageError(
                f"{self._label}: its frames have more than the limit of {self._max_pixels:,} pixels.",
                "Scale it down, or raise --max-pixels.",
            )
        usual = float(1 / (stream.average_rate or stream.guessed_rate or _USUAL_RATE))
        self.declared_frames = stream.frames or round((container.duration or 0) / av.time_base / usual)
        aspect = stream.sample_aspect_ratio or Fraction(1)
        origin = None
        previous = -usual
        for frame in self._decoded(container, stream):
            if frame.time is not None and (origin is None or frame.time - origin <= previous):
                origin = frame.time - previous - usual  # the first frame, or a clock that started again
            previous = previous + usual if frame.time is None or origin is None else frame.time - origin
            turns = round(frame.rotation / 90)
            duration = float(frame.duration * frame.time_base) if frame.duration and frame.time_base else usual
            timing = Timing(max(previous, 0.0), duration, 1 / aspect if turns % 2 else aspect)
            yield Frame(timing, partial(self._upright, frame, turns))
        self._check_length(container, stream, usual)

    def _upright(self, frame: Any, turns: int) -> Array:
        try:
            return np.ascontiguousarray(np.rot90(frame.to_ndarray(format="rgb24"), turns))
        except av.FFmpegError as cause:
            raise ImageError(
                f"{self._label}: its colours cannot be read ({cause.strerror}).", "Save it as MP4."
            ) from None

    def _decoded(self, container: Any, stream: Any) -> Iterator[Any]:
        since = time.monotonic()
        for packet in container.demux():
            if time.monotonic() - since > self._patience:
                raise ValueError(f"no whole frame came for {self._patience:g} seconds")
            stamp = packet.dts if packet.pts is None else packet.pts
            if stamp is not None and packet.time_base:
                self._end_seconds = max(self._end_seconds, float((stamp + (packet.duration or 0)) * packet.time_base))
            if packet.stream is not stream:
                continue
            try:
                frames = packet.decode()
            except av.FFmpegError as cause:  # the frames after it may be whole
                self._fault = cause.strerror or "a frame cannot be decoded"
                frames = []
            if packet.is_corrupt or any(frame.is_corrupt for frame in frames):
                self._fault = "a frame is incomplete"
            if frames:
                yield from frames
                since = time.monotonic()

    def _check_length(self, container: Any, stream: Any, frame_seconds: float) -> None:
        """A file that was cut between two packets shows only by ending, in all its tracks, before its header says."""
        kind = container.format.name
        if kind == "avi":
            declared = float(stream.frames * stream.time_base)
        elif kind.startswith(("matroska", "mov")):  # the lengths of the other containers are estimates
            declared = (container.duration or 0) / av.time_base
        else:
            return
        if declared - self._end_seconds > max(2.5 * frame_seconds, 0.15):
            self._fault = self._fault or f"it ends after {self._end_seconds:.1f} of {declared:.1f} seconds"


def open_container(
    source: BinaryIO | str,
    options: dict[str, str],
    timeout: tuple[int, int] | None = None,
    io_open: Callable[[str, int, dict[str, str]], BinaryIO] | None = None,
) -> Any:
    """Cameras write their tags in any encoding. PyAV 19, which needs Python 3.12, is the first that lets them be."""
    keywords: dict[str, Any] = {"io_open": io_open}
    if Version(av.__version__).major < 19:
        keywords["metadata_errors"] = "replace"
    return av.open(source, "r", options=options, timeout=timeout, **keywords)


@contextmanager
def _opened_file(path: Path) -> Iterator[Any]:
    """An open file, so that FFmpeg takes any name, and never takes a name or a playlist for a URL."""
    with path.open("rb") as file, open_container(file, {"protocol_whitelist": "none"}) as container:
        yield container
