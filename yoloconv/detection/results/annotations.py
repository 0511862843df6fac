"""Make and write the annotated copies of images and videos."""

import errno
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import cv2

from yoloconv.boxes.detections import Detections
from yoloconv.detection.drawing import draw_styled
from yoloconv.detection.results.folder import Folder
from yoloconv.errors import ImageError, first_line
from yoloconv.images.image_files import read_geometry
from yoloconv.images.items import Item, Source
from yoloconv.options.runs import Style
from yoloconv.result_names import DATASET_FOLDER, annotated_name, crop_name, flat_stem
from yoloconv.tensors import Array

if TYPE_CHECKING:
    from yoloconv.detection.results.video_writer import VideoWriter

_FAULTS_OF_A_NAME = (errno.ENAMETOOLONG, errno.EILSEQ, errno.EINVAL)  # any other will hit the next file too


def shown(detections: Detections) -> Detections:
    """Darknet leaves out the classes whose names start with "dont_show"."""
    return detections[[index for index, name in enumerate(detections.names) if not name.startswith("dont_show")]]


@dataclass(frozen=True)
class Annotator:
    """The part that any thread or machine can do. Without a style, there are no images."""

    style: Style | None
    crops: bool = False
    dataset: bool = False
    skip_empty: bool = False

    @property
    def needs_pixels(self) -> bool:
        return bool(self.style or self.crops or self.dataset)

    def __call__(self, item: Item) -> None:
        assert item.detections is not None
        item.detections = shown(item.detections)
        pixels = item.pixels
        item.pixels = None
        is_skipped = self.skip_empty and not len(item.detections)
        if pixels is not None and not is_skipped:
            with _blamed(item):
                item.extras = dict(self._extras(item, item.detections, pixels))
        if self.style is None or pixels is None or (is_skipped and item.frame is None):
            return
        drawn = draw_styled(pixels, item.detections, self.style)
        if item.frame is not None:
            item.pixels = drawn
            return
        with _blamed(item):
            item.annotated = _encoded(drawn, Path(annotated_name(item.source.name, is_video=False)).suffix)

    def _extras(self, item: Item, detections: Detections, pixels: Array) -> Iterator[tuple[str, bytes]]:
        stem = flat_stem(item.source.name, item.frame)
        path = Path(item.source.path)
        for number, found in enumerate(detections if self.crops else (), 1):
            x0, y0 = (min(int(start), side - 1) for start, side in zip(found.box[:2], detections.image_wh, strict=True))
            x1 = max(math.ceil(found.box[2]), x0 + 1)
            y1 = max(math.ceil(found.box[3]), y0 + 1)
            yield (
                crop_name(stem, number, found.class_id, detections.class_names),
                _encoded(pixels[y0:y1, x0:x1], ".jpg"),
            )
        if self.dataset:  # with the very pixels that were labelled, and upright, since some tools ignore EXIF
            is_file = (
                item.frame is None and not item.source.address and path.suffix.lower() in (".jpg", ".jpeg", ".png")
            )
            is_plain = is_file and read_geometry(path) == (detections.image_wh, 1)
            suffix, data = (path.suffix.lower(), path.read_bytes()) if is_plain else (".png", _encoded(pixels, ".png"))
            yield f"{DATASET_FOLDER}/images/{stem}{suffix}", data


def _encoded(pixels_rgb: Array, suffix: str) -> bytes:
    written, data = cv2.imencode(suffix, cv2.cvtColor(pixels_rgb, cv2.COLOR_RGB2BGR))
    if not written:
        raise ImageError("its annotated copy is too large for its format.", "Use --no-pictures.")
    return bytes(data.tobytes())


class _Video(NamedTuple):
    writer: "VideoWriter"
    scratch: Path | None  # a live recording is written in its place
    stack: ExitStack


class AnnotationWriter:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._videos: dict[Source, _Video] = {}

    def take_in_order(self, item: Item) -> None:
        """Write an image, or add a frame to its video, which ends at its last frame or at its damage."""
        try:
            with _blamed(item):
                if item.annotated is not None:
                    self._folder.write(annotated_name(item.source.name, is_video=False), [item.annotated])
                for name, data in item.extras.items():
                    self._folder.write(name, [data])
                self._add_frame(item)
        except ImageError as error:
            item.detections = None
            item.error = error.message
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
                from yoloconv.detection.results.video_writer import VideoWriter

                scratch = None if item.is_live else self._folder.scratch()
                path = scratch or self._folder.claim(annotated_name(item.source.name, is_video=True))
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
        name = annotated_name(source.name, is_video=True)
        if video.scratch:
            self._folder.put(name, video.scratch)
        else:
            self._folder.record(name)


@contextmanager
def _blamed(item: Item) -> Iterator[None]:
    try:
        yield
    except ImageError as error:
        raise ImageError(f"{item.source.path}: {error.problem}", error.help) from None
    except (OSError, cv2.error) as cause:
        if isinstance(cause, OSError) and cause.errno not in _FAULTS_OF_A_NAME:
            raise
        raise ImageError(
            f"{item.source.path}: its annotated copy cannot be written ({first_line(cause)}).", "Use --no-pictures."
        ) from None
