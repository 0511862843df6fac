"""What `inspect` reports about a model file of any format."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class TensorInfo:
    """An input or output. `shape` has None for an unknown size, and is None if even the rank is unknown."""

    name: str
    dtype: str
    shape: tuple[int | None, ...] | None
    details: dict[str, Any] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        shape = None if self.shape is None else list(self.shape)
        return {"name": self.name, "dtype": self.dtype, "shape": shape, **self.details}


@dataclass(frozen=True)
class Summary:
    """What is in a file. `details` holds what is particular to its format: see docs/inspect.md."""

    format: str
    inputs: tuple[TensorInfo, ...] = ()
    outputs: tuple[TensorInfo, ...] = ()
    ops: dict[str, int] = field(default_factory=dict)
    parameters: int = 0
    details: dict[str, Any] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        return {
            "format": self.format,
            "inputs": [tensor.to_dict() for tensor in self.inputs],
            "outputs": [tensor.to_dict() for tensor in self.outputs],
            "ops": self.ops,
            "parameters": self.parameters,
            **self.details,
        }


def by_count(op_types: Iterable[str]) -> dict[str, int]:
    return dict(Counter(op_types).most_common())
