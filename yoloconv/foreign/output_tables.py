"""Arrange a file's output tensors into a table with a row for each box, as their shapes allow."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice, permutations, product

import numpy as np

from yoloconv.darknet.layers import Decoding, Shape
from yoloconv.errors import ModelError
from yoloconv.tensors import Array, Dims

Shapes = Mapping[str, Dims]

# A head's axes, by row, column, anchor, value, and channel for the last two together.
_MAPS = {
    "yxc": "channels last",
    "cyx": "channels first",
    "yxav": "by cell and anchor",
    "ayxv": "by anchor and cell",
    "avyx": "by anchor and value",
}
_STRIDES = ((32, 16, 8), (32, 16), (32,), (16, 8), (16,), (8,), (64, 32, 16, 8), (32, 16, 8, 4), (8, 4), (4,))
_ANCHORS_PER_CELL = (3, 5, 1, 2, 4, 6, 9)
# Where the box, the score and the class stand in the tables that suppression ops give.
_OBJECT_COLUMNS = {6: [(0, 1, 2, 3, 5, 4), (2, 3, 4, 5, 1, 0)], 7: [(1, 2, 3, 4, 6, 5), (3, 4, 5, 6, 2, 1)]}
_MOST = 64


@dataclass(frozen=True)
class ModelHints:
    """What is known of the model before its outputs are looked at."""

    input_shape: Shape
    heads: tuple[Decoding, ...] = ()
    classes: int | None = None
    anchors: int | None = None  # how many all the heads have together
    rows: int | None = None


@dataclass(frozen=True)
class OutputColumns:
    """One of the file's outputs, as some columns of the table."""

    name: str
    width: int
    shape: Dims = (-1,)
    axes: Dims | None = None  # to move them by

    def columns(self, array: Array) -> Array:
        try:
            return np.asarray(array.reshape(self.shape).transpose(self.axes or [0]).reshape(-1, self.width), np.float32)
        except ValueError:
            raise ModelError(
                f"the output {self.name!r} has the unexpected shape {list(array.shape)}.",
                "Export the model with outputs of a fixed layout.",
            ) from None


@dataclass(frozen=True)
class Table:
    blocks: tuple[tuple[OutputColumns, ...], ...]  # one below the other, each of some outputs side by side
    words: str = ""
    heads: tuple[Decoding, ...] = ()  # if it is known which cell each row belongs to
    is_whole: bool = False  # whether every box is there
    head_order: Dims = ()  # where it is not that of `heads`
    anchors_first: bool = False  # rows go by anchor, grid row and column, as in PyTorch ports
    picked: Dims | None = None  # the columns, in their usual order
    count: str | None = None  # the output that says how many rows are filled
    selection: str | None = None  # the output that lists the image, class and row of each object
    is_suppressed: bool = False
    block_rows: Dims = ()  # where each head has an output

    @property
    def names(self) -> tuple[str, ...]:
        return (*(port.name for block in self.blocks for port in block), *filter(None, (self.count, self.selection)))

    @property
    def has_class_ids(self) -> bool:
        return self.is_suppressed or self.picked is not None

    def __str__(self) -> str:
        words = [self.words] if self.words else []
        if self.anchors_first:
            words.append("anchor by anchor")
        if self.head_order:
            words.append("the heads in another order")
        return ", ".join(words)

    def gather(self, arrays: Mapping[str, Array]) -> Array:
        """One image's rows. With `heads`, they are in Darknet's order."""
        x = np.vstack([np.hstack([port.columns(arrays[port.name]) for port in block]) for block in self.blocks])
        if self.selection:
            chosen = arrays[self.selection].reshape(-1, 3).astype(np.intp)
            _, class_ids, rows = chosen[(chosen >= 0).all(axis=1)].T
            if (class_ids >= x.shape[1] - 4).any() or (rows >= len(x)).any():
                raise ModelError(
                    f"the output {self.selection!r} does not list boxes.", "Export the model without its NMS."
                )
            return np.column_stack([x[rows, :4], x[rows, 4 + class_ids], class_ids]).astype(np.float32)
        if self.count:
            x = x[: int(np.nan_to_num(arrays[self.count].item()))]
        x = x[:, self.picked] if self.picked else x
        return x[self._row_index()] if self.head_order or self.anchors_first else x

    def _row_index(self) -> Array:
        parts = {}
        start = 0
        for number in self.head_order or range(len(self.heads)):
            head = self.heads[number]
            rows = np.arange(start, start + head.rows)
            start += head.rows
            parts[number] = rows.reshape(head.boxes_per_cell, -1).T.ravel() if self.anchors_first else rows
        return np.concatenate([parts[number] for number in range(len(self.heads))])


def whole_tables(shapes: Shapes, hints: ModelHints) -> Iterator[Table]:
    """The tables that hold every box. Decoded rows come before raw heads, so that the decoding is checked too."""
    for table, count in _lists(shapes):
        if not hints.heads and count == hints.rows:
            yield replace(table, is_whole=True)
        for heads in [hints.heads] if hints.heads else _grids_for(count, table, hints):
            if count == sum(head.rows for head in heads):
                usual = tuple(range(len(heads)))
                # Only a cfg tells the heads well enough for an order other than by stride.
                orders = permutations(usual) if 0 < len(hints.heads) <= 3 else dict.fromkeys((usual, usual[::-1]))
                fitting = (own for own in orders if table.block_rows in ((), tuple(heads[n].rows for n in own)))
                for order, first in product(fitting, {False, any(head.boxes_per_cell > 1 for head in heads)}):
                    order = () if order == usual else order
                    yield replace(table, heads=heads, is_whole=True, head_order=order, anchors_first=first)
    for axes in _MAPS:
        for heads in [hints.heads] if hints.heads else _heads_in(shapes, axes, hints):
            yield from islice(_maps(shapes, axes, heads), _MOST)


def partial_tables(shapes: Shapes) -> Iterator[Table]:
    """The tables that hold only the boxes which NMS or a filter has left."""
    for name, shape in shapes.items():
        if shape[-1:] in ((4,), (5,)):  # boxes, and perhaps their scores
            yield from islice(_with_vectors(OutputColumns(name, shape[-1]), shapes), _MOST)
    for table, _ in _lists(shapes):
        ports = [port for block in table.blocks for port in block]
        lists = [name for name, shape in shapes.items() if shape[-1:] == (3,) and name not in table.names]
        if len(ports) == 2:
            yield from (replace(table, selection=name, is_suppressed=True) for name in lists)
        yield table
        if len(ports) == 1:
            yield from (replace(table, picked=columns) for columns in _OBJECT_COLUMNS.get(ports[0].width, ()))


def _with_vectors(boxes: OutputColumns, shapes: Shapes) -> Iterator[Table]:
    """The score and the class of each object may have outputs of their own."""
    rows = math.prod(shapes[boxes.name]) // boxes.width
    vectors = [name for name, shape in shapes.items() if math.prod(shape) == rows and name != boxes.name]
    for names in permutations(vectors, 6 - boxes.width):
        counts = [name for name, shape in shapes.items() if math.prod(shape) == 1 and name not in names]
        block = (boxes, *(OutputColumns(name, 1) for name in names))
        yield Table((block,), count=next(iter(counts), None), is_suppressed=True)


def _squeezed(shape: Sequence[int]) -> Dims:
    return tuple(size for size in shape if size != 1)


def _matrices(name: str, shape: Dims) -> Iterator[tuple[OutputColumns, int]]:
    """Each matrix that an output can be seen as, with its number of rows."""
    sides = _squeezed(shape)
    if len(sides) == 2:
        yield OutputColumns(name, sides[1]), sides[0]
        yield OutputColumns(name, sides[0], (sides[0], -1), (1, 0)), sides[1]
    elif len(sides) == 1:
        yield from ((OutputColumns(name, 1), sides[0]), (OutputColumns(name, sides[0]), 1))


def _lists(shapes: Shapes) -> Iterator[tuple[Table, int]]:
    matrices = [pair for name, shape in list(shapes.items())[:16] for pair in _matrices(name, shape) if pair[0].width]
    for port, count in (pair for pair in matrices if pair[0].width >= 5):
        yield Table(((port,),), "a column for each box" if port.axes else ""), count
    for width, axes in dict.fromkeys((port.width, port.axes) for port, _ in matrices if port.width >= 5):
        alike = sorted(
            (pair for pair in matrices if (pair[0].width, pair[0].axes) == (width, axes)), key=lambda p: p[1]
        )
        if len({count for _, count in alike}) > 1:
            counts = tuple(count for _, count in alike)
            yield Table(tuple((port,) for port, _ in alike), "an output for each head", block_rows=counts), sum(counts)
    for boxes, count in (pair for pair in matrices if pair[0].width == 4):
        others = [port for port, rows in matrices if rows == count and port.name != boxes.name]
        for objectness, scores in permutations(others, 2):
            if objectness.width == 1 and objectness.name != scores.name:
                yield Table(((boxes, objectness, scores),), "with boxes, objectness and classes apart"), count
        yield from ((Table(((boxes, scores),), "with boxes and scores apart"), count) for scores in others)


def _grid(stride: int, input_shape: Shape) -> tuple[int, int]:
    return math.ceil(input_shape.height / stride), math.ceil(input_shape.width / stride)


def _grids_for(count: int, table: Table, hints: ModelHints) -> Iterator[tuple[Decoding, ...]]:
    classes = max(sum(port.width for port in table.blocks[0]) - 5, 1)
    for strides in _STRIDES:
        grids = [_grid(stride, hints.input_shape) for stride in strides]
        slots, rest = divmod(count, sum(map(math.prod, grids)))
        if not rest and slots in _ANCHORS_PER_CELL:
            yield tuple(Decoding("yolo", classes, grid, slots) for grid in grids)


def _heads_in(shapes: Shapes, axes: str, hints: ModelHints) -> Iterator[tuple[Decoding, ...]]:
    """The coarsest first."""
    grids = {_grid(2**power, hints.input_shape) for power in range(1, 8)}
    sizes = [
        dict(zip(axes, shape[-len(axes) :], strict=True))
        for shape in shapes.values()
        if len(shape) - len(axes) in (0, 1)
    ]
    sizes = sorted((own for own in sizes if (own["y"], own["x"]) in grids), key=lambda own: own["y"] * own["x"])
    usual = [hints.anchors // len(sizes)] if sizes and hints.anchors else []
    for slots in dict.fromkeys([*usual, *_ANCHORS_PER_CELL]) if "c" in axes else {own["a"] for own in sizes}:
        widths = {own["c"] / slots if "c" in own else own["v"] for own in sizes} if slots else set()
        width = widths.pop() if len(widths) == 1 else 0
        if width % 1 == 0 and width > 5:
            yield tuple(Decoding("yolo", int(width) - 5, (own["y"], own["x"]), slots) for own in sizes)


def _maps(shapes: Shapes, axes: str, heads: tuple[Decoding, ...]) -> Iterator[Table]:
    options = []
    for head in heads:
        is_flat = head.kind == "detection"
        width, slots = (head.input_channels, 1) if is_flat else (head.entries, head.boxes_per_cell)
        sizes = dict(zip("yxcav", (*head.map_hwc, slots, width), strict=True))
        shape = tuple(sizes[axis] for axis in axes)
        order = tuple(axes.index(axis) for axis in "yxcav" if axis in axes)
        options.append(
            [OutputColumns(name, width, shape, order) for name in shapes if _squeezed(shapes[name]) == _squeezed(shape)]
        )
    for ports in product(*options):
        if len({port.name for port in ports}) == len(ports) and len({port.width for port in ports}) == 1:
            yield Table(tuple((port,) for port in ports), _MAPS[axes], heads, is_whole=True)
