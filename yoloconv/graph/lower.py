"""Lower a whole network: its layers, then the outputs that the description asks for."""

import re
from dataclasses import replace
from typing import Any, cast

from yoloconv.darknet.layers import INPUT, Layer, Network
from yoloconv.darknet.weights import Weights
from yoloconv.errors import UsageError
from yoloconv.graph import ops
from yoloconv.graph.builder import Builder
from yoloconv.graph.decode import add_box_outputs, add_suppression_inputs, decode_heads
from yoloconv.graph.description import NMS_INPUTS, Description, NmsKind
from yoloconv.graph.layers import flatten, lower_layer
from yoloconv.graph.ops import Graph, Node

_NODE_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_.\-/]*")  # TensorFlow's rule, the strictest of the formats


def describe(network: Network, names: tuple[str, ...], **settings: Any) -> Description:
    """The network's own description, with `settings` in place of the defaults."""
    channels, height, width = network.input_shape
    description = Description(width, height, channels, names, resize="letterbox" if network.letter_box else "stretch")
    if heads := network.heads:
        description = replace(
            description,
            heads=tuple(head.decoding for head in heads),
            nms_kind=cast(NmsKind, heads[-1].nms_kind),  # Darknet's `test_detector` asks the last head
            beta_nms=heads[-1].beta_nms,
        )
    else:
        description = replace(description, outputs="probabilities", resize="crop")
    return replace(description, **settings)


def scope_of(layer: Layer) -> str:
    section = layer.origin.section
    return f"{'conv' if section == 'convolutional' else section}_{layer.index}"


def output_name(layer: Layer) -> str:
    """The node that holds a layer's result. A layer that only passes a tensor on has none."""
    return f"{scope_of(layer)}/output"


def lower(network: Network, weights: Weights, description: Description) -> Graph:
    b = Builder()
    shape = (description.height, description.width, description.channels)
    pixels = b.append(Node("inputs", ops.Input(), (), shape, encoding=ops.PIXEL_ENCODINGS[description.input_type]))
    if pixels.encoding:
        b.enter("pixels", None)
        pixels = b.add("float", ops.Convert(), [pixels], shape)
    made = {INPUT: pixels}
    for layer in network.live_layers:
        b.enter(scope_of(layer), layer.index)
        result = lower_layer(b, layer, [made[source] for source in layer.sources or (INPUT,)], weights)
        made[layer.index] = b.rename_last(output_name(layer)) if result.layer == layer.index else result

    maps = [made[head.index] for head in network.heads]
    outputs = description.output_roles
    if description.outputs == "probabilities":
        last = made[network.layers[-1].index]
        b.enter("flatten", network.layers[-1].index)
        flatten(b, last)
        b.rename_last("probabilities")
    elif description.outputs == "raw":
        for name, x, head in zip(outputs, maps, network.heads, strict=True):
            b.append(Node(name, ops.Reshape(), (x.name,), x.shape, head.index))
    else:
        boxes = decode_heads(b, maps, description.heads, network.input_shape)
        if description.outputs == "nms":
            add_suppression_inputs(b, boxes, network.input_shape)
            outputs = NMS_INPUTS
        else:
            add_box_outputs(b, boxes)
    return _renamed(Graph(tuple(b.nodes), outputs, description))


def decoder(description: Description) -> Graph:
    """The decoding stage alone, from `head_0`, `head_1`, ... to `detections`."""
    b, maps = Builder(), []
    for number, head in enumerate(description.heads):
        grid_hw = (1, 1) if head.kind == "detection" else head.grid_hw
        maps.append(b.append(Node(f"head_{number}", ops.Input(), (), (*grid_hw, head.input_channels))))
    b.concat(decode_heads(b, maps, description.heads, description.input_shape), axis=1)
    b.rename_last("detections")
    return Graph(tuple(b.nodes), ("detections",), description)


def check_renaming(description: Description) -> None:
    roles = ("inputs", *description.output_roles)
    for old, new in description.renamed.items():
        if old not in roles:
            raise UsageError(f"cannot rename {old!r}: this model's inputs and outputs are {', '.join(roles)}.")
        if not _NODE_NAME.fullmatch(new):
            raise UsageError(
                f"{new!r} cannot be a node name. Use letters, digits and . _ - /, and start with a letter or digit."
            )
    names = [description.node(role) for role in roles]
    if len(set(names)) < len(names):
        raise UsageError(f"after renaming, two nodes would share a name: {', '.join(names)}. Choose other names.")


def _renamed(graph: Graph) -> Graph:
    description = graph.description
    check_renaming(description)
    # Writers name their helper nodes within a node's scope, so the scopes are taken too.
    scopes = {node.name.partition("/")[0] for node in graph.nodes if "/" in node.name}
    others = [description.node(role) for role in ("inputs", *description.output_roles)]
    for new in description.renamed.values():
        if ("/" in new and new.partition("/")[0] in scopes) or any(new.startswith(f"{name}/") for name in others):
            raise UsageError(f"the name {new!r} is within a scope that the graph uses. Choose another name.")
    nodes = tuple(
        replace(node, name=description.node(node.name), inputs=tuple(map(description.node, node.inputs)))
        for node in graph.nodes
    )
    return Graph(nodes, tuple(map(description.node, graph.outputs)), description)
