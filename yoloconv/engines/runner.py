"""What all engines share: the `Runner` protocol, a pool of interpreters, and the guard against forks."""

import os
import queue
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from yoloconv.choices import EngineName
from yoloconv.errors import ModelError
from yoloconv.tensors import Array, TensorInfo

_started_in: list[int] = []  # the process that first opened a model in TensorFlow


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
    size_input: str | None  # another tool's second input, for the image's size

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


class InterpreterPool:
    """`make` gives that many interpreters. It is not kept, or a runner and its pool would hold each other in memory."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._size = 0
        self._idle: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def resize(self, callers: int, make: Callable[[int], Iterable[Any]]) -> None:
        with self._lock:
            if callers != self._size:
                self._idle = queue.SimpleQueue()
                self._size = 0  # first, since each may hold a copy of the weights
                for interpreter in make(callers):
                    self._idle.put(interpreter)
                self._size = callers

    @contextmanager
    def borrowed(self, make: Callable[[int], Iterable[Any]]) -> Iterator[Any]:
        with self._lock:
            self.resize(self._size or 1, make)
            idle = self._idle
        interpreter = idle.get()
        try:
            yield interpreter
        finally:
            idle.put(interpreter)


def note_start() -> None:
    if not _started_in:
        _started_in.append(os.getpid())


def refuse_if_forked(label: str) -> None:
    if _started_in != [os.getpid()]:
        raise ModelError(
            f"{label} cannot run in a process that was forked after TensorFlow had started.",
            'Make the pool with multiprocessing.get_context("spawn"), or use a .tflite or .onnx.',
        )
