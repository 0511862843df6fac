"""End a model in TFLite_Detection_PostProcess, the op whose four outputs phone and Raspberry Pi apps expect."""

from collections.abc import Sequence

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from yoloconv.formats.tflite.container import Container
from yoloconv.formats.tflite.metadata import SUPPRESSION_OP
from yoloconv.graph.description import NMS_OUTPUTS, Description, Suppression

# On N threads (N > 1), the op's per-class mode never looks at class number N: its workers start
# at classes 0 to N - 1, and then take N + 1 onwards. So the real classes come after empty ones.
MOST_THREADS = 32
_EMPTY_CLASSES = MOST_THREADS + 1


def add_suppression(
    file: Container, inputs: Sequence[int], description: Description, settings: Suppression
) -> list[int]:
    """`inputs` are the tensors of `NMS_INPUTS`. Returns those of `NMS_OUTPUTS`."""
    encodings, scores = inputs
    rows, columns = sum(head.rows for head in description.heads), _EMPTY_CLASSES + len(description.names)
    padded = file.tensor("nms/padded_scores", (1, rows, columns), "float32")
    paddings = file.constant("nms/paddings", np.array([[0, 0], [0, 0], [_EMPTY_CLASSES, 0]], np.int32))
    file.operator("PAD", [scores, paddings], [padded], options="PadOptions")

    anchors = file.constant("nms/anchors", np.tile(np.array([0, 0, 1, 1], np.float32), (rows, 1)))
    padded_classes = file.tensor("nms/padded_classes", settings.output_shapes[1], "float32")
    # Apps find these four by position or by ascending index, so they are made in order.
    boxes, classes, best_scores, count = (
        file.tensor(description.node(role), shape, "float32")
        for role, shape in zip(NMS_OUTPUTS, settings.output_shapes, strict=True)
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
