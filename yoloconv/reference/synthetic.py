"""Seeded stand-ins for what a user may not have yet: a test image and weights."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from yoloconv.darknet import layers
from yoloconv.darknet.layers import Layer, Network, Shape
from yoloconv.darknet.weights import Floats, LayerWeights, Weights, with_default_statistics
from yoloconv.reference.forward import run_layer, run_maps

_RANGES = {"bias": (-0.3, 0.7), "gamma": (0.7, 1.3), "mean": (-0.2, 0.2), "variance": (0.5, 1.5), "factors": (0.2, 1.5)}


def builtin_image(shape: Shape, seed: int = 0) -> NDArray[np.uint8]:
    """Gradients, patches and noise, with no symmetry that could hide a flip, a shift or swapped channels."""
    random = np.random.RandomState(seed)  # the legacy stream is the same in every NumPy
    channels, height, width = shape
    y, x = np.ogrid[:height, :width]
    slopes = random.uniform(-90, 90, (2, channels))
    image = (128 + (x / width - 0.5)[..., None] * slopes[0] + (y / height - 0.5)[..., None] * slopes[1]).astype(
        np.float32
    )
    for number in range(24):
        centre_x, centre_y, radius_x, radius_y = random.uniform([0, 0, 0.02, 0.02], [1, 1, 0.2, 0.2])
        dx = np.abs(x / width - centre_x) / radius_x
        dy = np.abs(y / height - centre_y) / radius_y
        image[(dx**2 + dy**2 if number % 2 else np.maximum(dx, dy)) < 1] = random.uniform(0, 255, channels)
    image += random.randint(-10, 11, image.shape, dtype=np.int8)
    return np.asarray(image.clip(0, 255), np.uint8)


def random_weights(network: Network, seed: int = 0) -> Weights:
    """Weights that keep every layer's output near unit size, so that an error anywhere reaches the boxes."""
    random = np.random.RandomState(seed)
    weights = tuple(_draw(layer, random) for layer in network.layers)

    def rescaling(layer: Layer, inputs: Sequence[Floats], weights: Weights) -> Floats:
        kernel = weights[layer.index].get("kernel")
        if kernel is not None:
            size = math.sqrt(np.square(inputs[0], dtype=np.float64).mean())
            # A power of two, so that rounding differences between machines cannot change the result.
            kernel *= np.float32(2.0 ** -round(math.log2(min(max(size, 1e-3), 1e30))))
        return run_layer(layer, inputs, weights)

    run_maps(network, weights, builtin_image(network.input_shape), rescaling)
    return weights


def _draw(layer: Layer, random: np.random.RandomState) -> LayerWeights:
    blocks = {}
    for name, shape in layer.blocks.items():
        low, high = _RANGES.get(name, (-1.0, 1.0))
        if name == "kernel":
            high = 0.8 * math.sqrt(3 / math.prod(shape[1:]))
            if (
                isinstance(layer, layers.Convolutional | layers.Connected)
                and layer.batch_normalize != layer.stores_statistics
            ):
                high /= 316  # undoes the zero variance of dontloadscales
            low = -high
        noise = np.frombuffer(random.bytes(2 * math.prod(shape)), "<u2").reshape(shape)
        blocks[name] = noise * np.float32((high - low) / 65535) + np.float32(low)
    return with_default_statistics(layer, blocks)
