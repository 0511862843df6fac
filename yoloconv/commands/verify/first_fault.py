"""Find the first Darknet layer at which a model departs from the reference."""

import numpy as np

from yoloconv.commands.verify.observed import observe
from yoloconv.commands.verify.references import Expected
from yoloconv.commands.verify.row_errors import aligned, row_errors
from yoloconv.darknet import layers
from yoloconv.darknet.layers import Layer, Network
from yoloconv.darknet.weights import Weights
from yoloconv.graph.lower import output_name
from yoloconv.importing.readers.graph_convolutions import upstream
from yoloconv.importing.readers.proof import compare_layers
from yoloconv.models.model import Model
from yoloconv.reference.forward import result_of
from yoloconv.tensors import Array

# As shares of a layer's largest value. One layer's rounding stays far below them.
_LAYER_LIMITS = {"float32": 3e-5, "fp16": 5e-3}


Fault = tuple[Layer, str]  # with a sentence for the user


def first_fault(
    model: Model, network: Network, weights: Weights, expected: Expected, limits: tuple[float, float]
) -> Fault | None:
    ours = model.file.description is not None
    names = [output_name(layer) for layer in network.live_layers] if ours else None
    traced = model.trace(expected.feed, names)
    maps = {name: array.transpose(2, 0, 1) for name, array in traced.items() if array.ndim == 3}

    def shown(layer: Layer) -> list[Array]:
        if ours:
            return [maps[output_name(layer)]] if output_name(layer) in maps else []
        # Another tool's names say nothing, so any map of the right shape may be this layer.
        if isinstance(layer, layers.Convolutional):
            return [found for found in maps.values() if found.shape == layer.shape]
        return []

    limit = _LAYER_LIMITS[model.description.precision]
    errors, head_maps = compare_layers(network, weights, expected.image, shown, limit)
    agreeing = [each.layer for each in errors if each.error <= limit]
    faults = [each for each in errors if each.error > limit]
    if agreeing and not ours:  # a map that later ones agree with was only not to be seen
        faults = [each for each in faults if each.layer.index > agreeing[-1].index]
    if not ours and not agreeing:
        return None  # it may be fed otherwise, or keep its maps to itself
    if faults:
        layer, error, _ = faults[0]
        how = f"by {error:.1e} of its largest value" if np.isfinite(error) else "with NaN, infinity or another shape"
        return layer, f"The first layer that differs is {layer.origin}, on line {layer.origin.line} of the cfg, {how}."
    adapter = model.spec.adapter
    if adapter and (
        not adapter.output_layout
        or adapter.output_layout.needs_anchors
        or agreeing[-1] is not _last_convolution(network)
    ):
        return None  # the decoding is ours, or its input was not seen
    return decoding_fault(model, network, _with_rows(expected, result_of(network, head_maps)), limits)


def _last_convolution(network: Network) -> Layer:
    return next(layer for layer in reversed(network.live_layers) if isinstance(layer, layers.Convolutional))


def decoded_from_own_maps(model: Model, network: Network, expected: Expected) -> Expected | None:
    """What the reference makes of the model's own input to each head. None where that cannot be traced."""
    if model.file.description is None or not network.heads:
        return None
    # A layer that only passes a tensor on has no node, so the map is that of the nearest layer before it.
    indices = [head.index for head in network.heads]
    weighted = {layer.index for layer in network.layers if layer.parameters}
    routes = []
    for index in indices:
        passed = upstream([index], network.inputs_of, weighted.__contains__) - {layers.INPUT}
        routes.append([output_name(network.layers[earlier]) for earlier in sorted(passed, reverse=True)])
    traced = model.trace(expected.feed, {name for route in routes for name in route})
    maps = [next((traced[name].transpose(2, 0, 1) for name in route if name in traced), None) for route in routes]
    found = [
        x.reshape(head.shape)
        for x, head in zip(maps, network.heads, strict=True)
        if x is not None and x.size == head.shape.size
    ]
    return _with_rows(expected, result_of(network, found)) if len(found) == len(maps) else None


def decoding_fault(model: Model, network: Network, decoded: Expected, limits: tuple[float, float]) -> Fault | None:
    if not network.heads:
        return None
    scores, boxes = row_errors(*aligned(observe(model, decoded), decoded, model.description))
    wrong = np.flatnonzero(~((scores <= limits[0]) & (boxes <= limits[1])))
    if not wrong.size:
        return None
    ends = np.cumsum([head.decoding.rows for head in network.heads])
    head = network.heads[int(np.searchsorted(ends, wrong[0], side="right"))]
    start = f"The first layer that differs is {head.origin}, on line {head.origin.line} of the cfg:"
    if scores[wrong[0]] > limits[0]:
        return head, f"{start} its scores do not follow from its input."
    return head, f"{start} its boxes do not follow from its input. Compare the anchors, mask, scale_x_y and new_coords."


def _with_rows(expected: Expected, rows: Array) -> Expected:
    return Expected(expected.image, rows, file=expected.file, placement=expected.placement)
