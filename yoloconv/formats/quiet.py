"""Silence the start-up notices that native libraries write straight to the error stream."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_lock = threading.RLock()


@contextmanager
def native_stderr_silenced() -> Iterator[None]:
    with _lock:
        try:
            sys.stderr.flush()
            original = os.dup(2)
        except (OSError, AttributeError):  # a process without an error stream
            yield
            return
        nowhere = os.open(os.devnull, os.O_WRONLY)
        try:
            os.dup2(nowhere, 2)
            yield
        finally:
            os.dup2(original, 2)
            os.close(original)
            os.close(nowhere)
