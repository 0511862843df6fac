"""Mark which tensors of a graph are int8. This needs no engine and no images."""

from dataclasses import replace

import numpy as np

from yoloconv.errors import UsageError
from yoloconv.formats.format import Int8Scheme
from yoloconv.graph import ops
from yoloconv.graph.ops import Encoding, Graph, Node
from yoloconv.quantization.encodings import FIXED_ENCODINGS, activation_function, encoding_for, integer_nodes


def checked_integer_nodes(graph: Graph, scheme: Int8Scheme) -> set[str]:
    integers = integer_nodes(graph)
    floats = [node for node in graph.nodes if node.name not in integers and node.inputs]
    if floats and scheme.integer_interface and graph.description.output_kind.integer:
        raise UsageError(
            f"layer {floats[0].layer} has no integer form in TFLite, so the model cannot be integer from input to "
            "output.",
            "Drop --outputs raw, and that layer alone stays in float.",
        )
    return integers


def with_encodings(graph: Graph, integers: set[str], encodings: dict[str, Encoding], scheme: Int8Scheme) -> Graph:
    """Mark the int8 tensors, and convert wherever int8 and float meet. The kernels are still float."""
    original = graph.by_name()
    made = dict[str, Node]()
    integer_outputs = scheme.integer_interface and graph.description.output_kind.integer

    def read(name: str, integer: bool) -> str:
        producer = original[name]
        if isinstance(producer.op, ops.Constant):
            value = producer.op.value
            made[name] = replace(
                producer, encoding=encoding_for(value.min(), value.max(), scheme.symmetric) if integer else None
            )
            return name
        producer = made[producer.inputs[0] if isinstance(producer.op, ops.Convert) else name]
        wanted = encodings[name] if integer else None
        if producer.encoding == wanted:
            return producer.name
        name = f"{producer.name}/{'int8' if integer else 'float'}"
        return made.setdefault(
            name,
            Node(name, ops.Convert(), (producer.name,), producer.shape, producer.layer, wanted, producer.free_axes),
        ).name

    for node in graph.nodes:
        if isinstance(node.op, ops.Input):
            made[node.name] = node
        elif isinstance(node.op, ops.ForFreeSize):  # these read only a shape
            made[node.name] = replace(
                node,
                inputs=tuple(
                    original[n].inputs[0] if isinstance(original[n].op, ops.Convert) else n for n in node.inputs
                ),
            )
        elif not isinstance(node.op, ops.Constant | ops.Convert):  # those are made when something reads them
            integer = node.name in integers and (integer_outputs or node.name not in graph.outputs)
            node = replace(node, inputs=tuple(read(name, integer) for name in node.inputs))
            made[node.name] = _integer_node(node, made[node.inputs[0]], encodings[node.name]) if integer else node
    return replace(graph, nodes=tuple(made.values()))


def _integer_node(node: Node, producer: Node, encoding: Encoding) -> Node:
    needs_table = isinstance(node.op, ops.Composite) or FIXED_ENCODINGS.get(node.op, encoding) != encoding
    if needs_table and (function := activation_function(node)) and producer.encoding:
        assert isinstance(node.op, ops.Unary | ops.Composite)
        node = replace(node, op=ops.Lookup(function(producer.encoding.decode(np.arange(-128, 128))), node.op))
    return replace(node, encoding=encoding)
