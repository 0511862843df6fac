"""The public generator."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime

from yoloconv.batch.threads import ThisMachine
from yoloconv.contract.detections import Detections
from yoloconv.contract.tensors import Array
from yoloconv.detection.detector import Detector, notice_shrinking, pipeline_of
from yoloconv.errors import ImageError, warn
from yoloconv.files import StrPath
from yoloconv.options.declaring import part_of, takes
from yoloconv.options.running import Sampling, StreamOptions
from yoloconv.results.pictures import shown
from yoloconv.sources.finding import find_sources
from yoloconv.sources.items import Item, Source
from yoloconv.sources.some import some_pictures


@dataclass(frozen=True, eq=False)
class Result:
    """One picture, or one frame."""

    source: str  # a path, or an address without its password
    detections: Detections
    image: Array = field(repr=False)  # RGB, upright
    frame: int | None = None  # counted from 0, with the frames that were passed over
    seconds: float | None = None  # since the first frame
    time: datetime | None = None  # when a live source's frame came
    dropped: int = 0  # frames of a live source since the result before, which the caller had no time for


@takes(StreamOptions)
def stream(options: StreamOptions) -> Generator[Result, None, None]:
    """A `Result` for each picture or frame of any sources that `detect` takes. Nothing is written.

    A source that cannot be read raises `ImageError`, or with `skip_unreadable` gives a warning.
    Closing the generator lets go of cameras and connections.
    """
    found = find_sources(options.sources)
    detector = as_detector(options.model, found)
    machine = ThisMachine(pipeline_of(detector), part_of(options, Sampling), options.workers, options.batch)

    def results() -> Generator[Result, None, None]:
        failed = set()
        with closing(machine.stream(found, _keep_pixels)) as items:
            for item in items:
                if item.source in failed:
                    continue
                if item.detections is not None and item.pixels is not None:
                    notice_shrinking(detector, item.detections.image_wh)
                    seconds, received = (item.timing.seconds, item.timing.received) if item.timing else (None, None)
                    time = None if received is None else datetime.fromtimestamp(received, UTC)
                    yield Result(
                        item.source.path, item.detections, item.pixels, item.frame, seconds, time, item.dropped
                    )
                elif options.skip_unreadable:
                    failed.add(item.source)
                    warn(f"Check this file, which was skipped. {item.error}")
                else:
                    raise ImageError(item.error)

    return results()


def as_detector(model: StrPath | Detector, sources: Sequence[Source]) -> Detector:
    if isinstance(model, Detector):
        return model
    return Detector(model, images=some_pictures(source.path for source in sources))


def _keep_pixels(item: Item) -> None:
    assert item.detections is not None
    item.detections = shown(item.detections)
