"""Evaluate element-wise and shape ops in NumPy: enough to decode raw heads and to tabulate activations."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from yoloconv.graph import ops
from yoloconv.graph.ops import Array, Node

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


def evaluate(nodes: Iterable[Node], given: Mapping[str, Array]) -> dict[str, Array]:
    """Every node's value for one image, without a batch axis."""
    values = dict(given)
    with np.errstate(all="ignore"):
        for node in nodes:
            if node.name not in values:
                values[node.name] = np.asarray(_value(node, [values[name] for name in node.inputs]))
    return values


def _value(node: Node, inputs: list[Array]) -> Any:
    match op := node.op:
        case ops.Constant():
            return op.value
        case ops.Unary() | ops.Binary():
            return _FUNCTIONS[op.function](*inputs)
        case ops.Leaky():
            return np.maximum(inputs[0], op.slope * inputs[0])
        case ops.Concat():
            return np.concatenate(inputs, op.axis)
        case ops.Slice():
            return inputs[0][tuple(map(slice, op.begin, op.end, op.step))]
        case ops.Reshape():
            return inputs[0].reshape(node.shape)
        case ops.Reduce():
            return getattr(inputs[0], op.function)(op.axes, keepdims=True)
        case ops.Softmax():
            powers = np.exp(inputs[0] - inputs[0].max(-1, keepdims=True))
            return powers / powers.sum(-1, keepdims=True)
        case _:
            raise ValueError(f"{type(op).__name__} is left to the engines")
