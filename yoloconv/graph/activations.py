"""Darknet's activations in terms of the primitive ops."""

from collections.abc import Container
from dataclasses import replace
from typing import cast

from yoloconv.contract.algebra import Algebra, T, UnaryFunction
from yoloconv.graph import ops
from yoloconv.graph.builder import Builder
from yoloconv.graph.ops import Graph, Node

_SLOPES = {"leaky": 0.1, "revleaky": 0.1, "relie": 0.01}


def activate(b: Builder, x: Node, activation: str) -> Node:
    if activation == "linear":
        return x
    if activation in _SLOPES:
        return b.leaky(x, _SLOPES[activation])
    if activation in ("relu", "relu6", "logistic", "tanh"):
        return b.unary(cast(UnaryFunction, activation), x)
    if activation.startswith("normalize_channels"):
        if activation.endswith("maxval"):
            x = b.binary("sub", x, b.reduce("max", x, 2))
        shares = b.unary("exp" if "softmax" in activation else "relu", x)
        return b.binary("div", shares, b.binary("add", b.reduce("sum", shares, 2), 1e-4))
    return b.add(activation, ops.Composite(activation), [x], x.shape)


def expand(graph: Graph, *, has_softplus: bool, keep: Container[str] = ()) -> Graph:
    """Replace each `Composite` but those to `keep` by simpler ops, the last of which takes its name."""
    b = Builder()
    nodes = graph.by_name()
    for node in graph.nodes:
        if isinstance(node.op, ops.Composite) and node.op.activation not in keep:
            b.enter(f"{node.name.rpartition('/')[0]}/{node.op.activation}", node.layer)
            spell_out(b, nodes[node.inputs[0]], node.op.activation, has_softplus)
            b.rename_last(node.name)
        else:
            b.append(node)
    return replace(graph, nodes=tuple(b.nodes))


def spell_out(b: Algebra[T], x: T, activation: str, has_softplus: bool) -> T:
    match activation:
        case "swish":
            return b.binary("mul", x, b.unary("logistic", x))
        case "mish" if has_softplus:
            return b.binary("mul", x, b.unary("tanh", b.unary("softplus", x)))
        case "mish":  # tanh(softplus(x)) = (1 - q^2) / (1 + q^2) with q = logistic(-x), which cannot overflow
            q = b.unary("logistic", b.linear(x, -1))
            square = b.binary("mul", q, q)
            return b.binary("mul", x, b.binary("div", b.binary("sub", 1.0, square), b.binary("add", square, 1.0)))
        case "hard_mish":
            return b.binary("mul", x, b.clip(b.linear(x, 0.5, 1), 0, 1))
        case "gelu":
            inner = b.binary("mul", x, b.linear(b.binary("mul", x, x), 0.035677, 0.797885))
            return b.binary("mul", x, b.linear(b.unary("tanh", inner), 0.5, 0.5))
        case "elu" | "selu":
            gain, depth = (1.0507, 1.0507 * 1.6732) if activation == "selu" else (1.0, 1.0)
            below = b.linear(b.unary("exp", b.binary("min", x, 0.0)), depth, -depth)
            return b.binary("add", b.linear(b.unary("relu", x), gain), below)
        case "loggy":
            return b.linear(b.unary("logistic", x), 2, -1)
        case "ramp":
            return b.binary("add", b.unary("relu", x), b.linear(x, 0.1))
        case "hardtan":
            return b.clip(x, -1, 1)
        case "lhtan":
            return b.binary("add", b.linear(b.clip(x, 0, 1), 1 - 0.001), b.linear(x, 0.001))
        case "plse":
            return b.binary("add", b.linear(b.clip(x, -4, 4), 0.125 - 0.01, 0.5), b.linear(x, 0.01))
        case "stair":  # flat on [0, 1), rising on [1, 2), and so on
            steps = b.unary("floor", b.linear(x, 0.5))
            return b.binary("add", steps, b.unary("relu", b.binary("sub", x, b.linear(steps, 2, 1))))
        case _:
            raise ValueError(f"no lowering for the activation {activation}")
