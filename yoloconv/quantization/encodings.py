"""Decide which tensors become int8, and the range and encoding of each."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from yoloconv.contract.algebra import EAGER
from yoloconv.graph import ops
from yoloconv.graph.activations import spell_out
from yoloconv.graph.ops import Encoding, Graph, Node, Op
from yoloconv.quantization.statistics import Histogram
from yoloconv.tensors import Array

Function = Callable[[Array], Array]
_CANDIDATES = np.concatenate([[0], np.geomspace(0.02, 1, 80)])  # shares of the observed extremes
# The rare large values are the objects, so losing them costs more than their squared error says.
_CLIPPING_WEIGHT = 32.0
# A symmetric range has coarser steps, and mobile networks measured worse when it was widened as much.
_SYMMETRIC_CLIPPING_WEIGHT = 4.0
PIXELS = Encoding("int8", 1.0, -128)
# TFLite's kernels for these two allow no other output.
FIXED_ENCODINGS: dict[Op, Encoding] = {
    ops.Unary("logistic"): Encoding("int8", 1 / 256, -128),
    ops.Unary("tanh"): Encoding("int8", 1 / 128, 0),
}
# A logistic follows, so a logit outside this range changes no score by more than 0.003.
_LOGITS = -10, 6


def group_labels(count: int, links: Iterable[tuple[Array, Array]]) -> Array:
    """For each number, the smallest number that it is linked to, directly or not."""
    labels = np.arange(count)
    pairs = list(links)
    settled = False
    while not settled:
        before = labels.copy()
        for one, other in pairs:
            lowest = np.minimum(labels[one], labels[other])
            np.minimum.at(labels, one, lowest)
            np.minimum.at(labels, other, lowest)
        labels = labels[labels]
        settled = bool((labels == before).all())
    return labels


def encoding_for(low: float, high: float, symmetric: bool = False) -> Encoding:
    """Zero is always exact, because padding and relu depend on it."""
    if symmetric:
        return Encoding("int8", float(np.float32(max(-low / 128, high / 127, 1e-6))), 0)
    low, high = min(low, 0.0), max(high, 0.0)
    scale = float(np.float32(max((high - low) / 255, 1e-6)))
    return Encoding("int8", scale, int(np.clip(round(-128 - low / scale), -128, 127)))


def best_encoding(uses: Sequence[tuple[Histogram, Function]], symmetric: bool) -> Encoding:
    """For tensors that share one encoding, each with the function that its values go through next."""
    lows = _CANDIDATES * min(0.0, *(histogram.centres[0] for histogram, _ in uses))
    highs = _CANDIDATES * max(0.0, *(histogram.centres[-1] for histogram, _ in uses))
    weight = _CLIPPING_WEIGHT
    if symmetric:
        weight = _SYMMETRIC_CLIPPING_WEIGHT
        highs = np.maximum(highs, -lows)
        lows = -highs
    steps = (highs[None] - lows[:, None]) / 255
    error = np.zeros_like(steps)
    for histogram, function in uses:
        x = histogram.centres
        shares = histogram.shares
        exact = function(x)
        clipped_below = (function(np.maximum(x, lows[:, None])) - exact) ** 2 @ shares
        clipped_above = (function(np.minimum(x, highs[:, None])) - exact) ** 2 @ shares
        slope_squared = ((function(x + 1e-3) - function(x - 1e-3)) / 2e-3) ** 2 @ shares
        error += weight * (clipped_below[:, None] + clipped_above[None]) + slope_squared * steps**2 / 12
    low, high = (error.diagonal().argmin(),) * 2 if symmetric else np.unravel_index(error.argmin(), error.shape)
    return encoding_for(float(lows[low]), float(highs[high]), symmetric)


def keeps_encoding(op: Op) -> bool:
    """Ops that only move or drop values. TFLite wants one encoding on both their sides."""
    movers = ops.MaxPool | ops.Pad | ops.Upsample | ops.Concat | ops.Slice | ops.Reshape | ops.Transpose
    return (
        isinstance(op, movers)
        or op in (ops.Unary("relu"), ops.Unary("relu6"))
        or (isinstance(op, ops.Reduce) and op.function == "max")
    )


def integer_nodes(graph: Graph) -> set[str]:
    """Every convolution, and each other op of a Darknet layer that has an int8 kernel and int8 inputs."""
    nodes = graph.by_name()
    chosen = set()
    for node in graph.nodes:
        op = node.op
        has_kernel = (
            keeps_encoding(op)
            or isinstance(op, ops.Leaky | ops.Composite)
            or op in (*FIXED_ENCODINGS, ops.Binary("add"), ops.Binary("mul"), ops.Reduce("mean", (0, 1)))
        )
        fed = all(name in chosen or isinstance(nodes[name].op, ops.Constant) for name in node.inputs)
        if isinstance(op, ops.Input | ops.Convert | ops.Conv) or (node.layer is not None and has_kernel and fed):
            chosen.add(node.name)
    return chosen


def activation_function(node: Node) -> Function | None:
    """What an element-wise activation computes, or None for any other op."""
    op = node.op
    match op:
        case ops.Leaky():
            return lambda x: np.maximum(x, op.slope * x)
        case ops.Unary():
            return lambda x: EAGER.unary(op.function, x)
        case ops.Composite():
            return lambda x: spell_out(EAGER, x, op.activation, has_softplus=True)
        case _:
            return None


def choose_encodings(
    graph: Graph, integers: set[str], histograms: dict[str, Histogram], symmetric: bool
) -> dict[str, Encoding]:
    """For every observed tensor, since a float one may have to enter a convolution."""
    nodes = [node for node in graph.nodes if node.name in histograms]
    numbers = {node.name: number for number, node in enumerate(nodes)}

    def is_tied(node: Node) -> bool:
        """With one scale on both sides and no zero point, leaky's positive values are not rounded a second time."""
        return symmetric and isinstance(node.op, ops.Leaky) and isinstance(nodes[numbers[node.inputs[0]]].op, ops.Conv)

    links = [
        (np.array([numbers[node.name]]), np.array([numbers[name]]))
        for node in nodes
        if node.name in integers and (keeps_encoding(node.op) or isinstance(node.op, ops.Convert) or is_tied(node))
        for name in node.inputs
    ]
    groups = defaultdict(list)
    for node, label in zip(nodes, group_labels(len(nodes), links), strict=True):
        groups[label].append(node)

    logits = _logit_tensors(graph)
    encodings = dict[str, Encoding]()
    readers = {  # of the values, and not only of the shape
        name: [node for node in found if not isinstance(node.op, ops.ForFreeSize)]
        for name, found in graph.readers().items()
    }
    for members in groups.values():
        makers = [node for node in members if not keeps_encoding(node.op)] or members
        if isinstance(members[0].op, ops.Input):
            encoding = PIXELS
        elif (
            not symmetric
            and len(makers) == 1
            and makers[0].name in integers
            and not isinstance(makers[0].op, ops.Conv)
            and makers[0].op in FIXED_ENCODINGS
        ):
            encoding = FIXED_ENCODINGS[makers[0].op]
        elif len(makers) == 1 and makers[0].name in logits and len(readers[makers[0].name]) == 1:
            encoding = encoding_for(*_LOGITS, symmetric)
        else:
            uses = []
            for node in makers:
                function = activation_function(readers[node.name][0]) if len(readers[node.name]) == 1 else None
                uses.append((histograms[node.name], function or np.asarray))
            encoding = best_encoding(uses, symmetric)
        encodings |= dict.fromkeys((node.name for node in members), encoding)
    return encodings


def _logit_tensors(graph: Graph) -> set[str]:
    """The inputs of the heads that apply a logistic to their scores."""
    heads = zip(graph.head_maps, graph.description.heads, strict=True)
    return {name for name, head in heads if head.kind in ("yolo", "gaussian_yolo") and not head.new_coords}
