"""What a graph's structure alone says: its inputs, its outputs, and the types and shapes of its tensors."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from yoloconv.formats.tensorflow.messages import DTYPES
from yoloconv.formats.tensorflow.names import SIGNATURE, producer_of
from yoloconv.tensors import TensorInfo

Nodes = dict[str, Any]

PLACEHOLDERS = ("Placeholder", "PlaceholderV2", "PlaceholderWithDefault")
VARIABLES = ("Variable", "VariableV2", "VarHandleOp")
FUSED_BATCH_NORMS = ("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
ADDS = ("Add", "AddV2")
_DTYPE_NAMES = {number: name for name, number in DTYPES.items()}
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
    seen = set()
    waiting = list(starts)
    while waiting:
        name = waiting.pop()
        if name not in seen:
            seen.add(name)
            waiting.extend(neighbours(name))
    return seen


def upstream(nodes: Nodes, outputs: Iterable[str], *, through_defaults: bool) -> set[str]:
    def producers(name: str) -> Iterable[str]:
        stops = nodes[name].op == "PlaceholderWithDefault" and not through_defaults
        return () if stops else map(producer_of, nodes[name].input)

    return reachable(map(producer_of, outputs), producers)


def serving_signature(meta_graph: Any) -> tuple[str, Any] | None:
    keys = sorted(key for key in meta_graph.signature_def if not key.startswith("__"))
    key = SIGNATURE if SIGNATURE in keys else next(iter(keys), None)
    return None if key is None else (key, meta_graph.signature_def[key])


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
    needed = upstream(nodes, outputs, through_defaults=False)
    readers = readers_of(nodes)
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
    if number in _DTYPE_NAMES:
        return _DTYPE_NAMES[number]
    from yoloconv.formats.tensorflow.library import tf

    try:
        return str(tf.as_dtype(number).base_dtype.name)
    except (TypeError, KeyError):
        return "unknown"


class DeclaredTypes:
    """What the nodes' own attributes say of their tensors. `inference.Types` knows more, but needs TensorFlow."""

    unknown_ops: Sequence[str] = ()

    def __init__(self, graph_def: Any) -> None:
        self.nodes = nodes_of(graph_def)

    def ports(self, name: str) -> list[TensorInfo]:
        """A node's outputs: "name", "name:1", and so on."""
        node = self.nodes[name]
        count = max(len(node.attr["_output_types"].list.type), 1) if "_output_types" in node.attr else 1
        return [declared(node, port) for port in range(count)]

    def default_of(self, name: str) -> Any:
        """The value of a PlaceholderWithDefault that is not fed, or None."""
        return None


def declared(node: Any, port: int) -> TensorInfo:
    attributes = dict(node.attr)
    types = [attributes[key].type for key in ("dtype", "DstT", "out_type", "output_type", "T") if key in attributes]
    shapes = [attributes["shape"].shape] if "shape" in attributes else []
    if "_output_types" in attributes:
        types = attributes["_output_types"].list.type[port:]
    if "_output_shapes" in attributes:
        shapes = attributes["_output_shapes"].list.shape[port:]
    name = f"{node.name}:{port}" if port else node.name
    return TensorInfo(name, dtype_name(types[0]) if types else "unknown", shape_of(shapes[0]) if shapes else None)
