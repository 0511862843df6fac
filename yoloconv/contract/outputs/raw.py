"""`raw`: the input of each head, left for the caller to decode."""

from collections.abc import Mapping, Sequence

import numpy as np

from yoloconv.contract.algebra import EAGER, T
from yoloconv.contract.outputs.kind import OutputBuilder, OutputKind
from yoloconv.contract.readings import Rows
from yoloconv.contract.tensors import Array
from yoloconv.errors import ModelError


class Raw(OutputKind):
    integer = True

    @property
    def tensors(self) -> dict[str, str]:
        return {f"head_{number}": "an undecoded head" for number in range(len(self.heads))}

    def make(self, b: OutputBuilder[T], maps: Sequence[T]) -> Sequence[T]:
        return [b.copy(x, role) for x, role in zip(maps, self.tensors, strict=True)]

    def read(self, arrays: Mapping[str, Array]) -> Sequence[Rows]:
        for role, head in zip(self.tensors, self.heads, strict=True):
            if arrays[role].shape != head.map_hwc:
                raise ModelError(f"{role} has shape {list(arrays[role].shape)}, not {list(head.map_hwc)}.")
        return [Rows(np.hstack(self.decode(EAGER, [arrays[role] for role in self.tensors]).parts))]
