"""Measure how far observed rows are from the expected ones."""

from dataclasses import astuple

import numpy as np

from yoloconv.detection.outputs import from_corners, whole_image_row
from yoloconv.detection.suppression import Candidates, corners, iou, score_rows, suppress
from yoloconv.errors import ModelError
from yoloconv.graph.description import Description
from yoloconv.graph.ops import Array
from yoloconv.reference.heads import to_corners
from yoloconv.verification.observed import Observed
from yoloconv.verification.references import Expected
from yoloconv.verification.report import Agreement

CONFIDENT = 0.3
_STILL_THERE = 0.15  # a confident detection may sink to this score before it counts as lost


def aligned(observed: Observed, expected: Expected, description: Description) -> tuple[Observed, Array]:
    """Both sides with the same rows and the same meaning in each column."""
    wanted = whole_image_row(expected.values, description) if expected.values.ndim == 1 else expected.values
    shape = (expected.row_count or len(wanted), wanted.shape[1])

    def adapt(rows: Array | None) -> Array | None:
        if rows is None:
            return None
        if rows.shape != shape:
            raise ModelError(
                f"the model gives an output of shape {list(rows.shape)} for each image, and the reference "
                f"{list(shape)}. Do they have the same cfg, input size and classes?"
            )
        rows = rows if expected.row_index is None else rows[expected.row_index]
        if expected.multiplied and not observed.multiplied:
            rows = np.hstack([rows[:, :5], rows[:, 5:] * rows[:, 4:5]])
        if expected.suppressed:
            rows = np.hstack([rows[:, :5], rows[:, 5:] * (wanted[:, 5:] != 0)])
        return rows

    adapted = Observed(adapt(observed.rows), adapt(observed.corner_rows))
    if observed.multiplied:
        scores = wanted[:, 5:] if expected.multiplied else wanted[:, 5:] * wanted[:, 4:5]
        # The suppression op takes sizes as logarithms, so YOLOv1's negative ones become 0.
        wanted = np.hstack([wanted[:, :2], wanted[:, 2:4].clip(min=0), np.ones_like(scores[:, :1]), scores])
    return adapted, wanted


def row_errors(observed: Observed, wanted: Array) -> tuple[Array, Array]:
    """The worst score error and box error of each row. A NaN stays a NaN."""
    scores, boxes = [], []
    with np.errstate(all="ignore"):
        if observed.rows is not None:
            scores.append(np.abs(observed.rows[:, 4:] - wanted[:, 4:]).max(axis=1))
            boxes.append(_box_error(observed.rows, wanted))
        if (rows := observed.corner_rows) is not None:
            scores.append(np.abs(rows[:, 4:] - wanted[:, 4:]).max(axis=1))
            # A corner near 0 is the difference of two large numbers, and so is the centre of a huge
            # box. Either form then loses its digits, but a wrong box is wrong in both.
            boxes.append(
                np.minimum(_box_error(rows, to_corners(wanted[:, :4])), _box_error(from_corners(rows[:, :4]), wanted))
            )
    return np.max(scores, axis=0), np.max(boxes, axis=0)


def _box_error(rows: Array, wanted: Array) -> Array:
    return np.asarray((np.abs(rows[:, :4] - wanted[:, :4]) / (1 + np.abs(wanted[:, :4]))).max(axis=1))


def add_agreement(total: Agreement, rows: Array, wanted: Array, description: Description) -> Agreement:
    counts = (*_matches(wanted, rows, description), *_matches(rows, wanted, description))
    return Agreement(*(sum(pair) for pair in zip(astuple(total), counts, strict=True)))


def _matches(rows: Array, other_rows: Array, description: Description) -> tuple[int, int]:
    """The confident detections in `rows`, and how many have a like box of their class in `other_rows`."""
    confident: Candidates = suppress(score_rows(rows, CONFIDENT, description), 0.45)
    others = score_rows(other_rows, _STILL_THERE, description)
    found = sum(
        bool((iou(corners(box), corners(others.boxes[others.class_ids == class_id])) > 0.5).any())
        for box, _, class_id in zip(*confident, strict=True)
    )
    return len(confident.scores), found
