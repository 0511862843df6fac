"""The mistakes that converters are known to make, as variations of the reference."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from yoloconv.darknet import layers
from yoloconv.darknet.layers import Layer, Network
from yoloconv.darknet.weights import Floats, Weights, with_default_statistics
from yoloconv.reference.forward import result_of, run_layer, run_maps
from yoloconv.tensors import Array


@dataclass(frozen=True)
class Mistake:
    epsilon: float | None = None
    slope: float | None = None
    same_padding: bool = False
    header_shift: int = 0  # in floats

    @property
    def parts(self) -> list[str]:
        length = "long" if self.header_shift > 0 else "short"
        parts = {
            f"a batch-norm epsilon of {self.epsilon or 0:.0e}".replace("e-0", "e-"): self.epsilon,
            f"a leaky slope of {self.slope}, where Darknet has 0.1": self.slope,
            "SAME padding at stride 2, which leaves out Darknet's top and left border": self.same_padding,
            f"the weights' header read as 4 bytes too {length}": self.header_shift,
        }
        return [text for text, made in parts.items() if made]

    def run(self, network: Network, weights: Weights, image_hwc: Array) -> Floats:
        weights = _shifted(network, weights, self.header_shift) if self.header_shift else weights
        return result_of(network, run_maps(network, weights, image_hwc, self._step))

    def _step(self, layer: Layer, inputs: Sequence[Floats], weights: Weights) -> Floats:
        if self.same_padding and _has_stride(layer) and isinstance(layer, layers.Convolutional | layers.Pool):
            totals = (
                max((math.ceil(size / stride) - 1) * stride + layer.size - size, 0)
                for size, stride in zip(inputs[0].shape[1:], layer.stride_yx, strict=True)
            )
            pads = ((0, 0), *((total // 2, total - total // 2) for total in totals))
            inputs = [np.pad(inputs[0], pads, constant_values=-np.inf if isinstance(layer, layers.Pool) else 0)]
            layer = replace(layer, padding=0)
        if self.epsilon and isinstance(layer, layers.Convolutional):
            layer = replace(layer, epsilon=self.epsilon)
        if self.slope and isinstance(layer, layers.Convolutional | layers.Connected) and layer.activation == "leaky":
            x = run_layer(replace(layer, activation="linear"), inputs, weights)
            return np.asarray(np.maximum(x, np.float32(self.slope) * x))
        return run_layer(layer, inputs, weights)


def possible_mistakes(network: Network) -> Iterator[Mistake]:
    """The mistakes that would change this network: one at a time, and then together."""
    live = network.live_layers
    epsilons = (1e-3, 1e-4) if any(getattr(layer, "batch_normalize", False) for layer in live) else ()
    slopes = (0.2, 0.3) if any(getattr(layer, "activation", "") == "leaky" for layer in live) else ()
    paddings = {False, any(map(_has_stride, live))}
    mixed = sorted(
        (Mistake(*made) for made in product((None, *epsilons), (None, *slopes), paddings)), key=lambda m: len(m.parts)
    )
    yield from (mistake for mistake in mixed if len(mistake.parts) == 1)
    yield from (Mistake(header_shift=shift) for shift in (-1, 1))
    yield from (mistake for mistake in mixed if len(mistake.parts) > 1)


def _has_stride(layer: Layer) -> bool:
    """With a border that SAME would place otherwise, and the same size of result."""
    if isinstance(layer, layers.Convolutional):
        usual = layer.size > 1 and layer.padding * 2 == layer.size - 1 and layer.dilation == 1
    elif isinstance(layer, layers.Pool):
        usual = layer.kind == "max" and layer.size > 2 and layer.padding == layer.size - 1
    else:
        return False
    return usual and max(layer.stride_yx) > 1 and not layer.antialiasing


def _shifted(network: Network, weights: Weights, floats: int) -> Weights:
    """What lies before the first value is the top of a count, which is zero."""
    blocks = [weights[layer.index][name].ravel() for layer in network.layers for name in layer.blocks]
    values = np.concatenate([np.zeros(1, np.float32), *blocks, np.zeros(1, np.float32)])[1 + floats :]
    shifted = []
    for layer in network.layers:
        own = {}
        for name, shape in layer.blocks.items():
            block, values = np.split(values, [int(np.prod(shape))])
            own[name] = block.reshape(shape)
        shifted.append(with_default_statistics(layer, own))
    return tuple(shifted)
