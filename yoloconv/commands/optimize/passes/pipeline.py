"""Run the passes until the graph stops changing."""

from collections import defaultdict
from typing import Any

from yoloconv.commands.optimize.passes.cleanup import remove_identities, remove_idle_dropout, take_fixed_branches
from yoloconv.commands.optimize.passes.constants import fold_constants
from yoloconv.commands.optimize.passes.fusion import fold_batch_norms, fuse_leaky_relu
from yoloconv.commands.optimize.passes.workspace import Workspace
from yoloconv.errors import ModelError
from yoloconv.formats.tensorflow.library import op_def_registry, tf, tf_optimizer
from yoloconv.formats.tensorflow.names import producer_of
from yoloconv.formats.tensorflow.reader import TENSORFLOW_ERRORS, gist

# Leaky comes before batch norm, whose pass must not see a * x as a scale.
PASSES = (
    remove_identities,
    take_fixed_branches,
    fold_constants,
    remove_idle_dropout,
    fuse_leaky_relu,
    fold_batch_norms,
)
_CALLS = ("PartitionedCall", "StatefulPartitionedCall", "If", "StatelessIf")


def run_passes(graph_def: Any, outputs: list[str]) -> Workspace:
    graph = Workspace(graph_def, outputs)
    graph.prune()
    try:
        if any(node.op in _CALLS for node in graph.nodes.values()):
            graph = Workspace(_inlined(graph.to_graph_def(), outputs), outputs)
            graph.prune()
        # After any change, start again: a later pass needs the earlier ones to have finished.
        while any(step(graph) for step in PASSES):
            graph.prune()
    except (*TENSORFLOW_ERRORS, IndexError) as cause:
        raise ModelError(f"the graph has a malformed node ({gist(cause)}).", "Export it again.") from None
    return graph


def _inlined(graph_def: Any, outputs: list[str]) -> Any:
    """Grappler's function pass alone. Its others leave ops that only TensorFlow runs, and miss the Rsqrt chain."""
    meta_graph = tf.compat.v1.MetaGraphDef(graph_def=graph_def)
    meta_graph.collection_def["train_op"].node_list.value.extend(map(producer_of, outputs))
    config = tf.compat.v1.ConfigProto()
    config.graph_options.rewrite_options.optimizers.append("function")
    config.graph_options.rewrite_options.min_graph_nodes = -1
    inlined = tf_optimizer.OptimizeGraph(config, meta_graph)
    inlined.versions.CopyFrom(graph_def.versions)
    _drop_added_attributes(inlined, graph_def)
    return inlined


def _drop_added_attributes(inlined: Any, original: Any) -> None:
    """Grappler spells out today's defaults, which the release that made the graph may not know."""
    by_node = {(node.name, node.op): set(node.attr) for node in original.node}
    by_op = defaultdict(set)
    for node in _all_nodes(original):
        by_op[node.op].update(node.attr)
    for node in _all_nodes(inlined):
        definition = op_def_registry.get(node.op)
        defaults = {attr.name: attr.default_value for attr in definition.attr} if definition else {}
        for key in set(node.attr) - by_node.get((node.name, node.op), by_op[node.op]):
            if key.startswith("_") or node.attr[key] == defaults.get(key):
                del node.attr[key]


def _all_nodes(graph_def: Any) -> list[Any]:
    return [*graph_def.node, *(node for function in graph_def.library.function for node in function.node_def)]
