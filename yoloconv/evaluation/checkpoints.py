"""The checkpoints in a training's backup folder."""

from __future__ import annotations

import math
import re
from pathlib import Path

from yoloconv.darknet.weights import read_header
from yoloconv.errors import UsageError, WeightsError
from yoloconv.files import StrPath


def find_checkpoints(folder: StrPath) -> list[Path]:
    """Its .weights files in training order: by the images that each has seen, and then by the number in its name."""
    found = [path for path in Path(folder).glob("[!.]*") if path.suffix.lower() == ".weights"]
    if not found:
        raise UsageError(f"{folder}: holds no .weights files, and is no SavedModel. Give the training's backup folder.")
    numbers = {path: int(match[1]) if (match := re.search(r"(\d+)$", path.stem)) else math.inf for path in found}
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
