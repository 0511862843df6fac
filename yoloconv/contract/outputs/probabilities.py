"""`probabilities`: the one output of a classifier."""

from collections.abc import Mapping, Sequence

from yoloconv.contract.algebra import T
from yoloconv.contract.outputs.kind import OutputBuilder, OutputKind
from yoloconv.contract.predictions import ClassScores
from yoloconv.tensors import Array


class Probabilities(OutputKind):
    @property
    def tensors(self) -> dict[str, str]:
        return {"probabilities": "one for each class"}

    def make(self, b: OutputBuilder[T], maps: Sequence[T]) -> Sequence[T]:
        b.scope("flatten", within=maps[0])
        return [b.output(b.flatten(maps[0]), "probabilities")]

    def read(self, arrays: Mapping[str, Array]) -> Sequence[ClassScores]:
        return [ClassScores(arrays["probabilities"].ravel())]
