"""Measure how far observed rows are from the expected ones."""

from collections.abc import Sequence
from dataclasses import astuple, replace

import numpy as np

from yoloconv.boxes.matching import Tolerance, match
from yoloconv.boxes.nms import suppress
from yoloconv.boxes.thresholds import Thresholds
from yoloconv.choices import IOU_THRESHOLD
from yoloconv.commands.verify.observed import whole_image_row
from yoloconv.commands.verify.references import OVERFLOW, Expected
from yoloconv.commands.verify.result import Agreement
from yoloconv.contract.decoding import score_rows
from yoloconv.contract.description import Description
from yoloconv.contract.predictions import Rows, ScoreForm
from yoloconv.errors import ModelError
from yoloconv.reference.heads import to_corners
from yoloconv.tensors import Array

CONFIDENT = 0.3
_STILL_THERE = 0.15  # a confident detection may sink to this score before it counts as lost


def aligned(observed: Sequence[Rows], expected: Expected, description: Description) -> tuple[list[Rows], Array]:
    """Both sides with the same rows and the same meaning in each column."""
    wanted = whole_image_row(expected.values, description) if expected.values.ndim == 1 else expected.values
    shape = (expected.row_count or len(wanted), wanted.shape[1])

    wanted = _in_form(wanted, expected.multiplied, observed[0].scores, description)

    def adapt(output: Rows) -> Rows:
        rows = output.values
        if rows.shape != shape:
            raise ModelError(
                f"the model gives an output of shape {list(rows.shape)} for each image, and the reference "
                f"{list(shape)}.",
                "Check that they have the same cfg, input size and classes.",
            )
        rows = rows if expected.row_index is None else rows[expected.row_index]
        classes = rows[:, 5:]
        if expected.multiplied and output.scores == "separate":
            classes = classes * rows[:, 4:5]
        if output.scores == "best":  # the others are known only to be no better, which also lets a tie go either way
            chosen = classes.argmax(axis=1, keepdims=True) == np.arange(classes.shape[1])
            classes = np.where(chosen, classes, np.minimum(wanted[:, 5:], classes.max(axis=1, keepdims=True)))
        if expected.suppressed:
            classes = np.where(wanted[:, 5:] != 0, classes, 0)
        return replace(output, values=np.hstack([rows[:, :5], classes]))

    return list(map(adapt, observed)), wanted


def _in_form(rows: Array, is_multiplied: bool, form: ScoreForm, description: Description) -> Array:
    if form == "separate":
        return rows
    scores = rows[:, 5:] if is_multiplied else rows[:, 5:] * rows[:, 4:5]
    objectness = rows[:, 4:5] if form == "multiplied" else np.ones_like(scores[:, :1])
    # YOLOv1 can give negative sizes, which enter a suppression op as 0.
    sizes = rows[:, 2:4].clip(min=0) if description.outputs == "nms" else rows[:, 2:4]
    return np.hstack([rows[:, :2], sizes, objectness, scores.clip(min=0) if form == "best" else scores])


def row_errors(observed: Sequence[Rows], wanted: Array) -> tuple[Array, Array]:
    """The worst score error and box error of each row. A NaN stays a NaN, unless the reference overflows there."""
    scores = []
    boxes = []
    with np.errstate(all="ignore"):
        for output in observed:
            scores.append(_worst(np.abs(output.values[:, 4:] - wanted[:, 4:]), wanted[:, 4:]))
            error = _box_error(output.centred, wanted)
            if output.box == "corners":
                # A corner near 0 is the difference of two large numbers, and so is the centre of a huge
                # box. Either form then loses its digits, but a wrong box is wrong in both.
                error = np.fmin(error, _box_error(output.values, to_corners(wanted[:, :4])))
            boxes.append(error)
    return np.max(scores, axis=0), np.max(boxes, axis=0)


def _box_error(rows: Array, wanted: Array) -> Array:
    return _worst(np.abs(rows[:, :4] - wanted[:, :4]) / (1 + np.abs(wanted[:, :4])), wanted[:, :4])


def _worst(errors: Array, wanted: Array) -> Array:
    return np.asarray(np.where(np.abs(wanted) < OVERFLOW, errors, 0).max(axis=1))


def overflowing(wanted: Array) -> Array:
    """Which rows of the reference hold NaN or infinity."""
    return np.asarray(~(np.abs(wanted) < OVERFLOW).all(axis=1))


def add_agreement(total: Agreement, rows: Array, wanted: Array, description: Description) -> Agreement:
    counts = (*_matches(wanted, rows, description), *_matches(rows, wanted, description))
    return Agreement(*(sum(pair) for pair in zip(astuple(total), counts, strict=True)))


def _matches(rows: Array, other_rows: Array, description: Description) -> tuple[int, int]:
    """The confident detections in `rows`, and how many have a like box of their class in `other_rows`."""
    confident = suppress(score_rows(rows, CONFIDENT, description.heads), IOU_THRESHOLD)
    others = score_rows(other_rows, _STILL_THERE, description.heads)
    matching = match(confident, others, Tolerance(score=0, pixels=0), Thresholds())
    return len(confident.scores), len(matching.same) + len(matching.changed)
