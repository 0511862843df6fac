"""Lower a network so that its input can have any height and width."""

import math
from collections.abc import Callable
from dataclasses import fields, replace
from fractions import Fraction

import numpy as np

from yoloconv.contract.description import Description, describe
from yoloconv.darknet import layers
from yoloconv.darknet.layers import INPUT, Layer, Network
from yoloconv.darknet.weights import Weights
from yoloconv.errors import CfgError, UsageError
from yoloconv.graph import ops
from yoloconv.graph.lower import lower
from yoloconv.graph.ops import Graph, Node, Op
from yoloconv.options.values import SizeWH


def size_step(network: Network) -> int:
    """Sides that are multiples of this divide evenly in every layer."""
    strides = {INPUT: (Fraction(1), Fraction(1))}
    for layer in network.layers:
        down, across = strides[layer.input_layers[0] if layer.input_layers else INPUT]
        step_y, step_x = _own_stride(layer)
        strides[layer.index] = down * step_y, across * step_x
    return math.lcm(*(stride.numerator for pair in strides.values() for stride in pair))


def rounded_up(size_wh: SizeWH, step: int) -> SizeWH:
    return math.ceil(size_wh[0] / step) * step, math.ceil(size_wh[1] / step) * step


def other_size(description: Description) -> tuple[int, int]:
    """A width and height that differ from the description's, and from each other."""
    step = description.size_step or 1
    width, height = rounded_up((description.width, description.height), step)
    return width + (3 if width + 2 * step == height + step else 2) * step, height + step


def lower_free(network_at: Callable[[SizeWH], Network], weights: Weights, description: Description) -> Graph:
    """Lower it at two sizes. An axis that differs is free, and an op that differs is refused."""
    network = network_at(description.input_shape.size_wh)
    for layer in network.live_layers:
        if isinstance(layer, layers.Connected) or (
            isinstance(layer, layers.Head) and layer.decoding.kind == "detection"
        ):
            raise _refusal(network, layer)
    try:
        larger = network_at(other_size(description))
    except CfgError as error:
        raise UsageError(f"{error.problem} So it cannot take --size any.", "Give --size in numbers.") from None
    if larger.classes != network.classes:
        raise _refusal(network, network.layers[-1])
    own = describe(larger, description.names)
    graph = lower(network, weights, description)
    twin = lower(larger, weights, replace(description, width=own.width, height=own.height, heads=own.heads))
    shapes = graph.by_name()
    twin_shapes = twin.by_name()
    nodes = list[Node]()
    for node, other in zip(graph.nodes, twin.nodes, strict=False):
        op = _opened(node, shapes, twin_shapes)
        other_op = _opened(other, twin_shapes, shapes)
        if node.name != other.name or not _same(op, other_op):
            raise _refusal(
                network, network.layers[next(n.layer for n in (node, other, *reversed(nodes)) if n.layer is not None)]
            )
        free_axes = tuple(axis for axis, size in enumerate(node.shape) if size != other.shape[axis])
        nodes.append(replace(node, op=op, free_axes=free_axes))
    return replace(graph, nodes=tuple(nodes))


def _own_stride(layer: Layer) -> tuple[Fraction, Fraction]:
    match layer:
        case layers.Convolutional() | layers.Pool():
            return Fraction(layer.stride_yx[0]), Fraction(layer.stride_yx[1])
        case layers.Upsample():
            stride = Fraction(1, layer.stride) if layer.stride > 0 else Fraction(-layer.stride)
        case layers.Reorg():
            stride = Fraction(1, layer.stride) if layer.mode == "depth_to_space" else Fraction(layer.stride)
        case _:
            stride = Fraction(1)
    return stride, stride


def _opened(node: Node, own: dict[str, Node], others: dict[str, Node]) -> Op:
    """A slice that runs to the end of a free axis does so at any size."""
    op = node.op
    if not isinstance(op, ops.Slice) or node.inputs[0] not in others:
        return op
    sizes = zip(op.end, own[node.inputs[0]].shape, others[node.inputs[0]].shape, strict=True)
    return replace(op, end=tuple(ops.OPEN if end == size and size != other else end for end, size, other in sizes))


def _same(one: Op, other: Op) -> bool:
    pairs = ((getattr(one, field.name), getattr(other, field.name)) for field in fields(one) if field.compare)
    return type(one) is type(other) and all(
        np.array_equal(a, b) if isinstance(a, np.ndarray) else a == b for a, b in pairs
    )


def _refusal(network: Network, layer: Layer) -> UsageError:
    shape = network.input_shape
    return UsageError(
        f"{network.place(layer)} depends on the size of its input, so this network cannot take --size any.",
        f"Convert it once for each size, as in --size {shape.width}x{shape.height}.",
    )
