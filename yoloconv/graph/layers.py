"""Lower one Darknet layer. Each quirk of a layer is handled here, once for all formats."""

from collections.abc import Sequence
from fractions import Fraction
from typing import assert_never

import numpy as np

from yoloconv.darknet import layers
from yoloconv.darknet.layers import INPUT, Layer
from yoloconv.darknet.weights import LayerWeights, Weights
from yoloconv.graph import ops
from yoloconv.graph.activations import activate
from yoloconv.graph.builder import Builder
from yoloconv.graph.ops import Node
from yoloconv.tensors import Array


def lower_layer(b: Builder, layer: Layer, inputs: Sequence[Node], weights: Weights) -> Node:
    """`inputs` holds the pixels, 0 to 255, for a layer that reads no layer, or the network's input."""
    x = inputs[0]
    own = weights[layer.index]
    gain = 1 / 255 if INPUT in layer.input_layers else 1.0
    if not isinstance(layer, layers.Convolutional):  # which takes the division into its kernel
        x = b.affine(x, gain)
    match layer:
        case layers.Convolutional():
            owner = layer.index if layer.share_index is None else layer.share_index
            learned = ops.Learned(owner, weights[owner], layer.epsilon, gain, layer.stores_statistics)
            border, across = layer.borders(x.shape[:2])
            if border != across:
                x = b.pad(x, (border, across, (0, 0)))
                border = (0, 0)
            stride_yx = (1, 1) if layer.antialiasing else layer.stride_yx
            gains, bias = _folded(learned)
            x = b.conv(x, learned.blocks["kernel"], bias, stride_yx, border, layer.dilation, learned, gains)
            return _blur(b, activate(b, x, layer.activation), layer)
        case layers.Connected():  # its inputs are flat channel first, which makes the matrix an OIHW kernel
            learned = ops.Learned(layer.index, own, stores_statistics=layer.stores_statistics)
            kernel = own["kernel"].reshape(-1, x.shape[2], *x.shape[:2])
            (gains, bias) = _folded(learned)
            return activate(b, b.conv(x, kernel, bias, learned=learned, gains=gains), layer.activation)
        case layers.BatchNorm():
            learned = ops.Learned(layer.index, own)
            scale, shift = _scale_and_shift(learned)
            return b.conv(x, scale.reshape(-1, 1, 1, 1), shift, learned=learned)
        case layers.Pool():
            return _pool(b, x, layer)
        case layers.ChannelMax():
            count = layer.shape.channels
            x = b.pad(x, (*ops.NO_PADS, (0, -x.shape[2] % count)), ops.LOWEST)
            return b.reshape(b.reduce("max", b.reshape(x, -1, x.shape[2] // count, count), 1), *_sides(x), count)
        case layers.GlobalAverage():
            return b.reduce("mean", x, 0, 1)
        case layers.Shortcut():
            return activate(b, _shortcut(b, inputs, layer, own), layer.activation)
        case layers.Product():
            return activate(b, b.binary("mul", inputs[1], x), layer.activation)
        case layers.Shift():
            return b.binary("add", x, inputs[1])
        case layers.Route():
            parts = [(other, other.shape[2] // layer.groups) for other in inputs]
            return b.concat([b.columns(x, n * layer.group_id, n * (layer.group_id + 1)) for x, n in parts], axis=2)
        case layers.Upsample(bilinear=True):
            return _bilinear(b, b.affine(x, layer.scale))
        case layers.Upsample() if layer.stride > 0:
            return b.upsample(b.affine(x, layer.scale), layer.stride)
        case layers.Upsample():
            side = -layer.stride
            return b.filter(x, np.full((side, side), layer.scale), (side, side))
        case layers.Reorg():
            return _reorg(b, x, layer)
        case layers.Implicit():  # a zero kernel on one pixel repeats the constant for each image of the batch
            values = own["value"].transpose(1, 2, 0)
            pixel = b.slice(x, end=(1, 1, x.shape[2]))
            zeros = np.zeros((values.size, x.shape[2], 1, 1))
            x = b.conv(pixel, zeros, values.ravel(), learned=ops.Learned(layer.index, own, gain=0))
            return b.reshape(x, *values.shape)
        case layers.Activation():
            return activate(b, x, layer.activation)
        case layers.Softmax():
            x = b.flatten(b.affine(x, 1 / layer.temperature))
            return b.reshape(b.softmax(x if layer.groups == 1 else b.reshape(x, layer.groups, -1)), 1, 1, -1)
        case layers.Crop():
            channels, height, width = layer.shape
            top = (x.shape[0] - height) // 2
            left = (x.shape[1] - width) // 2
            x = b.slice(x, (top, left, 0), (top + height, left + width, channels))
            return b.affine(x, 2, -1) if layer.adjust else x
        case layers.Head(logistic_first=True):
            return activate(b, x, "logistic")
        case layers.Head():
            return b.reshape(b.transpose(x, 2, 0, 1), 1, 1, -1) if layer.decoding.kind == "detection" else x
        case _:
            assert_never(layer)


def _scale_and_shift(learned: ops.Learned) -> tuple[Array, Array]:
    own = learned.blocks
    if "gamma" not in own:
        return np.ones(len(own["bias"])), own["bias"]
    scale = own["gamma"] / np.sqrt(own["variance"].astype(np.float64) + learned.epsilon)
    return scale, own["bias"] - own["mean"] * scale


def _folded(learned: ops.Learned) -> tuple[Array, Array]:
    scale, bias = _scale_and_shift(learned)
    return (scale * learned.gain).astype(np.float32), bias


def _blur(b: Builder, x: Node, layer: layers.Convolutional | layers.Pool) -> Node:
    if layer.antialiasing == 0:
        return x
    if layer.antialiasing == 2:
        return b.filter(x, np.full((2, 2), 0.25), layer.stride_yx)
    return b.filter(x, np.array([[1, 2, 1], [2, 4, 2], [1, 2, 1]]) / 16, layer.stride_yx, (1, 1))


def _bilinear(b: Builder, x: Node) -> Node:
    """Repeated values, blurred with their edges repeated."""
    x = b.upsample(x, 2)
    for axis in range(2):
        first = b.slice(x, end=tuple(1 if other == axis else size for other, size in enumerate(x.shape)))
        last = b.slice(x, tuple(x.shape[axis] - 1 if other == axis else 0 for other in range(3)))
        x = b.concat([first, x, last], axis)
    return b.filter(x, np.outer([1, 2, 1], [1, 2, 1]) / 16, (1, 1))


def _pool(b: Builder, x: Node, layer: layers.Pool) -> Node:
    border = (layer.padding // 2, layer.padding - layer.padding // 2)
    if layer.zero_border:
        x = b.pad(x, (border, border, (0, 0)))
        border = (0, 0)
    if layer.kind == "max":
        return _blur(b, b.max_pool(x, layer.size, (1, 1) if layer.antialiasing else layer.stride_yx, border), layer)
    # Average over the whole window, then correct the windows that reach outside the map.
    corrections = []
    for size, count, stride in zip(x.shape[:2], layer.shape[1:], layer.stride_yx, strict=True):
        starts = np.arange(count) * stride - border[0]
        corrections.append(layer.size / (np.minimum(starts + layer.size, size) - np.maximum(starts, 0)))
    mean = b.filter(x, np.full((layer.size, layer.size), layer.size**-2.0), layer.stride_yx, border)
    return b.linear(mean, np.outer(*corrections)[..., None])


def _shortcut(b: Builder, inputs: Sequence[Node], layer: layers.Shortcut, own: LayerWeights) -> Node:
    channels, height, width = layer.shape
    factors = np.ones((len(inputs), channels))
    if layer.weights_type != "none":
        raw = own["factors"].astype(np.float64)
        shares = raw.clip(min=0.001) if layer.normalization == "relu" else np.exp(raw - raw.max(axis=0))
        factors *= shares / (shares.sum(axis=0) + 1e-4)
    total = b.affine(inputs[0], factors[0])
    for other, factor in zip(inputs[1:], factors[1:], strict=True):
        # Between sizes, pjreddie's `shortcut_cpu` skips cells of a larger map and spreads a smaller one.
        skip = max(other.shape[1] // width, 1)
        spread = max(width // other.shape[1], 1)
        rows, columns, depth = (min(pair) for pair in zip(other.shape, total.shape, strict=True))
        end = ((rows - 1) * skip + 1, (columns - 1) * skip + 1, depth)
        term = b.affine(b.slice(other, end=end, step=(skip, skip, 1)), factor[:depth] * layer.beta)
        touched = np.zeros((height, width, 1))
        touched[: rows * spread : spread, : columns * spread : spread] = 1
        term = b.upsample(term, spread)
        term = b.pad(term, tuple((0, full - part) for full, part in zip(total.shape, term.shape, strict=True)))
        if spread > 1:
            term = b.linear(term, touched)
        if layer.alpha != 1:
            total = b.linear(total, 1 + (layer.alpha - 1) * touched * (np.arange(channels) < depth))
        total = b.binary("add", total, term)
    return total


def _reorg(b: Builder, x: Node, layer: layers.Reorg) -> Node:
    """In steps of rank 4 with the batch, which is the most that mobile GPUs take."""
    channels = x.shape[2]
    s = layer.stride
    (height, width) = _sides(x)
    smaller = _sides(x, Fraction(1, s))
    larger = _sides(x, Fraction(s))
    if s == 1:
        return x
    if layer.mode == "space_to_depth":
        x = b.transpose(b.reshape(x, height, smaller[1], s * channels), 1, 0, 2)
        return b.transpose(b.reshape(x, smaller[1], smaller[0], s * s * channels), 1, 0, 2)
    if layer.mode == "columns_first":
        x = b.reshape(b.transpose(x, 1, 0, 2), width, smaller[0], s * channels)
        return b.reshape(b.transpose(x, 1, 0, 2), *smaller, s * s * channels)
    if layer.mode == "depth_to_space":
        x = b.reshape(b.transpose(x, 1, 0, 2), width, larger[0], channels // s)
        return b.reshape(b.transpose(x, 1, 0, 2), *larger, channels // s**2)
    # YOLOv2's `reorg_cpu` reads the channel-first buffer as if it were [C/s^2, H*s, W*s].
    x = b.transpose(b.reshape(b.transpose(x, 2, 0, 1), -1, s), 1, 0)
    x = b.transpose(b.reshape(x, -1, s, width), 1, 0, 2)
    return b.transpose(b.reshape(x, layer.shape.channels, *smaller), 1, 2, 0)


def _sides(x: Node, factor: Fraction = Fraction(1)) -> tuple[ops.Side, ops.Side]:
    """The height and width of a map, in a form that also holds where they are free."""
    return ops.Side(x.name, 0, factor), ops.Side(x.name, 1, factor)
