"""The protocol that all engines share."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from yoloconv.choices import EngineName
from yoloconv.contract.tensors import Array, TensorInfo


@dataclass(frozen=True)
class EngineOptions:
    threads: int
    # A few exact runs: on the CPU, whose float32 is never swapped for TF32, and with no slow set-up.
    verifying: bool = False
    bf16: bool = False
    engine: EngineName | None = None  # None is the usual one for the file


class Runner(Protocol):
    """Arrays go in and come out by name, as real values: integer encodings are the runner's business."""

    engine: str  # its name for the user
    input: TensorInfo
    outputs: tuple[str, ...]  # the model's own
    size_input: str | None  # another tool's second input, for the picture's size

    def has(self, name: str) -> bool:
        """Whether `run` can return this tensor."""

    def prepare(self, callers: int) -> None:
        """Get ready for that many threads to call `run` at once."""

    def run(self, batch: Array, names: Sequence[str]) -> dict[str, Array]:
        """The named outputs for a batch in the model's own input encoding."""

    def trace(self, batch: Array, names: Collection[str] | None) -> dict[str, Array]:
        """Those of the named inner tensors that exist, or all feature maps. Maps are channels last."""


def takes_size(port: TensorInfo) -> bool:
    return port.dtype != "bool" and port.shape is not None and port.shape[-1:] == (2,) and len(port.shape) <= 2


def size_for(port: TensorInfo, batch: Array) -> Array:
    """The height and width of the input itself, so that the boxes come back in its pixels."""
    size_hw = batch.shape[2:] if batch.shape[1] <= 4 < batch.shape[3] else batch.shape[1:3]
    return np.array([size_hw] * len(batch) if len(port.shape or ()) == 2 else size_hw, port.dtype)


def stored_as(batch: Array, dtype: str) -> Array:
    return np.asarray(batch.round() if "int" in dtype else batch, dtype)


def usable_cores() -> int:
    """The cores that this process may use, which in a container can be far fewer than the machine's."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return max(1, min(cores, round(int(quota) / int(period))))
    except (OSError, ValueError):  # no such control group, or a quota of "max"
        return cores
