"""What a model is compared with: the NumPy reference, or rows stored in an .npz file."""

import pickle
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from yoloconv.contract.tensors import Array
from yoloconv.darknet.layers import Network
from yoloconv.darknet.weights import Weights
from yoloconv.errors import UsageError, first_line
from yoloconv.files import file_size
from yoloconv.reference.forward import run


@dataclass(frozen=True)
class Expected:
    """The right result for one image: box rows, or a classifier's probabilities."""

    image: Array
    values: Array
    row_index: Array | None = None  # where `values` is a subset of `row_count` rows
    row_count: int | None = None
    multiplied: bool = False  # class columns are already multiplied by objectness
    suppressed: bool = False  # a class column of 0 may mean that suppression removed it


def from_numpy(network: Network, weights: Weights, images: Iterable[Array]) -> Iterator[Expected]:
    return (Expected(image, run(network, weights, image)) for image in images)


def from_npz(path: Path) -> Expected:
    file_size(path, UsageError)
    layout = "It needs `image` (uint8, height x width x channels) and `rows` or `probabilities`."
    try:
        with np.load(path) as stored:
            image, values = stored["image"], stored["rows"] if "rows" in stored else stored["probabilities"].ravel()
            index, count = (stored["row_index"], int(stored["row_count"])) if "row_index" in stored else (None, None)
            flat = "rows" not in stored
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as cause:
        raise UsageError(f"{path}: is not a usable reference ({first_line(cause)}). {layout}") from None
    fits = image.ndim == 3 and image.dtype == np.uint8 and values.dtype.kind == "f" and values.size > 0
    fits = fits and (flat or (values.ndim == 2 and values.shape[1] > 5))
    if index is not None and count is not None:
        fits = (
            fits
            and index.dtype.kind in "iu"
            and index.shape == values.shape[:1]
            and 0 <= index.min() <= index.max() < count
        )
    if not fits:
        raise UsageError(f"{path}: its arrays have unexpected types or shapes. {layout}")
    return Expected(image, values, index, count)


class Shared:
    """Results that are computed once and read several times. They wait on disk, at up to 10 MB an image."""

    def __init__(self, results: Iterator[Expected], spool: IO[bytes]) -> None:
        self._results, self._spool, self._count = results, spool, 0

    def __iter__(self) -> Iterator[Expected]:
        self._spool.seek(0)
        for _ in range(self._count):
            yield pickle.load(self._spool)
        for result in self._results:
            pickle.dump(result, self._spool)
            self._count += 1
            yield result
