"""The inputs of the suppression ops that take corners: those of ONNX, TensorFlow and OpenCV."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from yoloconv.contract.decoding import Decoded
from yoloconv.contract.description import Description
from yoloconv.contract.predictions import Rows
from yoloconv.graph import ops
from yoloconv.graph.builder import SUPPRESSION_INPUTS, Builder
from yoloconv.graph.ops import Graph, Node
from yoloconv.tensors import Array


def corner_inputs(graph: Graph, suppress: Node) -> tuple[list[Node], tuple[str, str]]:
    """Nodes that make the inputs of a `Suppress`, and their names: x0, y0, x1, y1 as fractions, and scores."""
    b = Builder()
    nodes = graph.by_name()
    b.scope("nms")
    if graph.description.size_step:
        b.free_pixels = next(nodes[node.inputs[0]] for node in graph.nodes if isinstance(node.op, ops.Size))
    centre, size, scores = (nodes[name] for name in suppress.inputs)
    boxes = Decoded(centre, b.unary("relu", size), scores)
    corners = [b.fractions(pair, graph.description.input_shape) for pair in boxes.corners(b)]
    b.output(b.concat(corners, axis=1), SUPPRESSION_INPUTS[0])
    scores = b.output(boxes.class_scores(b), SUPPRESSION_INPUTS[1])
    assert isinstance(suppress.op, ops.Suppress)
    names = SUPPRESSION_INPUTS[0], suppress.op.settings.passing(b, scores).name
    return [_rows_open(node) for node in b.nodes] if b.free_pixels else b.nodes, names


def read_corner_inputs(traced: Mapping[str, Array], description: Description) -> Rows:
    corners, scores = (traced[name] for name in SUPPRESSION_INPUTS)
    kind = description.output_kind
    return Rows.of_scores(
        corners * kind.input_whwh, np.asarray(scores), "corners", "best" if kind.needs_opencv else "final"
    )


def _rows_open(node: Node) -> Node:
    return (
        replace(node, op=replace(node.op, end=(ops.OPEN, *node.op.end[1:]))) if isinstance(node.op, ops.Slice) else node
    )
