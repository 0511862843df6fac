"""Sliding windows over [channels, height, width] maps: convolution, pooling and blur."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from yoloconv.darknet.weights import Floats

_PATCH_VALUES = 2**23  # bounds the memory of one unfolded band of rows


def _windows(x: Floats, size: int, stride_yx: tuple[int, int], dilation: int = 1) -> Floats:
    """A view of shape [channels, size, size, out height, out width]."""
    span = (size - 1) * dilation + 1
    view = sliding_window_view(x, (span, span), axis=(1, 2))  # type: ignore[call-overload,unused-ignore]
    return np.asarray(view[:, :: stride_yx[0], :: stride_yx[1], ::dilation, ::dilation].transpose(0, 3, 4, 1, 2))


def _bordered(x: Floats, before: int, after: int, value: float) -> Floats:
    return np.pad(x, ((0, 0), (before, after), (before, after)), constant_values=value) if before + after else x


def convolve(x: Floats, kernel_oihw: Floats, stride_yx: tuple[int, int], padding: int, dilation: int) -> Floats:
    filters, depth, size, _ = kernel_oihw.shape
    groups = len(x) // depth
    patches = _windows(_bordered(x, padding * dilation, padding * dilation, 0), size, stride_yx, dilation)
    height, width = patches.shape[3:]
    matrices = kernel_oihw.reshape(groups, filters // groups, -1)
    out = np.empty((filters, height, width), np.float32)
    band = max(1, _PATCH_VALUES // (patches.size // height))
    for top in range(0, height, band):
        columns = patches[..., top : top + band, :].reshape(groups, depth * size * size, -1)
        out[:, top : top + band] = (matrices @ columns).reshape(filters, -1, width)
    return out


def pool(x: Floats, kind: str, size: int, stride_yx: tuple[int, int], padding: int) -> Floats:
    """Cells outside the map count neither for the maximum nor for the average's divisor."""

    def combine(values: Floats, outside: float, ufunc: np.ufunc) -> Floats:
        patches = _windows(_bordered(values, padding // 2, padding - padding // 2, outside), size, stride_yx)
        out = np.full(patches[:, 0, 0].shape, outside, np.float32)
        for row, column in np.ndindex(size, size):
            ufunc(out, patches[:, row, column], out=out)
        return out

    if kind == "max":
        return combine(x, -np.inf, np.maximum)
    return combine(x, 0, np.add) / combine(np.ones_like(x[:1]), 0, np.add)


def blur(x: Floats, antialiasing: int, stride_yx: tuple[int, int]) -> Floats:
    taps = np.array([1, 1] if antialiasing == 2 else [1, 2, 1], np.float32)
    kernel = np.outer(taps, taps) / taps.sum() ** 2
    return convolve(x, np.tile(kernel, (len(x), 1, 1, 1)), stride_yx, len(taps) - 2, 1)
