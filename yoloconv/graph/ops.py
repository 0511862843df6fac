"""The primitive ops. Shapes and axes leave out the batch; maps are [height, width, channels]."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from yoloconv.contract.algebra import BinaryFunction, ReduceFunction, UnaryFunction
from yoloconv.contract.description import Description
from yoloconv.contract.suppression import Suppression
from yoloconv.contract.tensors import Array, Dims

Pads = tuple[tuple[int, int], ...]  # before and after, for each axis

LOWEST = float(np.finfo(np.float32).min)  # stands in for minus infinity, which some engines mishandle
NO_PADS = ((0, 0), (0, 0))


@dataclass(frozen=True)
class Input:
    pass


@dataclass(frozen=True, eq=False)
class Constant:
    """A scalar, or an array of the rank of its partner in a `Binary`."""

    value: Array


@dataclass(frozen=True, eq=False)
class Conv:
    """`pads_yx` is nothing or TensorFlow's SAME; other borders are a `Pad` before the op."""

    kernel_oihw: Array
    bias: Array
    stride_yx: tuple[int, int] = (1, 1)
    pads_yx: Pads = NO_PADS
    dilation: int = 1
    groups: int = 1
    kernel_scales: Array | None = None  # per filter, when the kernel is int8 and the bias int32

    @property
    def depthwise(self) -> bool:
        return self.groups > 1 and self.kernel_oihw.shape[1] == 1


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
    begin: Dims
    end: Dims
    step: Dims


@dataclass(frozen=True)
class Reshape:
    pass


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


@dataclass(frozen=True)
class Suppress:
    """Suppression for each class, by plain IoU. Its inputs are the parts of a `Decoded`.

    It has no tensor of its own: a `Result` stands for each of its four.
    """

    settings: Suppression


@dataclass(frozen=True)
class Result:
    """One of the `SUPPRESSION_RESULTS` of a `Suppress`, by position."""

    position: int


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

    @property
    def dtype(self) -> str:
        return self.encoding.dtype if self.encoding else "float32"


@dataclass(frozen=True)
class Graph:
    nodes: tuple[Node, ...]  # in running order, from the input
    outputs: tuple[str, ...]  # those of the file, in order
    description: Description
    head_maps: tuple[str, ...] = ()  # the input of each head
    leaky_as_prelu: bool = False

    def by_name(self) -> dict[str, Node]:
        return {node.name: node for node in self.nodes}

    def readers(self) -> dict[str, list[Node]]:
        found: dict[str, list[Node]] = {node.name: [] for node in self.nodes}
        for node in self.nodes:
            for name in dict.fromkeys(node.inputs):
                found[name].append(node)
        return found
