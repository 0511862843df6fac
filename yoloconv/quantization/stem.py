"""Give a thin stem one more bit, by computing each of its channels twice.

A mobile network starts with a few channels that carry the whole image, and later layers amplify
their rounding errors. Twins that round a quarter step above and below the true value average to
half the error. The float model's results do not change.
"""

from dataclasses import replace
from itertools import takewhile

import numpy as np

from yoloconv.graph import ops
from yoloconv.graph.ops import Encoding, Graph, Node

_THIN = 16  # channels


def stem_tensors(graph: Graph) -> set[str]:
    """The tensors before the first wide layer whose twins can all be averaged by a later convolution."""
    stem = list(takewhile(lambda node: len(node.shape) == 3 and node.shape[2] <= _THIN, graph.nodes))
    readers = graph.readers()
    chosen = {node.name for node in stem if _mixes(node) or _keeps_channels(node)}

    def fits(node: Node) -> bool:
        fed = _mixes(node) or chosen.issuperset(node.inputs)
        return fed and all(reader.name in chosen or _mixes(reader) for reader in readers[node.name])

    while misfits := {node.name for node in stem if node.name in chosen and not fits(node)}:
        chosen -= misfits
    return chosen


def with_twins(graph: Graph, stem: set[str]) -> Graph:
    def widen(node: Node) -> Node:
        op = node.op
        if isinstance(op, ops.Conv):
            if node.inputs[0] in stem and op.depthwise:
                op = replace(op, groups=2 * op.groups)
            elif node.inputs[0] in stem:
                op = op.with_kernel(op.kernel_oihw.repeat(2, axis=1) / 2)
            if node.name in stem:
                op = op.with_kernel(op.kernel_oihw.repeat(2, axis=0), bias=op.bias.repeat(2))
        return replace(node, op=op, shape=(*node.shape[:2], 2 * node.shape[2]) if node.name in stem else node.shape)

    return replace(graph, nodes=tuple(map(widen, graph.nodes)))


def staggered(op: ops.Conv, incoming: Encoding, outgoing: Encoding) -> ops.Conv:
    """Move the twins of an int8 convolution a quarter step apart from their true value."""
    assert op.kernel_scales is not None
    quarters = np.resize([0.25, -0.25], len(op.bias)) * outgoing.scale / (incoming.scale * op.kernel_scales)
    return replace(op, bias=op.bias + np.rint(quarters).astype(np.int32))


def _mixes(node: Node) -> bool:
    return isinstance(node.op, ops.Conv) and node.op.groups == 1


def _keeps_channels(node: Node) -> bool:
    op = node.op
    if isinstance(op, ops.Conv):
        return op.groups == node.shape[2] and op.depthwise
    if isinstance(op, ops.Pad):
        return op.pads[2] == (0, 0)
    activations = (ops.Unary("relu"), ops.Unary("relu6"))
    return isinstance(op, ops.Leaky | ops.Composite | ops.MaxPool) or op in (*activations, ops.Binary("add"))
