"""The checkpoints in a training's backup folder."""

from __future__ import annotations

import math
import re
from pathlib import Path

from yoloconv.darknet.weights import read_header
from yoloconv.errors import UsageError, WeightsError
from yoloconv.files import StrPath
from yoloconv.importing.identify import identify


def find_checkpoints(folder: StrPath) -> list[Path]:
    """Its .weights files in training order: by the images that each has seen, and then by the number in its name.

    A folder without any gives the checkpoints of other trainers, by the numbers in their names.
    """
    files = sorted(Path(folder).glob("[!.]*"))
    found = [path for path in files if path.suffix.lower() == ".weights"]
    others = [] if found else list(filter(_is_checkpoint, files))
    if others:
        return sorted(others, key=_place_by_name)
    if not found:
        raise UsageError(
            f"{folder} holds no .weights files or other checkpoints, and is no SavedModel.",
            "Give the training's backup folder.",
        )
    numbers = {}
    for path in found:
        match = re.search(r"(\d+)$", path.stem)
        numbers[path] = int(match[1]) if match else math.inf
    seen = {path: _images_seen(path) for path in found}

    def place(path: Path) -> tuple[float, float, bool, str]:
        # A damaged file goes after the checkpoint whose number comes before its own.
        before = (count for other, count in seen.items() if count is not None and numbers[other] <= numbers[path])
        count = seen[path]
        return max(before, default=0) if count is None else count, numbers[path], "final" in path.stem, path.name

    return sorted(found, key=place)


def _images_seen(path: Path) -> int | None:
    try:
        return read_header(path).images_seen
    except WeightsError:  # it is reported in its turn
        return None


def _place_by_name(path: Path) -> tuple[float, str]:
    """The epoch leads in ep003-loss9.2.h5, and ends loss=9.2.ckpt-30 and yolov3_ckpt_99. A name without one is last."""
    match = re.match(r"ep(\d+)", path.stem) or re.search(r"(\d+)(\.tf)?$", path.stem)
    return int(match[1]) if match else math.inf, path.name


def _is_checkpoint(path: Path) -> bool:
    """Of a TensorFlow checkpoint's several files, only its index counts."""
    if not path.is_file():
        return False
    found = identify(path)
    if found.kind == "unknown":  # one that was cut off gets its row too
        return path.suffix.lower() in (".h5", ".hdf5", ".pt", ".pth", ".safetensors")
    return found.kind == "checkpoint" and found.index in (None, path)
