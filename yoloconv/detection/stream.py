"""`stream`, which yields the detections for each image or frame and writes nothing."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime

from yoloconv.boxes.detections import Detections
from yoloconv.detection.batch import Monitor
from yoloconv.detection.detector import Detector, notice_shrinking, pipeline_of
from yoloconv.detection.results.annotations import shown
from yoloconv.detection.threads import ThisMachine
from yoloconv.errors import ImageError
from yoloconv.files import StrPath
from yoloconv.images.image_set import ImageSet
from yoloconv.images.items import Item, Source
from yoloconv.images.sources import find_sources
from yoloconv.options.declarations import part_of
from yoloconv.options.keywords import takes
from yoloconv.options.runs import Sampling, StreamOptions
from yoloconv.tensors import Array
from yoloconv.words import brief


@dataclass(frozen=True, eq=False)
class Result:
    """One image, or one frame."""

    source: str  # a path, or an address without its password
    detections: Detections
    image: Array = field(repr=False)  # RGB, upright
    frame: int | None = None  # counted from 0, with the frames that were passed over
    seconds: float | None = None  # since the first frame
    time: datetime | None = None  # when a live source's frame came
    dropped: int = 0  # frames of a live source since the result before, which the caller had no time for

    def __repr__(self) -> str:
        return brief(self, "source", "frame", "detections")


@takes(StreamOptions)
def stream(options: StreamOptions) -> Generator[Result, None, None]:
    """A `Result` for each image or frame of any sources that `detect` takes. Nothing is written.

    A source that cannot be read raises `ImageError`, or with `skip_unreadable` gives a warning.
    Closing the generator lets go of cameras and connections.
    """
    found = find_sources(options.sources)
    detector = as_detector(options.model, found)
    machine = ThisMachine(pipeline_of(detector), part_of(options, Sampling), options.workers, options.batch)

    def results() -> Generator[Result, None, None]:
        with closing(machine.stream(found, _keep_pixels)) as items:
            monitor = Monitor(len(found), None)
            for item in monitor.readable(items) if options.skip_unreadable else items:
                if item.detections is None or item.pixels is None:
                    assert item.error
                    raise ImageError(*item.error)
                notice_shrinking(detector, item.detections.image_wh)
                seconds, received = (item.timing.seconds, item.timing.received) if item.timing else (None, None)
                time = None if received is None else datetime.fromtimestamp(received, UTC)
                yield Result(item.source.path, item.detections, item.pixels, item.frame, seconds, time, item.dropped)

    return results()


def as_detector(model: StrPath | Detector, sources: Sequence[Source]) -> Detector:
    if isinstance(model, Detector):
        return model
    return Detector(model, images=ImageSet.of(source.path for source in sources))


def _keep_pixels(item: Item) -> None:
    assert item.detections is not None
    item.detections = shown(item.detections)
