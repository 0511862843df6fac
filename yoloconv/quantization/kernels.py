"""Fit an int8 convolution so that, fed the int8 model's own input, it gives the float model's output."""

from dataclasses import replace

import numpy as np

from yoloconv.contract.tensors import Array
from yoloconv.graph import ops
from yoloconv.graph.ops import Encoding

_SAMPLES = 24_000
_MOST_INPUTS = 2_400  # for each filter; the work grows with the cube of this
_SAMPLES_PER_INPUT = 4  # with fewer, a fit would learn the calibration images
_BLOCK = 64


def quantized_conv(
    op: ops.Conv, inputs_nhwc: Array, wanted_nhwc: Array, incoming: Encoding, outgoing: Encoding, largest: int
) -> ops.Conv:
    """`inputs_nhwc` is int8 and carries the errors of the earlier layers. `wanted_nhwc` is the float result."""
    filters, depth, rows, columns = op.kernel_oihw.shape
    fan_in = depth * rows * columns
    x, y = _samples(op, inputs_nhwc, wanted_nhwc, incoming, _SAMPLES if fan_in <= _MOST_INPUTS else _SAMPLES // 8)
    kernel = op.kernel_oihw.transpose(0, 2, 3, 1).reshape(op.groups, -1, fan_in)
    x_mean, y_mean, count = (
        x.mean(axis=1, keepdims=True, dtype=np.float64),
        y.mean(axis=1, dtype=np.float64),
        x.shape[1],
    )
    inverse = None
    if fan_in <= _MOST_INPUTS and count >= _SAMPLES_PER_INPUT * fan_in:
        x -= x_mean.astype(np.float32)
        # Least squares, drawn towards the trained kernel wherever the images say too little.
        covariance = (x.transpose(0, 2, 1) @ x).astype(np.float64) / count
        variance = np.trace(covariance, axis1=1, axis2=2)[:, None, None] / fan_in
        ridge = incoming.scale**2 / 12 + variance * fan_in / count
        inverse = np.linalg.inv(covariance + ridge * np.eye(fan_in))
        residual = y - y_mean[:, None].astype(np.float32) - x @ kernel.transpose(0, 2, 1)
        kernel = kernel + residual.transpose(0, 2, 1) @ x / count @ inverse

    # A nearly dead filter needs a coarser scale, or its bias overflows int32 and its multiplier underflows.
    reach = np.abs(y_mean) + np.abs(kernel * x_mean).sum(axis=2)
    floor = np.maximum(reach / 2**29, outgoing.scale / 2**24) / incoming.scale
    scales = np.maximum(np.abs(kernel).max(axis=2) / largest, floor).astype(np.float32)
    steps = kernel / scales[..., None]
    steps = np.rint(steps) if inverse is None else _round_compensating(steps, inverse, largest)
    bias = (y_mean / scales - (steps * x_mean).sum(axis=2)) / incoming.scale
    return replace(
        op,
        kernel_oihw=steps.astype(np.int8).reshape(filters, rows, columns, depth).transpose(0, 3, 1, 2),
        bias=np.rint(bias).astype(np.int32).ravel(),
        kernel_scales=scales.ravel(),
    )


def _samples(op: ops.Conv, inputs: Array, wanted: Array, incoming: Encoding, most: int) -> tuple[Array, Array]:
    """Windows [groups, samples, inputs] and their results [groups, samples, filters], at random places."""
    places = wanted[..., 0].size
    chosen = np.sort(np.random.default_rng(0).choice(places, min(places, most), replace=False))
    image, y, x = np.unravel_index(chosen, wanted.shape[:3])
    padded = np.pad(inputs, ((0, 0), *op.pads_yx, (0, 0)), constant_values=incoming.zero_point)
    tap_y, tap_x = np.indices(op.kernel_oihw.shape[2:]).reshape(2, -1) * op.dilation
    windows = padded[image[:, None], y[:, None] * op.stride_yx[0] + tap_y, x[:, None] * op.stride_yx[1] + tap_x]
    windows = windows.reshape(len(chosen), len(tap_y), op.groups, -1).transpose(2, 0, 1, 3)
    results = wanted[image, y, x].reshape(len(chosen), op.groups, -1).transpose(1, 0, 2)
    return incoming.decode(np.ascontiguousarray(windows).reshape(op.groups, len(chosen), -1)), np.ascontiguousarray(
        results
    )


def _round_compensating(steps: Array, inverse_covariance: Array, largest: int) -> Array:
    """Round one input's weights at a time, and let the inputs not yet rounded make up the error (the GPTQ method)."""
    factor = np.linalg.cholesky(inverse_covariance).transpose(0, 2, 1)
    shares = factor / np.diagonal(factor, axis1=1, axis2=2)[..., None]
    steps = np.ascontiguousarray(steps.transpose(0, 2, 1), np.float64)
    fan_in = steps.shape[1]
    for start in range(0, fan_in, _BLOCK):
        end = min(start + _BLOCK, fan_in)
        errors = np.empty_like(steps[:, start:end])
        for index in range(start, end):
            rounded = np.rint(steps[:, index]).clip(-largest, largest)
            errors[:, index - start] = steps[:, index] - rounded
            steps[:, index] = rounded
            steps[:, index + 1 : end] -= shares[:, index, index + 1 : end, None] * errors[:, None, index - start]
        steps[:, end:] -= shares[:, start:end, end:].transpose(0, 2, 1) @ errors
    return steps.transpose(0, 2, 1)
