"""Make another tool's model look like one of ours."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from yoloconv.contract.description import Description
from yoloconv.contract.tensors import Array, TensorInfo
from yoloconv.engines.runner import Runner
from yoloconv.models.foreign.conventions import Convention
from yoloconv.models.foreign.layouts import OutputLayout


@dataclass(frozen=True)
class Fit:
    convention: Convention
    layout: OutputLayout

    @property
    def roles(self) -> tuple[str, ...]:
        return tuple(port.role for port in self.layout.ports)

    def described(self, description: Description) -> Description:
        return replace(description, outputs=self.layout.kind, renamed={})


class Adapter:
    """A `Runner` that takes channels-last RGB from 0 to 255, and has outputs by our roles."""

    def __init__(self, runner: Runner, fit: Fit, description: Description) -> None:
        self._runner, self.fit, self._heads = runner, fit, description.heads
        self.engine, self.outputs = runner.engine, fit.roles
        batch = runner.input.shape[0] if runner.input.shape else None
        self.input = TensorInfo(runner.input.name, "float32", (batch, *description.input_encoding.dims))

    def has(self, name: str) -> bool:
        return name in self.outputs

    def prepare(self, callers: int) -> None:
        self._runner.prepare(callers)

    def run(self, batch: Array, names: Sequence[str]) -> dict[str, Array]:
        arrays = self._runner.run(self.fit.convention.apply(batch), [port.name for port in self.fit.layout.ports])
        return self.fit.layout.arrange(arrays, len(batch), self._heads)

    def trace(self, batch: Array, names: Collection[str] | None) -> dict[str, Array]:
        return self._runner.trace(self.fit.convention.apply(batch), names)
