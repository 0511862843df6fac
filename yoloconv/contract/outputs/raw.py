"""`raw`: the input of each head, left for the caller to decode."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from yoloconv.contract.algebra import EAGER, T
from yoloconv.contract.decoding import decode_above, decode_heads, is_bounded_by_objectness
from yoloconv.contract.outputs.kind import OutputBuilder, OutputKind
from yoloconv.contract.predictions import Rows
from yoloconv.darknet.layers import Decoding
from yoloconv.errors import ModelError
from yoloconv.tensors import Array


@dataclass(frozen=True)
class Raw(OutputKind):
    channels_first: bool = False
    free_size: bool = False

    integer = True

    @property
    def tensors(self) -> dict[str, str]:
        return {f"head_{number}": "an undecoded head" for number in range(len(self.heads))}

    def make(self, b: OutputBuilder[T], maps: Sequence[T]) -> Sequence[T]:
        return [b.copy(x, role, channels_first=self.channels_first) for x, role in zip(maps, self.tensors, strict=True)]

    def read(self, arrays: Mapping[str, Array]) -> Sequence[Rows]:
        return [Rows(np.hstack(decode_heads(EAGER, *self._maps(arrays), self.input_shape).parts))]

    def read_above(self, arrays: Mapping[str, Array], threshold: float) -> Rows:
        if not all(map(is_bounded_by_objectness, self.heads)):
            return self.read(arrays)[0]
        pairs = zip(*self._maps(arrays), strict=True)
        return Rows(np.vstack([decode_above(x, head, self.input_shape, threshold) for x, head in pairs]))

    def _maps(self, arrays: Mapping[str, Array]) -> tuple[list[Array], list[Decoding]]:
        maps = []
        heads = []
        for role, head in zip(self.tensors, self.heads, strict=True):
            x = arrays[role].transpose(1, 2, 0) if self.channels_first and arrays[role].ndim == 3 else arrays[role]
            head = replace(head, grid_hw=(x.shape[0], x.shape[1])) if self.free_size and x.ndim == 3 else head
            if x.shape != head.map_hwc:
                raise ModelError(
                    f"{role} has shape {list(x.shape)}, channels last, and not {list(head.map_hwc)}.",
                    "Convert the model again.",
                )
            maps.append(x)
            heads.append(head)
        return maps, heads
