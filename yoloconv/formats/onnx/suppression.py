"""Suppression in standard ONNX ops, and as OpenCV's own layer."""

import numpy as np

from yoloconv.contract.suppression import BuiltInSuppression
from yoloconv.formats.onnx.emitter import Emitter


def non_max_suppression(emit: Emitter, corners: str, scores: str, settings: BuiltInSuppression) -> list[str]:
    """The four results, for a batch of any size.

    The op gives one list for the whole batch. So the survivors' scores are put back in their places,
    and each image takes its best from there. That also gives zeros in the rows that stay empty.
    """
    constant = emit.constant
    most = settings.max_detections
    by_class = emit("Transpose", scores, perm=(0, 2, 1))
    limits = (
        constant("iou", [settings.iou_threshold], np.float32),
        constant("threshold", [settings.score_threshold], np.float32),
    )
    kept = emit("NonMaxSuppression", corners, by_class, constant("most", [most]), *limits)
    survivors = emit(
        "ScatterND", emit("ConstantOfShape", emit("Shape", by_class)), kept, emit("GatherND", by_class, kept)
    )
    enough = emit("Pad", emit("Flatten", survivors, axis=1), constant("pads", [0, 0, 0, most]))
    best, places = emit.several("TopK", 2, enough, constant("most", [most]))
    filled = emit("Sign", best)
    rows = emit.sizes(scores, 1)
    picks = emit("Add", emit("Unsqueeze", emit("Mod", places, rows), constant("axes", [2])), constant("zeros", [0] * 4))
    boxes = emit("Gather", emit("GatherElements", corners, picks, axis=1), constant("yxyx", [1, 0, 3, 2]), axis=2)
    zero = constant("zero", 0, np.float32)
    is_filled = emit("Unsqueeze", emit("Greater", best, zero), constant("axes", [2]))
    return [
        emit("Where", is_filled, boxes, zero),  # not a product, since a box that is left out may be infinite
        emit("Mul", emit.to_float(emit("Div", places, rows)), filled),
        best,
        emit("ReduceSum", filled, constant("axes", [1]), keepdims=0),
    ]


def detection_output(
    emit: Emitter, corners: str, scores: str, shape: tuple[int, ...], settings: BuiltInSuppression
) -> str:
    """It adds the corners to its priors, which are zero. `shape` is that of one image's scores."""
    rows, classes = shape
    flat = [emit("Reshape", x, emit.constant("shape", [1, -1])) for x in (corners, scores)]
    return emit(
        "DetectionOutput",
        *flat,
        emit.constant("priors", np.zeros((1, 1, 4 * rows)), np.float32),
        num_classes=classes,
        background_label_id=classes,  # none of them; -1 fails
        share_location=1,
        code_type="CORNER",
        variance_encoded_in_target=1,
        nms_threshold=float(settings.iou_threshold),
        confidence_threshold=float(settings.score_threshold),
        top_k=rows,
        keep_top_k=settings.max_detections,
    )
