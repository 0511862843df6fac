"""Tell a mistake from rounding, in a model of reduced precision.

Rounding moves single rows a long way, but has no direction. So over many rows, boxes must be neither
shifted nor scaled, scores must not lean one way, and each class must follow its own reference best.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from yoloconv.contract.description import Description
from yoloconv.darknet.layers import Decoding
from yoloconv.tensors import Array

# For int8, at over twice the worst that eight trained models showed. fp16 gets a tenth of each.
_SHIFT_CELLS = 0.1
_SCATTER_CELLS = 0.08
_LOG_SCALE = 0.1
_LOG_SCATTER = 0.15
_LEAN_LOGITS = 1.5
_ONE_CLASS_LEAN_LOGITS = 5.0
_SCATTER_LOGITS = 1.25
_CLASS_GAP_LOGITS = 0.3  # closer than this, two classes cannot be told apart
_FEWEST_ROWS = 8
_ROWS_PER_IMAGE = 400
_MOST_IMAGES = 64  # for each anchor


class Drift:
    """Collects rows from image after image, as cells, log sizes and logits."""

    def __init__(self, description: Description) -> None:
        self._description = description
        self._images = 0
        self._slack = 1.0 if description.precision == "int8" else 0.1
        self._pairs: dict[tuple[int, int], list[Array]] = defaultdict(list)  # by head and anchor

    def add(self, rows: Array, wanted: Array, row_index: Array | None) -> None:
        self._images += 1
        if self._images > _MOST_IMAGES:
            return
        index = np.arange(len(rows)) if row_index is None else row_index
        start = 0
        usable = np.isfinite(rows).all(axis=1) & np.isfinite(wanted).all(axis=1)
        for number, head in enumerate(self._description.heads or [None]):
            count, slots = (head.rows, head.boxes_per_cell) if head else (len(rows), 1)
            for slot in range(slots):
                chosen = usable & (start <= index) & (index < start + count) & ((index - start) % slots == slot)
                # A flat part of an image repeats one rounding error, which would look like a direction.
                distinct = np.sort(np.unique(wanted[chosen, 2:], axis=0, return_index=True)[1])
                kept = np.flatnonzero(chosen)[distinct[:: len(distinct) // _ROWS_PER_IMAGE + 1]]
                self._pairs[number, slot].append(np.stack([self._features(x[kept], head) for x in (rows, wanted)]))
            start += count

    @property
    def has_evidence(self) -> bool:
        return any(True for _ in self._groups())

    def faults(self) -> Iterator[str]:
        by_head = defaultdict(list)
        for (head, slot), pair in self._groups():
            by_head[head].append(pair)
            yield from self._box_faults(pair[0, :, :4] - pair[1, :, :4], f"anchor {slot} of head {head}")
        for head, pairs in by_head.items():
            ours, theirs = np.concatenate(pairs, axis=1)[..., 4:].astype(np.float64)
            yield from self._score_faults(ours, theirs, f" in head {head}" if self._description.heads else "")

    def _groups(self) -> Iterator[tuple[tuple[int, int], Array]]:
        for key, parts in self._pairs.items():
            pair = np.concatenate(parts, axis=1)
            if pair.shape[1] >= (_FEWEST_ROWS if self._description.heads else 1):
                yield key, pair

    def _features(self, rows: Array, head: Decoding | None) -> Array:
        if head is None:
            return np.hstack([np.zeros_like(rows[:, :4]), _logits(rows[:, 4:], 1e-9)])
        input_wh = np.array([self._description.width, self._description.height], np.float32)
        cells = rows[:, :2] / input_wh * np.array(head.grid_hw[::-1], np.float32)
        if head.kind == "detection":  # its sizes and scores are plain outputs, which can be 0 or less
            return np.hstack([cells, rows[:, 2:4] / input_wh, 4 * rows[:, 4:]])
        # The floors are where int8 stops telling values apart: a logit of -10, or a few steps of a logistic.
        scores = _logits(rows[:, 4:], 1 / 64 if head.new_coords else 1e-4)
        if head.kind == "region" and not head.softmax:
            scores[:, 1:] = rows[:, 5:]
        return np.hstack([cells, np.log(np.maximum(rows[:, 2:4], 1e-3)), scores])

    def _box_faults(self, errors: Array, where: str) -> Iterator[str]:
        lean = np.median(errors, axis=0)
        scatter = np.median(np.abs(errors), axis=0)
        slack = self._slack * max(1, (64 / len(errors)) ** 0.5)  # the median of a few rows wanders
        for axis in range(2):
            if abs(lean[2 + axis]) > _LOG_SCALE * slack:
                factor = np.exp(lean[2 + axis])
                side = ("wide", "high")[axis]
                yield f"The boxes of {where} are {factor:.2f} times as {side} as the reference's."
            if abs(lean[axis]) > _SHIFT_CELLS * slack:
                yield f"The boxes of {where} are shifted by {lean[axis]:+.2f} cells in {'xy'[axis]}."
        cells = scatter[:2].max()
        log_size = scatter[2:].max()
        if cells > _SCATTER_CELLS * slack or log_size > _LOG_SCATTER * slack:
            yield f"The boxes of {where} are typically off by {cells:.2f} cells and {np.expm1(log_size):.0%} in size."

    def _score_faults(self, ours: Array, theirs: Array, where: str) -> Iterator[str]:
        labels = ["objectness", *(f"class {number} ({name})" for number, name in enumerate(self._description.names))]
        squares = (ours**2).mean(axis=0)[:, None] + (theirs**2).mean(axis=0) - 2 * ours.T @ theirs / len(ours)
        distances = np.sqrt(squares.clip(min=0))  # from each of our columns to each of the reference's
        own = distances.diagonal()
        closest = distances.argmin(axis=1)
        astray = (
            (len(ours) >= _FEWEST_ROWS) & (own > 2 * distances.min(axis=1)) & (own > _CLASS_GAP_LOGITS * self._slack)
        )
        swapped = np.flatnonzero(astray & astray[closest])
        if len(swapped):
            column = swapped[0]
            yield f"The model's {labels[column]} follows the reference's {labels[closest[column]]}{where}."
        lean = np.median(ours - theirs, axis=0)
        limits = np.array([_LEAN_LOGITS, *[_ONE_CLASS_LEAN_LOGITS] * (len(lean) - 1)]) * self._slack
        shifted = np.flatnonzero(np.abs(lean) > limits)
        if len(shifted):
            column = shifted[0]
            yield f"The model's {labels[column]} is shifted by {lean[column]:+.1f} logits{where}."
        scatter = np.sqrt((own**2).mean())
        if scatter > _SCATTER_LOGITS * self._slack:
            yield f"The scores{where} are typically {scatter:.1f} logits off."


def _logits(probabilities: Array, floor: float) -> Array:
    clipped = probabilities.clip(floor, 1 - max(floor, 5e-3))
    return np.asarray(np.log(clipped / (1 - clipped)))
