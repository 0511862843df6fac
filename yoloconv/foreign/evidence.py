"""What the values in a table say of its ending."""

from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np

from yoloconv.contract.boxes import centres
from yoloconv.contract.decoding import is_bounded_by_objectness
from yoloconv.contract.tensors import Array
from yoloconv.foreign.endings import ANCHOR_FREE, RAW, Ending, cells_of
from yoloconv.foreign.tables import ModelHints, Table

_SLACK = 1e-3  # half precision and int8 can step just outside a range
_MOST_ASTRAY = 0.02
_ENOUGH_ROWS = 8
_MOST_KEPT = 300  # of a picture. More rows than this are mostly background, as in a whole table.


def _within(values: Array, low: float = 0, high: float = 1) -> bool:
    return not ((values < low - _SLACK) | (values > high + _SLACK)).any()


class Evidence:
    """From a table's rows on some pictures."""

    def __init__(self, table: Table, samples: Sequence[Array], hints: ModelHints) -> None:
        self._table = table
        self._samples = samples
        self._hints = hints
        self._all = np.vstack(samples)
        self._placed = cache(self._is_placed)
        self._is_plain = all(map(is_bounded_by_objectness, table.heads))

    def shapes_allow(self, ending: Ending) -> bool:
        width = int(self._all.shape[1])
        heads = self._table.heads
        classes = self._hints.classes
        if (ending.size != "decoded" or ending.units == "cells") and not heads:
            return False
        if ending == ANCHOR_FREE and (self._hints.heads or self._hints.anchors or heads[0].boxes_per_cell > 1):
            return False
        if ending.needs_anchors:
            has_stages = all(head.kind in ("yolo", "region") for head in heads)
            fits = (heads[0].kind == "detection" and width == heads[0].input_channels) or width == heads[0].entries
            can_squash = not self._hints.heads or all(head.new_coords for head in heads)
            return (
                fits
                and classes in (None, heads[0].classes)
                and (ending == RAW or has_stages)
                and (can_squash or ending.size != "squashed")
            )
        if ending.scores == "best":
            return width == 6
        count = ending.classes(width) or 0
        return not self._table.has_class_ids and count > 0 and classes in (None, count)

    def allows(self, ending: Ending) -> bool:
        """Whether no value rules it out."""
        return self.shapes_allow(ending) and self._scores_allow(ending) and self._boxes_allow(ending)

    def suggests(self, ending: Ending) -> bool:
        """Whether the values also show what this ending would show. Only the weights can overrule this."""
        if self._table.heads and self._table.heads[0].kind == "detection" and ending == RAW:
            return True
        x = self._all
        if ending.centre in ("logit", "scaled") and _within(x[:, :2]):
            return False
        if ending.centre in ("logit", "shift") and not (self._hints.heads or self._are_centres_balanced):
            return False
        if ending == ANCHOR_FREE and _within(x[:, 2:4]):
            return False
        if (
            ending.size == "logit"
            and (ending.centre == "decoded" or self._may_be_new_coords)
            and _within(x[:, 2:4], 0, np.inf if ending.centre == "decoded" else 1)
        ):
            return False
        if ending.scores == "logits":
            return bool(self._table.heads) and not (self._are_probabilities or self._has_class_ids)
        return ending.scores == "best" or (not self._has_class_ids and self._suggests_scores(ending))

    @property
    def _may_be_new_coords(self) -> bool:
        return not self._hints.heads or any(head.new_coords for head in self._hints.heads)

    @cached_property
    def _are_centres_balanced(self) -> bool:
        """For every anchor. With a wrong number of anchors, some of those columns are scores, which lie far below 0."""
        by_anchor = self._all[:, :2].reshape(-1, self._table.heads[0].boxes_per_cell, 2)
        return _within(np.median(by_anchor, axis=0), -2, 2)

    @cached_property
    def _are_probabilities(self) -> bool:
        return _within(self._all[:, 4:])

    @cached_property
    def _has_class_ids(self) -> bool:
        if self._all.shape[1] != 6:
            return False
        ids = self._all[self._all[:, 4] > 0, 5]
        return (
            _within(self._all[:, 4], -1)
            and bool((ids % 1 == 0).all())
            and _within(ids, 0, (self._hints.classes or 1000) - 1)
        )

    @cached_property
    def _best_class(self) -> Array:
        return np.asarray(self._all[:, 5:].max(axis=1, initial=-np.inf))

    @cached_property
    def _is_multiplied(self) -> bool:
        return not (self._best_class > self._all[:, 4] * (1 + _SLACK) + 1e-6).any()

    def _scores_allow(self, ending: Ending) -> bool:
        if ending.scores in ("logits", "best"):
            return ending.scores == "logits" or self._has_class_ids
        return not self._is_plain or (
            self._are_probabilities and (ending.scores != "multiplied" or self._is_multiplied)
        )

    def _suggests_scores(self, ending: Ending) -> bool:
        x = self._all
        is_whole = self._table.is_whole or len(self._all) > _MOST_KEPT * len(self._samples)
        if x.shape[1] == 5 or not len(x):
            return True
        first = np.nanmedian(x[:, 4])
        others = np.nanmedian(self._best_class)
        # One class that leads in a few rows would look like an objectness, but the others would then be tiny.
        is_multiplied = self._is_multiplied and (is_whole or bool(self._hints.classes) or others > 0.2 * first)
        if ending.scores == "multiplied":
            return is_multiplied
        if is_multiplied and len(x) >= _ENOUGH_ROWS and not (self._hints.classes and ending.scores == "final"):
            return False
        if self._hints.classes:
            return True
        if ending.scores == "final":  # an objectness is low where the classes are not
            beside_leads = self._best_class[x[:, 4] > 0.25]  # and where it is high, so is a class
            are_lively = others > 0.02 or (beside_leads > 0.25).sum() > len(beside_leads) / 2
            return not (is_whole and first < 0.1 * others and are_lively)
        # Where there is an object, some class is likely. And no filter keeps a box without objectness.
        return bool(others > 0.02) and (is_whole or np.nanmin(x[:, 4]) > 0.1 * np.nanmin(x[:, 4:].max(axis=1)))

    def _boxes_allow(self, ending: Ending) -> bool:
        x = self._all
        if ending.size == "squashed" and not _within(x[:, 2:4]):
            return False
        if ending.centre != "decoded":
            return ending.centre in ("logit", "shift") or _within(
                x[:, :2], *((0, 1) if ending.centre == "offset" else (-0.5, 1.5))
            )
        return self._placed(Ending("decoded", ending.size, "final", ending.units, ending.box, ending.y_first))

    def _is_placed(self, ending: Ending) -> bool:
        """A decoded centre lies in or near its cell, or at least in the picture, and a size is not negative."""
        heads = self._table.heads
        shape = self._hints.input_shape
        size_wh = np.array([shape.width, shape.height])
        unit_wh = np.tile(ending.unit_wh(heads, shape), 2)
        boxes = (
            np.stack([x[:, :4] for x in self._samples]) if heads else self._all[self._all[:, 4:].max(axis=1) > 0, :4]
        )
        with np.errstate(all="ignore"):
            boxes = (boxes[..., [1, 0, 3, 2]] if ending.y_first else boxes) * unit_wh
            usable = (np.abs(boxes) < 1e4 * size_wh.max()).all(axis=-1)
            is_clipped = ((boxes == 0) | np.isclose(boxes, np.tile(size_wh, 2), 0, 1) & (boxes % 1 == 0)).any(axis=-1)
            boxes = centres(boxes) if ending.box == "corners" else boxes
        if not usable.any() or (ending.size == "decoded" and self._is_plain and (boxes[usable][:, 2:] < -1e-2).any()):
            return False
        if not heads:
            inside = (np.abs(boxes[usable][:, :2] / size_wh - 0.5) < 0.65).all(axis=1)
            return bool(inside.mean() >= 1 - _MOST_ASTRAY and np.median(boxes[usable][:, :2].max(axis=1)) > 2)
        cells_xy, cell_wh = cells_of(heads, shape)
        usable &= ~is_clipped | (ending.box == "centres")
        offsets = (boxes[..., :2] / cell_wh - cells_xy - 0.5)[usable]
        cells = np.broadcast_to(cells_xy, (*usable.shape, 2))[usable]
        if len(offsets) < 2 or (np.abs(offsets) > (1.1 if self._is_plain else 3)).any(axis=1).mean() > _MOST_ASTRAY:
            return False
        # On a small grid much is near its cell by chance, but then the offsets follow the cells.
        spread = cells - cells.mean(axis=0)
        return bool((np.abs((spread * offsets).sum(axis=0)) <= 0.4 * (spread**2).sum(axis=0)).all())
