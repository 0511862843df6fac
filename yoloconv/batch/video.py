"""Read and write video through OpenCV."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import cv2
import numpy as np

from yoloconv.detection.images import MAX_PIXELS, Pixels
from yoloconv.errors import ImageError
from yoloconv.files import file_size, staged

os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # damage is reported once, in our own words


class VideoReader:
    def __init__(self, path: Path) -> None:
        file_size(path, ImageError)
        self._path = path
        # An absolute path, so that FFmpeg never takes the name for a URL.
        self._capture = cv2.VideoCapture(str(path.absolute()))
        self.fps = fps if 0 < (fps := self._capture.get(cv2.CAP_PROP_FPS)) < 1000 else 25.0
        self.declared_frames = max(int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
        if self._capture.get(cv2.CAP_PROP_FRAME_WIDTH) * self._capture.get(cv2.CAP_PROP_FRAME_HEIGHT) > MAX_PIXELS:
            raise ImageError(f"{path}: its frames have more than the limit of {MAX_PIXELS:,} pixels. Scale it down.")

    def frames(self) -> Iterator[tuple[Pixels, bool]]:
        """Each RGB frame, and whether it is the last."""
        count = 0
        try:
            more, frame = self._capture.read()
            while more:
                rgb = np.asarray(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB), np.uint8)
                more, frame = self._capture.read()
                count += 1
                yield rgb, not more
        finally:
            self._capture.release()
        if count == 0:
            raise ImageError(f"{self._path}: is damaged, or a kind of video that OpenCV cannot decode. Save it as MP4.")
        if count < 0.9 * self.declared_frames - 2:  # containers only estimate their length
            raise ImageError(f"{self._path}: ends after {count} of {self.declared_frames} frames. It may be cut off.")


class VideoWriter:
    """An MP4 that appears only when the `ExitStack` closes without an error."""

    def __init__(self, stack: ExitStack, path: Path, fps: float, frame: Pixels) -> None:
        scratch = stack.enter_context(staged(path))
        self._writer = cv2.VideoWriter(str(scratch), cv2.VideoWriter.fourcc(*"mp4v"), fps, frame.shape[1::-1])
        stack.callback(self._writer.release)
        if not self._writer.isOpened():
            raise ImageError(f"{path}: this OpenCV cannot write the video. Use --no-pictures.")

    def write(self, frame_rgb: Pixels) -> None:
        self._writer.write(cv2.cvtColor(frame_rgb, cv2.COLOR_RGB2BGR))
