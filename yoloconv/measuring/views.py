"""The same picture, smaller or moved, so that other slots see its objects."""

import cv2
import numpy as np

from yoloconv.contract.tensors import Array
from yoloconv.measuring.subject import SlotBoxes

_GRAY = 128


def zoomed(image_hwc: Array, zoom: float) -> Array:
    """In the middle of a gray canvas of the same size."""
    if zoom == 1:
        return image_hwc
    height, width, _ = image_hwc.shape
    (left, top), (inner_w, inner_h) = _window(np.array([width, height]), zoom)
    canvas = np.full_like(image_hwc, _GRAY)
    inner = cv2.resize(image_hwc, (inner_w, inner_h), interpolation=cv2.INTER_AREA)
    canvas[top : top + inner_h, left : left + inner_w] = inner.reshape(inner_h, inner_w, -1)
    return canvas


def zoomed_back(found: SlotBoxes, size_wh: Array, zoom: float) -> SlotBoxes:
    corner_xy, inner_wh = _window(size_wh, zoom)
    scale = size_wh / inner_wh
    return found._replace(centres_xy=(found.centres_xy - corner_xy) * scale, sizes_wh=found.sizes_wh * scale)


def _window(size_wh: Array, zoom: float) -> tuple[list[int], list[int]]:
    inner_wh = np.maximum(np.round(size_wh * zoom), 1).astype(int)
    return ((size_wh - inner_wh) // 2).tolist(), inner_wh.tolist()


def slid(image_hwc: Array, axis: int, pixels: int) -> Array:
    """To the right for axis 0, and down for axis 1."""
    canvas = np.full_like(image_hwc, _GRAY)
    height, width, _ = image_hwc.shape
    if axis == 0:
        canvas[:, pixels:] = image_hwc[:, : width - pixels]
    else:
        canvas[pixels:] = image_hwc[: height - pixels]
    return canvas
