"""Tell from a model's detections how it takes its pixels: in which range, or in which order of channels."""

from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import islice
from typing import TypeVar

import numpy as np

from yoloconv.anchors.slots import LEAST_SCORE, is_noise
from yoloconv.boxes.geometry import Candidates, iou
from yoloconv.boxes.nms import suppress
from yoloconv.choices import IOU_THRESHOLD
from yoloconv.tensors import Array

_Feeding = TypeVar("_Feeding")
_MOST_IMAGES = 32
_CLEAR_SHARE = 0.67  # of the best confidence
_BLIND_SHARE = 0.1
_LEAST_T = 3
_FOUND_AGAIN = 0.15  # a score
_DIMMED = 0.7
_CROWD = 100  # boxes. A file that gives only its objects is sure of all of them.
_ENOUGH = 3  # the sum of the scores of some objects
_ENOUGH_AT_LAST = 1  # when there are no more images
_IMAGES_WITH_OBJECTS = 3  # in a single one, a wrong range may be sure of boxes where the right one sees none
_IMAGES_FOR_ORDER = 8
Finder = Callable[[Array], Candidates]  # every box in an image of the input's size, with its best class
_FOLLOWED = 20  # boxes of each image
_SURE = 0.3
_CERTAIN = 0.999


def range_shown(
    finders: Mapping[_Feeding, Finder],
    images: Iterable[Array],
    fair: Collection[_Feeding],
    likely: _Feeding | None = None,
) -> _Feeding | None:
    """The key of the one finder that has the right range, if the images tell.

    With too small a range it sees only black. With too large a one it may be sure of boxes, but only a real object
    is found again in a darker mirror image. Among the others, the right one is the surest of those objects. But
    more contrast can make a model surer too, so a narrow lead counts only for the keys in `fair`.
    The `likely` key needs no lead, as long as it is not far behind. One image cannot overrule it.
    """
    tallies = {key: _Tally() for key in finders}
    for image in islice(images, _MOST_IMAGES):
        for key, tally in tallies.items():
            tally.add(finders[key], image)
        leader = max(tallies.values(), key=lambda tally: tally.confidence)
        if leader.is_ample:
            blind = _BLIND_SHARE * leader.confidence
            tallies = {key: tally for key, tally in tallies.items() if tally.confidence > blind}
            if (winner := _winner(tallies, fair, likely)) is not None:
                return winner
    winner = _winner({key: tally for key, tally in tallies.items() if tally.confidence}, fair, likely)
    if winner is None or winner == likely or tallies[winner].is_ample:
        return winner
    if likely is None and tallies[winner].confidence >= _ENOUGH_AT_LAST:
        return winner
    return None


def order_shown(finders: Mapping[_Feeding, Finder], images: Iterable[Array]) -> _Feeding | None:
    """The key of the one of two finders that has the right order of channels, if the images tell.

    A model sees most of its objects in either order, so only a steady lead counts.
    """
    tallies = {key: _Tally() for key in finders}
    for count, image in enumerate(islice(images, _MOST_IMAGES), 1):
        for key, tally in tallies.items():
            tally.add(finders[key], image)
        behind, ahead = sorted(tallies, key=lambda key: tallies[key].confidence)
        if count >= _IMAGES_FOR_ORDER and tallies[ahead].is_ample and tallies[ahead].leads(tallies[behind]):
            return ahead
    return None


def _winner(
    tallies: Mapping[_Feeding, "_Tally"], fair: Collection[_Feeding], likely: _Feeding | None
) -> _Feeding | None:
    if not tallies:
        return None
    key, leader = max(tallies.items(), key=lambda pair: pair[1].confidence)
    if likely is not None and likely in tallies and not leader.is_far_ahead_of(tallies[likely]):
        return likely
    rivals = [tally for tally in tallies.values() if tally is not leader]
    if all(leader.leads(rival) and (key in fair or leader.is_far_ahead_of(rival)) for rival in rivals):
        return key
    return None


def offsets_fractions(kernel_sums: Array, biases: Array) -> bool:
    """Whether a first convolution's biases cancel a mean input of 0.2 to 0.7, as pixels from 0 to 1 have."""
    return bool(0.2 * (kernel_sums @ kernel_sums) < -(kernel_sums @ biases) < 0.7 * (kernel_sums @ kernel_sums))


def finds_objects(find: Finder, images: Iterable[Array]) -> bool:
    tally = _Tally()
    for image in images:
        tally.add(find, image)
        if tally.confidence:
            return True
    return False


class _Tally:
    """The objects that one finder has found again."""

    def __init__(self) -> None:
        self._by_image: list[float] = []  # the sum of their scores
        self._surplus = 0  # of those over the ones that it lost

    def add(self, find: Finder, image: Array) -> None:
        with np.errstate(all="ignore"):
            scores = _found_again(find, image)
        self._by_image.append(float(scores.sum()))
        self._surplus += 2 * int(np.count_nonzero(scores)) - len(scores)

    @property
    def confidence(self) -> float:
        return sum(self._by_image) if self._surplus >= 0 else 0

    @property
    def is_ample(self) -> bool:
        return self.confidence >= _ENOUGH and int(np.count_nonzero(self._by_image)) >= _IMAGES_WITH_OBJECTS

    def is_far_ahead_of(self, other: "_Tally") -> bool:
        return other.confidence < _CLEAR_SHARE * self.confidence

    def leads(self, other: "_Tally") -> bool:
        """By a paired t-test over the images."""
        leads = np.subtract(self._by_image, other._by_image)
        return len(leads) >= 4 and bool(leads.mean() > _LEAST_T * leads.std(ddof=1) / np.sqrt(len(leads)))


def _found_again(find: Finder, image: Array) -> Array:
    """The score of each of the best objects, or 0 if it is absurd or a darker mirror image loses it."""
    every_box = find(image)
    found = sure_objects(every_box)
    sure = int((every_box.scores > LEAST_SCORE).sum())
    if not len(found.scores) or (sure > _CROWD and is_noise(sure, len(every_box.scores))):
        return np.zeros(0)
    mirror_image = (image[:, ::-1] * _DIMMED).astype(image.dtype)
    others = best_boxes(find(mirror_image), 100)
    others = others.take(others.scores > _FOUND_AGAIN)
    others.boxes_cxcywh[:, 0] = image.shape[1] - others.boxes_cxcywh[:, 0]
    overlaps = iou(found.boxes_xyxy[:, None], others.boxes_xyxy)
    overlaps[found.class_ids[:, None] != others.class_ids] = 0
    is_sane = ((found.boxes_cxcywh[:, 2:] > 4) & (found.boxes_cxcywh[:, 2:] < 4 * max(image.shape))).all(axis=1)
    is_lost = ~(overlaps > 0.5).any(axis=1)
    if np.count_nonzero(is_lost & (found.scores > _CERTAIN)) > 1:  # it is saturated, and finds the rest again by chance
        return np.zeros_like(found.scores)
    return np.where(~is_lost & is_sane & (found.scores < 1), found.scores, 0)


def best_boxes(found: Candidates, count: int = _FOLLOWED) -> Candidates:
    return found.take(np.argsort(-found.scores, kind="stable")[:count])


def sure_objects(found: Candidates) -> Candidates:
    found = best_boxes(found, 100)
    return best_boxes(suppress(found.take(found.scores > _SURE), IOU_THRESHOLD, agnostic=True), 10)
