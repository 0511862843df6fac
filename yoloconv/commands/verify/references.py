"""What a model is compared with: the NumPy reference, or rows stored in an .npz file."""

import os
import pickle
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import IO

import numpy as np

from yoloconv.contract.inputs import InputImage
from yoloconv.darknet.layers import Network
from yoloconv.darknet.weights import Weights
from yoloconv.errors import UsageError, first_line
from yoloconv.files import file_size
from yoloconv.images.resize import Placement
from yoloconv.reference.forward import run
from yoloconv.reference.synthetic import builtin_image
from yoloconv.tensors import Array

OVERFLOW = 1e30  # engines differ in where they round up to infinity, so whatever is this large counts as that
_FEW_BOXES = 100
# Contrast, and the level that it is centred on.
_LOOKS: tuple[tuple[float, int], ...] = (
    (1, 128),
    (1 / 4, 128),
    (1 / 16, 128),
    (1 / 16, 48),
    (1 / 16, 208),
    (1 / 64, 128),
    (0, 128),
    (0, 0),
    (0, 255),
)


@dataclass(frozen=True)
class Expected:
    """The right result for one image: box rows, or a classifier's probabilities."""

    image: Array
    values: Array
    row_index: Array | None = None  # where `values` is a subset of `row_count` rows
    row_count: int | None = None
    multiplied: bool = False  # class columns are already multiplied by objectness
    suppressed: bool = False  # a class column of 0 may mean that suppression removed it
    file: bytes | None = None  # for a model that takes encoded images: the one that `image` was fitted from
    placement: Placement | None = None  # and where that lies in `image`

    @property
    def feed(self) -> InputImage:
        return self.file or self.image


def from_numpy(network: Network, weights: Weights, images: Iterable[Array]) -> Iterator[Expected]:
    return (Expected(image, run(network, weights, image)) for image in images)


def on_builtin_images(network: Network, weights: Weights, *, tame: bool) -> Iterator[Expected]:
    """Generated images on which the network stays finite, or with `tame` also gives boxes of a sane size.

    A model that was trained on dull images, such as a thermal camera's, overflows on a lively one.
    """

    def sound_rows(result: Expected) -> float:
        rows = np.atleast_2d(result.values)
        largest = 1e3 * max(network.input_shape) if tame and network.heads else OVERFLOW
        return float((np.abs(rows) < largest).all(axis=1).mean())

    def dulled(seed: int, contrast: float, middle: int) -> Expected:
        image = (builtin_image(network.input_shape, seed) - np.float32(128)) * contrast + middle
        return next(from_numpy(network, weights, [image.round().astype(np.uint8)]))

    best = dulled(0, *_LOOKS[0])
    chosen = _LOOKS[0]
    for look in _LOOKS[1:]:
        if sound_rows(best) >= 1:
            break
        result = dulled(0, *look)
        if sound_rows(result) > sound_rows(best):
            best = result
            chosen = look
    yield best
    if tame and network.boxes < _FEW_BOXES:  # too few to judge rounding by
        yield from (dulled(seed, *chosen) for seed in range(1, 12))


def from_npz(path: Path) -> Expected:
    file_size(path, UsageError)
    layout = "It needs `image` (uint8, height x width x channels) and `rows` or `probabilities`."
    try:
        with np.load(path) as stored:
            image = stored["image"]
            values = stored["rows"] if "rows" in stored else stored["probabilities"].ravel()
            index, rows = (stored["row_index"], int(stored["row_count"])) if "row_index" in stored else (None, None)
            flat = "rows" not in stored
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as cause:
        raise UsageError(f"{path} is not a usable reference ({first_line(cause)}).", layout) from None
    fits = image.ndim == 3 and image.dtype == np.uint8 and values.dtype.kind == "f" and values.size > 0
    fits = fits and (flat or (values.ndim == 2 and values.shape[1] > 5))
    if index is not None and rows is not None:
        fits = (
            fits
            and index.dtype.kind in "iu"
            and index.shape == values.shape[:1]
            and 0 <= index.min() <= index.max() < rows
        )
    if not fits:
        raise UsageError(f"{path}: its arrays have unexpected types or shapes.", layout)
    return Expected(image, values, index, rows)


class SpooledResults:
    """Results that are computed once and read several times. They wait on disk, at up to 10 MB an image."""

    def __init__(self, results: Iterator[Expected], spool: IO[bytes]) -> None:
        self._results = results
        self._spool = spool
        self._starts = list[int]()

    def __iter__(self) -> Iterator[Expected]:
        for number in count():
            if number < len(self._starts):
                self._spool.seek(self._starts[number])
                yield pickle.load(self._spool)
            elif (result := next(self._results, None)) is None:
                return
            else:
                self._starts.append(self._spool.seek(0, os.SEEK_END))
                pickle.dump(result, self._spool)
                yield result
