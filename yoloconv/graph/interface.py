"""Give a graph the input that its description promises. This comes last, after any quantization."""

from dataclasses import replace

import numpy as np

from yoloconv.graph import ops
from yoloconv.graph.ops import Graph, Node

PIXELS = "pixels/fitted"  # the channels-last map that is made from another kind of input


def with_input(graph: Graph) -> Graph:
    encoding = graph.description.input_encoding
    if encoding.range != 255:
        graph = _with_range(graph, encoding.range / 255)
    if encoding.type != "encoded" and encoding.layout == "nhwc":
        return graph
    old, *others = graph.nodes
    new = replace(old, shape=encoding.dims, free_axes=tuple(axis + 1 for axis in old.free_axes))
    op = ops.DecodeImages() if encoding.type == "encoded" else ops.Transpose((1, 2, 0))
    others = [replace(n, inputs=tuple(PIXELS if name == old.name else name for name in n.inputs)) for n in others]
    return replace(graph, nodes=(new, replace(old, name=PIXELS, op=op, inputs=(new.name,)), *others))


def _with_range(graph: Graph, factor: float) -> Graph:
    """Lowering puts a convolution before any arithmetic on the pixels, and its kernel takes the factor."""
    scaled = set[str]()

    def rescale(node: Node) -> Node:
        if isinstance(node.op, ops.Input) or scaled.intersection(node.inputs):
            op = node.op
            if isinstance(op, ops.Conv) and op.kernel_scales is not None:
                return replace(node, op=replace(op, kernel_scales=op.kernel_scales / np.float32(factor)))
            if isinstance(op, ops.Conv):
                learned = op.learned and replace(op.learned, gain=op.learned.gain / factor)
                return replace(node, op=op.with_kernel(op.kernel_oihw / np.float32(factor), learned=learned))
            if not isinstance(op, ops.Size):
                scaled.add(node.name)
                return replace(
                    node, encoding=node.encoding and replace(node.encoding, scale=node.encoding.scale * factor)
                )
        return node

    return replace(graph, nodes=tuple(map(rescale, graph.nodes)))
