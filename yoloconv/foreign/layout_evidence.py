"""Rule out the output layouts that contradict the values in a table of outputs."""

from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np

from yoloconv.boxes.geometry import centres
from yoloconv.contract.decoding import is_bounded_by_objectness
from yoloconv.foreign.output_layouts import ANCHOR_FREE, RAW, OutputLayout, cells_of
from yoloconv.foreign.output_tables import ModelHints, Table
from yoloconv.tensors import Array

_SLACK = 1e-3  # half precision and int8 can step just outside a range
_MOST_ASTRAY = 0.02
_ENOUGH_ROWS = 8
_MOST_KEPT = 300  # of an image. More rows than this are mostly background, as in a whole table.


def _within(values: Array, low: float = 0, high: float = 1) -> bool:
    return not ((values < low - _SLACK) | (values > high + _SLACK)).any()


class Evidence:
    """What a table's rows on some images show about its output layout."""

    def __init__(self, table: Table, samples: Sequence[Array], hints: ModelHints) -> None:
        self._table = table
        self._samples = samples
        self._hints = hints
        self._all = np.vstack(samples)
        self._placed = cache(self._is_placed)
        self._is_plain = all(map(is_bounded_by_objectness, table.heads))

    def shapes_allow(self, output_layout: OutputLayout) -> bool:
        width = int(self._all.shape[1])
        heads = self._table.heads
        classes = self._hints.classes
        if (output_layout.size != "decoded" or output_layout.units == "cells") and not heads:
            return False
        if output_layout == ANCHOR_FREE and (self._hints.heads or self._hints.anchors or heads[0].boxes_per_cell > 1):
            return False
        if output_layout.needs_anchors:
            has_stages = all(head.kind in ("yolo", "region") for head in heads)
            adapters = (heads[0].kind == "detection" and width == heads[0].input_channels) or width == heads[0].entries
            can_squash = not self._hints.heads or all(head.new_coords for head in heads)
            return (
                adapters
                and classes in (None, heads[0].classes)
                and (output_layout == RAW or has_stages)
                and (can_squash or output_layout.size != "squashed")
            )
        if output_layout.scores == "best":
            return width == 6
        count = output_layout.classes(width) or 0
        return not self._table.has_class_ids and count > 0 and classes in (None, count)

    def allows(self, output_layout: OutputLayout) -> bool:
        """Whether no value contradicts this output layout."""
        return (
            self.shapes_allow(output_layout) and self._scores_allow(output_layout) and self._boxes_allow(output_layout)
        )

    def suggests(self, output_layout: OutputLayout) -> bool:
        """Whether the values also look as this output layout's would. Only the weights can overrule this."""
        if self._table.heads and self._table.heads[0].kind == "detection" and output_layout == RAW:
            return True
        x = self._all
        if output_layout.centre in ("logit", "scaled") and _within(x[:, :2]):
            return False
        if output_layout.centre in ("logit", "shift") and not (self._hints.heads or self._are_centres_balanced):
            return False
        if output_layout == ANCHOR_FREE and _within(x[:, 2:4]):
            return False
        if (
            output_layout.size == "logit"
            and (output_layout.centre == "decoded" or self._may_be_new_coords)
            and _within(x[:, 2:4], 0, np.inf if output_layout.centre == "decoded" else 1)
        ):
            return False
        if output_layout.scores == "logits":
            return bool(self._table.heads) and not (self._are_probabilities or self._has_class_ids)
        return output_layout.scores == "best" or (not self._has_class_ids and self._suggests_scores(output_layout))

    @property
    def _may_be_new_coords(self) -> bool:
        return not self._hints.heads or any(head.new_coords for head in self._hints.heads)

    @cached_property
    def _are_centres_balanced(self) -> bool:
        """Whether each anchor's centre logits average near 0. With a wrong anchor count, some are scores."""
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

    def _scores_allow(self, output_layout: OutputLayout) -> bool:
        if output_layout.scores in ("logits", "best"):
            return output_layout.scores == "logits" or self._has_class_ids
        return not self._is_plain or (
            self._are_probabilities and (output_layout.scores != "multiplied" or self._is_multiplied)
        )

    def _suggests_scores(self, output_layout: OutputLayout) -> bool:
        x = self._all
        is_whole = self._table.is_whole or len(self._all) > _MOST_KEPT * len(self._samples)
        if x.shape[1] == 5 or not len(x):
            return True
        first = np.nanmedian(x[:, 4])
        others = np.nanmedian(self._best_class)
        # One class that leads in a few rows would look like an objectness, but the others would then be tiny.
        is_multiplied = self._is_multiplied and (is_whole or bool(self._hints.classes) or others > 0.2 * first)
        if output_layout.scores == "multiplied":
            return is_multiplied
        if is_multiplied and len(x) >= _ENOUGH_ROWS and not (self._hints.classes and output_layout.scores == "final"):
            return False
        if self._hints.classes:
            return True
        if output_layout.scores == "final":  # an objectness is low where the classes are not
            beside_leads = self._best_class[x[:, 4] > 0.25]  # and where it is high, so is a class
            are_lively = others > 0.02 or (beside_leads > 0.25).sum() > len(beside_leads) / 2
            return not (is_whole and first < 0.1 * others and are_lively)
        # Where there is an object, some class is likely. And no filter keeps a box without objectness.
        return bool(others > 0.02) and (is_whole or np.nanmin(x[:, 4]) > 0.1 * np.nanmin(x[:, 4:].max(axis=1)))

    def _boxes_allow(self, output_layout: OutputLayout) -> bool:
        x = self._all
        if output_layout.size == "squashed" and not _within(x[:, 2:4]):
            return False
        if output_layout.centre != "decoded":
            return output_layout.centre in ("logit", "shift") or _within(
                x[:, :2], *((0, 1) if output_layout.centre == "offset" else (-0.5, 1.5))
            )
        return self._placed(
            OutputLayout(
                "decoded", output_layout.size, "final", output_layout.units, output_layout.box, output_layout.y_first
            )
        )

    def _is_placed(self, output_layout: OutputLayout) -> bool:
        """A decoded centre lies in or near its cell, or at least in the image, and a size is not negative."""
        heads = self._table.heads
        shape = self._hints.input_shape
        size_wh = np.array([shape.width, shape.height])
        unit_wh = np.tile(output_layout.unit_wh(heads, shape), 2)
        boxes = (
            np.stack([x[:, :4] for x in self._samples]) if heads else self._all[self._all[:, 4:].max(axis=1) > 0, :4]
        )
        with np.errstate(all="ignore"):
            boxes = (boxes[..., [1, 0, 3, 2]] if output_layout.y_first else boxes) * unit_wh
            usable = (np.abs(boxes) < 1e4 * size_wh.max()).all(axis=-1)
            is_clipped = ((boxes == 0) | np.isclose(boxes, np.tile(size_wh, 2), 0, 1) & (boxes % 1 == 0)).any(axis=-1)
            boxes = centres(boxes) if output_layout.box == "corners" else boxes
        if not usable.any() or (
            output_layout.size == "decoded" and self._is_plain and (boxes[usable][:, 2:] < -1e-2).any()
        ):
            return False
        if not heads:
            inside = (np.abs(boxes[usable][:, :2] / size_wh - 0.5) < 0.65).all(axis=1)
            return bool(inside.mean() >= 1 - _MOST_ASTRAY and np.median(boxes[usable][:, :2].max(axis=1)) > 2)
        cells_xy, cell_wh = cells_of(heads, shape)
        usable &= ~is_clipped | (output_layout.box == "centres")
        offsets = (boxes[..., :2] / cell_wh - cells_xy - 0.5)[usable]
        cells = np.broadcast_to(cells_xy, (*usable.shape, 2))[usable]
        if len(offsets) < 2 or (np.abs(offsets) > (1.1 if self._is_plain else 3)).any(axis=1).mean() > _MOST_ASTRAY:
            return False
        # On a small grid much is near its cell by chance, but then the offsets follow the cells.
        spread = cells - cells.mean(axis=0)
        return bool((np.abs((spread * offsets).sum(axis=0)) <= 0.4 * (spread**2).sum(axis=0)).all())
