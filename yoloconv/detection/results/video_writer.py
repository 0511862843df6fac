"""Write video through PyAV. Its source was read with PyAV, so that is installed."""

import io
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np

from yoloconv.errors import ImageError, first_line
from yoloconv.images.items import Timing
from yoloconv.tensors import Array

_TICK = Fraction(1, 90_000)  # seconds; MPEG's clock, which divides the usual frame rates
_BT601 = 6
_LIMITED_RANGE = 1  # what RGB is converted to. Players guess otherwise for large frames unless told.
_CODING = {
    "preset": "veryfast",
    "crf": "20",
    "bf": "0",  # without B-frames, the order and times of the packets are those of the frames
    "x264-params": "cpu-independent=1",  # with AVX-512, the bytes would differ from run to run
}
_FRAGMENTED = {"movflags": "empty_moov+default_base_moof+frag_every_frame", "flush_packets": "1"}


class VideoWriter:
    """H.264 in 4:2:0, which browsers play. Each frame keeps its time.

    A file's copy has its index first. A live recording is a series of fragments, so it plays wherever it ends.
    """

    def __init__(self, stack: ExitStack, path: Path, size_hw: tuple[int, ...], first: Timing) -> None:
        """The file is whole once `finish` has returned. `stack` closes it in any case."""
        self._last_tick = -1
        self._durations = dict[int, int]()
        height, width = size_hw
        is_live = first.received is not None
        self._fragments = _Fragments(stack.enter_context(path.open("xb", buffering=0))) if is_live else None
        with _writing():
            options = _FRAGMENTED if is_live else {"movflags": "+faststart"}
            target: Any = self._fragments or f"file:{path.absolute()}"
            self._container = av.open(target, "w", format="mp4", options=options)
            stack.callback(self._abandon)
            rate = Fraction(1 / first.duration).limit_denominator(1001)
            coding = dict(_CODING)
            if is_live:
                coding["tune"] = "zerolatency"
            self._stream: Any = self._container.add_stream("h264", rate, coding)
            self._stream.time_base = _TICK
            codec = self._stream.codec_context
            codec.width = width + width % 2
            codec.height = height + height % 2
            codec.pix_fmt = "yuv420p"
            codec.time_base = _TICK
            codec.sample_aspect_ratio = first.pixel_aspect
            codec.colorspace = _BT601
            codec.color_range = _LIMITED_RANGE

    def write(self, pixels: Array, timing: Timing) -> None:
        spare = [(0, side % 2) for side in pixels.shape[:2]]
        even = np.pad(pixels, [*spare, (0, 0)], "edge") if spare != [(0, 0)] * 2 else pixels
        made = av.VideoFrame.from_ndarray(even, format="rgb24")
        made.time_base = _TICK
        made.pts = self._last_tick = max(round(timing.seconds / _TICK), self._last_tick + 1)
        self._durations[self._last_tick] = max(round(timing.duration / _TICK), 1)
        with _writing():
            self._mux(self._stream.encode(made))

    def finish(self) -> None:
        with _writing():
            self._mux(self._stream.encode())
            self._container.close()
        self._mux([])

    def _mux(self, packets: list[Any]) -> None:
        for packet in packets:
            packet.duration = self._durations.pop(packet.pts, 0)
            self._container.mux(packet)
        if self._fragments:
            self._fragments.store()

    def _abandon(self) -> None:
        with suppress(av.FFmpegError):
            self._container.close()


class _Fragments:
    """Takes what FFmpeg writes, and stores it whole or not at all."""

    def __init__(self, file: io.FileIO) -> None:
        self._file = file
        self._waiting = bytearray()

    def write(self, data: bytes) -> int:
        self._waiting += data
        return len(data)

    def store(self) -> None:
        whole = self._file.tell()
        try:
            while self._waiting:
                del self._waiting[: self._file.write(self._waiting)]
        except OSError:
            self._file.truncate(whole)
            self._file.close()  # nothing may follow the gap
            raise


@contextmanager
def _writing() -> Iterator[None]:
    """A fault of the disk stays an `OSError`, which ends the run. Any other concerns this video alone."""
    try:
        yield
    except av.FFmpegError as cause:
        if isinstance(cause, OSError):
            raise
        raise ImageError(f"its annotated copy cannot be written ({first_line(cause)}).", "Use --no-pictures.") from None
