"""Rewrite a float graph with int8 layers. Box decoding stays in float."""

import math
import tempfile
from collections.abc import Callable
from dataclasses import replace
from itertools import islice

import numpy as np
from threadpoolctl import threadpool_limits

from yoloconv.engines.litert import run_each
from yoloconv.formats.format import Int8Scheme
from yoloconv.formats.tflite.writer import to_flatbuffer
from yoloconv.graph import ops
from yoloconv.graph.ops import Graph, Node
from yoloconv.images.image_set import ImageSet
from yoloconv.progress import Progress, begin
from yoloconv.quantization.encodings import choose_encodings
from yoloconv.quantization.equalize import channel_scales, rescaled
from yoloconv.quantization.int8_tensors import checked_integer_nodes, with_encodings
from yoloconv.quantization.kernels import Targets, quantized_conv
from yoloconv.quantization.statistics import Observer, for_trials
from yoloconv.quantization.stem import staggered, stem_tensors, with_twins
from yoloconv.tensors import Array

# The kernels are fitted on as many images as keep the largest int8 tensor within this.
_REPLAY_BYTES = 2**28
_REPLAY_IMAGES = 128


def to_int8(graph: Graph, images: ImageSet, scheme: Int8Scheme, progress: Progress) -> Graph:
    """`progress` counts hundredths of the whole, and is told of each stage."""
    integers = checked_integer_nodes(graph, scheme)
    stem = stem_tensors(graph)
    graph = with_twins(graph, stem)
    largest = max(math.prod(node.shape) for node in graph.nodes)
    fitted = min(max(_REPLAY_BYTES // largest, 1), _REPLAY_IMAGES, images.count)
    # BLAS adds up in another order on more threads, and the file would then depend on the number of cores.
    with tempfile.TemporaryFile() as spool, threadpool_limits(1, "blas"):
        begin(progress, "int8: calibrating", "%")
        observer = Observer(graph, images, fitted, spool, lambda share: progress(round(40 * share), 100))
        scales = channel_scales(graph, observer.channels, scheme.symmetric)
        histograms = {name: observer.histogram(name, scales[name]) for name in observer.channels}
        graph = rescaled(graph, scales)
        graph = with_encodings(graph, integers, choose_encodings(graph, integers, histograms, scheme.symmetric), scheme)
        begin(progress, "int8: fitting kernels", "%")
        return _with_kernels(
            graph,
            lambda name: observer.targets(name, scales[name]),
            np.stack(list(islice(images.inputs(graph.description.input_shape, graph.description.resize), fitted))),
            stem,
            scheme,
            lambda share: progress(round(40 + 60 * share), 100),
        )


def _with_kernels(
    graph: Graph,
    targets: Callable[[str], Targets],
    pixels: Array,
    stem: set[str],
    scheme: Int8Scheme,
    report: Callable[[float], None],
) -> Graph:
    """Run the int8 model a node at a time, and fit each kernel when its turn comes."""
    rounded = Replay(graph, pixels)
    nodes = graph.by_name()
    end = max((index for index, node in enumerate(graph.nodes) if isinstance(node.op, ops.Conv)), default=-1)
    for number, node in enumerate(graph.nodes[: end + 1]):
        report(number / (end + 1))
        if isinstance(node.op, ops.Conv):
            producer = nodes[node.inputs[0]]
            assert producer.encoding
            assert node.encoding
            op = quantized_conv(
                node.op,
                rounded.values[producer.name],
                targets(node.name),
                producer.encoding,
                node.encoding,
                scheme,
            )
            nodes[node.name] = replace(
                node, op=staggered(op, producer.encoding, node.encoding) if node.name in stem else op
            )
        rounded.run(nodes[node.name])
    report(1)
    return replace(graph, nodes=tuple(nodes.values()))


class Replay:
    """`values` holds the tensors that are still needed, as stored: int8 ones are not decoded."""

    def __init__(self, graph: Graph, images_nhwc: Array) -> None:
        self.values: dict[str, Array] = {}
        self._nodes: dict[str, Node] = {}
        self._description = for_trials(graph.description)
        self._images = images_nhwc
        self._last_reader = {name: found[-1].name for name, found in graph.readers().items() if found}

    def run(self, node: Node) -> None:
        self._nodes[node.name] = node
        if isinstance(node.op, ops.Input):
            self.values[node.name] = (
                node.encoding.encode(self._images) if node.encoding else self._images.astype(np.float32)
            )
        elif not isinstance(node.op, ops.Constant):
            producers = [self._nodes[name] for name in dict.fromkeys(node.inputs)]
            fed = [producer.name for producer in producers if not isinstance(producer.op, ops.Constant)]
            producers = [
                replace(producer, op=ops.Input(), inputs=()) if producer.name in fed else producer
                for producer in producers
            ]
            model = bytes(to_flatbuffer(Graph((*producers, node), (node.name,), self._description)))
            self.values[node.name] = run_each(model, [self.values[name] for name in fed])
        for name in node.inputs:
            if self._last_reader[name] == node.name:
                self.values.pop(name, None)
