"""YOLO's labels: a line for each object, with its class and then a box or a polygon, in fractions of the image."""

from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from yoloconv.errors import LabelError, inform
from yoloconv.files import read_lines
from yoloconv.images.datasets.truths import ClassLimit, Truth, Truths
from yoloconv.progress import Progress, tracked

_LABEL_BYTES = 2**24
_SAMPLE_FILES = 100


def read_yolo(files: Sequence[str | None], limit: ClassLimit, is_pose: bool, progress: Progress | None) -> Truths:
    """In a pose set, keypoints follow each box."""
    is_pose = is_pose or _look_like_poses(islice(filter(None, files), _SAMPLE_FILES))
    listed = tracked(files, progress, "labels", "file", len(files))
    with_sixth = list[Path]()
    truths = Truths(_read_file(Path(file), limit, is_pose, with_sixth) if file else [] for file in listed)
    if is_pose:
        inform("The labels have keypoints after each box, which are left out.")
    if with_sixth:
        inform(f"{with_sixth[0]} has a sixth column, which is taken for a score or a track's number and left out.")
    return truths


def _look_like_poses(files: Iterable[str]) -> bool:
    """All their lines are equally long. As a corner of a polygon, a box's size would lie far from the others."""
    lines = (line.split() for file in files for line in read_lines(Path(file), LabelError, _LABEL_BYTES))
    try:
        rows = np.array([words[1:] for words in lines if words], float)
    except ValueError:
        return False
    if rows.ndim != 2 or rows.shape[1] < 6:
        return False
    rest = rows[:, 4:]
    if rest.shape[1] % 3 == 0 and np.isin(rest[:, 2::3], (0, 1, 2)).all():  # whether each point is visible
        return True
    if rest.shape[1] % 2:
        return False
    points = rest.reshape(len(rows), -1, 2)
    in_box = (np.abs(points - rows[:, None, :2]) <= 0.55 * rows[:, None, 2:4]).all(axis=2) | (points == 0).all(axis=2)
    size_in_box = (np.abs(rows[:, 2:4] - rows[:, :2]) <= 0.55 * rows[:, 2:4]).all(axis=1)
    return bool(in_box.mean() > 0.95 and size_in_box.mean() < 0.5)


def _read_file(path: Path, limit: ClassLimit, is_pose: bool, with_sixth: list[Path]) -> list[Truth]:
    truths = []
    for number, line in enumerate(read_lines(path, LabelError, _LABEL_BYTES), 1):
        if not line.strip():
            continue
        where = f"{path}:{number}: {line.strip()[:80]!r}"
        try:
            class_id, *values = map(float, line.split())
        except ValueError:
            values = []
        if is_pose:
            values = values[:4]
        if len(values) < 4 or (len(values) > 5 and len(values) % 2):
            raise LabelError(
                f"{where} is not a label.",
                "Write five numbers with decimal points and spaces between them: class, centre x, centre y, width, "
                "height. Or the class, and then x and y of each corner of a polygon.",
            )
        limit.check(class_id, where)
        if len(values) == 5:
            if _overshoots(values[:4]) and not _overshoots(values[1:]):
                raise LabelError(f"{where} seems to have its score before its box.", "Put the score last, or drop it.")
            if not with_sixth:
                with_sixth.append(path)
            values = values[:4]
        lowest = -0.05 if len(values) > 4 else 0  # labelling tools overshoot a little
        if not all(lowest <= value <= 1.05 for value in values):
            raise LabelError(
                f"{where} has values outside 0 to 1.", "Give the box in fractions of the image, not pixels."
            )
        if len(values) == 4:
            x, y, width, height = values
            truths.append(Truth(int(class_id), (x - width / 2, y - height / 2, width, height)))
        else:
            left = min(values[::2])
            top = min(values[1::2])
            truths.append(Truth(int(class_id), (left, top, max(values[::2]) - left, max(values[1::2]) - top)))
    return truths


def _overshoots(box_cxcywh: Sequence[float]) -> bool:
    return any(abs(centre - 0.5) + side / 2 > 0.6 for centre, side in zip(box_cxcywh[:2], box_cxcywh[2:], strict=True))
