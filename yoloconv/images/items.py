"""What passes through a run: its sources, and each image or frame of them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

from yoloconv.boxes.detections import Detections
from yoloconv.errors import Message
from yoloconv.files import FileStamp
from yoloconv.tensors import Array

NO_FILE = FileStamp(0, 0)


@dataclass(frozen=True, slots=True)
class Source:
    path: str  # as the user wrote it
    real_path: str
    name: str  # a relative path, unique in the run, for the files made from it
    address: str | None = field(default=None, repr=False)  # of a URL or a camera. Only here does it keep its password.
    is_video: bool = False
    problem: Message | None = None  # why it cannot be read, where the search could already tell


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
    """An image, or a frame of a video. It ends with either `detections` or `error`."""

    source: Source
    frame: int | None = None
    last: bool = True  # of its source
    declared_frames: int = 1
    stamp: FileStamp = NO_FILE
    timing: Timing | None = None
    pixels: Array | None = None
    dropped: int = 0  # frames of a live source, since the item before
    detections: Detections | None = None
    annotated: bytes | None = None  # the file of an image's annotated copy
    extras: dict[str, bytes] = field(default_factory=dict)  # further files of the result folder, by name
    error: Message | None = None

    @property
    def is_live(self) -> bool:
        return self.timing is not None and self.timing.received is not None
