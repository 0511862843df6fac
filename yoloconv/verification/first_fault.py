"""Find the first Darknet layer at which a model departs from the reference."""

from collections.abc import Sequence

import numpy as np

from yoloconv.contract.tensors import Array
from yoloconv.darknet import layers
from yoloconv.darknet.layers import Layer, Network
from yoloconv.darknet.weights import Floats, Weights
from yoloconv.detection.model import Model
from yoloconv.graph.lower import output_name
from yoloconv.reference.forward import result_of, run_layer, run_maps
from yoloconv.verification.compare import aligned, row_errors
from yoloconv.verification.observed import observe
from yoloconv.verification.references import Expected

# As shares of a layer's largest value. One layer's rounding stays far below them.
_LAYER_LIMITS = {"float32": 3e-5, "fp16": 5e-3}


def first_fault(
    model: Model, network: Network, weights: Weights, image: Array, limits: tuple[float, float]
) -> tuple[Layer | None, str]:
    """The layer, if one stands out, and a sentence for the user.

    Each reference layer is fed the model's own earlier maps, so rounding does not add up and a
    fault shows at its own layer, however deep.
    """
    ours = model.file.description is not None
    names = [output_name(layer) for layer in network.live_layers] if ours else None
    maps = {name: array.transpose(2, 0, 1) for name, array in model.trace(image, names).items() if array.ndim == 3}
    limit = _LAYER_LIMITS[model.description.precision]
    faults: list[tuple[Layer, float]] = []

    def checking(layer: Layer, inputs: Sequence[Floats], weights: Weights) -> Floats:
        wanted = run_layer(layer, inputs, weights)
        if ours:
            candidates = [maps[name]] if (name := output_name(layer)) in maps else []
        else:  # another tool's names say nothing, so any map of the right shape may be this layer
            weighted = isinstance(layer, layers.Convolutional)
            candidates = [found for found in maps.values() if weighted and found.shape == wanted.shape]
        if faults or not candidates:
            return wanted
        error, closest = min(((_error(found, wanted), found) for found in candidates), key=lambda pair: pair[0])
        if error > limit:
            faults.append((layer, error))
            return wanted
        return np.ascontiguousarray(closest)

    head_maps = run_maps(network, weights, image, checking)
    if faults:
        layer, error = faults[0]
        how = f"by {error:.1e} of its largest value" if np.isfinite(error) else "with NaN, infinity or another shape"
        return layer, f"The first layer that differs is {layer.origin}, on line {layer.origin.line} of the cfg, {how}."
    if network.heads:
        decoded = Expected(image, result_of(network, head_maps))
        scores, boxes = row_errors(*aligned(observe(model, image), decoded, model.description))
        wrong = np.flatnonzero(~((scores <= limits[0]) & (boxes <= limits[1])))
        if wrong.size:
            ends = np.cumsum([head.decoding.rows for head in network.heads])
            head = network.heads[int(np.searchsorted(ends, wrong[0], side="right"))]
            return head, (
                f"The first layer that differs is {head.origin}, on line {head.origin.line} of the cfg: its "
                "input is right, but not its boxes. Compare the anchors, mask, scale_x_y and new_coords."
            )
    return None, (
        "No single layer differs from the NumPy reference, so small differences add up, or the chosen "
        "reference itself differs. If that is acceptable, raise --tolerance."
    )


def _error(found: Array, wanted: Array) -> float:
    if found.shape != wanted.shape:
        return np.inf
    error = float(np.abs(found - wanted).max() / max(np.abs(wanted).max(), 1e-3))
    return error if np.isfinite(error) else np.inf
