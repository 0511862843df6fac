"""The sets of anchors that many models were trained with."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from yoloconv.contract.recipe import Masks, Pairs, Recipe, numbered_anchors
from yoloconv.darknet.layers import Decoding
from yoloconv.tensors import Array

_IN_PIXELS = {
    "yolov3-tiny's": "10,14 23,27 37,58 81,82 135,169 344,319",
    "yolo-fastest's": "12,18 37,49 52,132 115,73 119,199 242,238",
    "yolov3's": "10,13 16,30 33,23 30,61 62,45 59,119 116,90 156,198 373,326",
    "yolov4's": "12,16 19,36 40,28 36,75 76,55 72,146 142,110 192,243 459,401",
}
_IN_CELLS = {
    "yolov2's": "0.57273,0.677385 1.87446,2.06253 3.33843,5.47434 7.88282,3.52778 9.77052,9.16828",
    "yolov2-voc's": "1.3221,1.73145 3.19275,4.00944 5.05587,8.09892 9.47112,4.84053 11.2364,10.0071",
    "yolov2-tiny-voc's": "1.08,1.19 3.42,4.41 6.63,11.38 9.42,5.11 16.62,10.52",
}
_FINE_MASKS = ((0, 1, 2), (1, 2, 3))  # of a model with two heads, beside 3,4,5


class AnchorSet(NamedTuple):
    name: str  # empty, unless it is a well-known set
    anchors: Pairs
    masks: Masks

    @property
    def by_slot(self) -> Array:
        return np.array([self.anchors[number] for mask in self.masks for number in mask], float)


def candidate_sets(recipe: Recipe, heads: Sequence[Decoding]) -> Iterator[AnchorSet]:
    """The recipe's own, and then the well-known ones that suit these heads."""
    assert recipe.anchors
    assert recipe.masks
    sets = [AnchorSet("", recipe.anchors.value, recipe.masks.value)]
    in_order, masks = numbered_anchors(heads)
    is_in_cells = bool(recipe.decoding and recipe.decoding.value[0].kind == "region")
    for name, text in (_IN_CELLS if is_in_cells else _IN_PIXELS).items():
        pairs = [pair.split(",") for pair in text.split()]
        if len(pairs) == len(in_order):
            sets.append(AnchorSet(name, tuple((float(width), float(height)) for width, height in pairs), masks))
    for each in sets:
        yield each
        if len(each.masks) == 2 and min(each.masks) in _FINE_MASKS and max(each.masks) == (3, 4, 5):
            (other,) = set(_FINE_MASKS) - {min(each.masks)}
            swapped = tuple(mask if mask == (3, 4, 5) else other for mask in each.masks)
            name = each.name and f"{each.name}, with the mask {','.join(map(str, other))}"
            yield AnchorSet(name, each.anchors, swapped)
