"""What every container gives."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from numpy.typing import NDArray


class Tensor(NamedTuple):
    """It is read only once its shape has been found in a network, so no declared size takes memory before that."""

    shape: tuple[int, ...]
    read: Callable[[], NDArray[Any]]


@dataclass(frozen=True)
class Contents:
    tensors: dict[str, Tensor]
    kernels_hwio: bool
    form: str  # how the tensors were packed, where that tells ports apart
    settings: dict[str, Any] = field(default_factory=dict)  # the fields of a `Dialect` that the file itself states
