"""Turn a head's input into rows of centre x, centre y, width, height, objectness and classes."""

import numpy as np

from yoloconv.darknet.layers import Decoding, Shape
from yoloconv.darknet.weights import Floats
from yoloconv.reference.activations import logistic, softmax


def decode(x_chw: Floats, head: Decoding, network_input: Shape) -> Floats:
    grid_h, grid_w = head.grid_hw
    cell_w = network_input.width / grid_w
    cell_h = network_input.height / grid_h
    row, column = np.mgrid[:grid_h, :grid_w][..., None]
    if head.kind == "detection":
        x, y, width, height, objectness, classes = _yolov1_entries(x_chw, head, network_input)
    else:
        x, y, width, height, objectness, classes = _anchored_entries(x_chw, head)
    if head.kind == "region":
        width, height = width * cell_w, height * cell_h
    shift = {"center": 0, "left_top": 0.5, "right_bottom": -0.5}[head.yolo_point]
    centre_x = (column + x) * cell_w
    centre_y = (row + y) * cell_h
    if shift:
        centre_x = centre_x + shift * width
        centre_y = centre_y + shift * height
    box = np.stack([centre_x, centre_y, width, height, objectness], axis=-1)
    return np.concatenate([box, classes], axis=-1).reshape(head.rows, -1).astype(np.float32)


def _anchored_entries(x_chw: Floats, head: Decoding) -> tuple[Floats, ...]:
    """Each of shape [grid row, grid column, anchor], and the classes with one more axis."""
    entries = x_chw.reshape(head.boxes_per_cell, head.entries, *head.grid_hw).transpose(1, 2, 3, 0)
    anchor_w, anchor_h = np.array(head.anchors_wh, np.float32).T
    step = 2 if head.kind == "gaussian_yolo" else 1
    tx, ty, tw, th = entries[: 4 * step : step]
    objectness = entries[4 * step]
    classes = entries[4 * step + 1 :]
    if head.new_coords:
        width, height = 4 * anchor_w * tw**2, 4 * anchor_h * th**2
    else:
        tx = logistic(tx)
        ty = logistic(ty)
        objectness = logistic(objectness)
        width, height = anchor_w * np.exp(tw), anchor_h * np.exp(th)
        if head.kind != "region":
            classes = logistic(classes)
        elif head.softmax:
            classes = softmax(classes, axis=0)
    if head.kind == "gaussian_yolo":
        classes = classes * (1 - logistic(entries[1:8:2]).mean(0))
    if head.zero_weak_objectness:
        objectness = np.where(objectness < 0.5, 0, objectness)
    scale = head.scale_x_y
    x, y = scale * tx - (scale - 1) / 2, scale * ty - (scale - 1) / 2
    return x, y, width, height, objectness, np.moveaxis(classes, 0, -1)


def _yolov1_entries(x_chw: Floats, head: Decoding, network_input: Shape) -> tuple[Floats, ...]:
    cells = head.grid_hw[0] * head.grid_hw[1]
    values: Floats = x_chw.ravel()
    classes, objectness, boxes = np.split(values, [cells * head.classes, cells * head.classes + head.rows])
    slots = (*head.grid_hw, head.boxes_per_cell)
    classes = classes.reshape(*head.grid_hw, 1, head.classes)
    if head.softmax:
        classes = softmax(classes, axis=-1)
    x, y, width, height = np.moveaxis(boxes.reshape(*slots, 4), -1, 0)
    power = 2 if head.sqrt else 1
    width, height = width**power * network_input.width, height**power * network_input.height
    return x, y, width, height, objectness.reshape(slots), np.broadcast_to(classes, (*slots, head.classes))


def to_corners(rows: Floats) -> Floats:
    centre = rows[..., :2]
    half = rows[..., 2:4] / 2
    return np.concatenate([centre - half, centre + half, rows[..., 4:]], axis=-1)
