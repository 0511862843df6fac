"""The arithmetic in which decoding and the output kinds are written.

`graph.Builder` turns it into ops, and `Eager` computes it at once. So a rule such as a head's
decoding stands once, whether it goes into a file or is applied to a file's raw outputs.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, Protocol, TypeVar

import numpy as np

from yoloconv.darknet.layers import Decoding
from yoloconv.tensors import Array, Dims

UnaryFunction = Literal["relu", "relu6", "logistic", "tanh", "exp", "log", "floor", "softplus"]
BinaryFunction = Literal["add", "sub", "mul", "div", "max", "min"]
ReduceFunction = Literal["sum", "mean", "max"]


class Tensor(Protocol):
    """One image's share of a tensor: shapes and axes leave out the batch."""

    @property
    def shape(self) -> Dims: ...


T = TypeVar("T", bound=Tensor)


@dataclass(frozen=True)
class FreeGrid(Generic[T]):
    """A head's geometry, measured while the model runs."""

    cells_xy: T  # [rows, 2]: the column and row of each box's cell
    cell_wh: T  # [1, 2], in pixels
    anchors_wh: T  # [rows, 2]


class Algebra(Protocol[T]):
    def free_grid(self, x: T, head: Decoding) -> FreeGrid[T] | None:
        """For the input of a head. None where its size is fixed."""
        return None

    def scope(self, name: str, within: T | None = None) -> None:
        """What follows is named under `name`. It belongs to the Darknet layer of `within`, or else to none."""

    def unary(self, function: UnaryFunction, x: T) -> T: ...

    def binary(self, function: BinaryFunction, left: T | Array | float, right: T | Array | float) -> T: ...

    def concat(self, parts: Sequence[T], axis: int) -> T: ...

    def columns(self, x: T, begin: int, end: int, step: int = 1) -> T:
        """A slice of the last axis."""

    def reshape(self, x: T, *shape: int) -> T: ...

    def transpose(self, x: T, *axes: int) -> T: ...

    def reduce(self, function: ReduceFunction, x: T, *axes: int) -> T:
        """Keeps the reduced axes, at size 1."""

    def softmax(self, x: T) -> T:
        """Over the last axis."""

    def linear(self, x: T, scale: Array | float, shift: Array | float = 0.0) -> T:
        x = x if np.all(np.equal(scale, 1)) else self.binary("mul", x, scale)
        return self.binary("add", x, shift) if np.any(shift) else x

    def clip(self, x: T, low: float, high: float) -> T:
        return self.binary("min", self.binary("max", x, low), high)

    def flatten(self, x: T) -> T:
        """A map in Darknet's order, channel first."""
        return self.reshape(x if x.shape[:2] == (1, 1) else self.transpose(x, 2, 0, 1), -1)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
    "softplus": lambda x: np.logaddexp(x, 0),
    "tanh": np.tanh,
    "exp": np.exp,
    "log": np.log,
    "floor": np.floor,
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "max": np.maximum,
    "min": np.minimum,
}


class Eager(Algebra[Array]):
    """In NumPy, with constants in float32 as in a file. Overflow is left for the caller to find."""

    def scope(self, name: str, within: Array | None = None) -> None:
        pass

    def unary(self, function: UnaryFunction, x: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(_FUNCTIONS[function](x))

    def binary(self, function: BinaryFunction, left: Array | float, right: Array | float) -> Array:
        operands = (x if isinstance(x, np.ndarray) else np.float32(x) for x in (left, right))
        with np.errstate(all="ignore"):
            return np.asarray(_FUNCTIONS[function](*operands))

    def linear(self, x: Array, scale: Array | float, shift: Array | float = 0.0) -> Array:
        return super().linear(x, np.asarray(scale, np.float32), np.asarray(shift, np.float32))

    def concat(self, parts: Sequence[Array], axis: int) -> Array:
        return np.concatenate(parts, axis)

    def columns(self, x: Array, begin: int, end: int, step: int = 1) -> Array:
        return x[..., begin:end:step]

    def reshape(self, x: Array, *shape: int) -> Array:
        return x.reshape(shape)

    def transpose(self, x: Array, *axes: int) -> Array:
        return x.transpose(axes)

    def reduce(self, function: ReduceFunction, x: Array, *axes: int) -> Array:
        return np.asarray(getattr(x, function)(axes, keepdims=True))

    def softmax(self, x: Array) -> Array:
        powers = self.unary("exp", self.binary("sub", x, x.max(-1, keepdims=True)))
        return self.binary("div", powers, powers.sum(-1, keepdims=True))


EAGER = Eager()
