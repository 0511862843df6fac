"""Remove what inference does not need."""

from typing import Any

from yoloconv.commands.optimize.passes.workspace import Workspace
from yoloconv.errors import ModelError
from yoloconv.formats.tensorflow.library import tf
from yoloconv.formats.tensorflow.names import producer_of
from yoloconv.formats.tensorflow.structure import ADDS, data_inputs, port_of, reachable, readers_of

_PASS_THROUGH = ("Identity", "StopGradient", "PreventGradient", "CheckNumerics", "Snapshot")


def remove_identities(graph: Workspace) -> bool:
    """x -> Identity -> y  becomes  x -> y.

    Kept: outputs, nodes that wait for others, and the pivots after a Switch that a branch waits for.
    """
    readers = readers_of(graph.nodes)

    def removable(node: Any) -> bool:
        if node.op not in _PASS_THROUGH or node.name in graph.outputs or len(node.input) != 1:
            return False
        waited_for = any(reference.startswith("^") for _, reference in readers[node.name])
        return not (waited_for and _after_switch(graph, node))

    passed_on = {name: node.input[0] for name, node in graph.nodes.items() if removable(node)}
    changed = False
    for node in graph.nodes.values():
        references = []
        for reference in node.input:
            control = reference.startswith("^")
            while producer_of(reference) in passed_on:
                reference = passed_on[producer_of(reference)]
            producer = graph.producer(reference)
            if not control:
                references.append(reference.removesuffix(":0"))
            elif producer.input or producer.op not in (
                "Const",
                "NoOp",
                "Placeholder",
            ):  # else there is nothing to wait for
                references += [] if f"^{producer.name}" in references else [f"^{producer.name}"]
        if references != list(node.input):
            node.input[:] = references
            changed = True
    return changed


def _after_switch(graph: Workspace, node: Any) -> bool:
    while node.op in _PASS_THROUGH:
        node = graph.producer(node.input[0])
    return bool(node.op == "Switch")


def take_fixed_branches(graph: Workspace) -> bool:
    """A Switch on a constant, with its dead branch and its Merge, becomes the live branch alone."""
    readers = readers_of(graph.nodes)
    switches = (node for node in graph.nodes.values() if node.op == "Switch")
    taken = {node.name: int(bool(value)) for node in switches if (value := graph.constant(node.input[1])) is not None}
    dead: set[str] = set()

    def is_dead(reference: str) -> bool:
        name = producer_of(reference)
        return name in dead or (name in taken and reference[0] != "^" and port_of(reference) != taken[name])

    waiting = [reader for name in taken for reader, _ in readers[name]]
    while waiting:
        node = waiting.pop()
        if node.op == "Merge":  # the way back into a loop cannot keep it alive
            dies = all(is_dead(name) or graph.producer(name).op == "NextIteration" for name in data_inputs(node))
        else:
            dies = any(map(is_dead, node.input))
        if dies and node.name not in dead:
            dead.add(node.name)
            waiting += [reader for reader, _ in readers[node.name]]
    if lost := dead.intersection(graph.outputs):
        name = min(lost)
        raise ModelError(f"the output {name!r} lies in a branch that is switched off.", "Choose others with --outputs.")

    for node in [node for node in graph.nodes.values() if node.op == "Merge" and node.name not in dead]:
        live = [reference for reference in data_inputs(node) if not is_dead(reference)]
        index_used = any(port_of(reference) and reader.name not in dead for reader, reference in readers[node.name])
        if len(live) < len(data_inputs(node)) and (len(live) != 1 or index_used):
            return False  # only a plain two-way branch is proven safe
    for node in [node for node in graph.nodes.values() if node.name not in dead]:
        live = [reference for reference in node.input if not is_dead(reference)]
        merged = node.op == "Merge" and len([name for name in live if name[0] != "^"]) < len(data_inputs(node))
        node.input[:] = [producer_of(name) if name[0] != "^" and producer_of(name) in taken else name for name in live]
        if merged or node.name in taken:
            graph.forward(node, node.input[0])
    return bool(taken)


def remove_idle_dropout(graph: Workspace) -> bool:
    """x / 1 * mask  becomes  x, where the random mask keeps everything (keep_prob 1, or rate 0)."""

    def equals(reference: str, number: float) -> bool:
        value = graph.constant(reference)
        return value is not None and value.ndim == 0 and bool(value == number)

    def is_uniform(reference: str) -> bool:
        """RandomUniform, perhaps times 1 plus 0."""
        node = graph.producer(reference)
        if node.op in ("Mul", *ADDS):
            return equals(node.input[1], node.op == "Mul") and is_uniform(node.input[0])
        return bool(node.op == "RandomUniform")

    def keeps_all(reference: str) -> bool:
        mask = graph.producer(reference)
        if mask.op not in ("Floor", "Cast"):
            return False
        test = graph.producer(mask.input[0])
        if mask.op == "Floor":
            return test.op in ADDS and equals(test.input[0], 1) and is_uniform(test.input[1])
        return test.op == "GreaterEqual" and equals(test.input[1], 0) and is_uniform(test.input[0])

    idle = [
        node
        for node in graph.nodes.values()
        if (node.op == "Mul" and keeps_all(node.input[1]))
        or (node.op in ("Mul", "RealDiv") and equals(node.input[1], 1))
    ]
    for node in idle:
        graph.forward(node, node.input[0])
    return bool(idle)


def training_switches(graph: Workspace) -> list[str]:
    """The inputs that still choose between branches."""
    conditions = [
        producer_of(node.input[node.op == "Switch"])
        for node in graph.nodes.values()
        if node.op in ("Switch", "If", "StatelessIf")
    ]
    behind = reachable(conditions, lambda name: map(producer_of, data_inputs(graph.nodes[name])))
    return [
        name
        for name, node in graph.nodes.items()
        if name in behind and node.op.startswith("Placeholder") and node.attr["dtype"].type == tf.bool
    ]
