"""Run a network on one image, layer by layer."""

from collections.abc import Callable, Sequence
from typing import Any, assert_never

import numpy as np
from numpy.typing import NDArray

from yoloconv.darknet import layers
from yoloconv.darknet.layers import INPUT, Layer, Network
from yoloconv.darknet.weights import Floats, LayerWeights, Weights
from yoloconv.reference.activations import ACTIVATIONS, softmax
from yoloconv.reference.heads import decode
from yoloconv.reference.windows import blur, convolve, pool

Step = Callable[[Layer, Sequence[Floats], Weights], Floats]


def run_layer(layer: Layer, inputs: Sequence[Floats], weights: Weights) -> Floats:
    """One layer's [channels, height, width] output. A head passes its input on."""
    own = weights[layer.index]
    match layer:
        case layers.Convolutional():
            own = own if layer.share_index is None else weights[layer.share_index]
            stride_yx = (1, 1) if layer.antialiasing else layer.stride_yx
            if layer.same_padding:
                bordered = np.pad(inputs[0], [(0, 0), *layer.borders(inputs[0].shape[1:])])
                out = convolve(bordered, own["kernel"], stride_yx, 0, layer.dilation)
            else:
                out = convolve(inputs[0], own["kernel"], stride_yx, layer.padding, layer.dilation)
            out = ACTIVATIONS[layer.activation](_normalise_and_bias(out, own, layer.epsilon))
            return blur(out, layer.antialiasing, layer.stride_yx) if layer.antialiasing else out
        case layers.Connected():
            out = (own["kernel"] @ inputs[0].ravel()).reshape(layer.shape)
            return ACTIVATIONS[layer.activation](_normalise_and_bias(out, own))
        case layers.BatchNorm():
            return _normalise_and_bias(inputs[0].copy(), own)
        case layers.Pool(zero_border=True):
            before = layer.padding // 2
            after = layer.padding - layer.padding // 2
            bordered = np.pad(inputs[0], ((0, 0), (before, after), (before, after)))
            return pool(bordered, layer.kind, layer.size, layer.stride_yx, 0)
        case layers.Pool():
            out = pool(
                inputs[0], layer.kind, layer.size, (1, 1) if layer.antialiasing else layer.stride_yx, layer.padding
            )
            return blur(out, layer.antialiasing, layer.stride_yx) if layer.antialiasing else out
        case layers.ChannelMax():
            count = layer.shape.channels
            return np.stack([inputs[0][channel::count].max(0) for channel in range(count)])
        case layers.GlobalAverage():
            return np.asarray(inputs[0].mean((1, 2), keepdims=True))
        case layers.Shortcut():
            return ACTIVATIONS[layer.activation](_shortcut(layer, inputs, own))
        case layers.Product():
            return ACTIVATIONS[layer.activation](inputs[0] * inputs[1])
        case layers.Shift():
            return inputs[0] + inputs[1]
        case layers.Route():
            return np.concatenate([np.split(other, layer.groups)[layer.group_id] for other in inputs])
        case layers.Upsample():
            return _upsample(layer, inputs[0])
        case layers.Reorg():
            return _reorg(layer, inputs[0])
        case layers.Implicit():
            return own["value"]
        case layers.Activation():
            return ACTIVATIONS[layer.activation](inputs[0])
        case layers.Softmax():
            return softmax(inputs[0].reshape(layer.groups, -1) / layer.temperature, axis=1).reshape(layer.shape)
        case layers.Crop():
            _, height, width = layer.shape
            top = (inputs[0].shape[1] - height) // 2
            left = (inputs[0].shape[2] - width) // 2
            out = inputs[0][:, top : top + height, left : left + width]
            return 2 * out - 1 if layer.adjust else out
        case layers.Head():
            return ACTIVATIONS["logistic" if layer.logistic_first else "linear"](inputs[0])
        case _:
            assert_never(layer)


def run_maps(network: Network, weights: Weights, image_hwc: NDArray[Any], step: Step = run_layer) -> list[Floats]:
    """The input of each head, or a classifier's last map, for an RGB image of 0 to 255.

    `step` computes a layer; pass a wrapper of `run_layer` to watch or alter the pass.
    """
    live = network.live_layers
    last_reader = {earlier: layer.index for layer in live for earlier in layer.input_layers}
    maps = {INPUT: np.ascontiguousarray(image_hwc.transpose(2, 0, 1), np.float32) / np.float32(255)}
    with np.errstate(all="ignore"):  # exp may overflow on its way to a finite result
        for layer in live:
            maps[layer.index] = step(layer, [maps[earlier] for earlier in layer.input_layers], weights)
            for earlier in set(layer.input_layers):
                if last_reader[earlier] == layer.index:
                    del maps[earlier]
    return [maps[layer.index] for layer in network.heads or live[-1:]]


def result_of(network: Network, maps: Sequence[Floats]) -> Floats:
    """Box rows in the layout of `detections`, or a classifier's probabilities."""
    if not network.heads:
        return maps[0].ravel()
    with np.errstate(all="ignore"):
        return np.concatenate(
            [decode(x, head.decoding, network.input_shape) for x, head in zip(maps, network.heads, strict=True)]
        )


def run(network: Network, weights: Weights, image_hwc: NDArray[Any]) -> Floats:
    return result_of(network, run_maps(network, weights, image_hwc))


def _normalise_and_bias(x: Floats, own: LayerWeights, epsilon: float = layers.BATCH_NORM_EPSILON) -> Floats:
    """In place."""
    if "gamma" in own:
        x -= own["mean"][:, None, None]
        x *= (own["gamma"] / np.sqrt(own["variance"] + np.float32(epsilon)))[:, None, None]
    x += own["bias"][:, None, None]
    return x


def _shortcut(layer: layers.Shortcut, inputs: Sequence[Floats], own: LayerWeights) -> Floats:
    channels, _, width = layer.shape
    factors: NDArray[Any] = np.ones((len(inputs), channels), np.float32)
    if layer.weights_type != "none":
        raw = own["factors"]
        shares = np.maximum(raw, 0.001) if layer.normalization == "relu" else np.exp(raw - raw.max(0))
        factors = factors * shares / (1e-4 + shares.sum(0))
    out = inputs[0] * factors[0, :, None, None]
    for other, factor in zip(inputs[1:], factors[1:], strict=True):
        # pjreddie's `shortcut_cpu`: step through whichever map is larger.
        skip = max(other.shape[2] // width, 1)
        spread = max(width // other.shape[2], 1)
        depth, rows, columns = np.minimum(other.shape, layer.shape)
        cells = out[:depth, : rows * spread : spread, : columns * spread : spread]
        sampled = other[:depth, : rows * skip : skip, : columns * skip : skip]
        cells *= layer.alpha
        cells += sampled * (layer.beta * factor[:depth, None, None])
    return np.asarray(out)


def _upsample(layer: layers.Upsample, x: Floats) -> Floats:
    if layer.bilinear:
        for axis in (1, 2):
            places = (np.arange(2 * x.shape[axis], dtype=np.float32) / 2 - 0.25).clip(0, x.shape[axis] - 1)
            before, after = (x.take(end.astype(int), axis) for end in (np.floor(places), np.ceil(places)))
            x = before + (after - before) * (places % 1).reshape(-1, *[1] * (2 - axis))
        return layer.scale * x
    if layer.stride > 0:
        return (layer.scale * x).repeat(layer.stride, 1).repeat(layer.stride, 2)
    channels, height, width = layer.shape
    return np.asarray(layer.scale * x.reshape(channels, height, -layer.stride, width, -layer.stride).sum((2, 4)))


def _reorg(layer: layers.Reorg, x: Floats) -> Floats:
    (channels, height, width) = x.shape
    s = layer.stride
    if layer.mode == "depth_to_space":
        return x.reshape(s, s, -1, height, width).transpose(2, 3, 0, 4, 1).reshape(layer.shape)
    if layer.mode == "columns_first":
        return np.concatenate([x[:, row::s, column::s] for column in range(s) for row in range(s)])
    if layer.mode == "yolov2":
        blocks = x.reshape(channels // s**2, height, s, width, s)
    else:
        blocks = x.reshape(channels, height // s, s, width // s, s)
    return blocks.transpose(2, 4, 0, 1, 3).reshape(layer.shape)
