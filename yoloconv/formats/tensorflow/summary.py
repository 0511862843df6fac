"""Summarise a frozen graph, a text graph or a SavedModel."""

import copy
import math
from dataclasses import replace
from typing import Any

import numpy as np

from yoloconv.formats.summary import Details, NodeEntry, Summary, by_count
from yoloconv.formats.tensorflow import repair, structure
from yoloconv.formats.tensorflow.names import producer_of
from yoloconv.formats.tensorflow.structure import DeclaredTypes, Nodes
from yoloconv.tensors import TensorDetails, TensorInfo

_WEIGHT_TYPES = ("float32", "float16", "bfloat16", "float64", "int8", "uint8", "qint8", "quint8")


def summarize(format: str, graph_def: Any, list_nodes: bool, meta_graph: Any = None) -> Summary:
    from yoloconv.formats.tensorflow.inference import Types

    repaired = copy.deepcopy(graph_def) if any(map(repair.may_be_stale, graph_def.node)) else graph_def
    stale_updates = repair.repair_updates(repaired)
    return summarize_with(Types(repaired), format, graph_def, meta_graph, list_nodes, stale_updates)


def summarize_with(
    types: DeclaredTypes, format: str, graph_def: Any, meta_graph: Any, list_nodes: bool = False, stale_updates: int = 0
) -> Summary:
    nodes = structure.nodes_of(graph_def)
    details: Details = {}
    serving = structure.serving_signature(meta_graph) if meta_graph else None
    if meta_graph:
        details["tags"] = list(meta_graph.meta_info_def.tags)
        details["signatures"] = {
            key: {"inputs": sorted(signature.inputs), "outputs": sorted(signature.outputs)}
            for key, signature in sorted(meta_graph.signature_def.items())
            if not key.startswith("__")
        }
    if serving:
        inputs = _from_signature(serving[1].inputs)
        outputs = _from_signature(serving[1].outputs)
        results = [name for tensor in outputs if (name := producer_of(tensor.details["tensor"])) in nodes]
        details["signature"] = serving[0]
    else:
        results = structure.find_outputs(nodes)
        inputs = tuple(_input(nodes, name, types) for name in structure.find_inputs(nodes, results))
        outputs = tuple(replace(port, details={"op": nodes[name].op}) for name in results for port in types.ports(name))

    needed = structure.upstream(nodes, results, through_defaults=True)
    variables = [node for name, node in nodes.items() if node.op in structure.VARIABLES and name in needed]
    details |= {
        "node_count": len(nodes),
        "variables": len(variables),
        "frozen": not variables,
        "batch_norms": structure.count_batch_norms(nodes),
        "stale_updates": stale_updates,
        "unknown_ops": list(types.unknown_ops),
    }
    if list_nodes:
        details["nodes"] = [_node_entry(node, types) for node in nodes.values()]
    in_functions = _called_ops(graph_def, [nodes[name] for name in needed])
    op_counts = by_count([*(node.op for node in nodes.values()), *in_functions])
    return Summary(format, inputs, outputs, op_counts, sum(_parameters(nodes[name]) for name in needed), details)


def _called_ops(graph_def: Any, callers: list[Any]) -> list[str]:
    """The ops inside the library functions that these nodes call. A TensorFlow 2 model keeps its layers there."""
    bodies = {function.signature.name: function.node_def for function in graph_def.library.function}

    if not bodies:
        return []

    def called(nodes: Any) -> list[str]:
        names = [name for node in nodes for name in (node.op, *(value.func.name for value in node.attr.values()))]
        return [name for name in names if name in bodies]

    used = structure.reachable(called(callers), lambda name: called(bodies[name]))
    return [node.op for name in sorted(used) for node in bodies[name]]


def _from_signature(side: Any) -> tuple[TensorInfo, ...]:
    return tuple(
        TensorInfo(key, structure.dtype_name(info.dtype), structure.shape_of(info.tensor_shape), {"tensor": info.name})
        for key, info in sorted(side.items())
    )


def _input(nodes: Nodes, name: str, types: DeclaredTypes) -> TensorInfo:
    details: TensorDetails = {"op": nodes[name].op}
    if nodes[name].op == "PlaceholderWithDefault":
        behind = structure.upstream(nodes, [name], through_defaults=True) - {name}
        details["optional"] = all(nodes[producer].op in ("Const", "Identity") for producer in behind)
        default = types.default_of(name) if details["optional"] else None
        if (
            default is not None
            and np.size(default) == 1
            and np.asarray(default).dtype.kind in "biuf"
            and np.isfinite(default)
        ):
            details["default"] = np.asarray(default).item()
    return replace(types.ports(name)[0], details=details)


def _parameters(node: Any) -> int:
    """Variables, and constants that hold weights. Scalars and integer shapes are not parameters."""
    if node.op in structure.VARIABLES:
        shape = structure.shape_of(node.attr["shape"].shape)
    elif node.op == "Const" and structure.dtype_name(node.attr["dtype"].type) in _WEIGHT_TYPES:
        shape = structure.shape_of(node.attr["value"].tensor.tensor_shape)
    else:
        return 0
    return math.prod(size or 0 for size in shape) if shape else 0


def _node_entry(node: Any, types: DeclaredTypes) -> NodeEntry:
    ports = types.ports(node.name)
    first = ports[0].to_dict() if ports else {"dtype": None, "shape": None}
    return {
        "name": node.name,
        "op": node.op,
        "dtype": first["dtype"],
        "shape": first["shape"],
        "inputs": list(node.input),
    }
