"""Append ops to a graph. The builder names them and works out their shapes."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from yoloconv.contract.algebra import BinaryFunction, FreeGrid, ReduceFunction, UnaryFunction
from yoloconv.contract.decoding import Decoded
from yoloconv.contract.outputs.kind import OutputBuilder
from yoloconv.contract.suppression import SUPPRESSION_RESULTS, BuiltInSuppression
from yoloconv.darknet.layers import Decoding, Shape
from yoloconv.graph import ops
from yoloconv.graph.ops import Node, Op, Pads
from yoloconv.tensors import Array, Dims

SUPPRESSION_INPUTS = ("nms/corners", "nms/scores")  # in every format but TFLite

Operand = Node | Array | float


class Builder(OutputBuilder[Node]):
    def __init__(self) -> None:
        self.free_pixels: Node | None = None  # the input, if its height and width are free and no op may rely on them
        self.nodes: list[Node] = []
        self._names: set[str] = set()
        self._scope = ""
        self._layer: int | None = None

    def enter(self, scope: str, layer: int | None) -> None:
        self._scope = scope
        self._layer = layer

    def scope(self, name: str, within: Node | None = None) -> None:
        self.enter(name, within.layer if within else None)

    def append(self, node: Node) -> Node:
        self.nodes.append(node)
        self._names.add(node.name)
        return node

    def add(self, label: str, op: Op, inputs: Sequence[Node], shape: Sequence[int]) -> Node:
        name = f"{self._scope}/{label}"
        count = 0
        while name in self._names:
            count += 1
            name = f"{self._scope}/{label}_{count}"
        return self.append(Node(name, op, tuple(node.name for node in inputs), tuple(shape), self._layer))

    def rename_last(self, name: str) -> Node:
        """Safe because nothing reads the last node yet."""
        return self.append(replace(self.nodes.pop(), name=name))

    def output(self, x: Node, role: str) -> Node:
        assert x is self.nodes[-1]
        return self.rename_last(role)

    def copy(self, x: Node, role: str, *, channels_first: bool = False) -> Node:
        if channels_first:
            return self.append(Node(role, ops.Transpose((2, 0, 1)), (x.name,), (x.shape[2], *x.shape[:2]), x.layer))
        return self.append(Node(role, ops.Reshape(), (x.name,), x.shape, x.layer))

    def suppress(self, boxes: Decoded[Node], settings: BuiltInSuppression) -> list[Node]:
        self.scope("nms")
        op = self.add("suppress", ops.Suppress(settings), boxes.parts, ())
        return [
            self.append(Node(role, ops.Result(position), (op.name,), settings.output_shapes[position][1:]))
            for position, role in enumerate(SUPPRESSION_RESULTS)
        ]

    def detection_output(self, corners: Node, scores: Node, settings: BuiltInSuppression) -> Node:
        pairs = zip((corners, scores), SUPPRESSION_INPUTS, strict=True)
        named = [self.append(Node(name, ops.Reshape(), (x.name,), x.shape)) for x, name in pairs]
        named[1] = settings.passing(self, named[1])
        return self.add("objects", ops.DetectionOutput(settings), named, (1, settings.max_detections, 7))

    def argmax(self, x: Node) -> Node:
        return self.add("argmax", ops.ArgMax(), [x], (*x.shape[:-1], 1))

    def join_batch(self, x: Node) -> Node:
        return self.add("join", ops.JoinBatch(), [x], x.shape)

    def fractions(self, x: Node, input_shape: Shape) -> Node:
        if self.free_pixels:
            return self.binary("div", x, self._size(self.free_pixels))
        return self.linear(x, 1 / np.array([[input_shape.width, input_shape.height]]))

    def free_grid(self, x: Node, head: Decoding) -> FreeGrid[Node] | None:
        if self.free_pixels is None:
            return None
        return FreeGrid(
            self.add("cells", ops.Cells(head.boxes_per_cell), [x], (head.rows, 2)),
            self.binary("div", self._size(self.free_pixels), self._size(x)),
            self.add("anchors", ops.PerCell(np.array(head.anchors_wh, np.float32)), [x], (head.rows, 2)),
        )

    def conv(
        self,
        x: Node,
        kernel_oihw: Array,
        bias: Array,
        stride_yx: tuple[int, int] = (1, 1),
        border: tuple[int, int] = (0, 0),
        dilation: int = 1,
        learned: ops.Learned | None = None,
        gains: Array | None = None,
    ) -> Node:
        span_yx = [(size - 1) * dilation + 1 for size in kernel_oihw.shape[2:]]
        x, pads, size_yx = self._window(x, span_yx, stride_yx, border, 0.0)
        groups = x.shape[2] // kernel_oihw.shape[1]
        op = ops.Conv(
            np.asarray(kernel_oihw, np.float32), np.asarray(bias, np.float32), stride_yx, pads, dilation, groups
        )
        return self.add("conv", replace(op, learned=learned, folded_gains=gains), [x], (*size_yx, len(kernel_oihw)))

    def filter(self, x: Node, kernel_hw: Array, stride_yx: tuple[int, int], border: tuple[int, int] = (0, 0)) -> Node:
        """The same fixed kernel over every channel."""
        channels = x.shape[2]
        return self.conv(x, np.tile(kernel_hw, (channels, 1, 1, 1)), np.zeros(channels), stride_yx, border)

    def affine(self, x: Node, scale: Array | float, shift: Array | float = 0.0) -> Node:
        """Scale and shift by channel. As a convolution it loses nothing in int8."""
        if np.all(np.equal(scale, 1)) and not np.any(shift):
            return x
        ones = np.ones(x.shape[2])
        return self.conv(x, (scale * ones).reshape(-1, 1, 1, 1), shift * ones)

    def max_pool(self, x: Node, size: int, stride_yx: tuple[int, int], border: tuple[int, int]) -> Node:
        if size == 1:
            return self.slice(x, step=(*stride_yx, 1))
        x, pads, size_yx = self._window(x, (size, size), stride_yx, border, ops.LOWEST)
        return self.add("max_pool", ops.MaxPool(size, stride_yx, pads), [x], (*size_yx, x.shape[2]))

    def pad(self, x: Node, pads: Pads, value: float = 0.0) -> Node:
        if not np.any(pads):
            return x
        return self.add(
            "pad", ops.Pad(pads, value), [x], [size + sum(pad) for size, pad in zip(x.shape, pads, strict=True)]
        )

    def upsample(self, x: Node, factor: int) -> Node:
        if factor == 1:
            return x
        return self.add("upsample", ops.Upsample(factor), [x], (x.shape[0] * factor, x.shape[1] * factor, x.shape[2]))

    def leaky(self, x: Node, slope: float) -> Node:
        return self.add("leaky", ops.Leaky(slope), [x], x.shape)

    def unary(self, function: UnaryFunction, x: Node) -> Node:
        return self.add(function, ops.Unary(function), [x], x.shape)

    def binary(self, function: BinaryFunction, left: Operand, right: Operand) -> Node:
        operands = [self._operand(left), self._operand(right)]
        return self.add(function, ops.Binary(function), operands, np.broadcast_shapes(*(x.shape for x in operands)))

    def concat(self, parts: Sequence[Node], axis: int) -> Node:
        if len(parts) == 1:
            return parts[0]
        shape = list(parts[0].shape)
        shape[axis] = sum(part.shape[axis] for part in parts)
        return self.add("concat", ops.Concat(axis % len(shape)), parts, shape)

    def slice(self, x: Node, begin: Dims | None = None, end: Dims | None = None, step: Dims | None = None) -> Node:
        rank = len(x.shape)
        op = ops.Slice(begin or (0,) * rank, end or x.shape, step or (1,) * rank)
        shape = tuple(len(range(*bounds)) for bounds in zip(op.begin, op.end, op.step, strict=True))
        return x if shape == x.shape else self.add("slice", op, [x], shape)

    def columns(self, x: Node, begin: int, end: int, step: int = 1) -> Node:
        lead = len(x.shape) - 1
        return self.slice(x, (*(0,) * lead, begin), (*x.shape[:-1], end), (*(1,) * lead, step))

    def reshape(self, x: Node, *shape: int | ops.Side) -> Node:
        sizes = [self._resolved(size) for size in shape]
        full = tuple(math.prod(x.shape) // -math.prod(sizes) if size == -1 else size for size in sizes)
        if self.free_pixels:
            return self.add("reshape", ops.Reshape(shape), [x], full)
        return x if full == x.shape else self.add("reshape", ops.Reshape(), [x], full)

    def transpose(self, x: Node, *axes: int) -> Node:
        shape = [x.shape[axis] for axis in axes]
        moved = [axis for axis in axes if x.shape[axis] > 1]
        if moved == sorted(moved) and not self.free_pixels:
            return self.reshape(x, *shape)
        return self.add("transpose", ops.Transpose(axes), [x], shape)

    def reduce(self, function: ReduceFunction, x: Node, *axes: int) -> Node:
        shape = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
        return x if shape == x.shape else self.add(function, ops.Reduce(function, axes), [x], shape)

    def softmax(self, x: Node) -> Node:
        return self.add("softmax", ops.Softmax(), [x], x.shape)

    def _resolved(self, size: int | ops.Side) -> int:
        if isinstance(size, ops.Side):
            return int(
                next(node for node in reversed(self.nodes) if node.name == size.map).shape[size.axis] * size.factor
            )
        return size

    def _size(self, x: Node) -> Node:
        return self.add("size", ops.Size(), [x], (1, 2))

    def _operand(self, value: Operand) -> Node:
        if isinstance(value, Node):
            return value
        array = np.asarray(value, np.float32)
        return self.add("constant", ops.Constant(array), [], array.shape)

    def _window(
        self, x: Node, span_yx: Sequence[int], stride_yx: tuple[int, int], border: tuple[int, int], outside: float
    ) -> tuple[Node, Pads, list[int]]:
        """Darknet's border as SAME padding where the two are equal, and as a `Pad` op elsewhere."""
        before, after = border
        sizes = []
        used = []
        same = []
        for size, span, stride in zip(x.shape[:2], span_yx, stride_yx, strict=True):
            count = (size + before + after - span) // stride + 1
            total = max((math.ceil(size / stride) - 1) * stride + span - size, 0)
            sizes.append(count)
            used.append((before, max((count - 1) * stride + span - size - before, 0)))
            same.append((total // 2, total - total // 2))
        if self.free_pixels and stride_yx != (1, 1):  # how much of the border is used depends on the size
            return self.pad(x, (border, border, (0, 0)), outside), ops.NO_PADS, sizes
        if used == same:
            return x, tuple(used), sizes
        return self.pad(x, (*used, (0, 0)), outside), ops.NO_PADS, sizes
