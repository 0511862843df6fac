"""A graph while it is being rewritten."""

from typing import Any

from yoloconv.formats.tensorflow.library import GraphDef, tf
from yoloconv.formats.tensorflow.names import producer_of
from yoloconv.formats.tensorflow.nodes import make_constant, make_node
from yoloconv.formats.tensorflow.structure import PLACEHOLDERS, Nodes, nodes_of, upstream
from yoloconv.tensors import Array


class Workspace:
    """Passes replace a node by another of the same name, so its readers need no rewiring."""

    def __init__(self, graph_def: Any, outputs: list[str]) -> None:
        copy = GraphDef()
        copy.CopyFrom(graph_def)
        self._header = GraphDef(versions=copy.versions, library=copy.library)
        self.nodes: Nodes = nodes_of(copy)
        self.outputs = list(dict.fromkeys(map(producer_of, outputs)))
        self.folded_batch_norms = 0
        for node in self.nodes.values():
            node.device = ""
            node.attr.pop("_class", None)  # it names nodes that may be removed

    def producer(self, reference: str) -> Any:
        return self.nodes[producer_of(reference)]

    def constant(self, reference: str) -> Any:
        """The array, or None. A constant that waits for another node belongs to a branch or a loop."""
        node = self.producer(reference)
        return tf.make_ndarray(node.attr["value"].tensor) if self.is_constant(node) else None

    @staticmethod
    def is_constant(node: Any) -> bool:
        return bool(node.op == "Const" and not node.input)

    def put(self, node: Any) -> None:
        self.nodes[node.name] = node

    def add_constant(self, stem: str, value: Array) -> str:
        name = stem
        while name in self.nodes:
            name += "_"
        self.put(make_constant(name, value))
        return name

    def forward(self, node: Any, producer: str) -> None:
        """Make `node` pass `producer` on unchanged."""
        waits = [reference for reference in node.input if reference.startswith("^")]
        self.put(make_node("Identity", node.name, [producer, *waits], T=tf.as_dtype(node.attr["T"].type)))

    def prune(self) -> bool:
        needed = upstream(self.nodes, self.outputs, through_defaults=True)
        unused = len(self.nodes) - len(needed)
        self.nodes = {name: node for name, node in self.nodes.items() if name in needed}
        return unused > 0

    def to_graph_def(self) -> Any:
        """Inputs first, then each node after those that it reads, as OpenCV and other importers need."""
        graph_def = GraphDef()
        graph_def.CopyFrom(self._header)
        inputs = [name for name, node in self.nodes.items() if node.op in PLACEHOLDERS]
        waiting = [(name, False) for name in reversed([*inputs, *self.outputs])]
        seen = set()
        while waiting:
            name, ready = waiting.pop()
            if ready:
                graph_def.node.append(self.nodes[name])
            elif name not in seen:
                seen.add(name)
                waiting += [
                    (name, True),
                    *((producer_of(producer), False) for producer in reversed(self.nodes[name].input)),
                ]
        if not any(
            attribute.HasField("func") or attribute.list.func
            for node in graph_def.node
            for attribute in node.attr.values()
        ):
            called = {node.op for node in graph_def.node}
            if not any(function.signature.name in called for function in graph_def.library.function):
                graph_def.ClearField("library")
        return graph_def
