"""Rewrite a float graph with int8 layers. Box decoding stays in float."""

import math
from dataclasses import replace
from itertools import islice

import numpy as np

from yoloconv.errors import UsageError
from yoloconv.graph import ops
from yoloconv.graph.ops import Encoding, Graph, Node
from yoloconv.quantization.encodings import FIXED_ENCODINGS, activation_function, choose_encodings, integer_nodes
from yoloconv.quantization.equalize import channel_scales, rescaled
from yoloconv.quantization.kernels import quantized_conv
from yoloconv.quantization.ranges import encoding_for
from yoloconv.quantization.replay import Replay
from yoloconv.quantization.statistics import Images, Observer
from yoloconv.quantization.stem import staggered, stem_tensors, with_twins

# The kernels are fitted on as many images as keep the largest float tensor within this.
_REPLAY_BYTES = 2**30
_REPLAY_IMAGES = 128


def to_int8(graph: Graph, images: Images) -> Graph:
    integers = integer_nodes(graph)
    floats = [node for node in graph.nodes if node.name not in integers and node.inputs]
    if floats and graph.description.output_kind.integer:
        raise UsageError(
            f"layer {floats[0].layer} has no integer form in TFLite, so the model cannot be integer from "
            "input to output. Drop --outputs raw, and that layer alone stays in float."
        )
    stem = stem_tensors(graph)
    graph = with_twins(graph, stem)
    observer = Observer(graph, images)
    channels = observer.channels()
    scales = channel_scales(graph, channels)
    histograms = observer.histograms(channels, scales)
    del observer
    graph = rescaled(graph, scales)
    encodings = choose_encodings(graph, integers, histograms)
    return _with_kernels(_with_encodings(graph, integers, encodings), graph, images, stem)


def _with_encodings(graph: Graph, integers: set[str], encodings: dict[str, Encoding]) -> Graph:
    """Mark the int8 tensors, and convert wherever int8 and float meet. The kernels are still float."""
    original, made = graph.by_name(), dict[str, Node]()

    def read(name: str, integer: bool) -> str:
        producer = original[name]
        if isinstance(producer.op, ops.Constant):
            value = producer.op.value
            made[name] = replace(producer, encoding=encoding_for(value.min(), value.max()) if integer else None)
            return name
        producer = made[producer.inputs[0] if isinstance(producer.op, ops.Convert) else name]
        wanted = encodings[name] if integer else None
        if producer.encoding == wanted:
            return producer.name
        name = f"{producer.name}/{'int8' if integer else 'float'}"
        return made.setdefault(
            name, Node(name, ops.Convert(), (producer.name,), producer.shape, producer.layer, wanted)
        ).name

    for node in graph.nodes:
        if isinstance(node.op, ops.Input):
            made[node.name] = node
        elif not isinstance(node.op, ops.Constant | ops.Convert):  # those are made when something reads them
            integer = node.name in integers and (
                graph.description.output_kind.integer or node.name not in graph.outputs
            )
            node = replace(node, inputs=tuple(read(name, integer) for name in node.inputs))
            made[node.name] = _integer_node(node, made[node.inputs[0]], encodings[node.name]) if integer else node
    return replace(graph, nodes=tuple(made.values()))


def _integer_node(node: Node, producer: Node, encoding: Encoding) -> Node:
    needs_table = isinstance(node.op, ops.Composite) or FIXED_ENCODINGS.get(node.op, encoding) != encoding
    if needs_table and (function := activation_function(node)) and producer.encoding:
        node = replace(node, op=ops.Lookup(function(producer.encoding.decode(np.arange(-128, 128)))))
    return replace(node, encoding=encoding)


def _with_kernels(graph: Graph, float_graph: Graph, images: Images, stem: set[str]) -> Graph:
    """Run both models side by side, and fit each kernel when its turn comes."""
    largest = max(math.prod(node.shape) for node in graph.nodes)
    pixels = np.stack(list(islice(images(), min(max(_REPLAY_BYTES // (4 * largest), 1), _REPLAY_IMAGES))))
    exact, rounded = Replay(float_graph, pixels), Replay(graph, pixels)
    nodes, float_nodes = graph.by_name(), iter(float_graph.nodes)
    end = max((index for index, node in enumerate(graph.nodes) if isinstance(node.op, ops.Conv)), default=-1)
    for node in graph.nodes[: end + 1]:
        if isinstance(node.op, ops.Conv):
            while node.name not in exact.values:
                exact.run(next(float_nodes))
            producer = nodes[node.inputs[0]]
            assert producer.encoding and node.encoding
            op = quantized_conv(
                node.op, rounded.values[producer.name], exact.values[node.name], producer.encoding, node.encoding
            )
            nodes[node.name] = replace(
                node, op=staggered(op, producer.encoding, node.encoding) if node.name in stem else op
            )
        rounded.run(nodes[node.name])
    return replace(graph, nodes=tuple(nodes.values()))
