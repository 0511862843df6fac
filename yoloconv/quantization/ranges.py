"""Choose the int8 range of a tensor: the one with the least squared error after its activation."""

from collections.abc import Callable, Sequence

import numpy as np

from yoloconv.contract.tensors import Array
from yoloconv.graph.ops import Encoding
from yoloconv.quantization.statistics import Histogram

Function = Callable[[Array], Array]

_CANDIDATES = np.concatenate([[0], np.geomspace(0.02, 1, 80)])  # shares of the observed extremes
# The rare large values are the objects, so losing them costs more than their squared error says.
_CLIPPING_WEIGHT = 32.0
# A symmetric range has coarser steps, and mobile networks measured worse when it was widened as much.
_SYMMETRIC_CLIPPING_WEIGHT = 4.0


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
