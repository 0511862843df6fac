"""The encoder of annotated videos."""

from contextlib import ExitStack

import numpy as np

from tests.support import FAULTS
from yoloconv.detection.results.video_writer import VideoWriter
from yoloconv.images.video import VideoReader


def test_the_same_frames_give_the_same_bytes(tmp_path):
    """On a processor with AVX-512, x264's default output depends on what was in its memory before."""
    reader = VideoReader.of_file(FAULTS / "videos/intact/slow-motion-40.mp4")
    frames = [(frame.pixels(), frame.timing) for frame in reader]
    random = np.random.default_rng(0)
    files = set()
    for number in range(100):
        litter = [random.bytes(size) for size in random.integers(10, 60_000, 100)]
        del litter
        path = tmp_path / f"{number}.mp4"
        with ExitStack() as stack:
            writer = VideoWriter(stack, path, frames[0][0].shape[:2], frames[0][1])
            for pixels, timing in frames:
                writer.write(pixels, timing)
            writer.finish()
        files.add(path.read_bytes())
    assert len(files) == 1
