"""Compare the maps inside a model with the reference's, layer by layer."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from yoloconv.darknet.layers import Convolutional, Layer, Network
from yoloconv.darknet.weights import Floats, Weights
from yoloconv.reference.activations import ACTIVATIONS
from yoloconv.reference.forward import run_layer, run_maps
from yoloconv.tensors import Array


class LayerError(NamedTuple):
    layer: Layer
    error: float  # as a share of the layer's largest value
    candidate: int  # which of the maps that were shown came closest


def compare_layers(
    network: Network,
    weights: Weights,
    image_hwc: Array,
    shown: Callable[[Layer], Sequence[Array]],
    limit: float,
    *,
    before_activation: bool = False,
) -> tuple[list[LayerError], list[Floats]]:
    """The error of each layer that could be compared, and the heads' inputs.

    `shown` gives the model's maps that may be a layer's result, channels first. The reference goes on from any that
    agrees, so rounding does not add up and a fault shows at its own layer, however deep.
    """
    errors = []

    def comparing(layer: Layer, inputs: Sequence[Floats], weights: Weights) -> Floats:
        candidates = shown(layer)
        if not candidates:
            return run_layer(layer, inputs, weights)
        activation = "linear"
        compared = layer
        if before_activation and isinstance(layer, Convolutional):
            activation = layer.activation
            compared = replace(layer, activation="linear")
        result = run_layer(compared, inputs, weights)
        if np.isfinite(result).all():
            error, closest = min((map_error(found, result), number) for number, found in enumerate(candidates))
            errors.append(LayerError(layer, error, closest))
            if error <= limit:
                result = np.ascontiguousarray(candidates[closest], np.float32)
        return ACTIVATIONS[activation](result)

    return errors, run_maps(network, weights, image_hwc, comparing)


def map_error(found: Array, wanted: Array) -> float:
    if found.shape != wanted.shape:
        return np.inf
    with np.errstate(all="ignore"):
        error = float(np.abs(found - wanted).max() / max(np.abs(wanted).max(), 1e-3))
    return error if np.isfinite(error) else np.inf
