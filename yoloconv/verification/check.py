"""Compare a model with a reference over some images, and give the verdict."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from yoloconv.contract.boxes import corners, iou
from yoloconv.contract.description import Description
from yoloconv.contract.tensors import Array
from yoloconv.darknet.loading import DarknetModel
from yoloconv.detection.model import Model
from yoloconv.detection.opening import FOREIGN_ROLES
from yoloconv.engines.runner import EngineOptions, Runner, usable_cores
from yoloconv.engines.table import open_runner
from yoloconv.errors import ModelError, warn
from yoloconv.formats.file import ModelFile
from yoloconv.verification.compare import CONFIDENT, add_agreement, aligned, row_errors
from yoloconv.verification.first_fault import first_fault
from yoloconv.verification.observed import observe
from yoloconv.verification.references import Expected
from yoloconv.verification.report import AGREEMENT_LIMIT, BOX_LIMITS, SCORE_LIMITS, Agreement, Verification

_INT8_ROW_SCORE_LIMIT, _INT8_ROW_IOU = 0.2, 0.7


def open_exactly(file: ModelFile) -> Runner:
    return open_runner(file, EngineOptions(usable_cores(), verifying=True))


def check(
    file: ModelFile,
    runner: Runner,
    description: Description,
    expectations: Iterable[Expected],
    reference: str,
    tolerance: float | None,
    darknet: DarknetModel | None,
) -> Verification:
    """`darknet`, where the Darknet files are at hand, lets a failure name its layer."""
    kind = "fp16" if description.precision == "fp16" else "opencv" if reference == "opencv" else "numpy"
    limits = (SCORE_LIMITS[kind], BOX_LIMITS[kind]) if tolerance is None else (tolerance, 10 * tolerance)
    try:
        roles = [
            role for role in description.output_roles if file.description or role in FOREIGN_ROLES or runner.has(role)
        ]
        model = Model(file, runner, description, roles)
        if description.precision == "int8":  # its inner maps are rescaled, so no layer can be compared
            return _by_detections(model, expectations, reference)
        result, failing = _by_rows(model, expectations, reference, limits)
        if failing is None or darknet is None:
            return result
        layer, sentence = first_fault(model, darknet.network, darknet.weights, failing, limits)
    except ModelError as error:
        return Verification(False, reference, failure=str(error))
    return replace(result, failure=f"{result.failure} {sentence}", layer=layer.index if layer else None)


def _measured(result: Verification, expected: Expected, scores: Array, boxes: Array) -> Verification:
    first, rows = result.images == 0, len(scores) if expected.values.ndim == 2 else 0
    return replace(
        result,
        images=result.images + 1,
        boxes=rows,
        boxes_in_model=expected.row_count or rows,
        max_score_error=float(np.max(scores, initial=0 if first else result.max_score_error)),
        max_box_error=float(np.max(boxes, initial=0 if first else result.max_box_error)),
    )


def _by_rows(
    model: Model, expectations: Iterable[Expected], reference: str, limits: tuple[float, float]
) -> tuple[Verification, Array | None]:
    """The verdict, and an image on which the model fails."""
    result = Verification(False, reference, score_limit=limits[0], box_limit=limits[1])
    failing = None
    for expected in expectations:
        observed, wanted = aligned(observe(model, expected.image), expected, model.description)
        scores, boxes = row_errors(observed, wanted)
        result = _measured(result, expected, scores, boxes)
        if not np.isfinite(wanted).all():
            failure = "The reference itself gives NaN or infinity: the weights are diverged, or belong to another cfg."
            return replace(result, failure=failure), None
        wrong = ~((scores <= limits[0]) & (boxes <= limits[1]))
        if wrong.any() and failing is None:
            finite = np.isfinite(scores).all() and np.isfinite(boxes).all()
            how = "are outside the limits" if finite else "hold NaN or infinity"
            failing = expected.image
            result = replace(result, failure=f"{wrong.sum()} of {len(wrong)} rows {how}, from row {wrong.argmax()} on.")
    return replace(result, passed=result.images > 0 and failing is None), failing


def _by_detections(model: Model, expectations: Iterable[Expected], reference: str) -> Verification:
    """Rounding to int8 moves every row a little, so the question is whether the objects are still found."""
    result, counts, overlaps = Verification(False, reference), Agreement(0, 0, 0, 0), []
    for expected in expectations:
        observed, wanted = aligned(observe(model, expected.image), expected, model.description)
        result = _measured(result, expected, *row_errors(observed, wanted))
        counts = add_agreement(counts, observed[0].centred, wanted, model.description)
        overlaps.append(np.median(iou(corners(observed[0].centred), corners(wanted))))
    result = replace(result, agreement=counts)
    if not np.isfinite([result.max_score_error, result.max_box_error]).all():
        return replace(result, failure="Some rows hold NaN or infinity.")
    if counts.expected == 0:
        nothing = (
            f"The reference finds nothing with a score above {CONFIDENT} in these images, so there are no "
            "detections to compare. Give other images with --images: ones that show the model's objects."
        )
        if not model.description.suppression:
            return replace(result, failure=nothing)
        result = replace(result, score_limit=_INT8_ROW_SCORE_LIMIT)
        if result.max_score_error > _INT8_ROW_SCORE_LIMIT or min(overlaps) < _INT8_ROW_IOU:
            return replace(result, failure="The rows that enter the suppression op differ from the reference's.")
        warn(f"only the rows that enter the suppression op were compared. {nothing}")
    elif counts.found < AGREEMENT_LIMIT * counts.expected or counts.confirmed < AGREEMENT_LIMIT * counts.reported:
        failure = (
            "The int8 model has lost the reference's detections. Calibrate on more images like those "
            "that it will see, or use --quantize fp16."
        )
        return replace(result, failure=failure)
    return replace(result, passed=True)
