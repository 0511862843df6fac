"""The types and shapes of any graph's tensors, as TensorFlow works them out."""

from typing import Any

from yoloconv.errors import ModelError
from yoloconv.formats.tensorflow.library import GraphDef, op_def_registry, tf
from yoloconv.formats.tensorflow.names import producer_of, tensor_name
from yoloconv.formats.tensorflow.nodes import make_node
from yoloconv.formats.tensorflow.reader import import_graph
from yoloconv.formats.tensorflow.structure import (
    FUSED_BATCH_NORMS,
    PLACEHOLDERS,
    DeclaredTypes,
    declared,
    port_of,
    shape_of,
)
from yoloconv.tensors import TensorInfo


class Types(DeclaredTypes):
    """Types and shapes by TensorFlow's inference, or from the nodes' attributes where that fails."""

    def __init__(self, graph_def: Any) -> None:
        super().__init__(graph_def)
        self._unknown = {name for name, node in self.nodes.items() if not _is_known(node.op, graph_def)}
        self.unknown_ops = sorted({self.nodes[name].op for name in self._unknown})
        try:
            self.graph = import_graph(self._with_stand_ins(graph_def) if self._unknown else graph_def, "")
        except ModelError:
            self.graph = None

    def ports(self, name: str) -> list[TensorInfo]:
        if self.graph is None or name in self._unknown:
            return super().ports(name)
        node = self.nodes[name]
        tensors = self.graph.get_operation_by_name(name).outputs[
            : 1 if node.op in (*FUSED_BATCH_NORMS, "Merge") else None
        ]
        if node.op in PLACEHOLDERS and tensors[0].dtype == tf.string:
            return [declared(node, 0)]  # old graphs wrote [] for an unknown shape, but for a string it is meant
        return [self.info(tensor.name.removesuffix(":0")) for tensor in tensors]

    def info(self, reference: str) -> TensorInfo:
        if self.graph is None or producer_of(reference) in self._unknown:
            return declared(self.nodes[producer_of(reference)], port_of(reference))
        tensor = self.graph.get_tensor_by_name(tensor_name(reference))
        return TensorInfo(reference, tensor.dtype.base_dtype.name, shape_of(tensor.shape.as_proto()))

    def default_of(self, name: str) -> Any:
        return tf.get_static_value(self.graph.get_operation_by_name(name).inputs[0]) if self.graph else None

    def _with_stand_ins(self, graph_def: Any) -> Any:
        """A placeholder for each used output of an unknown op, so that inference goes on behind it."""
        copy = GraphDef(versions=graph_def.versions, library=graph_def.library)
        stand_ins = {}
        for node in graph_def.node:
            if node.name in self._unknown:
                continue
            added = copy.node.add()
            added.CopyFrom(node)
            del added.input[:]
            for reference in node.input:
                if producer_of(reference) not in self._unknown:
                    added.input.append(reference)
                elif not reference.startswith("^"):
                    stated = declared(self.nodes[producer_of(reference)], port_of(reference))
                    known = [name for name in (stated.dtype, declared(node, 0).dtype) if name != "unknown"]
                    name = f"{producer_of(reference)}/stand_in_{port_of(reference)}"
                    dtype = tf.as_dtype([*known, "float32"][0])
                    shape = tf.TensorShape(stated.shape)
                    stand_ins[name] = make_node("Placeholder", name, [], dtype=dtype, shape=shape)
                    added.input.append(name)
        copy.node.extend(stand_ins.values())
        return copy


def _is_known(op: str, graph_def: Any) -> bool:
    return op_def_registry.get(op) is not None or any(f.signature.name == op for f in graph_def.library.function)
