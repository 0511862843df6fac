"""Run the model under test, and read every row from its outputs."""

from collections.abc import Collection, Mapping, Sequence
from typing import assert_never

import numpy as np

from yoloconv.boxes.geometry import Candidates, corners, iou
from yoloconv.boxes.nms import suppress
from yoloconv.commands.verify.references import Expected
from yoloconv.contract.decoding import score_rows
from yoloconv.contract.description import Description
from yoloconv.contract.predictions import ClassScores, Objects, Prediction, Rows
from yoloconv.contract.suppression import BuiltInSuppression
from yoloconv.errors import ModelError
from yoloconv.models.model import Model
from yoloconv.tensors import Array


def observe(model: Model, expected: Expected) -> Sequence[Rows]:
    """The rows that each output gives. Raises `ModelError` for outputs that are missing or misshapen."""
    # The image goes last, behind different ones, so that a mix-up between them shows. With a free
    # batch, that is worth its time only where some op looks across the batch.
    description = model.description
    mixes = description.suppression or description.input_type == "encoded" or description.output_kind.made_for_opencv
    others = [255 - expected.image] * ((model.fixed_batch or (2 if mixes else 1)) - 1)
    *_, predictions = model.read([*others, expected.feed])
    return [_as_rows(prediction, model, expected) for prediction in predictions]


def whole_image_row(probabilities: Array, description: Description) -> Array:
    """A classifier's result, as one row whose box is the whole input."""
    box = np.array(
        [description.width / 2, description.height / 2, description.width, description.height, 1], np.float32
    )
    return np.concatenate([box, probabilities.ravel()])[None]


def _as_rows(prediction: Prediction, model: Model, expected: Expected) -> Rows:
    def trace(names: Collection[str]) -> Mapping[str, Array]:
        traced = model.trace(expected.feed, names)
        if len(traced) < len(names):
            raise ModelError(
                f"the tensors that enter the suppression op ({', '.join(names)}) are missing.",
                "Check that the file was made from these weights, or convert it again.",
            )
        return traced

    description = model.description
    match prediction:
        case Rows():
            return prediction
        case ClassScores():
            return Rows(whole_image_row(prediction.values, description))
        case Objects():
            rows = model.file.format.rows_before_suppression(trace, description)
            found = prediction.found
            if placed := expected.placement:  # its boxes are fractions of the original image
                fractions = found.boxes_cxcywh / description.output_kind.input_whwh
                found = found._replace(boxes_cxcywh=fractions * np.tile(placed.size_wh, 2) + [*placed.offset_xy, 0, 0])
            _check_suppression(rows.centred, found, description.suppression or BuiltInSuppression(), description)
            return rows
        case _:
            assert_never(prediction)


def _check_suppression(
    rows: Array, reported: Candidates, settings: BuiltInSuppression, description: Description
) -> None:
    """Each result must be one of the rows, and each row that clearly wins must be a result.

    Ties and near-threshold overlaps may go either way, so the two lists are not compared outright.
    """
    margin = 1e-3
    scored = score_rows(rows, max(settings.score_threshold - margin, 0), description.heads)
    for box, score, class_id in zip(*reported, strict=True):
        alike = scored.take((scored.class_ids == class_id) & (np.abs(scored.scores - score) < margin))
        if score > 0 and not (np.abs(alike.boxes_cxcywh - box).max(axis=1) <= 1e-3 * (1 + np.abs(box).max())).any():
            raise ModelError(
                "the suppression op reports a box that is not among the rows that enter it.",
                "Check that the file was made from these weights, or convert it again.",
            )
    full = len(reported.scores) == settings.max_detections
    floor = reported.scores.min() if full else settings.score_threshold
    floor = np.maximum(floor, settings.thresholds.of(scored.class_ids))
    if (reported.scores < settings.thresholds.of(reported.class_ids) - margin)[reported.scores > 0].any():
        raise ModelError(
            "the suppression op reports a box that scores below its threshold.",
            "Check that the file was made from these weights, or convert it again.",
        )
    clear = scored.take((scored.scores > floor + margin) & (scored.boxes_cxcywh[:, 2:].min(axis=1) > 1e-2))
    for box, _, class_id in zip(*suppress(clear, settings.iou_threshold), strict=True):
        rivals = corners(reported.boxes_cxcywh[reported.class_ids == class_id])
        if not (iou(corners(box), rivals) > settings.iou_threshold - margin).any():
            raise ModelError(
                "the suppression op has lost a box that scores above its threshold.",
                "Check that the file was made from these weights, or convert it again.",
            )
