"""The protocol that all engines share, and opening a file with the right one."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from yoloconv.formats.kinds import exported_kind
from yoloconv.formats.summary import TensorInfo
from yoloconv.graph.description import Description
from yoloconv.graph.ops import Array


@dataclass(frozen=True)
class EngineOptions:
    threads: int
    # A few exact runs: on the CPU, whose float32 is never swapped for TF32, and with no slow set-up.
    verifying: bool = False


class Runner(Protocol):
    """Arrays go in and come out by name, as real values: integer encodings are the runner's business."""

    engine: str
    description: Description | None  # None for another tool's file
    input: TensorInfo

    def has(self, name: str) -> bool:
        """Whether `run` can return this tensor."""

    def prepare(self, callers: int) -> None:
        """Get ready for that many threads to call `run` at once."""

    def run(self, images_nhwc: Array, names: Sequence[str]) -> dict[str, Array]:
        """The named outputs for pixels of 0 to 255."""

    def trace(self, images_nhwc: Array, names: Collection[str] | None) -> dict[str, Array]:
        """Those of the named inner tensors that exist, or all feature maps. Maps are channels last."""


def usable_cores() -> int:
    """The cores that this process may use, which in a container can be far fewer than the machine's."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return max(1, min(cores, round(int(quota) / int(period))))
    except (OSError, ValueError):  # no such control group, or a quota of "max"
        return cores


def open_runner(path: Path, options: EngineOptions) -> Runner:
    match exported_kind(path):
        case "tflite":
            from yoloconv.runtime.litert import LiteRtRunner

            return LiteRtRunner(path, options)
        case "onnx":
            from yoloconv.runtime.onnxruntime import OnnxRunner

            return OnnxRunner(path, options)
        case "pb" | "pbtxt" | "savedmodel":
            from yoloconv.runtime.tensorflow import TensorFlowRunner

            return TensorFlowRunner.open(path, options)
