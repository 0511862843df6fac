"""Compare a file that gives only the objects that it keeps."""

from collections.abc import Iterable, Iterator

import numpy as np

from yoloconv.boxes.geometry import Candidates, corners, iou
from yoloconv.commands.verify.check import Criteria
from yoloconv.commands.verify.references import Expected
from yoloconv.commands.verify.result import BOX_LIMITS, SCORE_LIMITS, Verification
from yoloconv.contract.description import Description
from yoloconv.contract.predictions import Rows
from yoloconv.foreign.adapter import best_of
from yoloconv.models.model import Model
from yoloconv.tensors import Array

_SURE = 0.75  # a file that keeps nothing where the reference scores this much has lost it
_COVERED = 0.1  # the IoU with a better box by which a suppression may have removed one


def check_objects(model: Model, expectations: Iterable[Expected], criteria: Criteria) -> Verification:
    """Each object must be one of the reference's boxes, and no box may be missing that scores above those kept."""
    description = model.description
    kind = "fp16" if description.precision != "float32" else criteria.arithmetic
    limits = (
        (SCORE_LIMITS[kind], BOX_LIMITS[kind])
        if criteria.tolerance is None
        else (criteria.tolerance, 10 * criteria.tolerance)
    )
    errors = [np.zeros((0, 2))]
    lost = 0
    images = 0
    for images, expected in enumerate(expectations, 1):  # noqa: B007
        ((prediction,),) = model.read([expected.image])
        wanted = Rows(expected.values, scores="multiplied" if expected.multiplied else "separate")
        found = best_of(prediction)
        found = found.take(np.argsort(-found.scores, kind="stable")[: (found.scores != 0).sum()])
        errors.append(np.reshape(list(_errors(found, wanted.final, description)), (-1, 2)))
        floor = found.scores.min() + 2 * limits[0] if len(found.scores) else _SURE
        clear = best_of(wanted).take(best_of(wanted).scores > floor)
        whole = np.tile([description.width, description.height], 2)
        overlaps = iou(clear.boxes_xyxy.clip(0, whole)[:, None], found.boxes_xyxy.clip(0, whole))
        lost += int((overlaps.max(axis=1, initial=0) < _COVERED).sum())
    table = np.vstack(errors)
    wrong = int((~(table <= limits)).any(axis=1).sum())
    failure = None
    if wrong or lost:
        failure = (
            f"{wrong} of its {len(table)} objects are none of the reference's boxes, and it lacks {lost} that score "
            "higher."
        )
    elif not len(table):
        failure = (
            "It finds nothing in these images, so there is nothing to compare. Give --images that show its objects."
        )
    worst = table.max(axis=0, initial=0).tolist()
    return Verification(
        criteria.reference,
        images,
        0,
        0,
        worst[0],
        worst[1],
        *limits,
        failure=failure,
        engine=model.runner.engine,
        objects=len(table),
    )


def _errors(found: Candidates, rows: Array, description: Description) -> Iterator[tuple[float, float]]:
    """Each object's score and box error against the nearest reference box. A file may clip its boxes."""
    boxes = found.boxes_xyxy
    whole = np.tile([description.width, description.height], 2)
    with np.errstate(all="ignore"):
        forms = np.stack([rows[:, :4].T, corners(rows).T, corners(rows).clip(0, whole).T]).copy()  # [form, 4, row]
    sizes = 1 + np.abs(forms)
    for number, (box, score) in enumerate(zip(boxes, found.scores, strict=True)):
        own = np.array([found.boxes_cxcywh[number], box, box])
        scores = rows[:, 4] * rows[:, 5 + found.class_ids[number]]
        with np.errstate(all="ignore"):
            box_errors = np.fmin.reduce((np.abs(own[..., None] - forms) / sizes).max(axis=1))
        # A soft suppression lowers the score of a box that overlaps a better one.
        is_softened = (iou(box, boxes[:number]) > 0).any()
        score_errors = (score - scores).clip(min=0) if is_softened else np.abs(score - scores)
        nearest = np.nan_to_num(box_errors + score_errors, nan=np.inf).argmin()
        yield float(score_errors[nearest]), float(box_errors[nearest])
