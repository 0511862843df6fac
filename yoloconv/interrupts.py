"""Put off Ctrl-C where it would do harm."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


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

    signals = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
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
