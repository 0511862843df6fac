"""A YOLO loss for any [yolo] model in Keras.

What is wanted of each box is a row: x and y in its cell, its size as the head's logits, objectness and classes, and
then the weights of the box's loss and of the objectness's.
"""

from typing import Any

import keras
import numpy as np
from numpy.typing import NDArray

from yoloconv.contract.description import Description

_ALSO_ANSWERS, _MAY_ANSWER = 0.6, 0.25  # IoUs of an anchor's shape and an object's


def with_rows(model: Any, description: Description) -> Any:
    """A model of raw heads, as one whose output is a row of logits for each box."""
    parts = []
    for output, head in zip(model.outputs, description.heads, strict=True):
        if head.kind != "yolo":
            raise ValueError(f"this loss is for [yolo] heads, not [{head.kind}]")
        rows = keras.layers.Reshape((-1, head.entries))(output)
        if head.new_coords:  # the model has applied the logistic
            rows = keras.ops.clip(rows, 1e-6, 1 - 1e-6)
            rows = keras.ops.log(rows / (1 - rows))
        parts.append(rows)
    return keras.Model(model.input, keras.layers.Concatenate(axis=1)(parts) if len(parts) > 1 else parts[0])


def targets(description: Description, labels: NDArray[Any]) -> NDArray[np.float32]:
    """`labels` has a row for each object: its class, and its centre and size in fractions of the input.

    The anchor that fits an object best always answers for it, so none is trained as background. Other anchors in and
    around its cell may find it too, and are not blamed.
    """
    grids = [np.zeros((*head.grid_hw, head.boxes_per_cell, head.entries + 2), np.float32) for head in description.heads]
    for grid in grids:
        grid[..., -1] = 1
    for class_id, x, y, *fractions in labels.reshape(-1, 5):
        size = np.maximum(np.multiply(fractions, (description.width, description.height)), 1)
        fits = [_shape_ious(size, np.array(head.anchors_wh)) for head in description.heads]
        least = min(max(map(np.max, fits)), _ALSO_ANSWERS)
        for grid, head, ious in zip(grids, description.heads, fits, strict=True):
            centre = np.clip((x, y), 0, 1 - 1e-6) * head.grid_hw[::-1]
            column, row = centre.astype(int)
            reach_x, reach_y = np.maximum(np.multiply(fractions, head.grid_hw[::-1]) / 6, 0.5)
            near = grid[
                max(int(centre[1] - reach_y), 0) : int(centre[1] + reach_y) + 1,
                max(int(centre[0] - reach_x), 0) : int(centre[0] + reach_x) + 1,
            ]
            near[..., -1] *= (ious < _MAY_ANSWER) | (near[..., 4] > 0)
            for slot in np.flatnonzero(ious >= least):
                ratio, cell = size / head.anchors_wh[slot], grid[row, column, slot]
                half_root = np.clip(np.sqrt(ratio) / 2, 0.01, 0.99)
                cell[:] = 0
                cell[:2] = (centre % 1 - 0.5) / head.scale_x_y + 0.5
                cell[2:4] = np.log(half_root / (1 - half_root) if head.new_coords else ratio)
                cell[[4, 5 + int(class_id), -2, -1]] = 1
    return np.concatenate([grid.reshape(-1, grid.shape[-1]) for grid in grids])


def _shape_ious(size_wh: NDArray[Any], anchors_wh: NDArray[Any]) -> NDArray[Any]:
    common = np.minimum(size_wh, anchors_wh).prod(axis=1)
    return np.asarray(common / (size_wh.prod() + anchors_wh.prod(axis=1) - common))


def loss(wanted: Any, logits: Any) -> Any:
    entropy = keras.ops.binary_crossentropy(wanted[..., :-2], logits, from_logits=True)
    size_error = keras.ops.abs(logits[..., 2:4] - wanted[..., 2:4])
    per_box = keras.ops.sum(entropy[..., :2] + size_error, -1) + keras.ops.sum(entropy[..., 5:], -1)
    return keras.ops.sum(per_box * wanted[..., -2] + entropy[..., 4] * wanted[..., -1], axis=1)
