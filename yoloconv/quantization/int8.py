"""Rewrite a float graph with int8 layers. Box decoding stays in float."""

from dataclasses import replace

import numpy as np

from yoloconv.errors import UsageError
from yoloconv.graph import ops
from yoloconv.graph.ops import Array, Encoding, Graph, Node
from yoloconv.quantization.encodings import FIXED_ENCODINGS, activation_function, choose_encodings, integer_nodes
from yoloconv.quantization.equalize import channel_scales, rescaled
from yoloconv.quantization.ranges import encoding_for
from yoloconv.quantization.statistics import Channels, Images, Observer


def to_int8(graph: Graph, images: Images) -> Graph:
    integers = integer_nodes(graph)
    if graph.description.outputs == "raw":
        floats = {node.layer for node in graph.nodes if node.name not in integers and node.inputs}
        if floats:
            raise UsageError(
                f"layer {min(filter(None, floats), default=0)} has no integer form in TFLite, so the model cannot be "
                "integer from input to output. Drop --outputs raw, and that layer alone stays in float."
            )
    observer = Observer(graph, images)
    channels = observer.channels()
    scales = channel_scales(graph, channels)
    channels = {name: stats.divided(scales[name]) for name, stats in channels.items()}
    histograms = observer.histograms(channels, scales)
    del observer
    graph = rescaled(graph, scales)
    return _Rewriter(graph, integers, choose_encodings(graph, integers, histograms), channels).result()


class _Rewriter:
    def __init__(
        self, graph: Graph, integers: set[str], encodings: dict[str, Encoding], channels: dict[str, Channels]
    ) -> None:
        self._graph, self._integers, self._encodings, self._channels = graph, integers, encodings, channels
        self._original = graph.by_name()
        self._made: dict[str, Node] = {}

    def result(self) -> Graph:
        raw = self._graph.description.outputs == "raw"
        for node in self._graph.nodes:
            if isinstance(node.op, ops.Input):
                self._made[node.name] = node
            elif not isinstance(node.op, ops.Constant | ops.Convert):  # made when something reads them
                integer = node.name in self._integers and (raw or node.name not in self._graph.outputs)
                node = replace(node, inputs=tuple(self._read(name, integer) for name in node.inputs))
                self._made[node.name] = self._quantized(node) if integer else node
        return replace(self._graph, nodes=tuple(self._made.values()))

    def _read(self, name: str, integer: bool) -> str:
        """The name of the tensor in the encoding that its reader needs."""
        source = self._original[name]
        if isinstance(source.op, ops.Constant):
            value = source.op.value
            self._made[name] = replace(source, encoding=encoding_for(value.min(), value.max()) if integer else None)
            return name
        source = self._made[source.inputs[0] if isinstance(source.op, ops.Convert) else name]
        wanted = self._encodings[name] if integer else None
        if source.encoding == wanted:
            return source.name
        converted = Node(
            f"{source.name}/{'int8' if integer else 'float'}",
            ops.Convert(),
            (source.name,),
            source.shape,
            source.layer,
            wanted,
        )
        return self._made.setdefault(converted.name, converted).name

    def _quantized(self, node: Node) -> Node:
        op, encoding, source = node.op, self._encodings[node.name], self._made[node.inputs[0]].encoding
        assert source is not None
        if isinstance(op, ops.Conv):
            op = _quantized_conv(op, source, encoding, self._channels[self._original[node.name].inputs[0]].mean)
        elif isinstance(op, ops.Composite) or FIXED_ENCODINGS.get(op, encoding) != encoding:
            function = activation_function(node)
            assert function is not None
            op = ops.Lookup(function(source.decode(np.arange(-128, 128))))
        return replace(node, op=op, encoding=encoding)


def _quantized_conv(op: ops.Conv, source: Encoding, result: Encoding, input_means: Array) -> ops.Conv:
    filters = len(op.kernel_oihw)
    scales = np.abs(op.kernel_oihw).reshape(filters, -1).max(axis=1) / 127
    # A nearly dead filter needs a coarser scale, or its bias overflows int32 and its multiplier underflows.
    floor = np.maximum(np.abs(op.bias) / 2**29, result.scale / 2**24) / source.scale
    scales = np.maximum(scales, floor).astype(np.float32)
    steps = op.kernel_oihw / scales[:, None, None, None]
    kernel = np.rint(steps)
    # Rounding the kernel shifts each output's mean; the bias takes the shift back.
    means = input_means.reshape(op.groups, -1).repeat(filters // op.groups, axis=0)
    shift = ((kernel - steps).sum(axis=(2, 3)) * means).sum(axis=1) * scales
    bias = np.rint((op.bias - shift) / (scales.astype(np.float64) * source.scale))
    return replace(op, kernel_oihw=kernel.astype(np.int8), bias=bias.astype(np.int32), kernel_scales=scales)
