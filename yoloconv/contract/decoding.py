"""The stage after the raw heads: from their maps to box rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic

import numpy as np

from yoloconv.boxes.geometry import Candidates
from yoloconv.contract.algebra import Algebra, Eager, FreeGrid, T
from yoloconv.darknet.layers import Decoding, Shape
from yoloconv.tensors import Array


@dataclass(frozen=True)
class Decoded(Generic[T]):
    """A row for each box, in pixels of the network's input."""

    centre_xy: T
    size_wh: T
    scores: T  # objectness, then the classes

    @property
    def parts(self) -> tuple[T, T, T]:
        return self.centre_xy, self.size_wh, self.scores

    def corners(self, b: Algebra[T]) -> tuple[T, T]:
        half = b.linear(self.size_wh, 0.5)
        return b.binary("sub", self.centre_xy, half), b.binary("add", self.centre_xy, half)

    def class_scores(self, b: Algebra[T]) -> T:
        """Objectness times class probability."""
        return b.binary("mul", b.columns(self.scores, 1, self.scores.shape[1]), b.columns(self.scores, 0, 1))


def decode_heads(b: Algebra[T], maps: Sequence[T], heads: Sequence[Decoding], network_input: Shape) -> Decoded[T]:
    decoded = []
    for number, (x, head) in enumerate(zip(maps, heads, strict=True)):
        b.scope(f"decode_{number}")
        decoded.append((_yolov1 if head.kind == "detection" else _anchored)(b, x, head, network_input).parts)
    b.scope("rows")
    return Decoded(*(b.concat(parts, axis=0) for parts in zip(*decoded, strict=True)))


def is_bounded_by_objectness(head: Decoding) -> bool:
    """Raw class values can pass 1, so that a score can pass the objectness."""
    return head.kind in ("yolo", "gaussian_yolo") or (head.kind == "region" and head.softmax)


def decode_above(map_hwc: Array, head: Decoding, network_input: Shape, threshold: float) -> Array:
    """The rows whose objectness may pass the threshold, which are usually a few in a thousand, and those with NaN."""
    boxes = map_hwc.reshape(*head.grid_hw, head.boxes_per_cell, head.entries)
    least = min(threshold, 1) * 0.999  # so that rounding drops no box that the whole decoding would keep
    if not head.new_coords:
        least = math.log(least / (1 - least)) if least else -math.inf
    row, column, anchor = np.nonzero(~(boxes[..., 8 if head.kind == "gaussian_yolo" else 4] < least))
    if not len(row):
        return np.empty((0, 5 + head.classes), np.float32)
    cell_wh = [[network_input.width / head.grid_hw[1], network_input.height / head.grid_hw[0]]]
    grid = np.stack([column, row], axis=1), cell_wh, np.take(head.anchors_wh, anchor, axis=0)
    algebra = _SomeCells(FreeGrid(*(np.asarray(part, np.float32) for part in grid)))
    return np.hstack(_anchored(algebra, boxes[row, column, anchor], head, network_input).parts)


@dataclass(frozen=True)
class _SomeCells(Eager):
    grid: FreeGrid[Array]

    def free_grid(self, x: Array, head: Decoding) -> FreeGrid[Array]:
        return self.grid


def _grid(head: Decoding, network_input: Shape) -> tuple[Array, Array]:
    """The column and row of each box's cell, and the size of a cell in pixels."""
    rows, columns = np.indices(head.grid_hw)
    cells_xy = np.stack([columns.ravel(), rows.ravel()], axis=1).repeat(head.boxes_per_cell, axis=0)
    return cells_xy, np.array([[network_input.width / head.grid_hw[1], network_input.height / head.grid_hw[0]]])


def _anchored(b: Algebra[T], x: T, head: Decoding, network_input: Shape) -> Decoded[T]:
    # Channels-last memory order is already Darknet's row order: grid row, grid column, anchor.
    raw = b.reshape(x, -1, head.entries)
    squashed = raw if head.new_coords else b.unary("logistic", raw)
    step = 2 if head.kind == "gaussian_yolo" else 1  # its means alternate with uncertainties
    offset = b.columns(squashed, 0, 2 * step, step)
    free = b.free_grid(x, head)
    if free:
        in_cells = b.binary("add", b.linear(offset, head.scale_x_y, -(head.scale_x_y - 1) / 2), free.cells_xy)
        centre = b.binary("mul", in_cells, free.cell_wh)
    else:
        cells_xy, cell_wh = _grid(head, network_input)
        centre = b.linear(offset, head.scale_x_y * cell_wh, (cells_xy - (head.scale_x_y - 1) / 2) * cell_wh)

    size = b.columns(raw, 2 * step, 4 * step, step)
    size, gain = (b.binary("mul", size, size), 4) if head.new_coords else (b.unary("exp", size), 1)
    if free:
        size = b.binary("mul", b.linear(size, gain), free.anchors_wh)
        size = b.binary("mul", size, free.cell_wh) if head.kind == "region" else size
    else:
        anchors = gain * np.tile(head.anchors_wh, (head.rows // head.boxes_per_cell, 1))
        size = b.linear(size, anchors * cell_wh if head.kind == "region" else anchors)
    if head.yolo_point != "center":
        centre = b.binary("add", centre, b.linear(size, 0.5 if head.yolo_point == "left_top" else -0.5))

    if head.kind == "yolo":
        return Decoded(centre, size, b.columns(squashed, 4, head.entries))
    objectness = b.columns(squashed, 4 * step, 4 * step + 1)
    if head.kind == "gaussian_yolo":
        certainty = b.linear(b.reduce("sum", b.columns(squashed, 1, 8, 2), 1), -0.25, 1)
        classes = b.binary("mul", b.columns(squashed, 9, head.entries), certainty)
    else:
        classes = b.columns(raw, 5, head.entries)
        classes = b.softmax(classes) if head.softmax else classes
    if head.zero_weak_objectness:
        objectness = b.binary("mul", objectness, b.unary("floor", b.binary("add", objectness, 0.5)))
    return Decoded(centre, size, b.concat([objectness, classes], axis=1))


def _yolov1(b: Algebra[T], x: T, head: Decoding, network_input: Shape) -> Decoded[T]:
    flat = b.reshape(x, -1)
    cells = head.rows // head.boxes_per_cell
    classes_end = cells * head.classes
    classes = b.reshape(b.columns(flat, 0, classes_end), cells, head.classes)
    classes = b.softmax(classes) if head.softmax else classes
    classes = b.reshape(b.concat([classes] * head.boxes_per_cell, axis=1), head.rows, head.classes)
    objectness = b.reshape(b.columns(flat, classes_end, classes_end + head.rows), head.rows, 1)
    box = b.reshape(b.columns(flat, classes_end + head.rows, flat.shape[0]), head.rows, 4)
    cells_xy, cell_wh = _grid(head, network_input)
    centre = b.linear(b.columns(box, 0, 2), cell_wh, cells_xy * cell_wh)
    size = b.columns(box, 2, 4)
    size = b.binary("mul", size, size) if head.sqrt else size
    size = b.linear(size, np.array([[network_input.width, network_input.height]]))
    return Decoded(centre, size, b.concat([objectness, classes], axis=1))


def score_rows(rows: Array, threshold: float, heads: Sequence[Decoding]) -> Candidates:
    """There is no argmax: a box is reported for every class that scores above the threshold."""
    if all(map(is_bounded_by_objectness, heads)):
        rows = rows[rows[:, 4] > threshold]
    scores = rows[:, 5:] * rows[:, 4:5]
    row_ids, class_ids = np.nonzero((scores > threshold) & np.isfinite(rows[:, :4]).all(axis=1, keepdims=True))
    return Candidates(rows[row_ids, :4], scores[row_ids, class_ids], class_ids)
