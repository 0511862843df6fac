"""What every container gives."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class StoredTensor(NamedTuple):
    """It is read only once its shape has been found in a network, so no declared size takes memory before that."""

    shape: tuple[int, ...]
    read: Callable[[], NDArray[Any]]
    is_integer: bool = False


@dataclass(frozen=True)
class KerasModel:
    """A whole model, which describes its own computation."""

    config: dict[str, Any]
    version: str  # of the Keras that saved it
    weights: dict[str, dict[str, StoredTensor]]  # by the outermost layer, and then by their own names


@dataclass(frozen=True)
class Contents:
    tensors: dict[str, StoredTensor]
    kernels_hwio: bool
    signs: frozenset[str] = (
        frozenset()
    )  # what else tells ports apart: how it was packed, and the keys beside the weights
    key: str | None = None  # where it holds several sets of weights: that of `tensors`
    whole_model: KerasModel | None = None


def from_bfloat16(bits: NDArray[Any]) -> NDArray[Any]:
    """It is the upper half of a float32. NumPy has no such type."""
    return (bits.astype(np.uint32) << 16).view(np.float32)
