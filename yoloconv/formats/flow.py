"""Another tool's graph, reduced to what recovering its network and its weights needs."""

from typing import NamedTuple

from yoloconv.errors import ModelError
from yoloconv.formats.elementwise import Function
from yoloconv.tensors import Array

_MOST_NODES = 100_000


class Kernel(NamedTuple):
    oihw: Array
    bias: Array | None = None


class Affine(NamedTuple):
    """By channel, or the same for all."""

    scale: Array | float = 1.0
    shift: Array | float = 0.0


class Norm(NamedTuple):
    gamma: Array
    beta: Array
    mean: Array
    variance: Array
    epsilon: float


class Window(NamedTuple):
    """Of a convolution or a pool. Its padding is told from its values, since exporters spell that in many ways."""

    size_yx: tuple[int, ...]
    stride_yx: tuple[int, ...]
    dilation_yx: tuple[int, ...] = (1, 1)


class Step(NamedTuple):
    """A node that depends on the image. `inputs` leaves out constants, and what is read only for its shape."""

    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    effect: Kernel | Affine | Norm | None = None
    has_other_weights: bool = False  # as a transposed convolution has
    function: Function | None = None  # where it computes each value on its own
    window: Window | None = None
    fused: Function | None = None  # an activation that is part of the node


def check_node_count(count: int, label: object) -> None:
    if count > _MOST_NODES:
        raise ModelError(
            f"{label} has {count:,} nodes, over the limit of {_MOST_NODES:,}.", "Check that it is the right file."
        )


def matrix_kernel(matrix_oi: Array | None, bias: Array | None = None) -> Kernel | None:
    """On a map of one cell, as in a squeeze-and-excitation block, a matrix product is a convolution."""
    return None if matrix_oi is None or matrix_oi.ndim != 2 else Kernel(matrix_oi[..., None, None], bias)


def arithmetic(function: str, left: Array | None, right: Array | None) -> Affine | None:
    """`function` is add, sub, mul or div. The operand that depends on the image is None."""
    constant = right if left is None else left
    if constant is None or constant.dtype.kind != "f" or constant.size != max(constant.shape, default=1):
        return None
    value = constant.ravel().astype("float64")
    if left is not None:
        return {"add": Affine(shift=value), "mul": Affine(value), "sub": Affine(-1.0, value)}.get(function)
    if function == "div":
        return Affine(1 / value) if value.all() else None
    return {"add": Affine(shift=value), "mul": Affine(value), "sub": Affine(shift=-value)}.get(function)
