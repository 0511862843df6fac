"""Tell readings of a graph's outputs apart: under the right one, the boxes move with the picture."""

from collections.abc import Callable, Sequence

import numpy as np

from yoloconv.choices import IOU_THRESHOLD
from yoloconv.contract.boxes import Candidates, corners
from yoloconv.contract.scoring import suppress
from yoloconv.contract.tensors import Array

Finder = Callable[[Array], Candidates]  # every box in an image of the input's size, with its best class

_FOLLOWED = 20  # boxes of each picture
_SURE = 0.3


def best_boxes(found: Candidates, count: int = _FOLLOWED) -> Candidates:
    return found.take(np.argsort(-found.scores, kind="stable")[:count])


def sure_objects(found: Candidates) -> Candidates:
    found = best_boxes(found, 100)
    return best_boxes(suppress(found.take(found.scores > _SURE), IOU_THRESHOLD, agnostic=True), 10)


def followers(find: Finder, images: Sequence[Array], pixels: int) -> int:
    """How many boxes move right by whole cells, as the picture does. Misread ones move down, grow or stay."""
    count = 0
    for image in sorted(images, key=lambda image: -np.nan_to_num(find(image).scores).max(initial=0))[:4]:
        after = find(np.roll(image, pixels, axis=1))
        for box, score, class_id in zip(*best_boxes(find(image)), strict=True):
            errors = np.abs(corners(after.boxes) - corners(box) - np.array([pixels, 0, pixels, 0])).max(axis=1)
            is_alike = (after.class_ids == class_id) & (np.abs(after.scores - score) < 0.2 * score)
            count += (is_alike & (errors < 0.15 * pixels)).any()
    return count
