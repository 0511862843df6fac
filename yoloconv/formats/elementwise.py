"""The ops that compute each value on its own, by their names in any format. Activations are spelt with them."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from yoloconv.tensors import Array

Function = Callable[..., Array]  # of the operands that depend on the image

_OPS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("identity", "cast", "stopgradient", "dropout", "dequantize"), lambda x, *_: x),
    **dict.fromkeys(("add", "addv2", "biasadd", "sum", "addn"), lambda *terms: sum(terms)),
    **dict.fromkeys(("div", "realdiv"), np.divide),
    **dict.fromkeys(("max", "maximum"), np.maximum),
    **dict.fromkeys(("min", "minimum"), np.minimum),
    **dict.fromkeys(("where", "select", "selectv2"), np.where),
    **dict.fromkeys(("sigmoid", "logistic"), lambda x: 1 / (1 + np.exp(-x))),
    **dict.fromkeys(("leakyrelu", "prelu"), lambda x, slope: np.where(x > 0, x, slope * x)),
    **dict.fromkeys(("greaterequal", "greaterorequal"), np.greater_equal),
    **dict.fromkeys(("lessequal", "lessorequal"), np.less_equal),
    **{name: getattr(np, name) for name in ("abs", "exp", "expm1", "floor", "log", "log1p", "square", "tanh")},
    **{name: getattr(np, name) for name in ("clip", "greater", "less", "reciprocal")},
    "sub": np.subtract,
    "mul": np.multiply,
    "pow": np.power,
    **dict.fromkeys(("neg", "negative"), np.negative),
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "relun1to1": lambda x: np.clip(x, -1, 1),
    "softplus": lambda x: np.logaddexp(x, 0),
    "mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "elu": lambda x, depth=1: np.where(x > 0, x, depth * np.expm1(x)),
    "selu": lambda x, depth=1.67326, gain=1.0507: gain * np.where(x > 0, x, depth * np.expm1(x)),
    "hardsigmoid": lambda x, slope, shift: np.clip(slope * x + shift, 0, 1),
}


def plain_op(op: str) -> str:
    """The same for LeakyRelu, LEAKY_RELU and tf.nn.leaky_relu."""
    return re.sub("[^a-z0-9]", "", op.lower().rpartition(".")[2])


def is_elementwise(op: str) -> bool:
    return plain_op(op) in _OPS


def elementwise(op: str, operands: Sequence[Any], varying: int) -> Function | None:
    """`operands` has None for each of the `varying` ones. The others must be the same for every value."""
    constants = [np.ravel(operand) for operand in operands if operand is not None]
    are_scalars = all(len(each) and each.dtype.kind in "fiu" and (each == each[0]).all() for each in constants)
    if not (is_elementwise(op) and are_scalars and len(constants) + varying == len(operands)):
        return None

    def function(*inputs: Array) -> Array:
        remaining = iter(inputs)
        values = [next(remaining) if operand is None else float(np.ravel(operand)[0]) for operand in operands]
        return np.asarray(_OPS[plain_op(op)](*values), float)

    return function
