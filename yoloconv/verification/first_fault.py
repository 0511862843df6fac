"""Find the first Darknet layer at which a model departs from the reference."""

from collections.abc import Iterator, Sequence

import numpy as np

from yoloconv.contract.tensors import Array
from yoloconv.darknet import layers
from yoloconv.darknet.layers import Layer, Network
from yoloconv.darknet.weights import Floats, Weights
from yoloconv.graph.lower import output_name
from yoloconv.models.model import Model
from yoloconv.reference.forward import result_of, run_layer, run_maps
from yoloconv.verification.compare import aligned, row_errors
from yoloconv.verification.observed import observe
from yoloconv.verification.references import Expected

# As shares of a layer's largest value. One layer's rounding stays far below them.
_LAYER_LIMITS = {"float32": 3e-5, "fp16": 5e-3}


Fault = tuple[Layer, str]  # with a sentence for the user


def first_fault(
    model: Model, network: Network, weights: Weights, expected: Expected, limits: tuple[float, float]
) -> Fault | None:
    """Each reference layer is fed the model's own earlier maps, so rounding does not add up and a
    fault shows at its own layer, however deep.
    """
    ours = model.file.description is not None
    names = [output_name(layer) for layer in network.live_layers] if ours else None
    maps = {
        name: array.transpose(2, 0, 1) for name, array in model.trace(expected.feed, names).items() if array.ndim == 3
    }
    limit = _LAYER_LIMITS[model.description.precision]
    faults: list[tuple[Layer, float]] = []
    agreeing: list[Layer] = []

    def checking(layer: Layer, inputs: Sequence[Floats], weights: Weights) -> Floats:
        wanted = run_layer(layer, inputs, weights)
        if ours:
            candidates = [maps[name]] if (name := output_name(layer)) in maps else []
        else:  # another tool's names say nothing, so any map of the right shape may be this layer
            weighted = isinstance(layer, layers.Convolutional)
            candidates = [found for found in maps.values() if weighted and found.shape == wanted.shape]
        if (faults and ours) or not candidates or not np.isfinite(wanted).all():
            return wanted
        error, closest = min(((_error(found, wanted), found) for found in candidates), key=lambda pair: pair[0])
        if error > limit:
            faults.append((layer, error))
            return wanted
        agreeing.append(layer)
        faults.clear()  # in another tool's graph, a map that later ones agree with was only not to be seen
        return np.ascontiguousarray(closest)

    head_maps = run_maps(network, weights, expected.image, checking)
    if not ours and not agreeing:
        return None  # it may be fed otherwise, or keep its maps to itself
    if faults:
        layer, error = faults[0]
        how = f"by {error:.1e} of its largest value" if np.isfinite(error) else "with NaN, infinity or another shape"
        return layer, f"The first layer that differs is {layer.origin}, on line {layer.origin.line} of the cfg, {how}."
    fit = model.spec.fit
    if fit and (not fit.ending or fit.ending.needs_anchors or agreeing[-1] is not _last_convolution(network)):
        return None  # the decoding is ours, or its input was not seen
    return decoding_fault(model, network, _with_rows(expected, result_of(network, head_maps)), limits)


def _last_convolution(network: Network) -> Layer:
    return next(layer for layer in reversed(network.live_layers) if isinstance(layer, layers.Convolutional))


def decoded_from_own_maps(model: Model, network: Network, expected: Expected) -> Expected | None:
    """What the reference makes of the model's own input to each head. None where that cannot be traced."""
    if model.file.description is None or not network.heads:
        return None
    # A layer that only passes a tensor on has no node, so the map is that of the nearest layer before it.
    routes = [list(_back_from(head, network)) for head in network.heads]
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
    return head, (
        f"The first layer that differs is {head.origin}, on line {head.origin.line} of the cfg: its "
        f"{'scores' if scores[wrong[0]] > limits[0] else 'boxes'} do not follow from its input."
        + " Compare the anchors, mask, scale_x_y and new_coords."
        * bool(not scores[wrong[0]] > limits[0])
    )


def _with_rows(expected: Expected, rows: Array) -> Expected:
    return Expected(expected.image, rows, file=expected.file, placement=expected.placement)


def _back_from(layer: Layer, network: Network) -> Iterator[str]:
    yield output_name(layer)
    if not layer.parameters and layer.input_layers and layer.input_layers[0] != layers.INPUT:
        yield from _back_from(network.layers[layer.input_layers[0]], network)


def _error(found: Array, wanted: Array) -> float:
    if found.shape != wanted.shape:
        return np.inf
    error = float(np.abs(found - wanted).max() / max(np.abs(wanted).max(), 1e-3))
    return error if np.isfinite(error) else np.inf
