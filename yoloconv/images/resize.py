"""Fit an image to the network as Darknet does, and map boxes back."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from yoloconv.choices import ImageFit
from yoloconv.images.image_files import with_channels

ShapeCHW = tuple[int, int, int]
Floats = NDArray[np.float32]

_HAS_EXACT_REMAP = cv2.getVersionMajor() >= 5  # OpenCV 4 rounds each position to 1/32 of a pixel
_REMAP_MAX_SIDE = 32767
_BAND_VALUES = 2**16  # so that a band of rows stays in the cache


@dataclass(frozen=True)
class Placement:
    """Where the image lies in the network's input."""

    offset_xy: tuple[float, float]
    size_wh: tuple[int, int]

    def to_fractions(self, boxes_cxcywh: NDArray[Any]) -> NDArray[np.float64]:
        """From pixels of the network's input to fractions of the image."""
        return np.asarray((boxes_cxcywh - np.array([*self.offset_xy, 0, 0])) / np.tile(self.size_wh, 2))


def place(image: NDArray[Any], network: ShapeCHW, mode: ImageFit) -> Placement:
    _, network_h, network_w = network
    height, width = image.shape[:2]
    inner_w = network_w
    inner_h = network_h
    if mode != "stretch":
        is_wider = network_w * height < network_h * width
        fills_width = not is_wider if mode == "crop" else is_wider
        if fills_width:
            inner_h = max(height * network_w // width, 1)
        else:
            inner_w = max(width * network_h // height, 1)
    if mode == "top-left":
        return Placement((0, 0), (inner_w, inner_h))
    # `correct_yolo_boxes` does not round this offset, though `letterbox_image` does when it places the image.
    return Placement(((network_w - inner_w) / 2, (network_h - inner_h) / 2), (inner_w, inner_h))


def fit(image_rgb: NDArray[Any], network: ShapeCHW, mode: ImageFit) -> tuple[Floats, Placement]:
    """The network's input, as floats from 0 to 255. Rounding them to bytes would move scores by up to 0.05."""
    channels, network_h, network_w = network
    image = with_channels(image_rgb, channels)
    placement = place(image, network, mode)
    inner_w, inner_h = placement.size_wh
    spare_w = network_w - inner_w
    spare_h = network_h - inner_h
    if mode == "crop":
        window = (-spare_w // 2, -spare_h // 2, network_w, network_h)
        return _resize(image, inner_w, inner_h, window), placement
    resized = _resize(image, inner_w, inner_h, (0, 0, inner_w, inner_h))
    if not (spare_w or spare_h):
        return resized, placement
    canvas = np.full((network_h, network_w, channels), 114 if mode == "top-left" else 127.5, np.float32)
    left, top = map(int, placement.offset_xy)
    canvas[top : top + inner_h, left : left + inner_w] = resized
    return canvas, placement


def _resize(image: NDArray[Any], width: int, height: int, window_xywh: tuple[int, int, int, int]) -> Floats:
    """A window of Darknet's `resize_image`: bilinear with aligned corners, unlike `cv2.resize`."""
    left, top, columns, rows = window_xywh
    image_h, image_w, channels = image.shape
    is_small = image_w * image_h <= 6 * columns * rows  # or making floats of it costs more than it saves
    fits_remap = max(image_w, image_h, columns, rows) < _REMAP_MAX_SIDE
    if not (_HAS_EXACT_REMAP and is_small and fits_remap and channels == 3):
        return _blended(image, width, height, window_xywh)
    map_x = _column_map(image_w, width, window_xywh)
    map_y = _row_map(image_h, height, window_xywh)
    out: Floats = np.asarray(
        cv2.remap(image.astype(np.float32), map_x, map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    )
    out[-1:] = _blended(image, width, height, (left, top + rows - 1, columns, 1))  # Darknet's last row is its own
    return out


@lru_cache(maxsize=8)
def _column_map(old: int, new: int, window_xywh: tuple[int, int, int, int]) -> Floats:
    """Darknet's own positions. `warpAffine` rounds them otherwise, which costs 0.02 of a gray level."""
    left, _, columns, rows = window_xywh
    cells, fractions, last = _positions(old, new, left, columns)
    positions = cells.astype(np.float32) + fractions
    positions[last] = old - 1
    return np.tile(positions, (rows, 1))


@lru_cache(maxsize=8)
def _row_map(old: int, new: int, window_xywh: tuple[int, int, int, int]) -> Floats:
    _, top, columns, rows = window_xywh
    cells, fractions, _ = _positions(old, new, top, rows)
    positions = cells.astype(np.float32) + fractions
    return positions[:, None].repeat(columns, axis=1)


def _blended(image: NDArray[Any], width: int, height: int, window_xywh: tuple[int, int, int, int]) -> Floats:
    left, top, columns, rows = window_xywh
    image_h, image_w, channels = image.shape
    if (image_w, image_h) == (width, height):
        return image[top : top + rows, left : left + columns].astype(np.float32)
    above, below, above_share, below_share = _row_taps(image_h, height, top, rows)
    before, after, after_share = _column_taps(image_w, width, left, columns, channels)
    lines = image.reshape(image_h, -1)
    if image_w > 16 * columns:  # whole lines would make the bands huge
        lines = lines.take(np.r_[before, after], axis=1)
        before, after = np.arange(2 * len(before)).reshape(2, -1)
    out = np.empty((rows, columns * channels), np.float32)
    band_rows = max(_BAND_VALUES // lines.shape[1], 1)
    for start in range(0, rows, band_rows):
        band = slice(start, start + band_rows)
        # Quicker than a product of bytes and floats, and than a gather that checks its bounds.
        blended, lower = (lines[taps[band]].astype(np.float32, copy=False) for taps in (above, below))
        blended *= above_share[band]
        lower *= below_share[band]
        blended += lower
        first, step = (blended.take(taps, axis=1, mode="wrap") for taps in (before, after))
        step -= first
        step *= after_share
        np.add(first, step, out=out[band])
    return out.reshape(rows, columns, channels)


def _positions(old: int, new: int, first: int, count: int) -> tuple[NDArray[np.intp], Floats, NDArray[np.bool_]]:
    """The cell before each sample, the fraction past it, and which sample is the last. In float32, as in C."""
    indices = np.arange(first, first + count)
    positions = indices.astype(np.float32) * (np.float32(old - 1) / np.float32(max(new - 1, 1)))
    cells = np.floor(positions)
    return cells.astype(np.intp).clip(max=old - 1), positions - cells, indices == new - 1


@lru_cache(maxsize=64)
def _row_taps(old: int, new: int, first: int, count: int) -> tuple[NDArray[Any], ...]:
    cells, fractions, last = _positions(old, new, first, count)
    # The last row has no lower term, so it is almost black when its position rounds just under the end.
    below_share = np.where(last, np.float32(0), fractions)
    return cells, np.minimum(cells + 1, old - 1), (1 - fractions)[:, None], below_share[:, None]


@lru_cache(maxsize=64)
def _column_taps(old: int, new: int, first: int, count: int, channels: int) -> tuple[NDArray[Any], ...]:
    cells, fractions, last = _positions(old, new, first, count)
    cells[last] = old - 1
    fractions[last] = 0  # the last column is copied
    before, after = (
        (c[:, None] * channels + np.arange(channels)).ravel() for c in (cells, np.minimum(cells + 1, old - 1))
    )
    return before, after, fractions.repeat(channels)
