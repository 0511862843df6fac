"""Whether a graph takes its pixels from 0 to 1 or from 0 to 255."""

from collections.abc import Iterable, Mapping
from itertools import islice

import numpy as np

from yoloconv.choices import InputRange
from yoloconv.contract.boxes import corners, iou
from yoloconv.contract.tensors import Array
from yoloconv.measuring.moving import Finder, best_boxes, sure_objects
from yoloconv.measuring.subject import LEAST_SCORE, is_noise

_MOST_PICTURES = 16
_FOUND_AGAIN = 0.15  # a score
_DIMMED = 0.7
_CROWD = 100  # boxes. A file that gives only its objects is sure of all of them.
_ENOUGH = 3  # objects


def range_shown(finders: Mapping[InputRange, Finder], images: Iterable[Array]) -> InputRange | None:
    """`finders` run the model with white at each of these values.

    With too small a range it sees only black. With too large a one it may be sure of boxes, but only a real object
    is found again in a darker mirror image.
    """
    mirrored = dict.fromkeys(finders, 0)
    lost = dict.fromkeys(finders, 0)
    for image in islice(images, _MOST_PICTURES):
        for white, find in finders.items():
            with np.errstate(all="ignore"):
                is_found_again = _found_again(find, image)
            mirrored[white] += is_found_again.sum()
            lost[white] += (~is_found_again).sum()
        if any(mirrored[white] >= max(_ENOUGH, lost[white]) for white in finders):
            break
    steady = [white for white in finders if mirrored[white] >= max(1, lost[white])]
    return steady[0] if len(steady) == 1 else None


def _found_again(find: Finder, image: Array) -> Array:
    """For each of its best objects. One of an absurd size or certainty counts as lost."""
    every_box = find(image)
    found = sure_objects(every_box)
    sure = int((every_box.scores > LEAST_SCORE).sum())
    if not len(found.scores) or (sure > _CROWD and is_noise(sure, len(every_box.scores))):
        return np.zeros(0, bool)
    mirror_image = (image[:, ::-1] * _DIMMED).astype(image.dtype)
    others = best_boxes(find(mirror_image), 100)
    others = others.take(others.scores > _FOUND_AGAIN)
    others.boxes[:, 0] = image.shape[1] - others.boxes[:, 0]
    overlaps = iou(corners(found.boxes)[:, None], corners(others.boxes))
    overlaps[found.class_ids[:, None] != others.class_ids] = 0
    is_sane = ((found.boxes[:, 2:] > 4) & (found.boxes[:, 2:] < 4 * max(image.shape))).all(axis=1)
    return np.asarray((overlaps > 0.5).any(axis=1) & is_sane & (found.scores < 1))
