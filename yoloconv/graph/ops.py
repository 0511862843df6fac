"""The primitive ops. Shapes and axes leave out the batch; maps are [height, width, channels]."""

from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any, Literal

import numpy as np

from yoloconv.contract.algebra import BinaryFunction, ReduceFunction, UnaryFunction
from yoloconv.contract.description import Description
from yoloconv.contract.suppression import BuiltInSuppression
from yoloconv.darknet.layers import BATCH_NORM_EPSILON
from yoloconv.darknet.weights import LayerWeights
from yoloconv.tensors import Array, Dims

Pads = tuple[tuple[int, int], ...]  # before and after, for each axis

LOWEST = float(np.finfo(np.float32).min)  # stands in for minus infinity, which some engines mishandle
OPEN = 2**31 - 1
NO_PADS = ((0, 0), (0, 0))


@dataclass(frozen=True)
class Input:
    pass


@dataclass(frozen=True, eq=False)
class Constant:
    """A scalar, or an array of the rank of its partner in a `Binary`."""

    value: Array


@dataclass(frozen=True, eq=False)
class Learned:
    """What a convolution was folded from, for a format that can be trained."""

    owner: int  # the Darknet layer whose values these are
    blocks: LayerWeights  # as in the weights file
    epsilon: float = BATCH_NORM_EPSILON
    gain: float = 1.0  # on the input
    stores_statistics: bool = True  # or else its batch norm is fixed


@dataclass(frozen=True, eq=False)
class Conv:
    """`pads_yx` is nothing or TensorFlow's SAME; other borders are a `Pad` before the op."""

    stored_oihw: Array
    bias: Array
    stride_yx: tuple[int, int] = (1, 1)
    pads_yx: Pads = NO_PADS
    dilation: int = 1
    groups: int = 1
    kernel_scales: Array | None = None  # per filter, when the kernel is int8 and the bias int32
    half: bool = False  # the kernel is stored in half precision
    learned: Learned | None = field(default=None, compare=False)  # None for a kernel that nothing trains
    winograd_tile: int = 0  # a hint for the ONNX writer: the side of the squares to compute at once
    folded_gains: Array | None = None  # per filter. They are applied on use, which spares a second copy of the weights.

    @property
    def kernel_oihw(self) -> Array:
        gains = self.folded_gains
        return self.stored_oihw if gains is None else self.stored_oihw * gains[:, None, None, None]

    @property
    def shape_oihw(self) -> tuple[int, ...]:
        return self.stored_oihw.shape

    def with_kernel(self, kernel_oihw: Array, **others: Any) -> "Conv":
        return replace(self, stored_oihw=kernel_oihw, folded_gains=None, **others)

    @property
    def depthwise(self) -> bool:
        return self.groups > 1 and self.shape_oihw[1] == 1


@dataclass(frozen=True)
class MaxPool:
    size: int
    stride_yx: tuple[int, int]
    pads_yx: Pads  # as in `Conv`


@dataclass(frozen=True)
class Pad:
    pads: Pads
    value: float = 0.0


@dataclass(frozen=True)
class Upsample:
    factor: int


@dataclass(frozen=True)
class Leaky:
    slope: float


@dataclass(frozen=True)
class Unary:
    function: UnaryFunction


@dataclass(frozen=True)
class Composite:
    """An element-wise Darknet activation that `activations.expand` spells out in simpler ops.

    It stays whole until then so that int8 can replace it by one `Lookup`.
    """

    activation: str


@dataclass(frozen=True)
class Binary:
    function: BinaryFunction


@dataclass(frozen=True)
class Concat:
    axis: int


@dataclass(frozen=True)
class Slice:
    """Along a free axis, an end of `OPEN` is the end of the map."""

    begin: Dims
    end: Dims
    step: Dims


@dataclass(frozen=True)
class Side:
    """A size that follows the height or width of a map."""

    map: str
    axis: int
    factor: Fraction = Fraction(1)


@dataclass(frozen=True)
class Reshape:
    free_shape: tuple[int | Side, ...] | None = None  # where the input's size is free; it may have one -1


@dataclass(frozen=True)
class Transpose:
    axes: Dims


@dataclass(frozen=True)
class Reduce:
    """Keeps the reduced axes, at size 1."""

    function: ReduceFunction
    axes: Dims


@dataclass(frozen=True)
class Softmax:
    """Over the last axis."""


@dataclass(frozen=True)
class Convert:
    """The same values in the node's own encoding."""


@dataclass(frozen=True, eq=False)
class Lookup:
    """int8 only: the real value of the output for each stored input from -128 to 127."""

    table: Array
    function: "Unary | Composite"  # what it stands for


@dataclass(frozen=True)
class Suppress:
    """Suppression for each class, by plain IoU. Its inputs are the parts of a `Decoded`.

    It has no tensor of its own: a `Result` stands for each of its four.
    """

    settings: BuiltInSuppression


@dataclass(frozen=True)
class Result:
    """One of the `SUPPRESSION_RESULTS` of a `Suppress`, by position."""

    position: int


@dataclass(frozen=True)
class DetectionOutput:
    """OpenCV's suppression layer, for one image. Its inputs are corners as fractions, and scores."""

    settings: BuiltInSuppression


@dataclass(frozen=True)
class ArgMax:
    """Over the last axis, which stays at size 1. The result is float."""


@dataclass(frozen=True)
class JoinBatch:
    """Merges the batch axis with the first, so it can only be an output."""


@dataclass(frozen=True)
class Size:
    """The width and height of a map of free size, as [1, 2]. This and the next two are the same for every image."""


@dataclass(frozen=True)
class Cells:
    """The column and row of each cell of a map of free size, `repeats` times each, as [rows, 2]."""

    repeats: int


@dataclass(frozen=True, eq=False)
class PerCell:
    """These rows once for each cell of a map of free size."""

    rows: Array


@dataclass(frozen=True)
class DecodeImages:
    """From the bytes of image files to pixels, fitted as the description says."""


# Ops that only some formats can hold. Their `Abilities` keep the others from meeting them.
ForPrograms = DetectionOutput | ArgMax | JoinBatch
ForFreeSize = Size | Cells | PerCell

Op = (
    Input
    | Constant
    | Conv
    | MaxPool
    | Pad
    | Upsample
    | Leaky
    | Unary
    | Composite
    | Binary
    | Concat
    | Slice
    | Reshape
    | Transpose
    | Reduce
    | Softmax
    | Convert
    | Lookup
    | Suppress
    | Result
    | DecodeImages
    | ForPrograms
    | ForFreeSize
)


@dataclass(frozen=True)
class Encoding:
    """An integer tensor: value = scale * (stored - zero_point)."""

    dtype: Literal["int8", "uint8"]
    scale: float
    zero_point: int

    def encode(self, values: Array | float) -> Array:
        limits = np.iinfo(self.dtype)
        stored = np.rint(np.asarray(values, np.float64) / self.scale) + self.zero_point
        return np.asarray(stored.clip(limits.min, limits.max), self.dtype)

    def decode(self, stored: Array) -> Array:
        return (stored.astype(np.float32) - self.zero_point) * np.float32(self.scale)


@dataclass(frozen=True)
class Node:
    """An op and the one tensor that it makes."""

    name: str
    op: Op
    inputs: tuple[str, ...]
    shape: Dims
    layer: int | None = None  # the Darknet layer that it belongs to
    encoding: Encoding | None = None  # None is float32
    free_axes: tuple[int, ...] = ()  # those whose size follows a free input; `shape` is at the usual size

    @property
    def dtype(self) -> str:
        if isinstance(self.op, Input) and not self.shape:
            return "string"
        return self.encoding.dtype if self.encoding else "float32"

    def full_shape(self, batch: int | None) -> tuple[int | None, ...]:
        """With the batch, and None for each size that is not fixed."""
        sizes = [None if axis in self.free_axes else size for axis, size in enumerate(self.shape)]
        if isinstance(self.op, JoinBatch):
            return batch and sizes[0] and batch * sizes[0], *sizes[1:]
        return batch, *sizes


@dataclass(frozen=True)
class Graph:
    nodes: tuple[Node, ...]  # in running order, from the input
    outputs: tuple[str, ...]  # those of the file, in order
    description: Description
    head_maps: tuple[str, ...] = ()  # the input of each head
    leaky_as_prelu: bool = False
    unlearned: tuple[Array, ...] = ()  # the blocks of the weights file that no `Learned` holds, in its order

    def by_name(self) -> dict[str, Node]:
        return {node.name: node for node in self.nodes}

    def readers(self) -> dict[str, list[Node]]:
        found: dict[str, list[Node]] = {node.name: [] for node in self.nodes}
        for node in self.nodes:
            for name in dict.fromkeys(node.inputs):
                found[name].append(node)
        return found
