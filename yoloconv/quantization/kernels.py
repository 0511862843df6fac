"""Fit an int8 convolution so that, fed the int8 model's own input, it gives the float model's output."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from typing import NamedTuple

import numpy as np

from yoloconv.formats.format import Int8Scheme
from yoloconv.graph import ops
from yoloconv.graph.ops import Encoding
from yoloconv.parallel import uninterrupted, usable_cores
from yoloconv.tensors import Array

_SAMPLES = 24_000
_MOST_INPUTS = 2_400  # for each filter; the work grows with the cube of this
_SAMPLES_PER_INPUT = 4  # with fewer, a fit would learn the calibration images
_TRUST = 10  # in the trained kernel. Objects are rare among the samples, and a freer fit serves only the background.
_MOST_GAIN = 1.25
_BLOCK = 64
_PARTS = 8  # of the samples, and so the most cores that a fit uses


class Targets(NamedTuple):
    """The float model's results at some places of a convolution's output."""

    image_y_x: tuple[Array, ...]
    values: Array  # [places, filters]


def samples_wanted(op: ops.Conv) -> int:
    return _SAMPLES if op.stored_oihw[0].size <= _MOST_INPUTS else _SAMPLES // 8


def quantized_conv(
    op: ops.Conv, inputs_nhwc: Array, wanted: Targets, incoming: Encoding, outgoing: Encoding, scheme: Int8Scheme
) -> ops.Conv:
    """`inputs_nhwc` is int8 and carries the errors of the earlier layers."""
    filters, depth, rows, columns = op.shape_oihw
    fan_in = depth * rows * columns
    count = len(wanted.values)
    stored = _windows(op, inputs_nhwc, wanted, incoming)
    y = wanted.values.reshape(count, op.groups, -1).transpose(1, 0, 2)
    kernel = op.kernel_oihw.transpose(0, 2, 3, 1).reshape(op.groups, -1, fan_in)
    stored_mean = stored.sum(axis=1, keepdims=True, dtype=np.int32) / count
    y_mean = y.mean(axis=1, dtype=np.float64)
    x_mean = (stored_mean - incoming.zero_point) * incoming.scale
    steadied = None
    if fan_in <= _MOST_INPUTS and count >= _SAMPLES_PER_INPUT * fan_in:
        of_inputs, of_results = _products(stored, stored_mean.astype(np.float32), y, y_mean.astype(np.float32))
        # Least squares, drawn towards the trained kernel wherever the images say too little.
        covariance = of_inputs.astype(np.float64) * (incoming.scale**2 / count)
        shared = of_results * np.float64(incoming.scale / count)
        variance = np.trace(covariance, axis1=1, axis2=2)[:, None, None] / fan_in
        ridge = incoming.scale**2 / 12 + variance * fan_in / count
        steadied = covariance + ridge * np.eye(fan_in)
        pull = _TRUST * ridge
        kernel = np.linalg.solve(covariance + pull * np.eye(fan_in), shared + pull * kernel.transpose(0, 2, 1))
        kernel = kernel.transpose(0, 2, 1)
        # From noisy inputs, least squares gives results too near their mean. Layer on layer, that lowers every score.
        followed = (kernel * shared.transpose(0, 2, 1)).sum(axis=2)
        kernel *= (y.var(axis=1) / followed.clip(min=1e-30)).clip(1, _MOST_GAIN)[..., None]

    # A nearly dead filter needs a coarser scale, or its bias overflows int32 and its multiplier underflows.
    reach = np.abs(y_mean) + np.abs(kernel * x_mean).sum(axis=2)
    floor = np.maximum(reach / 2**29, outgoing.scale / 2**24) / incoming.scale
    # Where a filter's channels do not pair up, any two weights may meet.
    pair_limit = scheme.largest_pair if depth % 2 == 0 else None
    largest = scheme.largest_pair // 2 if scheme.largest_pair and not (pair_limit or op.depthwise) else 127
    widest = np.abs(kernel).max(axis=2) / largest
    if pair_limit:  # less one, which rounding may add
        widest = np.maximum(widest, np.abs(kernel[..., ::2] + kernel[..., 1::2]).max(axis=2) / (pair_limit - 1))
    scales = np.maximum(widest, floor).astype(np.float32)
    steps = kernel / scales[..., None]
    steps = np.rint(steps) if steadied is None else _round_compensating(steps, steadied, largest, pair_limit)
    bias = (y_mean / scales - (steps * x_mean).sum(axis=2)) / incoming.scale
    return op.with_kernel(
        steps.astype(np.int8).reshape(filters, rows, columns, depth).transpose(0, 3, 1, 2),
        bias=np.rint(bias).astype(np.int32).ravel(),
        kernel_scales=scales.ravel(),
    )


def _products(stored: Array, stored_mean: Array, y: Array, y_mean: Array) -> tuple[Array, Array]:
    """Of the centred inputs with themselves, and with the centred results.

    The parts and the order of their sum are fixed, so that the result is the same on any number of cores.
    """

    def of_part(part: slice) -> tuple[Array, Array]:
        x = np.subtract(stored[:, part], stored_mean, dtype=np.float32)
        return x.transpose(0, 2, 1) @ x, x.transpose(0, 2, 1) @ (y[:, part] - y_mean[:, None])

    size = math.ceil(stored.shape[1] / _PARTS)
    with uninterrupted(), ThreadPoolExecutor(min(usable_cores(), _PARTS)) as pool:
        parts = list(pool.map(of_part, (slice(start, start + size) for start in range(0, stored.shape[1], size))))
    return reduce(np.add, (part[0] for part in parts)), reduce(np.add, (part[1] for part in parts))


def _windows(op: ops.Conv, inputs: Array, wanted: Targets, incoming: Encoding) -> Array:
    """What the kernel sees at each of the places, as [groups, places, inputs]."""
    image, y, x = wanted.image_y_x
    padded = np.pad(inputs, ((0, 0), *op.pads_yx, (0, 0)), constant_values=incoming.zero_point)
    tap_y, tap_x = np.indices(op.shape_oihw[2:]).reshape(2, -1) * op.dilation
    windows = padded[image[:, None], y[:, None] * op.stride_yx[0] + tap_y, x[:, None] * op.stride_yx[1] + tap_x]
    windows = windows.reshape(len(image), len(tap_y), op.groups, -1).transpose(2, 0, 1, 3)
    return np.ascontiguousarray(windows).reshape(op.groups, len(image), -1)


def _round_compensating(steps: Array, covariance: Array, largest: int, pair_limit: int | None) -> Array:
    """Round one input's weights at a time, each making up for the errors before it.

    This is the GPTQ method, in the form called LDLQ, which needs no inverse.
    """
    upper = np.linalg.cholesky(covariance[:, ::-1, ::-1])[:, ::-1, ::-1]
    shares = np.ascontiguousarray(
        (upper / np.diagonal(upper, axis1=1, axis2=2)[:, None]).transpose(0, 2, 1), np.float32
    )
    exact = np.ascontiguousarray(steps.transpose(0, 2, 1), np.float32)
    rounded = np.empty_like(exact)
    errors = np.empty_like(exact)
    for start in range(0, exact.shape[1], _BLOCK):
        aims = exact[:, start : start + _BLOCK] + shares[:, start : start + _BLOCK, :start] @ errors[:, :start]
        for index in range(start, start + aims.shape[1]):
            aim = aims[:, index - start] + (shares[:, None, index, start:index] @ errors[:, start:index])[:, 0]
            if pair_limit and index % 2:
                aim = aim.clip(-pair_limit - rounded[:, index - 1], pair_limit - rounded[:, index - 1])
            rounded[:, index] = np.rint(aim).clip(-largest, largest)
            errors[:, index] = exact[:, index] - rounded[:, index]
    return rounded.transpose(0, 2, 1)
