"""For engines whose interpreter serves one caller at a time."""

import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any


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
