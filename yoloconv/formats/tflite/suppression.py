"""End a model in TFLite_Detection_PostProcess, the op whose four outputs phone and Raspberry Pi apps expect."""

from collections.abc import Sequence

import numpy as np
from flatbuffers import flexbuffers

from yoloconv.contract.decoding import Decoded
from yoloconv.contract.description import Description
from yoloconv.contract.predictions import Rows
from yoloconv.contract.suppression import SUPPRESSION_RESULTS, BuiltInSuppression
from yoloconv.formats.format import Trace
from yoloconv.formats.tflite.container import Container
from yoloconv.formats.tflite.library import schema
from yoloconv.formats.tflite.metadata import SUPPRESSION_OP
from yoloconv.graph.builder import Builder
from yoloconv.graph.ops import Node

# The tensors that enter the op: centre y, centre x, log height, log width; and scores.
_INPUTS = ("nms/encodings", "nms/scores")
# On N threads (N > 1), the op's per-class mode never looks at class number N: its workers start
# at classes 0 to N - 1, and then take N + 1 onwards. So the real classes come after empty ones.
MOST_THREADS = 32
_EMPTY_CLASSES = MOST_THREADS + 1


def encode_inputs(boxes: Decoded[Node], description: Description) -> tuple[list[Node], tuple[str, ...]]:
    """Nodes for what the op decodes back into our boxes when its anchors are (0, 0, 1, 1), and its inputs' names."""
    b = Builder()
    b.scope("nms")
    per_pixel = 1 / np.array([[description.width, description.height]])
    centre = b.linear(boxes.centre_xy, per_pixel)
    log_size = b.unary("log", b.binary("max", b.linear(boxes.size_wh, per_pixel), 1e-12))
    encodings = b.concat([b.columns(pair, axis, axis + 1) for pair in (centre, log_size) for axis in (1, 0)], axis=1)
    b.output(encodings, _INPUTS[0])
    scores = b.output(boxes.class_scores(b), _INPUTS[1])
    assert description.suppression
    return b.nodes, (_INPUTS[0], description.suppression.passing(b, scores).name)


def read_inputs(trace: Trace, description: Description) -> Rows:
    traced = trace(_INPUTS)
    encodings, scores = (traced[name] for name in _INPUTS)
    size_wh = np.array([description.width, description.height], np.float32)
    centre = encodings[:, [1, 0]] * size_wh
    size = np.exp(encodings[:, [3, 2]]) * size_wh
    return Rows.of_scores(np.hstack([centre, size]), scores)


def add_suppression(
    file: Container, inputs: Sequence[int], description: Description, settings: BuiltInSuppression
) -> list[int]:
    """From the tensors of `encode_inputs` to those of `SUPPRESSION_RESULTS`."""
    encodings, scores = inputs
    rows = sum(head.rows for head in description.heads)
    columns = _EMPTY_CLASSES + len(description.names)
    padded = file.tensor("nms/padded_scores", (1, rows, columns), "float32")
    paddings = file.constant("nms/paddings", np.array([[0, 0], [0, 0], [_EMPTY_CLASSES, 0]], np.int32))
    file.operator("PAD", [scores, paddings], [padded], options="PadOptions")

    anchors = file.constant("nms/anchors", np.tile(np.array([0, 0, 1, 1], np.float32), (rows, 1)))
    padded_classes = file.tensor("nms/padded_classes", settings.output_shapes[1], "float32")
    # Apps find these four by position or by ascending index, so they are made in order.
    boxes, classes, best_scores, count = (
        file.tensor(description.node(role), shape, "float32")
        for role, shape in zip(SUPPRESSION_RESULTS, settings.output_shapes, strict=True)
    )
    options = {
        "max_detections": settings.max_detections,
        "detections_per_class": settings.max_detections,
        "max_classes_per_detection": 1,
        "num_classes": columns,
        "use_regular_nms": True,  # per class, as in Darknet; it also fills unused rows with zeros
        "nms_score_threshold": max(float(settings.score_threshold), 1e-12),  # 0 would admit the empty classes
        "nms_iou_threshold": float(settings.iou_threshold),
        **dict.fromkeys(("y_scale", "x_scale", "h_scale", "w_scale"), 1.0),
    }
    results = [boxes, padded_classes, best_scores, count]
    file.custom_operator(SUPPRESSION_OP, [encodings, padded, anchors], results, flexbuffers.Dumps(options))

    offset = file.constant("nms/empty_classes", np.array([_EMPTY_CLASSES], np.float32))
    relu = schema.ActivationFunctionType.RELU  # keeps the unused rows at zero
    file.operator("SUB", [padded_classes, offset], [classes], options="SubOptions", fusedActivationFunction=relu)
    return [boxes, classes, best_scores, count]
