"""Write the annotated copies of pictures and videos."""

import errno
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import cv2

from yoloconv.batch.folder import Folder
from yoloconv.batch.layout import picture_name
from yoloconv.batch.stream import Item
from yoloconv.detection.drawing import draw
from yoloconv.errors import ImageError, first_line

if TYPE_CHECKING:
    from yoloconv.batch.video import VideoWriter

_FAULTS_OF_A_NAME = (errno.ENAMETOOLONG, errno.EILSEQ, errno.EINVAL)  # any other will hit the next file too


class Pictures:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._open_video = ExitStack()
        self._video: tuple[VideoWriter, Path] | None = None

    def draw(self, item: Item) -> None:
        """In any thread. A picture is written at once, and a frame waits for its turn."""
        assert item.detections is not None and item.pixels is not None
        item.pixels = draw(item.pixels, item.detections)
        if item.frame is None:
            name = picture_name(item.source.name, is_video=False)
            with _blamed(item):
                written, data = cv2.imencode(Path(name).suffix, cv2.cvtColor(item.pixels, cv2.COLOR_RGB2BGR))
                if not written:
                    raise ImageError("its annotated copy is too large for its format. Use --no-pictures.")
                self._folder.write(name, [data.tobytes()])

    def take_in_order(self, item: Item) -> None:
        """Add a frame to its video, which ends at its last frame or at its damage."""
        try:
            with _blamed(item):
                self._add(item)
        except ImageError as error:
            item.detections, item.error = None, str(error)
            self.close()

    def close(self) -> None:
        """An unfinished video is dropped."""
        self._video = None
        self._open_video.close()

    def _add(self, item: Item) -> None:
        if item.timing and item.detections is not None and item.pixels is not None:
            frame = replace(item.timing, pixels=item.pixels)
            if item.frame == 0:
                from yoloconv.batch.video import VideoWriter

                scratch = self._folder.scratch()
                self._video = VideoWriter(self._open_video, scratch, frame), scratch
            if self._video:
                self._video[0].write(frame)
        if self._video and (item.last or item.detections is None):
            writer, scratch = self._video
            writer.finish()
            self._folder.put(picture_name(item.source.name, is_video=True), scratch)
            self.close()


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
