"""Arrays, and what is known of a model's input or output."""

from dataclasses import dataclass, field
from typing import Any, TypedDict

from numpy.typing import NDArray

Array = NDArray[Any]
Dims = tuple[int, ...]


class Quantization(TypedDict, total=False):
    """One scale and zero point, or the number of scales along an axis."""

    scale: float
    zero_point: int
    channels: int
    axis: int


class TensorDetails(TypedDict, total=False):
    index: int  # TFLite
    quantization: Quantization | None
    op: str  # TensorFlow
    tensor: str
    optional: bool
    default: bool | float


@dataclass(frozen=True)
class TensorInfo:
    """An input or output. `shape` has None for an unknown size, and is None if even the rank is unknown."""

    name: str
    dtype: str
    shape: tuple[int | None, ...] | None
    details: TensorDetails = field(default_factory=lambda: TensorDetails())
    meaning: str = field(default="", compare=False)  # in a line, for the tensors of our own files

    def to_dict(self) -> dict[str, Any]:
        shape = None if self.shape is None else list(self.shape)
        return {"name": self.name, "dtype": self.dtype, "shape": shape, **self.details}
