"""Another tool's graph, reduced to what recovering its weights needs."""

from typing import NamedTuple

from yoloconv.contract.tensors import Array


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


class Step(NamedTuple):
    """A node that depends on the picture. `inputs` leaves out constants, and what is read only for its shape."""

    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    effect: Kernel | Affine | Norm | None = None
    has_other_weights: bool = False  # as a matrix product or a transposed convolution has


def arithmetic(function: str, left: Array | None, right: Array | None) -> Affine | None:
    """`function` is add, sub, mul or div. The operand that depends on the picture is None."""
    constant = right if left is None else left
    if constant is None or constant.dtype.kind != "f" or constant.size != max(constant.shape, default=1):
        return None
    value = constant.ravel().astype("float64")
    if left is not None:
        return {"add": Affine(shift=value), "mul": Affine(value), "sub": Affine(-1.0, value)}.get(function)
    if function == "div":
        return Affine(1 / value) if value.all() else None
    return {"add": Affine(shift=value), "mul": Affine(value), "sub": Affine(shift=-value)}.get(function)
