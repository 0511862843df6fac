"""What a graph's structure alone says: its inputs, its outputs, and the types and shapes of its tensors."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from yoloconv.contract.tensors import TensorInfo
from yoloconv.errors import ModelError
from yoloconv.formats.tensorflow.library import GraphDef, op_def_registry, tf
from yoloconv.formats.tensorflow.names import producer_of, tensor_name
from yoloconv.formats.tensorflow.nodes import make_node
from yoloconv.formats.tensorflow.reader import import_graph

Nodes = dict[str, Any]

PLACEHOLDERS = ("Placeholder", "PlaceholderV2", "PlaceholderWithDefault")
VARIABLES = ("Variable", "VariableV2", "VarHandleOp")
FUSED_BATCH_NORMS = ("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
ADDS = ("Add", "AddV2")
_NEVER_OUTPUTS = ("Const", "NoOp", "Assert", "Switch", "Exit", "Shape", *PLACEHOLDERS, *VARIABLES)
_HOUSEKEEPING = (
    "Assign",
    "Apply",
    "ResourceApply",
    "Save",
    "Restore",
    "MergeV2Checkpoints",
    "Initialize",
    "QueueEnqueue",
)


def nodes_of(graph_def: Any) -> Nodes:
    return {node.name: node for node in graph_def.node}


def data_inputs(node: Any) -> list[str]:
    return [reference for reference in node.input if not reference.startswith("^")]


def port_of(reference: str) -> int:
    port = reference.partition(":")[2]
    return int(port) if port.isdigit() else 0


def readers_of(nodes: Nodes) -> dict[str, list[tuple[Any, str]]]:
    """For each node, the nodes that read or wait for it, with the reference that they use."""
    readers = defaultdict(list)
    for node in nodes.values():
        for reference in node.input:
            readers[producer_of(reference)].append((node, reference))
    return readers


def reachable(starts: Iterable[str], neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    seen, waiting = set(), list(starts)
    while waiting:
        if (name := waiting.pop()) not in seen:
            seen.add(name)
            waiting.extend(neighbours(name))
    return seen


def upstream(nodes: Nodes, outputs: Iterable[str], *, through_defaults: bool) -> set[str]:
    def producers(name: str) -> Iterable[str]:
        stops = nodes[name].op == "PlaceholderWithDefault" and not through_defaults
        return () if stops else map(producer_of, nodes[name].input)

    return reachable(map(producer_of, outputs), producers)


def is_known(op: str, graph_def: Any) -> bool:
    return op_def_registry.get(op) is not None or any(f.signature.name == op for f in graph_def.library.function)


def find_outputs(nodes: Nodes) -> list[str]:
    """The nodes that nothing reads, less those that serve training, saving or control flow."""
    readers = readers_of(nodes)

    def is_result(node: Any) -> bool:
        if node.op in _NEVER_OUTPUTS or node.op.startswith(_HOUSEKEEPING) or node.op.endswith("Summary"):
            return False
        if node.op == "Identity" and node.input:
            producer = nodes[producer_of(node.input[0])]
            waits = any(nodes[producer_of(name)].op.startswith(_HOUSEKEEPING) for name in node.input[1:])
            if producer.op == "Switch" or waits:  # a branch's pivot, or a saver's file name
                return False
        return all(reader.op == "NoOp" or reader.op.endswith("Summary") for reader, _ in readers[node.name])

    leaves = [name for name, node in nodes.items() if is_result(node)]
    starts = (name for name, node in nodes.items() if node.op in PLACEHOLDERS)
    fed = reachable(starts, lambda name: (reader.name for reader, reference in readers[name] if reference[0] != "^"))
    return [name for name in leaves if name in fed] or leaves


def find_inputs(nodes: Nodes, outputs: Iterable[str]) -> list[str]:
    """The placeholders that the outputs need, or that nothing reads, but not one that only supplies a default."""
    needed, readers = upstream(nodes, outputs, through_defaults=False), readers_of(nodes)
    return [name for name, node in nodes.items() if node.op in PLACEHOLDERS and (name in needed or not readers[name])]


def count_batch_norms(nodes: Nodes) -> int:
    def origin(reference: str) -> Any:
        node = nodes[producer_of(reference)]
        for _ in range(len(nodes)):
            if node.op not in ("Identity", "Switch") or not node.input:
                break
            node = nodes[producer_of(node.input[0])]
        return node

    def is_batch_norm(node: Any) -> bool:
        first = nodes[producer_of(node.input[0])] if node.input else node
        if node.op in FUSED_BATCH_NORMS:  # under a training switch there is one for each mode
            return not (first.op == "Switch" and is_training(node))
        if node.op in ("Rsqrt", "Sqrt") and first.op in ADDS:  # of a stored variance plus epsilon
            return all(
                origin(name).op in ("Const", "Merge", "ReadVariableOp", *VARIABLES) for name in data_inputs(first)
            )
        if (
            node.op == "RealDiv" and first.op == "Sub" and first.input
        ):  # as darkflow writes it, with the root already taken
            operands = (first.input[0], first.input[-1], node.input[-1])
            return [origin(name).op for name in operands] == ["Conv2D", "Const", "Const"]
        return bool(node.op == "BatchNormWithGlobalNormalization")

    return sum(map(is_batch_norm, nodes.values()))


def is_training(fused_batch_norm: Any) -> bool:
    return "is_training" not in fused_batch_norm.attr or bool(fused_batch_norm.attr["is_training"].b)


def shape_of(proto: Any) -> tuple[int | None, ...] | None:
    return None if proto.unknown_rank else tuple(None if dim.size < 0 else dim.size for dim in proto.dim)


def dtype_name(number: int) -> str:
    try:
        return str(tf.as_dtype(number).base_dtype.name)
    except (TypeError, KeyError):
        return "unknown"


class Types:
    """Types and shapes by TensorFlow's inference, or from the nodes' attributes where that fails."""

    def __init__(self, graph_def: Any) -> None:
        self._nodes = nodes_of(graph_def)
        self._unknown = {name for name, node in self._nodes.items() if not is_known(node.op, graph_def)}
        self.unknown_ops = sorted({self._nodes[name].op for name in self._unknown})
        try:
            self.graph = import_graph(self._with_stand_ins(graph_def) if self._unknown else graph_def, "")
        except ModelError:
            self.graph = None

    def ports(self, name: str) -> list[TensorInfo]:
        """A node's outputs: "name", "name:1", and so on."""
        node = self._nodes[name]
        if self.graph is None or name in self._unknown:
            count = max(len(node.attr["_output_types"].list.type), 1) if "_output_types" in node.attr else 1
            return [_declared(node, port) for port in range(count)]
        tensors = self.graph.get_operation_by_name(name).outputs[
            : 1 if node.op in (*FUSED_BATCH_NORMS, "Merge") else None
        ]
        if node.op in PLACEHOLDERS and tensors[0].dtype == tf.string:
            return [_declared(node, 0)]  # old graphs wrote [] for an unknown shape, but for a string it is meant
        return [self.info(tensor.name.removesuffix(":0")) for tensor in tensors]

    def info(self, reference: str) -> TensorInfo:
        if self.graph is None or producer_of(reference) in self._unknown:
            return _declared(self._nodes[producer_of(reference)], port_of(reference))
        tensor = self.graph.get_tensor_by_name(tensor_name(reference))
        return TensorInfo(reference, tensor.dtype.base_dtype.name, shape_of(tensor.shape.as_proto()))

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
                    declared = _declared(self._nodes[producer_of(reference)], port_of(reference))
                    known = [name for name in (declared.dtype, _declared(node, 0).dtype) if name != "unknown"]
                    name = f"{producer_of(reference)}/stand_in_{port_of(reference)}"
                    dtype, shape = tf.as_dtype([*known, "float32"][0]), tf.TensorShape(declared.shape)
                    stand_ins[name] = make_node("Placeholder", name, [], dtype=dtype, shape=shape)
                    added.input.append(name)
        copy.node.extend(stand_ins.values())
        return copy


def _declared(node: Any, port: int) -> TensorInfo:
    attributes = dict(node.attr)
    types = [attributes[key].type for key in ("dtype", "DstT", "out_type", "output_type", "T") if key in attributes]
    shapes = [attributes["shape"].shape] if "shape" in attributes else []
    if "_output_types" in attributes:
        types = attributes["_output_types"].list.type[port:]
    if "_output_shapes" in attributes:
        shapes = attributes["_output_shapes"].list.shape[port:]
    name = f"{node.name}:{port}" if port else node.name
    return TensorInfo(name, dtype_name(types[0]) if types else "unknown", shape_of(shapes[0]) if shapes else None)
