"""The output layouts of other tools: how far the graph decodes each column. Each is a row of `OUTPUT_LAYOUTS`."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np

from yoloconv.contract.algebra import EAGER
from yoloconv.contract.decoding import decode_heads
from yoloconv.contract.predictions import BoxForm, ScoreForm
from yoloconv.darknet.layers import Decoding, Shape
from yoloconv.tensors import Array

Centre = Literal[
    "logit",
    "offset",  # in its cell, after the logistic
    "scaled",  # the same, after scale_x_y too
    "shift",  # from its cell's corner, in cells and without a bound, as YOLOX's
    "decoded",
]
Size = Literal[
    "logit",
    "squashed",  # after the logistic of a new_coords model
    "anchor-free",  # the logarithm of the size in cells
    "decoded",
]
Scores = Literal["logits", ScoreForm]  # with "best", the columns are that score and its class
Units = Literal["pixels", "fractions", "cells"]

_SCORE_WORDS: dict[Scores, str] = {
    "separate": "objectness and class probabilities",
    "multiplied": "objectness, and scores that are multiplied by it",
    "final": "scores without objectness",
    "best": "the best score and its class",
    "logits": "logits for scores",
}


@dataclass(frozen=True)
class OutputLayout:
    centre: Centre
    size: Size
    scores: Scores
    units: Units = "pixels"
    box: BoxForm = "centres"
    y_first: bool = False

    @property
    def needs_anchors(self) -> bool:
        return self.size in ("logit", "squashed")

    def classes(self, width: int) -> int | None:
        return {"best": None, "final": width - 4}.get(self.scores, width - 5)

    def __str__(self) -> str:
        if self == RAW:
            return "raw heads"
        if self == ANCHOR_FREE:
            return f"anchor-free heads, as YOLOX's; {_SCORE_WORDS[self.scores]}"
        if not self.needs_anchors:
            box = "corners" if self.box == "corners" else "centre and size"
            order = ", y first" if self.y_first else ""
            return f"{box} in {self.units}{order}; {_SCORE_WORDS[self.scores]}"
        centres = {"offset": " and centres", "scaled": " and scaled centres"}.get(self.centre, "")
        done = "all values" if self.size == "squashed" else f"scores{centres}"
        text = f"heads with {done} after the logistic"
        if self.centre == "decoded":
            text += f", and centres in {self.units}"
        if self.scores == "multiplied":
            text += ", scores multiplied"
        return text

    def decode(self, values: Array, heads: Sequence[Decoding], input_shape: Shape) -> Array:
        """The rows with their boxes in pixels, x first, and their scores as probabilities."""
        with np.errstate(all="ignore"):
            if self.needs_anchors:
                return self._from_heads(values, heads, input_shape)
            if self == ANCHOR_FREE:
                cells_xy, cell_wh = cells_of(heads, input_shape)
                centres_xy = (cells_xy + values[:, :2]) * cell_wh
                return np.hstack([centres_xy, np.exp(values[:, 2:4]) * cell_wh, values[:, 4:]], dtype=np.float32)
            box = values[:, [1, 0, 3, 2]] if self.y_first else values[:, :4]
            scores = EAGER.unary("logistic", values[:, 4:]) if self.scores == "logits" else values[:, 4:]
            return np.hstack([box * np.tile(self.unit_wh(heads, input_shape), 2), scores])

    def unit_wh(self, heads: Sequence[Decoding], input_shape: Shape) -> Array:
        if self.units == "cells":
            return cells_of(heads, input_shape)[1]
        return np.array([[input_shape.width, input_shape.height] if self.units == "fractions" else [1, 1]], np.float32)

    def _from_heads(self, values: Array, heads: Sequence[Decoding], input_shape: Shape) -> Array:
        """Darknet's own decoding, of which the columns that the graph has decoded already are then replaced."""
        ends = np.cumsum([np.prod(head.map_hwc) for head in heads])[:-1]
        maps = [x.reshape(head.map_hwc) for x, head in zip(np.split(values.ravel(), ends), heads, strict=True)]
        if self.size == "logit":
            maps = [EAGER.unary("logistic", x) if head.new_coords else x for x, head in zip(maps, heads, strict=True)]
        rows = np.hstack(decode_heads(EAGER, maps, heads, input_shape).parts)
        if self.scores != "logits":
            rows[:, 4:] = values[:, 4:]
        if self.centre == "decoded":
            rows[:, :2] = values[:, :2] * self.unit_wh(heads, input_shape)
        elif self.centre != "logit":
            cells_xy, cell_wh = cells_of(heads, input_shape)
            scales = np.repeat([head.scale_x_y for head in heads], [head.rows for head in heads])[:, None]
            rows[:, :2] = (
                cells_xy + 0.5 + (values[:, :2] - 0.5) * (scales if self.centre == "offset" else 1)
            ) * cell_wh
        return rows


def cells_of(heads: Sequence[Decoding], input_shape: Shape) -> tuple[Array, Array]:
    """For each row: its cell's column and row, and the cell's size in pixels."""
    cells = [np.indices(head.grid_hw).reshape(2, -1).T[:, ::-1].repeat(head.boxes_per_cell, axis=0) for head in heads]
    sizes = [np.divide((input_shape.width, input_shape.height), head.grid_hw[::-1]) for head in heads]
    return np.vstack(cells), np.repeat(sizes, [head.rows for head in heads], axis=0).astype(np.float32)


RAW = OutputLayout("logit", "logit", "logits")
ANCHOR_FREE = OutputLayout("shift", "anchor-free", "separate")
_PROBABILITIES: tuple[Scores, ...] = ("separate", "multiplied")
_UNITS: tuple[Units, ...] = ("pixels", "fractions", "cells")
_BOXES: tuple[BoxForm, ...] = ("centres", "corners")
OUTPUT_LAYOUTS: tuple[OutputLayout, ...] = (
    *(OutputLayout("decoded", "decoded", *rest) for rest in product(_SCORE_WORDS, _UNITS, _BOXES, (False, True))),
    RAW,
    ANCHOR_FREE,
    *(OutputLayout("logit", "logit", scores) for scores in _PROBABILITIES),
    *(OutputLayout("offset", "logit", scores) for scores in _PROBABILITIES),
    *(OutputLayout("scaled", "logit", scores) for scores in _PROBABILITIES),
    *(OutputLayout("offset", "squashed", scores) for scores in _PROBABILITIES),
    *(OutputLayout("scaled", "squashed", scores) for scores in _PROBABILITIES),
    *(OutputLayout("decoded", "logit", scores, units) for scores in _PROBABILITIES for units in _UNITS),
)
