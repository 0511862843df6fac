"""Anchors as users give them, and which of them each head gets."""

import math
import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from yoloconv.darknet import limits
from yoloconv.darknet.layers import SizeWH
from yoloconv.errors import UsageError
from yoloconv.files import StrPath, read_text
from yoloconv.trainers.ports import Port

Anchors = StrPath | Sequence[float] | Sequence[Sequence[float]]
Pairs = tuple[tuple[float, float], ...]

_FORM = "Give pairs of width and height, smallest first, as in 10,14,23,27,37,58, or a file that holds them."


def read_anchors(given: Anchors) -> Pairs:
    if isinstance(given, str | os.PathLike):
        is_list = (
            isinstance(given, str) and re.fullmatch(r"[-+\d.eE,;x\s()\[\]]*", given) and not os.path.lexists(given)
        )
        text = str(given) if is_list else read_text(Path(given), UsageError, limits.CFG_BYTES)
        words: Sequence[object] = re.findall(r"[^\s,;x()\[\]\ufeff]+", re.sub(r"#.*|anchors\s*[=:]", "", text))
    else:
        words = np.ravel(given).tolist()
    label = f"--anchors {str(given)[:80]}"
    try:
        values = [float(str(word)) for word in words]
    except ValueError as cause:
        raise UsageError(f"{label}: holds something other than numbers ({str(cause)[-60:]}). {_FORM}") from None
    if not values or len(values) % 2 or len(values) > limits.LIST_ITEMS or not all(0 < v < math.inf for v in values):
        raise UsageError(f"{label}: its {len(values)} numbers are not pairs of sizes. {_FORM}")
    if math.prod(values[:2]) > math.prod(values[-2:]):
        raise UsageError(f"{label}: its first anchor is larger than its last. {_FORM}")
    return tuple(zip(values[::2], values[1::2], strict=True))


def masks_for(count: int, heads: int, port: Port | None) -> list[tuple[int, ...]]:
    """The finest head's first."""
    if count % heads:
        raise UsageError(f"--anchors has {count} pairs, which {heads} heads cannot share. Give those of the training.")
    masks = [tuple(range(start, start + count // heads)) for start in range(0, count, count // heads)]
    return [port.fine_mask, masks[1]] if port and (count, heads) == (6, 2) else masks


def in_pixels(pairs: Pairs, strides: Sequence[float], size_wh: SizeWH, port: Port | None) -> Pairs:
    """`strides` has the finest head's first."""
    match port.anchor_unit if port else "pixels":
        case "cells":
            factors = np.repeat(strides, len(pairs) // len(strides))[:, None]
            if (np.array(pairs) * factors).max() > 4 * max(*size_wh, 416):
                raise UsageError(
                    "--anchors seem to be in pixels, but this port takes grid cells. Divide each head's by 8, 16 and "
                    "32. If the training did use these numbers, write them, so multiplied, into a cfg."
                )
        case "pixels at 416":
            factors = np.array([size_wh]) / 416
        case _:
            factors = np.ones((1, 1))
    if np.max(pairs) <= 1:
        raise UsageError(
            "--anchors are all at most 1, so they are fractions. Multiply them by the size of the training."
        )
    return tuple((width, height) for width, height in (np.array(pairs) * factors).tolist())


def listed(pairs: Pairs) -> str:
    return ", ".join(f"{width:.9g},{height:.9g}" for width, height in pairs)
