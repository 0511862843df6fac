"""Anchors as users give them, and which of them each head gets."""

import math
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from yoloconv.contract.recipe import Masks, Pairs, finest_first, numbered_anchors
from yoloconv.darknet import limits
from yoloconv.darknet.layers import Decoding
from yoloconv.errors import UsageError
from yoloconv.files import read_json, read_text
from yoloconv.importing.recipe.ports import Port
from yoloconv.options.values import Anchors, SizeWH

_LIST = re.compile(r"[-+\d.eE,;x\s()\[\]]*")
_FORM = "Give pairs of width and height, smallest first, as in 10,14,23,27,37,58, or a file that holds them."


def asks_for_default(given: Anchors | None) -> bool:
    return isinstance(given, str) and given == "default"


def asks_to_measure(given: Anchors | None) -> bool:
    return isinstance(given, str) and given == "measure"


def read_anchors(given: Anchors | None) -> Pairs | None:
    """None where no numbers were given."""
    if given is None or asks_for_default(given) or asks_to_measure(given):
        return None
    if isinstance(given, str | os.PathLike) and Path(given).suffix.lower() == ".json":
        words: Sequence[object] = _in_imageais_file(Path(given))
    elif isinstance(given, str | os.PathLike):
        is_list = isinstance(given, str) and _LIST.fullmatch(given) and not os.path.lexists(given)
        text = str(given) if is_list else read_text(Path(given), UsageError, limits.CFG_BYTES)
        words = re.findall(r"[^\s,;x()\[\]\ufeff]+", re.sub(r"#.*|anchors\s*[=:]", "", text))
    else:
        words = np.ravel(given).tolist()
    label = f"--anchors {str(given)[:80]}"
    try:
        values = [float(str(word)) for word in words]
    except ValueError as cause:
        raise UsageError(f"{label} holds something other than numbers ({str(cause)[-60:]}).", _FORM) from None
    if not values or len(values) % 2 or len(values) > limits.LIST_ITEMS or not all(0 < v < math.inf for v in values):
        raise UsageError(f"{label}: its {len(values)} numbers are not pairs of sizes.", _FORM)
    if math.prod(values[:2]) > math.prod(values[-2:]):
        raise UsageError(f"{label}: its first anchor is larger than its last.", _FORM)
    return tuple(zip(values[::2], values[1::2], strict=True))


def _in_imageais_file(path: Path) -> list[object]:
    """Its detection_config.json has a list for each head, the coarsest first."""
    heads = read_json(path, UsageError, limits.CFG_BYTES)
    heads = heads.get("anchors") if isinstance(heads, dict) else None
    if not (isinstance(heads, list) and all(isinstance(head, list) for head in heads)):
        raise UsageError(f"{path} has no `anchors` with a list for each head, as ImageAI's file has.", _FORM)
    return [value for head in reversed(heads) for value in head]


def masks_for(heads: Sequence[Decoding], port: Port | None) -> Masks:
    """Where no cfg says them: the smallest anchors go to the finest head. They are in the order of `heads`."""
    counted = [replace(head, anchors_wh=((1, 1),) * head.boxes_per_cell) for head in heads]
    _, masks = numbered_anchors(counted)
    if port and sorted(masks) == [(0, 1, 2), (3, 4, 5)]:
        return tuple(port.fine_mask if mask == (0, 1, 2) else mask for mask in masks)
    return masks


def in_pixels(pairs: Pairs, heads: Sequence[Decoding], size_wh: SizeWH, port: Port | None) -> Pairs:
    """Convert anchors from the port's units to pixels."""
    strides = [size_wh[0] / heads[number].grid_hw[1] for number in finest_first(heads)]
    match port.anchor_unit if port else "pixels":
        case "cells":
            factors = np.repeat(strides, len(pairs) // len(strides))[:, None]
            if (np.array(pairs) * factors).max() > 4 * max(*size_wh, 416):
                raise UsageError(
                    "--anchors seem to be in pixels, but this port takes grid cells.",
                    "Divide each head's by 8, 16 and 32. If the training did use these numbers, write them, so "
                    "multiplied, into a cfg.",
                )
        case "pixels at 416":
            factors = np.array([size_wh]) / 416
        case _:
            factors = np.ones((1, 1))
    if np.max(pairs) <= 1:
        raise UsageError(
            "--anchors are all at most 1, so they are fractions.", "Multiply them by the size of the training."
        )
    return rounded(np.array(pairs) * factors)


def rounded(pairs: Iterable[Iterable[float]], digits: int = 9) -> Pairs:
    """Rounded as they would be by writing them into a cfg and reading it back."""
    return tuple((float(f"{width:.{digits}g}"), float(f"{height:.{digits}g}")) for width, height in pairs)


def listed(pairs: Pairs) -> str:
    return ",".join(f"{width:.9g},{height:.9g}" for width, height in pairs)
