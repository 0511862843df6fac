"""Work on threads: how many cores there are, results in order, and Ctrl-C put off where it would hang a pool."""

import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")
_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGBREAK") if hasattr(signal, name)]


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Ctrl-C waits for the end of the block. A second one does not.

    Calls on a busy thread pool need this: an interrupt inside one can leave a lock held, and the pool then never ends.
    """
    caught: list[int] = []

    def put_off(number: int, _: object) -> None:
        if caught:
            raise KeyboardInterrupt
        caught.append(number)

    signals = _STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
    ours = [number for number in signals if signal.getsignal(number) is signal.default_int_handler]
    for number in ours:
        signal.signal(number, put_off)
    try:
        yield
    finally:
        for number in ours:
            signal.signal(number, signal.default_int_handler)
    if caught:
        raise KeyboardInterrupt


def in_order(function: Callable[[T], U], items: Iterable[T], workers: int, ahead: int) -> Iterator[U]:
    """`map` on threads, with no more than `ahead` results waiting or in work."""
    pending: deque[Future[U]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for item in items:
            with uninterrupted():
                pending.append(pool.submit(function, item))
            if len(pending) > ahead:
                yield _result(pending.popleft())
        while pending:
            yield _result(pending.popleft())


def _result(future: Future[U]) -> U:
    with uninterrupted():
        return future.result()


def usable_cores() -> int:
    """The cores that this process may use, which in a container can be far fewer than the machine's."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return max(1, min(cores, round(int(quota) / int(period))))
    except (OSError, ValueError):  # no such control group, or a quota of "max"
        return cores
