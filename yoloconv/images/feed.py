"""A live source, read on a thread of its own so that it never waits for the model."""

import threading
import time
from collections import deque
from contextlib import closing, suppress
from dataclasses import replace

from yoloconv.errors import ImageError, Message, first_line, warn
from yoloconv.images.connection import Connection, connect
from yoloconv.images.items import NO_FILE, Frame, Item, Source
from yoloconv.options.runs import Sampling

_MOST_LAG_SECONDS = 0.3  # enough for a network's bursts; an older frame is dropped if a newer one has come
_MOST_WAITING = 32
_RETRY_SECONDS = 0.5


class Feed:
    def __init__(self, source: Source, connection: Connection, sampling: Sampling, max_pixels: int) -> None:
        self.ended = False
        self._source = source
        self._sampling = sampling
        self._max_pixels = max_pixels
        self._waiting: deque[tuple[int, float, Frame]] = deque(maxlen=_MOST_WAITING)  # with number and arrival
        self._notices: deque[Message] = deque()
        self._lock = threading.Lock()
        self._stop = threading.Event()
        self._received = 0
        self._taken = 0
        self._expected = 0
        self._first_arrival = 0.0
        self._seconds = 0.0
        self._error: Message | None = None
        self._thread = threading.Thread(target=self._run, args=(connection,), daemon=True)
        self._thread.start()

    def take(self) -> Item | None:
        """The next frame that is fresh enough, if there is one now."""
        while self._notices:  # in the caller's thread, where its filters and its errors are
            warn(*self._notices.popleft())
        with self._lock:
            while len(self._waiting) > 1 and time.monotonic() - self._waiting[0][1] > _MOST_LAG_SECONDS:
                self._waiting.popleft()
            if not self._waiting:
                return self._failed(self._error) if self._error else None
            number, _, frame = self._waiting.popleft()
        stride = self._sampling.stride
        dropped = (number - self._expected) // stride
        self._expected = number + stride
        self._taken += 1
        if self._taken == self._sampling.max_frames:
            self.stop()
        try:
            return Item(self._source, number, self.ended, 0, NO_FILE, frame.timing, frame.pixels(), dropped)
        except ImageError as error:
            return self._failed(error.message)

    def stop(self) -> None:
        self.ended = True
        self._stop.set()

    def close(self) -> None:
        self.stop()
        self._thread.join(1)  # a silent connection ends by its own timeout

    def _failed(self, error: Message) -> Item:
        self.stop()
        return Item(self._source, error=error)

    def _run(self, connection: Connection | None) -> None:
        lost = time.monotonic()
        try:
            while connection:
                before = self._received
                try:
                    self._read(connection)
                except ImageError:
                    if not self._received:
                        raise
                if self._received > before and not self._stop.is_set():
                    lost = time.monotonic()
                    problem = f"{self._source.path} was lost after {self._received} frames. Connecting again."
                    self._notices.append(Message(problem, "Check the connection."))
                connection = self._again(lost + self._sampling.reconnect)
        except ImageError as error:
            self._error = error.message
        except Exception as error:  # or the run would wait for ever
            problem = f"{self._source.path} failed ({first_line(error)})."
            self._error = ImageError(problem, "Check the source, and run this again.").message  # without its password

    def _again(self, deadline: float) -> Connection | None:
        """None once the feed has been stopped."""
        while not self._stop.wait(_RETRY_SECONDS):
            if time.monotonic() > deadline:
                raise ImageError(
                    f"{self._source.path} ended after {self._received} frames, and did not come back within "
                    f"{self._sampling.reconnect:g} seconds. Its results are kept.",
                    "Raise --reconnect to wait longer.",
                )
            with suppress(ImageError):
                return connect(self._source, self._max_pixels, self._sampling.insecure)
        return None

    def _read(self, connection: Connection) -> None:
        """Frames keep their numbers and times across connections, so a gap shows as a gap."""
        start = None
        stride = self._sampling.stride
        with closing(connection.frames) as frames:
            for timing, pixels in frames:
                now = time.monotonic()
                if start is None:
                    self._first_arrival = self._first_arrival or now
                    start = max(now - self._first_arrival, self._seconds + timing.duration if self._received else 0)
                self._seconds = start + timing.seconds if connection.has_clock else now - self._first_arrival
                early = self._first_arrival + self._seconds - now if connection.in_bursts else 0
                if self._stop.wait(min(max(early, 0), 1)):
                    return
                if self._received % stride == 0:
                    made = replace(
                        timing, seconds=self._seconds, duration=timing.duration * stride, received=time.time()
                    )
                    with self._lock:
                        self._waiting.append((self._received, time.monotonic(), Frame(made, pixels)))
                self._received += 1
