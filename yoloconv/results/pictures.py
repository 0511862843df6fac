"""Make and write the annotated copies of pictures and videos."""

import errno
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import cv2

from yoloconv.detection.detections import Detections
from yoloconv.detection.drawing import Style, draw_styled
from yoloconv.detection.items import Item, Source
from yoloconv.errors import ImageError, first_line
from yoloconv.layout import picture_name
from yoloconv.results.folder import Folder

if TYPE_CHECKING:
    from yoloconv.results.video import VideoWriter

_FAULTS_OF_A_NAME = (errno.ENAMETOOLONG, errno.EILSEQ, errno.EINVAL)  # any other will hit the next file too


def shown(detections: Detections) -> Detections:
    """Darknet leaves out the classes whose names start with "dont_show"."""
    return detections[[index for index, name in enumerate(detections.names) if not name.startswith("dont_show")]]


@dataclass(frozen=True)
class Annotator:
    """The part that any thread or machine can do. Without a style, there are no pictures."""

    style: Style | None

    def __call__(self, item: Item) -> None:
        assert item.detections is not None
        item.detections, pixels, item.pixels = shown(item.detections), item.pixels, None
        if self.style is None or pixels is None:
            return
        drawn = draw_styled(pixels, item.detections, self.style)
        if item.frame is not None:
            item.pixels = drawn
            return
        with _blamed(item):
            suffix = Path(picture_name(item.source.name, is_video=False)).suffix
            written, data = cv2.imencode(suffix, cv2.cvtColor(drawn, cv2.COLOR_RGB2BGR))
            if not written:
                raise ImageError("its annotated copy is too large for its format. Use --no-pictures.")
            item.annotated = data.tobytes()


class _Video(NamedTuple):
    writer: "VideoWriter"
    scratch: Path | None  # a live recording is written in its place
    stack: ExitStack


class Pictures:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._videos: dict[Source, _Video] = {}

    def take_in_order(self, item: Item) -> None:
        """Write a picture, or add a frame to its video, which ends at its last frame or at its damage."""
        try:
            with _blamed(item):
                if item.annotated is not None:
                    self._folder.write(picture_name(item.source.name, is_video=False), [item.annotated])
                self._add_frame(item)
        except ImageError as error:
            item.detections, item.error = None, str(error)
            if video := self._videos.pop(item.source, None):
                video.stack.close()

    def close(self) -> None:
        """An unfinished copy of a file is dropped. What a live source gave cannot be had again, so it is kept."""
        with ExitStack() as stack:
            for source, video in list(self._videos.items()):
                stack.enter_context(video.stack)
                if not video.scratch:
                    with suppress(ImageError):
                        self._finish(source)
        self._videos.clear()

    def _add_frame(self, item: Item) -> None:
        if item.timing and item.detections is not None and item.pixels is not None:
            if item.source not in self._videos:
                from yoloconv.results.video import VideoWriter

                scratch = None if item.is_live else self._folder.scratch()
                path = scratch or self._folder.claim(picture_name(item.source.name, is_video=True))
                with ExitStack() as stack:
                    writer = VideoWriter(stack, path, item.pixels.shape[:2], item.timing)
                    self._videos[item.source] = _Video(writer, scratch, stack.pop_all())
            try:
                self._videos[item.source].writer.write(item.pixels, item.timing)
            except OSError:
                self._videos.pop(item.source).stack.close()
                raise
        if item.source in self._videos and (item.last or item.detections is None):
            self._finish(item.source)

    def _finish(self, source: Source) -> None:
        video = self._videos.pop(source)
        with video.stack:
            video.writer.finish()
            if video.scratch:
                self._folder.put(picture_name(source.name, is_video=True), video.scratch)


@contextmanager
def _blamed(item: Item) -> Iterator[None]:
    try:
        yield
    except ImageError as error:
        raise ImageError(f"{item.source.path}: {error}") from None
    except (OSError, cv2.error) as cause:
        if isinstance(cause, OSError) and cause.errno not in _FAULTS_OF_A_NAME:
            raise
        raise ImageError(
            f"{item.source.path}: its annotated copy cannot be written ({first_line(cause)}). Use --no-pictures."
        ) from None
