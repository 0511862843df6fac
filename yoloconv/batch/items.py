"""What passes through a run: each picture or frame, and how frames are chosen."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from yoloconv.batch.sources import Source
from yoloconv.choices import RECONNECT_SECONDS
from yoloconv.contract.tensors import Array
from yoloconv.detection.detections import Detections
from yoloconv.errors import UsageError


@dataclass(frozen=True)
class Timing:
    seconds: float  # since the first frame
    duration: float
    pixel_aspect: Fraction = Fraction(1)  # width over height, which camcorders do not keep at 1
    received: float | None = None  # Unix time, for a live source alone


class Frame(NamedTuple):
    timing: Timing
    pixels: Callable[[], Array]  # RGB, upright; made on demand, since many frames are passed over


@dataclass
class Item:
    """A picture, or a frame of a video. It ends with either `detections` or `error`."""

    source: Source
    frame: int | None = None
    last: bool = True  # of its source
    declared_frames: int = 1
    file_bytes: int = 0
    timing: Timing | None = None
    pixels: Array | None = None
    dropped: int = 0  # frames of a live source, since the item before
    detections: Detections | None = None
    annotated: bytes | None = None  # the file of a picture's annotated copy
    error: str | None = None

    @property
    def is_live(self) -> bool:
        return self.timing is not None and self.timing.received is not None


@dataclass(frozen=True)
class Sampling:
    stride: int = 1
    max_frames: int | None = None  # of each source
    reconnect_seconds: float = RECONNECT_SECONDS

    def __post_init__(self) -> None:
        for name, value in (("--stride", self.stride), ("--max-frames", self.max_frames)):
            if value is not None and value < 1:
                raise UsageError(f"{name} is {value}. Use at least 1.")
        if not self.reconnect_seconds >= 0:
            raise UsageError(f"--reconnect is {self.reconnect_seconds}. Use a number of seconds, 0 or inf.")

    def resume_key(self) -> dict[str, int | None]:
        return {"stride": self.stride if self.stride > 1 else None, "max_frames": self.max_frames}
