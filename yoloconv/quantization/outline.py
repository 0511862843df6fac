"""A graph with the tensors and ops that a conversion would give, and none of its values. It tells sizes at once."""

from dataclasses import replace

import numpy as np

from yoloconv.choices import Precision
from yoloconv.contract.description import Description, describe
from yoloconv.darknet.layers import Network
from yoloconv.darknet.names import numbered_names
from yoloconv.formats.format import Int8Scheme
from yoloconv.formats.table import FORMATS
from yoloconv.formats.tflite.memory import PeakRam
from yoloconv.graph import ops
from yoloconv.graph.interface import with_input
from yoloconv.graph.lower import lower
from yoloconv.graph.ops import Graph, Node
from yoloconv.quantization.encodings import choose_encodings
from yoloconv.quantization.fp16 import to_fp16
from yoloconv.quantization.int8_tensors import checked_integer_nodes, with_encodings
from yoloconv.quantization.statistics import Histogram
from yoloconv.quantization.stem import stem_tensors, with_twins

_ANY_VALUES = Histogram(np.array([-1.0, 1.0]), np.array([0.5, 0.5]))


def outline(network: Network, description: Description, scheme: Int8Scheme, leaky_as_prelu: bool = False) -> Graph:
    weights = tuple(
        {name: np.broadcast_to(np.float32(1), shape) for name, shape in layer.blocks.items()}
        for layer in network.layers
    )
    graph = replace(lower(network, weights, description), leaky_as_prelu=leaky_as_prelu)
    is_int8 = description.precision == "int8"
    if is_int8:
        integers = checked_integer_nodes(graph, scheme)
        graph = with_twins(graph, stem_tensors(graph))
        end = max(index for index, node in enumerate(graph.nodes) if node.layer is not None) + 1
        histograms = {node.name: _ANY_VALUES for node in graph.nodes[:end] if not isinstance(node.op, ops.Constant)}
        graph = with_encodings(graph, integers, choose_encodings(graph, integers, histograms, scheme.symmetric), scheme)
    graph = replace(graph, nodes=tuple(_without_values(node, is_int8) for node in graph.nodes))
    return with_input(to_fp16(graph) if description.precision == "fp16" else graph)


def _without_values(node: Node, is_int8: bool) -> Node:
    op = node.op
    if not isinstance(op, ops.Conv):
        return node
    if not is_int8:
        return replace(node, op=op.with_kernel(np.broadcast_to(np.float32(1), op.shape_oihw)))
    filters = len(op.bias)
    kernel = np.broadcast_to(np.int8(1), op.shape_oihw)
    return replace(
        node, op=op.with_kernel(kernel, bias=np.ones(filters, np.int32), kernel_scales=np.ones(filters, np.float32))
    )


def ram_with_raw_heads(network: Network, precision: Precision) -> PeakRam:
    """As a microcontroller runs it."""
    from yoloconv.formats.tflite.writer import peak_ram_of

    own = replace(describe(network, numbered_names(network.classes)), precision=precision)
    own = replace(own, outputs="raw" if own.heads else own.outputs)
    own = replace(own, input_type=own.output_kind.default_input_type(precision))
    return peak_ram_of(outline(network, own, FORMATS["tflite"].abilities.int8))
