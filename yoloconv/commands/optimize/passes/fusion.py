"""Fold batch norm into the weights before it, and spell leaky as one op."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from yoloconv.commands.optimize.passes.workspace import Workspace
from yoloconv.formats.tensorflow.library import tf
from yoloconv.formats.tensorflow.names import producer_of
from yoloconv.formats.tensorflow.nodes import make_node
from yoloconv.formats.tensorflow.structure import ADDS, FUSED_BATCH_NORMS, is_training, port_of, readers_of
from yoloconv.tensors import Array

_LINEAR = ("Conv2D", "DepthwiseConv2dNative", "MatMul")
_WHOLE_BATCH_NORMS = (*FUSED_BATCH_NORMS, "BatchNormWithGlobalNormalization")
_SHIFTS = ("BiasAdd", "Sub", *ADDS)

Readers = dict[str, list[tuple[Any, str]]]


def fold_batch_norms(graph: Workspace) -> bool:
    """Conv -> any run of per-channel scales and shifts  becomes  Conv -> BiasAdd.

    With the constants folded, every spelling of batch norm is such a run. `unfolded_batch_norms`
    gives the cases that are left alone.
    """
    readers = readers_of(graph.nodes)
    before = graph.folded_batch_norms
    for linear in [node for node in graph.nodes.values() if node.op in _LINEAR]:
        if _weights_fault(graph, linear, readers):
            continue
        weights = graph.constant(linear.input[1])
        filters_shape = _filters_shape(linear, weights)
        channels = int(np.prod(filters_shape))
        scale = np.ones(channels)
        shift = np.zeros(channels)
        last = linear
        scaled = False
        while last.name not in graph.outputs and len(readers[last.name]) == 1:
            reader = readers[last.name][0][0]
            step = _scale_and_shift(graph, reader, last.name, linear, channels, readers)
            if step is None:
                break
            scale = scale * step[0]
            shift = shift * step[0] + step[1]
            last = reader
            scaled = scaled or reader.op not in _SHIFTS
        if scaled:
            folded = (weights * scale.reshape(filters_shape)).astype(weights.dtype)
            linear.input[1] = graph.add_constant(f"{linear.name}/folded_weights", folded)
            bias = graph.add_constant(f"{linear.name}/folded_bias", shift.astype(weights.dtype))
            dtype = tf.as_dtype(weights.dtype)
            graph.put(make_node("BiasAdd", last.name, [linear.name, bias], T=dtype, data_format=_layout(linear)))
            graph.folded_batch_norms += 1
    return graph.folded_batch_norms > before


def unfolded_batch_norms(graph: Workspace) -> Iterator[str]:
    """A sentence for each batch norm that is still there."""
    readers = readers_of(graph.nodes)
    for node in graph.nodes.values():
        if node.op == "Mul" and any(reader.op in ADDS for reader, _ in readers[node.name]):
            vectors = [
                value is not None and value.size > 1 and value.size == max(value.shape)
                for value in map(graph.constant, node.input[:2])
            ]
            if sum(vectors) != 1:
                continue
            producer = graph.producer(node.input[vectors.index(False)])
        elif node.op in _WHOLE_BATCH_NORMS:
            producer = graph.producer(node.input[0])
        else:
            continue
        passed = [producer]
        while producer.op == "BiasAdd":
            producer = graph.producer(producer.input[0])
            passed.append(producer)
        if node.op in FUSED_BATCH_NORMS and is_training(node):
            reason = "it is in training mode, and uses the statistics of each batch"
        elif producer.op not in _LINEAR:
            if node.op == "Mul" and "norm" not in node.name.lower():
                continue  # plain arithmetic
            reason = f"it follows {producer.op}, not a convolution or MatMul"
        elif any(len(readers[earlier.name]) > 1 or earlier.name in graph.outputs for earlier in passed):
            reason = f"the result of {producer.name} has other readers"
        else:
            reason = _weights_fault(graph, producer, readers) or "its values are not constants, one for each channel"
        yield f"{node.name} is not folded: {reason}."


def fuse_leaky_relu(graph: Workspace) -> bool:
    """Maximum(x, a * x)  becomes  LeakyRelu(x), for one constant a from 0 to 1."""
    fused = False
    for node in [node for node in graph.nodes.values() if node.op == "Maximum" and len(node.input) == 2]:
        for x, other in (node.input, node.input[::-1]):
            product = graph.producer(other)
            if (
                node.attr["T"].type in (tf.float32, tf.float16)
                and product.op == "Mul"
                and len(product.input) == 2
                and x in product.input
            ):
                slope = graph.constant(product.input[product.input[0] == x])
                if slope is not None and slope.ndim == 0 and 0 <= slope <= 1:
                    graph.put(make_node("LeakyRelu", node.name, [x], T=tf.as_dtype(slope.dtype), alpha=float(slope)))
                    fused = True
    return fused


def _weights_fault(graph: Workspace, linear: Any, readers: Readers) -> str | None:
    weights = graph.producer(linear.input[1])
    if not graph.is_constant(weights) or not tf.as_dtype(weights.attr["dtype"].type).is_floating:
        return f"the weights of {linear.name} are not a float constant"
    if len(readers[weights.name]) > 1 or weights.name in graph.outputs:
        return f"the weights of {linear.name} are shared with other nodes"
    return None


def _layout(node: Any) -> str:
    return str(node.attr["data_format"].s.decode()) if "data_format" in node.attr else "NHWC"


def _filters_shape(linear: Any, weights: Array) -> tuple[int, ...]:
    """The shape in which one value for each output channel broadcasts over the weights."""
    if linear.op == "DepthwiseConv2dNative":
        return tuple(weights.shape[2:])
    transposed = "transpose_b" in linear.attr and linear.attr["transpose_b"].b
    return (weights.shape[0], 1) if transposed else (weights.shape[-1],)


def _scale_and_shift(
    graph: Workspace, node: Any, x: str, linear: Any, channels: int, readers: Readers
) -> tuple[Any, Any] | None:
    """The node as x * scale + shift for each channel, if it is that."""
    if node.op not in (*_WHOLE_BATCH_NORMS, *_SHIFTS, "Mul", "RealDiv") or any(name[0] == "^" for name in node.input):
        return None
    values = [graph.constant(name) for name in node.input if producer_of(name) != x]
    if any(value is None for value in values):
        return None
    values = [value.astype(np.float64) for value in values]
    first = producer_of(node.input[0]) == x
    if node.op in (*_WHOLE_BATCH_NORMS, "BiasAdd"):
        statistics_used = any(port_of(reference) for _, reference in readers[node.name])
        if (
            not first
            or statistics_used
            or _layout(node) != _layout(linear)
            or any(v.shape != (channels,) for v in values)
        ):
            return None
        return (1, values[0]) if node.op == "BiasAdd" else _batch_norm(node, values)
    rank = 2 if linear.op == "MatMul" else 4
    axis = 1 if _layout(linear) == "NCHW" else rank - 1
    shape = (1,) * (rank - values[0].ndim) + values[0].shape
    value = values[0].ravel()
    if len(shape) != rank or value.size != shape[axis] or value.size not in (1, channels):
        return None
    if node.op == "RealDiv":
        return (1 / value, 0) if first and value.all() else None
    if node.op == "Sub":
        return (1, -value) if first else None
    return (value, 0) if node.op == "Mul" else (1, value)


def _batch_norm(node: Any, values: list[Array]) -> tuple[Array, Array] | None:
    if node.op in FUSED_BATCH_NORMS:
        if is_training(node):
            return None
        gamma, beta, mean, variance = values
        epsilon = node.attr["epsilon"].f if "epsilon" in node.attr else 1e-4
    else:
        mean, variance, beta, gamma = values
        epsilon = node.attr["variance_epsilon"].f
        gamma = gamma if node.attr["scale_after_normalization"].b else np.ones_like(gamma)
    scale = gamma / np.sqrt(variance + epsilon)
    return scale, beta - mean * scale
