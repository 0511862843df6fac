"""Cut a large image into tiles, and join what was found in them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from yoloconv.boxes.geometry import Candidates, centres, corners, iou
from yoloconv.choices import LARGE_TILE_OVERLAP, TILE_OVERLAP
from yoloconv.models.model import Model
from yoloconv.options.values import SizeWH
from yoloconv.tensors import Array

UNTILED_SHRINK = 2  # a model is trained on images that were shrunk about this much, so tiles gain nothing
_LEVEL_STEP = 2  # at most, so that an object too large for one level is still seen well by the next
_REAL_SHARE = 0.4  # a box with less than this inside the image belongs to the mirror image that fills a tile
_EDGE_MARGIN = 12  # in the network's pixels: a box that ends this near a tile's edge was probably cut by it
_LARGE = 0.75  # of the size that a network was trained at: a longer box may be a part of something that it cannot span
_PART_AREA = (0.1, 0.5)  # of the whole. A part may be smaller if it is large itself.
_PART_WEIGHT = 0.35  # on the score of such a part
_SURE = 0.8  # a coarser level keeps a box that scores this much, down to half its shortest
_SLIVER = 0.8  # of the overlap: a cut box that is shorter than this lies whole in the next tile
_CUT_WEIGHT = 0.5  # on the score of a cut box that nothing absorbs
_SAME = 0.5  # the IoU above which two boxes are sightings of one object
_INSIDE = 0.7  # a cut box is part of one that covers this much of it
_ABSORBING_SHARE = 0.25  # and has at least this share of its score, so that no faint box swallows a sure one


@dataclass(frozen=True)
class Tiling:
    size_wh: SizeWH  # in the image's pixels
    overlap: float  # as a fraction of a tile's side
    size_given: bool = False


def tiling_for(model: Model, asked_wh: SizeWH | None, overlap: float | None) -> Tiling:
    tile_wh = model.larger.size_wh if model.larger else asked_wh or model.size_wh
    if overlap is None:
        is_large = model.larger and tile_wh[0] >= 2 * model.size_wh[0]
        overlap = LARGE_TILE_OVERLAP if is_large else TILE_OVERLAP
    return Tiling(tile_wh, overlap, asked_wh is not None)


class Tile(NamedTuple):
    """A window in the image's pixels. It may reach past the right and the bottom."""

    left: int
    top: int
    width: int
    height: int
    overlap: float  # an object up to this long lies whole in some tile of the level
    shortest: float  # a shorter object is left to the finer level
    longest: float  # a longer one is the coarser level's too
    margin: float

    def pixels(self, image: Array, network_wh: SizeWH) -> Array:
        """At the network's size. What lies past the image is its mirror image: a plain filling would have an edge."""
        part = image[self.top : self.top + self.height, self.left : self.left + self.width]
        width = max(round(part.shape[1] * network_wh[0] / self.width), 1)
        height = max(round(part.shape[0] * network_wh[1] / self.height), 1)
        if (height, width) != part.shape[:2]:
            how = cv2.INTER_AREA if width < part.shape[1] else cv2.INTER_LINEAR
            part = cv2.resize(part, (width, height), interpolation=how).reshape(height, width, -1)
        spare = (0, network_wh[1] - height), (0, network_wh[0] - width), (0, 0)
        return np.pad(part, spare, "symmetric") if (width, height) != network_wh else part


def shrink(image_wh: SizeWH, network_wh: SizeWH) -> float:
    return max(image_wh[0] / network_wh[0], image_wh[1] / network_wh[1])


def plan(image_wh: SizeWH, tiling: Tiling, tile_network_wh: SizeWH, network_wh: SizeWH) -> list[Tile]:
    """Levels of ever larger tiles, and last the whole image, which is alone if tiles would not help."""
    finest = shrink(tiling.size_wh, tile_network_wh)
    coarsest = shrink(image_wh, network_wh)
    if coarsest <= (finest if tiling.size_given else UNTILED_SHRINK):
        return [Tile(0, 0, *image_wh, math.inf, 0, math.inf, 0)]
    levels = math.ceil(math.log(coarsest / finest, _LEVEL_STEP))
    tiles = list[Tile]()
    shortest = 0.0
    for level in range(levels):
        scale = (coarsest / finest) ** (level / levels)
        width, height = (round(side * scale) for side in tiling.size_wh)
        overlap = min(width, height) * tiling.overlap
        longest = min(overlap, _LARGE * min(network_wh) * finest * scale)
        tiles += [
            Tile(left, top, width, height, overlap, shortest, longest, _EDGE_MARGIN * finest * scale)
            for top in _starts(image_wh[1], height, tiling.overlap)
            for left in _starts(image_wh[0], width, tiling.overlap)
        ]
        shortest = longest
    return [*tiles, Tile(0, 0, *image_wh, math.inf, shortest, math.inf, 0)]


def _starts(length: int, side: int, overlap: float) -> Iterator[int]:
    spare = max(length - side, 0)
    steps = math.ceil(spare / max(side * (1 - overlap), 1))
    return (round(spare * step / max(steps, 1)) for step in range(steps + 1))


class _TileBoxes(NamedTuple):
    """Boxes in fractions of the image, and how each stood in its tile."""

    boxes: Array
    scores: Array
    class_ids: Array
    is_cut: Array
    is_large: Array  # for its level
    level: Array  # 0 for the finest, and larger for each coarser one


def gather(tiles: Sequence[Tile], found: Sequence[Candidates], image_wh: SizeWH) -> tuple[Candidates, Candidates]:
    """From fractions of each tile to fractions of the image: the whole boxes, and those that a tile's edge cut."""
    parts = [_in_image(tile, own, image_wh) for tile, own in zip(tiles, found, strict=True)]
    tile_boxes = _TileBoxes(*map(np.concatenate, zip(*parts, strict=True)))
    scores = np.where(_are_parts(tile_boxes), tile_boxes.scores * np.float32(_PART_WEIGHT), tile_boxes.scores)
    joined = Candidates(tile_boxes.boxes, scores, tile_boxes.class_ids)
    return joined.take(~tile_boxes.is_cut), joined.take(tile_boxes.is_cut)


def _in_image(tile: Tile, found: Candidates, image_wh: SizeWH) -> _TileBoxes:
    """Less the boxes that another tile or level sees better."""
    start = np.array([tile.left, tile.top])
    size = np.array([tile.width, tile.height])
    boxes = found.boxes_xyxy * np.tile(size, 2) + np.tile(start, 2)
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    boxes[:, 2:] = np.minimum(boxes[:, 2:], np.where(start + size > image_wh, image_wh, np.inf))
    sides = boxes[:, 2:] - boxes[:, :2]
    cut_before = (boxes[:, :2] < start + tile.margin) & (start > 0)
    cut_after = (boxes[:, 2:] > start + size - tile.margin) & (start + size < image_wh)
    cut_xy = cut_before | cut_after
    length = sides.max(axis=1)
    is_sliver = (cut_xy & (sides < _SLIVER * tile.overlap)).any(axis=1)
    in_image = sides.clip(min=0).prod(axis=1) >= _REAL_SHARE * areas
    is_long_enough = length >= tile.shortest / np.where(found.scores > _SURE, 2, 1)
    fractions = centres(boxes) / np.tile(image_wh, 2)
    level = np.full(len(boxes), tile.shortest)
    tile_boxes = _TileBoxes(fractions, found.scores, found.class_ids, cut_xy.any(axis=1), length > tile.longest, level)
    return _TileBoxes(*(column[~is_sliver & in_image & is_long_enough] for column in tile_boxes))


def _are_parts(tile_boxes: _TileBoxes) -> Array:
    """Seen too close, a wing passes for a giraffe or a second bird. A coarser level has seen the whole."""
    boxes, scores, class_ids, is_cut, is_large, level = tile_boxes
    coarse = np.flatnonzero((level > 0) & ~is_cut)
    are_parts = np.zeros(len(scores), bool)
    others = corners(boxes[coarse])
    areas = boxes[coarse, 2:].prod(axis=1)
    for n in np.flatnonzero(level < level.max(initial=0)):
        share = boxes[n, 2:].prod() / np.maximum(areas, 1e-12)
        alike = is_large[n] | ((class_ids[coarse] == class_ids[n]) & (share > _PART_AREA[0]))
        wholes = alike & (level[coarse] > level[n]) & (scores[coarse] >= scores[n]) & (share < _PART_AREA[1])
        are_parts[n] = wholes.any() and _is_inside(boxes[n], others[wholes])
    return are_parts


def _is_inside(box_xywh: Array, others_xyxy: Array) -> bool:
    low, high = box_xywh[:2] - box_xywh[2:] / 2, box_xywh[:2] + box_xywh[2:] / 2
    common = (np.minimum(others_xyxy[:, 2:], high) - np.maximum(others_xyxy[:, :2], low)).clip(0)
    return bool((common.prod(axis=1) > _INSIDE * box_xywh[2:].prod()).any())


def averaged(kept: Candidates, sightings: Candidates) -> Candidates:
    """Overlapping tiles see an object several times, and the mean of their boxes fits it better than the best."""
    boxes = kept.boxes_cxcywh.copy()
    for class_id in np.unique(kept.class_ids):
        own = np.flatnonzero(kept.class_ids == class_id)
        others = sightings.take(sightings.class_ids == class_id)
        for part in np.array_split(own, len(own) * len(others.scores) // 2**18 + 1):  # bounds the memory
            overlaps = iou(corners(kept.boxes_cxcywh[part])[:, None], others.boxes_xyxy)
            weights = np.where(overlaps > _SAME, others.scores, 0)
            totals = weights.sum(axis=1, keepdims=True)
            boxes[part] = np.divide(weights @ others.boxes_cxcywh, totals, out=boxes[part], where=totals > 0)
    return kept._replace(boxes_cxcywh=boxes)


def absorb(whole: Candidates, cut: Candidates, agnostic: bool) -> Candidates:
    """The whole boxes, and with lower scores the cut ones that are no part of another."""
    cut = cut.take(np.argsort(-cut.scores, kind="stable"))
    joined = Candidates(*map(np.concatenate, zip(whole, cut, strict=True)))
    boxes = joined.boxes_xyxy
    kept = np.arange(len(joined.scores)) < len(whole.scores)
    for n in range(len(whole.scores), len(kept)):
        rivals = kept & (joined.scores >= _ABSORBING_SHARE * joined.scores[n])
        others = boxes[rivals if agnostic else rivals & (joined.class_ids == joined.class_ids[n])]
        kept[n] = not _is_inside(joined.boxes_cxcywh[n], others)
    joined.scores[len(whole.scores) :] *= np.float32(_CUT_WEIGHT)
    return joined.take(kept)
