"""Darknet's activations (activations.h), on [channels, height, width] maps."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from yoloconv.darknet.weights import Floats


def logistic(x: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-x)))


def softmax(x: Floats, axis: int) -> Floats:
    powers = np.exp(x - x.max(axis, keepdims=True))
    return np.asarray(powers / powers.sum(axis, keepdims=True))


def _stair(x: Floats) -> Floats:
    whole = np.floor(x)
    return np.asarray(np.floor(x / 2) + np.where(whole % 2 == 1, x - whole, 0))


def _channel_shares(x: Floats) -> Floats:
    return np.asarray(x / (1e-4 + x.sum(0)))


ACTIVATIONS: dict[str, Callable[[Floats], NDArray[Any]]] = {
    "linear": lambda x: x,
    "leaky": lambda x: np.maximum(x, 0.1 * x),
    "revleaky": lambda x: np.maximum(x, 0.1 * x),
    "relie": lambda x: np.maximum(x, 0.01 * x),
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "logistic": logistic,
    "loggy": lambda x: 2 * logistic(x) - 1,
    "tanh": np.tanh,
    "swish": lambda x: x * logistic(x),
    "mish": lambda x: x * np.tanh(np.log1p(np.exp(np.minimum(x, 20)))),
    "hard_mish": lambda x: np.where(x > 0, x, np.where(x > -2, x * x / 2 + x, 0)),
    "gelu": lambda x: 0.5 * x * (1 + np.tanh(0.797885 * x + 0.035677 * x**3)),
    "elu": lambda x: np.where(x >= 0, x, np.expm1(x)),
    "selu": lambda x: 1.0507 * np.where(x >= 0, x, 1.6732 * np.expm1(x)),
    "ramp": lambda x: np.maximum(x, 0) + 0.1 * x,
    "hardtan": lambda x: np.clip(x, -1, 1),
    "lhtan": lambda x: np.where(x < 0, 0.001 * x, np.where(x > 1, 0.001 * (x - 1) + 1, x)),
    "plse": lambda x: np.where(x < -4, 0.01 * (x + 4), np.where(x > 4, 0.01 * (x - 4) + 1, 0.125 * x + 0.5)),
    "stair": _stair,
    "normalize_channels": lambda x: _channel_shares(np.maximum(x, 0)),
    "normalize_channels_softmax": lambda x: _channel_shares(np.exp(x)),
    "normalize_channels_softmax_maxval": lambda x: _channel_shares(np.exp(x - x.max(0))),
}
