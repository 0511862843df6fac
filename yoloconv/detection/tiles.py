"""Cut a large picture into tiles, and join what was found in them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from yoloconv.contract.boxes import Candidates, centres, corners
from yoloconv.contract.tensors import Array
from yoloconv.darknet.layers import SizeWH

UNTILED_SHRINK = 2  # a model is trained on pictures that were shrunk about this much, so tiles gain nothing
_LEVEL_STEP = 4  # an object that the tiles of one level may cut is still large enough for the next
_GRAY = 128
_EDGE_MARGIN = 6  # in the network's pixels: a box that ends this near a tile's edge was probably cut by it
_CUT_WEIGHT = 0.5
_COARSE_FROM = 1.0
_INSIDE = 0.7
_ABSORBING_SHARE = 0.25
_SMALL_CUT = 0.8


@dataclass(frozen=True)
class Tiling:
    size_wh: SizeWH  # in the picture's pixels
    overlap: float  # as a fraction of a tile's side
    size_given: bool = False


class Tile(NamedTuple):
    """A window in the picture's pixels. It may reach past the right and the bottom."""

    left: int
    top: int
    width: int
    height: int
    overlap: float  # an object up to this long lies whole in some tile of the level
    shortest: float  # a shorter object is left to the finer level
    margin: float

    def pixels(self, image: Array, network_wh: SizeWH) -> Array:
        """At the network's size."""
        part = image[self.top : self.top + self.height, self.left : self.left + self.width]
        width = max(round(part.shape[1] * network_wh[0] / self.width), 1)
        height = max(round(part.shape[0] * network_wh[1] / self.height), 1)
        if (height, width) != part.shape[:2]:
            how = cv2.INTER_AREA if width < part.shape[1] else cv2.INTER_LINEAR
            part = cv2.resize(part, (width, height), interpolation=how).reshape(height, width, -1)
        spare = (0, network_wh[1] - height), (0, network_wh[0] - width), (0, 0)
        return np.pad(part, spare, constant_values=_GRAY) if (width, height) != network_wh else part


def shrink(image_wh: SizeWH, network_wh: SizeWH) -> float:
    return max(image_wh[0] / network_wh[0], image_wh[1] / network_wh[1])


def plan(image_wh: SizeWH, tiling: Tiling, tile_network_wh: SizeWH, network_wh: SizeWH) -> list[Tile]:
    """Levels of ever larger tiles, and last the whole picture, which is alone if tiles would not help."""
    finest, coarsest = shrink(tiling.size_wh, tile_network_wh), shrink(image_wh, network_wh)
    if coarsest <= (finest if tiling.size_given else UNTILED_SHRINK):
        return [Tile(0, 0, *image_wh, math.inf, 0, 0)]
    levels, tiles, shortest = math.ceil(math.log(coarsest / finest, _LEVEL_STEP)), list[Tile](), 0.0
    for level in range(levels):
        scale = (coarsest / finest) ** (level / levels)
        width, height = (round(side * scale) for side in tiling.size_wh)
        overlap = min(width, height) * tiling.overlap
        tiles += [
            Tile(left, top, width, height, overlap, shortest, _EDGE_MARGIN * finest * scale)
            for top in _starts(image_wh[1], height, tiling.overlap)
            for left in _starts(image_wh[0], width, tiling.overlap)
        ]
        shortest = overlap * _COARSE_FROM
    return [*tiles, Tile(0, 0, *image_wh, math.inf, shortest, 0)]


def _starts(length: int, side: int, overlap: float) -> Iterator[int]:
    spare = max(length - side, 0)
    steps = math.ceil(spare / max(side * (1 - overlap), 1))
    return (round(spare * step / max(steps, 1)) for step in range(steps + 1))


def gather(tiles: Sequence[Tile], found: Sequence[Candidates], image_wh: SizeWH) -> tuple[Candidates, Candidates]:
    """From fractions of each tile to fractions of the picture: the whole boxes, and those that a tile's edge cut."""
    parts = []
    for tile, own in zip(tiles, found, strict=True):
        start, size = np.array([tile.left, tile.top]), np.array([tile.width, tile.height])
        boxes = corners(own.boxes) * np.tile(size, 2) + np.tile(start, 2)
        inner = np.concatenate([start > 0, start + size < image_wh])
        cut = np.hstack([boxes[:, :2] < start + tile.margin, boxes[:, 2:] > start + size - tile.margin]) & inner
        sides = boxes[:, 2:] - boxes[:, :2]
        # The next tile sees all of such a box, or more of it.
        sliver = ((cut[:, :2] | cut[:, 2:]) & (sides < _SMALL_CUT * tile.overlap)).any(axis=1)
        in_picture = (centres(boxes)[:, :2] < image_wh).all(axis=1) | (start + size <= image_wh).all()
        kept = ~sliver & in_picture & (sides.max(axis=1) >= tile.shortest)
        fractions = centres(boxes) / np.tile(image_wh, 2)
        parts.append((fractions[kept], own.scores[kept], own.class_ids[kept], cut.any(axis=1)[kept]))
    *columns, is_cut = map(np.concatenate, zip(*parts, strict=True))
    return Candidates(*columns).take(~is_cut), Candidates(*columns).take(is_cut)


def absorb(whole: Candidates, cut: Candidates, agnostic: bool) -> Candidates:
    """The whole boxes, and with lower scores the cut ones that are no part of another."""
    cut = cut.take(np.argsort(-cut.scores, kind="stable"))
    joined = Candidates(*map(np.concatenate, zip(whole, cut, strict=True)))
    boxes, kept = corners(joined.boxes), np.arange(len(joined.scores)) < len(whole.scores)
    for n in range(len(whole.scores), len(kept)):
        rivals = kept & (joined.scores >= _ABSORBING_SHARE * joined.scores[n])
        others = boxes[rivals if agnostic else rivals & (joined.class_ids == joined.class_ids[n])]
        common = (np.minimum(others[:, 2:], boxes[n, 2:]) - np.maximum(others[:, :2], boxes[n, :2])).clip(0)
        kept[n] = not (common.prod(axis=1) > _INSIDE * joined.boxes[n, 2:].prod()).any()
    joined.scores[len(whole.scores) :] *= np.float32(_CUT_WEIGHT)
    return joined.take(kept)
