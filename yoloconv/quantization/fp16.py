"""Store kernels in half precision. The arithmetic stays in float32."""

from dataclasses import replace

import numpy as np

from yoloconv.graph import ops
from yoloconv.graph.ops import Graph, Node


def to_fp16(graph: Graph) -> Graph:
    """All but the first 1% of the weights, whose rounding errors every later layer amplifies."""
    sizes = {node.name: node.op.stored_oihw.size for node in graph.nodes if isinstance(node.op, ops.Conv)}
    ends = dict(zip(sizes, np.cumsum(list(sizes.values())), strict=True))

    def halved(node: Node) -> Node:
        op = node.op
        if not isinstance(op, ops.Conv) or ends[node.name] <= 0.01 * sum(sizes.values()):
            return node
        return replace(node, op=replace(op, half=bool(np.abs(op.kernel_oihw).max() <= np.finfo(np.float16).max)))

    return replace(graph, nodes=tuple(map(halved, graph.nodes)))
