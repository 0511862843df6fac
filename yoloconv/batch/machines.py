"""Choose where a run's work is done."""

from collections.abc import Generator, Sequence
from typing import Protocol

from yoloconv.batch.threads import Finish, ThisMachine
from yoloconv.detection.pipeline import Pipeline
from yoloconv.errors import UsageError
from yoloconv.options.running import Sampling
from yoloconv.options.values import Cluster
from yoloconv.sources.items import Item, Source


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
        raise UsageError("--workers is for this machine. On a cluster, each worker's --nthreads decides. Drop it.")
    from yoloconv.batch.cluster.coordinator import Coordinator

    return Coordinator(cluster, pipeline, sampling, batch)
