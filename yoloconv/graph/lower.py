"""Lower a whole network: its layers, then the outputs that the description asks for."""

import re
from dataclasses import replace

from yoloconv.contract.description import Description
from yoloconv.contract.inputs import InputEncoding
from yoloconv.darknet.layers import INPUT, Layer, Network, Shortcut
from yoloconv.darknet.weights import Weights
from yoloconv.errors import UsageError
from yoloconv.graph import ops
from yoloconv.graph.builder import Builder
from yoloconv.graph.layers import lower_layer
from yoloconv.graph.ops import Encoding, Graph, Node

_NODE_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_.\-/]*")  # TensorFlow's rule, the strictest of the formats


def scope_of(layer: Layer) -> str:
    section = layer.origin.section
    return f"{'conv' if section == 'convolutional' else section}_{layer.index}"


def output_name(layer: Layer) -> str:
    """The node that holds a layer's result. A layer that only passes a tensor on has none."""
    return f"{scope_of(layer)}/output"


def lower(network: Network, weights: Weights, description: Description) -> Graph:
    """The graph takes channels last, from 0 to 255. `interface.with_input` then gives it the file's own input."""
    b = Builder()
    made = {INPUT: _pixels(b, description.input_encoding)}
    b.free_pixels = made[INPUT] if description.size_step else None
    for layer in network.live_layers:
        b.enter(scope_of(layer), layer.index)
        result = lower_layer(b, layer, [made[earlier] for earlier in layer.input_layers or (INPUT,)], weights)
        made[layer.index] = b.rename_last(output_name(layer)) if result.layer == layer.index else result
    maps = [made[layer.index] for layer in network.heads or network.layers[-1:]]
    outputs = description.output_kind.make(b, maps)
    head_maps = tuple(x.name for x in maps) if network.heads else ()
    unlearned = tuple(weights[layer.index][name] for layer in unlearned_layers(network) for name in layer.blocks)
    return _renamed(Graph(tuple(b.nodes), tuple(x.name for x in outputs), description, head_maps, unlearned=unlearned))


def unlearned_layers(network: Network) -> list[Layer]:
    """Those whose values become no `Learned`: weighted shortcuts, and layers that serve only Darknet's training."""
    live = network.live_layers
    owners = {layer.index for layer in live} | {getattr(layer, "share_index", None) for layer in live}
    return [
        layer for layer in network.layers if layer.blocks and (layer.index not in owners or isinstance(layer, Shortcut))
    ]


def _pixels(b: Builder, encoding: InputEncoding) -> Node:
    """The file's input, and from it a float map of 0 to 255."""
    dims = replace(encoding, type="float32", layout="nhwc").dims
    if encoding.zero_point is None:
        return b.append(Node("inputs", ops.Input(), (), dims))
    stored = Encoding("int8" if encoding.zero_point else "uint8", 1.0, encoding.zero_point)
    x = b.append(Node("inputs", ops.Input(), (), dims, encoding=stored))
    b.scope("pixels")
    return b.add("float", ops.Convert(), [x], x.shape)


def check_renaming(description: Description) -> None:
    roles = (description.output_kind.input_role, *description.output_roles)
    for old, new in description.renamed.items():
        if old not in (*roles, "inputs"):
            raise UsageError(
                f"{old!r} cannot be renamed, since it is no input or output of this model.",
                f"Name one of {', '.join(roles)}.",
            )
        if not _NODE_NAME.fullmatch(new):
            raise UsageError(
                f"{new!r} cannot be a node name.", "Use letters, digits and . _ - /, and start with a letter or digit."
            )
    names = [description.node(role) for role in ("inputs", *description.output_roles)]
    if len(set(names)) < len(names):
        raise UsageError(f"after renaming, two nodes would share a name: {', '.join(names)}.", "Choose other names.")


def _renamed(graph: Graph) -> Graph:
    description = graph.description
    check_renaming(description)
    # Writers name their helper nodes within a node's scope, so the scopes are taken too.
    scopes = {node.name.partition("/")[0] for node in graph.nodes if "/" in node.name} | {"pixels"}
    others = [description.node(role) for role in ("inputs", *description.output_roles)]
    for new in description.renamed.values():
        if ("/" in new and new.partition("/")[0] in scopes) or any(new.startswith(f"{name}/") for name in others):
            raise UsageError(f"the name {new!r} is within a scope that the graph uses.", "Choose another name.")
    names = {role: description.node(role) for role in ("inputs", *description.output_roles)}
    nodes = tuple(
        replace(node, name=names.get(node.name, node.name), inputs=tuple(names.get(name, name) for name in node.inputs))
        for node in graph.nodes
    )
    return replace(graph, nodes=nodes, outputs=tuple(names[role] for role in graph.outputs))
