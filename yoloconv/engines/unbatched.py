"""Run a model whose input has no batch axis, as one that takes a batch of one."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from yoloconv.engines.runner import Runner
from yoloconv.tensors import Array, TensorInfo


def lacks_batch_axis(port: TensorInfo) -> bool:
    """Whether it is one image, with its channels first or last."""
    if port.shape is None or len(port.shape) != 3 or port.dtype in ("string", "bool"):
        return False
    return any(size is not None and size <= 4 for size in port.shape[::2])


class UnbatchedRunner:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self.engine = runner.engine
        self.input = replace(runner.input, shape=(1, *(runner.input.shape or ())))
        self.outputs = runner.outputs
        self.size_input = runner.size_input

    def has(self, name: str) -> bool:
        return self._runner.has(name)

    def prepare(self, callers: int) -> None:
        self._runner.prepare(callers)

    def run(self, batch: Array, names: Sequence[str]) -> dict[str, Array]:
        return _batched(self._runner.run(batch[0], names))

    def trace(self, batch: Array, names: Collection[str] | None) -> dict[str, Array]:
        return _batched(self._runner.trace(batch[0], names))


def _batched(arrays: dict[str, Array]) -> dict[str, Array]:
    """The graph may have added the axis itself."""
    return {name: array if array.ndim == 4 else array[None] for name, array in arrays.items()}
