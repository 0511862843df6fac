"""Run a detector over many sources: choose the machines, count the results, and skip what cannot be read."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import Protocol

from yoloconv.detection.pipeline import Pipeline
from yoloconv.detection.threads import Finish, ThisMachine
from yoloconv.errors import Message, UsageError, warn
from yoloconv.images.items import Item, Source
from yoloconv.options.runs import Sampling
from yoloconv.options.values import Cluster
from yoloconv.progress import Progress, begin


class Machines(Protocol):
    def check(self, sources: Sequence[Source]) -> None: ...

    def stream(self, sources: Sequence[Source], finish: Finish | None = None) -> Generator[Item, None, None]: ...

    def close(self) -> None: ...


def machines_for(
    pipeline: Pipeline, sampling: Sampling, workers: int | None, batch: int | None, cluster: Cluster | None
) -> Machines:
    if cluster is None:
        return ThisMachine(pipeline, sampling, workers, batch)
    if workers is not None:
        raise UsageError("--workers is for this machine. On a cluster, each worker's --nthreads decides.", "Drop it.")
    from yoloconv.detection.cluster.coordinator import Coordinator

    return Coordinator(cluster, pipeline, sampling, batch)


class Monitor:
    """Every job that runs a detector over sources passes its items through one."""

    def __init__(self, sources: int, progress: Progress | None, stage: str = "") -> None:
        self.images = 0
        self.dropped = 0
        self.settled = 0  # sources that have ended, or are live and have begun
        self.failures: dict[str, Message] = {}  # by real path
        self.live: set[str] = set()
        self._sources = sources
        self._progress = progress
        self._frames_to_come = 0  # of the video in hand, less the one that it counts as until it ends
        begin(progress, stage, "image")

    def watch(self, items: Iterable[Item]) -> Iterator[Item]:
        """Once a frame has failed, the rest of its video is left out. The caller gives each item to `count`."""
        for item in items:
            if item.source.is_video and item.source.real_path in self.failures:
                continue
            yield item
            self._report()

    def readable(self, items: Iterable[Item]) -> Iterator[Item]:
        """Those that have their detections."""
        for item in self.watch(items):
            self.count(item)
            if item.detections is not None:
                yield item

    def count(self, item: Item) -> None:
        key = item.source.real_path
        if key not in self.live and (item.is_live or item.last or item.detections is None):
            self.settled += 1
        if item.detections is None:
            assert item.error
            self.failures[key] = item.error
            problem = item.error.problem
            self._frames_to_come = 0
            warn(problem if key in self.live else f"{problem} It was skipped.", item.error.help)
            return
        self.images += 1
        self.dropped += item.dropped
        if item.is_live:
            self.live.add(key)
        elif item.last:
            self._frames_to_come = 0
        elif item.frame == 0:
            self._frames_to_come = max(item.declared_frames - 2, 0)
        else:
            self._frames_to_come = max(self._frames_to_come - 1, 0)

    def _report(self) -> None:
        if self._progress is None:
            return
        done = self.images + len(self.failures)
        to_come = self._sources - self.settled + self._frames_to_come
        self._progress(done, 0 if self.live else done + to_come)
