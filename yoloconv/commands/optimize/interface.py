"""Settle a graph's inputs before it is optimised: cut it, fix values, and restore shapes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from yoloconv.commands.optimize.passes.workspace import Workspace
from yoloconv.errors import ModelError, UsageError
from yoloconv.formats.tensorflow import structure
from yoloconv.formats.tensorflow.inference import Types
from yoloconv.formats.tensorflow.library import tf
from yoloconv.formats.tensorflow.names import producer_of
from yoloconv.formats.tensorflow.nodes import make_constant, make_node
from yoloconv.formats.tensorflow.structure import PLACEHOLDERS

Shape = Sequence[int | None]


def check_names(nodes: structure.Nodes, option: str, names: Sequence[str]) -> None:
    for name in names:
        if producer_of(name) not in nodes:
            raise UsageError(
                f"{option} {name!r}: the graph has no such node.",
                "Look the name up with `yoloconv inspect FILE --nodes`.",
            )


def settled(
    graph_def: Any, outputs: list[str], cuts: Sequence[str], values: Mapping[str, object], shapes: Mapping[str, Shape]
) -> Any:
    """The same computation, with only the nodes that the outputs need. A key "" in `shapes` means the only input."""
    types = Types(graph_def)
    graph = Workspace(graph_def, outputs)
    readers = structure.readers_of(graph.nodes)
    for name in map(producer_of, cuts):
        if any(structure.port_of(reference) for _, reference in readers[name]) or not types.ports(name):
            raise UsageError(
                f"--inputs {name!r}: only a node with one output can become an input.", "Name a later node."
            )
        _to_placeholder(graph, name, types)
    for name, value in values.items():
        if graph.producer(name).op not in PLACEHOLDERS:
            raise UsageError(
                f"--set {name!r} names a {graph.producer(name).op} node, not an input.", "Name a placeholder."
            )
        graph.put(make_constant(producer_of(name), _parsed(name, value, types.info(name).dtype)))
    for name in structure.find_inputs(graph.nodes, outputs):
        behind = structure.upstream(graph.nodes, [name], through_defaults=True) - {name}
        if any(graph.nodes[producer].op not in ("Const", "Identity") for producer in behind):
            _to_placeholder(graph, name, types)  # its default is a training pipeline
    graph.prune()
    inputs = [name for name, node in graph.nodes.items() if node.op in PLACEHOLDERS]
    for name, shape in shapes.items():
        _set_shape(graph, name, shape, inputs, types)
    if variables := [name for name, node in graph.nodes.items() if node.op in structure.VARIABLES]:
        raise ModelError(
            f"it is not frozen: it has {len(variables)} variables, such as {variables[0]!r}, whose values are not in "
            "the file.",
            "Freeze it with its checkpoint first (tf.compat.v1.graph_util.convert_variables_to_constants).",
        )
    return graph.to_graph_def()


def _to_placeholder(graph: Workspace, name: str, types: Types) -> None:
    if graph.nodes[name].op != "Placeholder":
        info = types.info(name)
        dtype = tf.as_dtype("float32" if info.dtype == "unknown" else info.dtype)
        graph.put(make_node("Placeholder", name, [], dtype=dtype, shape=tf.TensorShape(info.shape)))


def _parsed(name: str, value: object, dtype: str) -> Any:
    try:
        if dtype == "string":
            return np.array(str(value).encode(), object)
        if dtype == "bool":
            return np.array({"true": True, "1": True, "false": False, "0": False}[str(value).lower()])
        return np.array(str(value)).astype(dtype)
    except (KeyError, ValueError, TypeError, OverflowError):
        example = "true or false" if dtype == "bool" else "a number"
        raise UsageError(f"--set {name}={value}: this input is {dtype}.", f"Give {example}.") from None


def _set_shape(graph: Workspace, name: str, shape: Shape, inputs: list[str], types: Types) -> None:
    plain = [input for input in inputs if graph.nodes[input].op != "PlaceholderWithDefault"]
    name = producer_of(name) or (plain[0] if len(plain) == 1 else "")
    if name not in inputs:
        raise UsageError(
            f"--input-shape names none of the inputs ({', '.join(inputs)}).", "Name one, as in NAME=1,224,224,3."
        )
    wanted = tf.TensorShape(shape)
    recorded = tf.TensorShape(types.info(name).shape)
    if not wanted.is_compatible_with(recorded):
        raise UsageError(
            f"--input-shape {list(shape)} contradicts the recorded shape {recorded} of {name!r}.", "Drop it."
        )
    graph.nodes[name].attr["shape"].shape.CopyFrom(wanted.as_proto())
    graph.nodes[name].attr.pop("_output_shapes", None)
