"""Compute once what never changes."""

import math
from typing import Any

import numpy as np

from yoloconv.commands.optimize.passes.workspace import Workspace
from yoloconv.formats.tensorflow.inference import Types
from yoloconv.formats.tensorflow.library import op_def_registry, tf
from yoloconv.formats.tensorflow.names import producer_of
from yoloconv.formats.tensorflow.nodes import make_constant
from yoloconv.formats.tensorflow.reader import TENSORFLOW_ERRORS, open_session
from yoloconv.formats.tensorflow.structure import PLACEHOLDERS, port_of, readers_of

# Dequantize keeps its weights small, and converters read their ranges from FakeQuant.
_NEVER_FOLDED = (
    "Switch",
    "Merge",
    "Enter",
    "Exit",
    "NextIteration",
    "LoopCond",
    "NoOp",
    "Dequantize",
    "FakeQuant",
    "Decode",
    *PLACEHOLDERS,
)
_LARGEST_GROWTH = 2**18  # values that a result may hold beyond those of its inputs


def fold_constants(graph: Workspace) -> bool:
    """Each subgraph with only constants and static shapes behind it becomes one constant."""
    graph_def = graph.to_graph_def()
    types = Types(graph_def)
    if types.graph is None:
        return False
    readers = readers_of(graph.nodes)
    has_branches = any(node.op == "Switch" for node in graph_def.node)
    sizes: dict[str, int] = {}
    shapes = {}
    for node in graph_def.node:
        if node.op == "Shape" and len(node.input) == 1 and not has_branches:  # in a branch, it may not run at all
            shape = types.info(node.input[0]).shape
            if shape is not None and None not in shape:
                shapes[node.name] = np.array(shape, types.info(node.name).dtype)
        elif _is_pure(node) and all(name[0] != "^" and producer_of(name) in sizes for name in node.input):
            ports = types.ports(node.name)
            size = math.prod(side or 1 for side in ports[0].shape or ()) if ports else 0
            single = not any(port_of(reference) for _, reference in readers[node.name]) and len(ports) == 1
            small = size <= _LARGEST_GROWTH + sum(sizes[producer_of(name)] for name in node.input)
            if node.op == "Const" or (single and small and ports[0].dtype not in ("variant", "resource")):
                sizes[node.name] = size

    def is_frontier(name: str) -> bool:
        return name in graph.outputs or any(reader.name not in sizes for reader, _ in readers[name])

    wanted = [name for name in sizes if graph.nodes[name].op != "Const" and is_frontier(name)]
    values = shapes | _computed(types.graph, wanted)
    for name, value in values.items():
        graph.put(make_constant(name, np.asarray(value)))
    return bool(values)


def _is_pure(node: Any) -> bool:
    definition = op_def_registry.get(node.op)
    return definition is not None and not definition.is_stateful and not node.op.startswith(_NEVER_FOLDED)


def _computed(graph: Any, names: list[str]) -> dict[str, Any]:
    if not names:
        return {}
    tensors = {name: graph.get_operation_by_name(name).outputs[0] for name in names}
    try:
        with open_session(graph, optimize=False, gpu=False) as session:
            values = session.run({name: tensor for name, tensor in tensors.items() if not tensor.dtype.is_quantized})
    except TENSORFLOW_ERRORS:
        return {}
    return {
        name: np.asarray(value, object if tensors[name].dtype == tf.string else None) for name, value in values.items()
    }
