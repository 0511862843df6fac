"""Mend what freezing leaves of a graph that was built for training."""

from typing import Any

from yoloconv.formats.tensorflow.names import producer_of

# Each of these needs a variable as its first input. Its plain twin gives the same value from a constant.
_PLAIN = {
    **{"AssignSub": "Sub", "AssignAdd": "Add", "Assign": "Identity"},
    **{f"Ref{op}": op for op in ("Switch", "Enter", "Identity", "Exit")},
}


def may_be_stale(node: Any) -> bool:
    return node.op in _PLAIN


def repair_updates(graph_def: Any) -> int:
    """Rewrite, in place, the updates of variables that are now constants, and count those nodes.

    They are usually batch norm's moving averages. No TensorFlow loads a graph that still has them.
    """
    nodes = {node.name: node for node in graph_def.node}

    def updates_a_constant(node: Any) -> bool:
        for _ in nodes:
            if node.op not in _PLAIN or not node.input:
                break
            node = nodes[producer_of(node.input[0])]
        return bool(node.op == "Const")

    stale = [node for node in graph_def.node if may_be_stale(node) and updates_a_constant(node)]
    for node in stale:
        if node.op == "Assign":
            del node.input[0]
        node.op = _PLAIN[node.op]
        for key in ("use_locking", "validate_shape"):
            node.attr.pop(key, None)
    return len(stale)
