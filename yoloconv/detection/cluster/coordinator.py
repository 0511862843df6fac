"""Hand out a run's sources, and take the results back in their order."""

import os
import pickle
import threading
import time
import uuid
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from yoloconv.detection.cluster import plugins
from yoloconv.detection.cluster.worker import TaskInput, TaskResult, readable_bytes
from yoloconv.detection.pipeline import Pipeline
from yoloconv.detection.results.annotations import Annotator
from yoloconv.detection.threads import Finish, reader_for
from yoloconv.errors import Message, UsageError, YoloconvError, first_line, warn
from yoloconv.images.items import Item, Source
from yoloconv.libraries import library_errors
from yoloconv.options.runs import Sampling
from yoloconv.version import __version__

with library_errors("--cluster"):
    from distributed import Client, KilledWorker

TASKS_A_THREAD = 3  # in flight, which bounds the memory everywhere
_TASK_SECONDS = 2
_MOST_IN_A_TASK = 64  # long enough to hide Dask's cost, and short enough to lose little
_CONNECT_SECONDS = 10
_LOOK_SECONDS = 2
_CLOSE_SECONDS = 5


class _Task(NamedTuple):
    sources: Sequence[Source]
    future: Any


class Coordinator:
    def __init__(self, cluster: Any, pipeline: Pipeline, sampling: Sampling, batch: int | None) -> None:
        self._pipeline = pipeline
        self._sampling = sampling
        self._batch = batch
        self._name = f"yoloconv-{uuid.uuid4().hex}"
        self._function = plugins.task()
        self._here = Path.cwd()
        self._threads = 0
        self._looked = 0.0
        self._task_size = 1
        self._stack = ExitStack()
        self._client: Any = cluster if isinstance(cluster, Client) else self._stack.enter_context(_connected(cluster))

    def check(self, sources: Sequence[Source]) -> None:
        """Workers that join later are checked by their first results."""
        remote = [source.path for source in sources if source.address]
        if remote:
            raise UsageError(f"{remote[0]} is a URL or a camera, and a cluster works on files.", "Drop --cluster.")
        reader_for(self._pipeline, self._sampling).check(sources)
        with self._watched():
            first = str(self._here / sources[0].path)
            for worker, version in self._client.run(plugins.version_reporter(), on_error="ignore").items():
                _check_version(worker, version)
            for worker, readable in self._client.run(os.access, first, os.R_OK, on_error="ignore").items():
                if not readable:
                    _check_file(worker, first, None)
            model = self._pipeline.model
            shipped = pickle.dumps((model.spec, model.threads, self._pipeline.settings, self._pipeline.max_pixels))
            self._stack.callback(self._unregister)
            self._client.register_plugin(plugins.cleanup_plugin(self._client.id, self._name), name=self._name)
            self._client.register_plugin(plugins.plugin(shipped), name=self._name)

    def stream(self, sources: Sequence[Source], finish: Finish | None = None) -> Generator[Item, None, None]:
        pending = deque[_Task]()
        position = 0
        try:
            while pending or position < len(sources):
                with self._watched():
                    while position < len(sources) and len(pending) < TASKS_A_THREAD * max(self._count_threads(), 1):
                        pending.append(self._submit(self._share(sources, position), finish))
                        position += len(pending[-1].sources)
                    if not self._is_done(pending[0]):
                        continue
                    task = pending.popleft()
                    items = self._collect(task, finish)
                yield from self._drawn(items, finish) if task.sources[0].is_video else items
        finally:
            for task in pending:
                task.future.release()

    def close(self) -> None:
        """Dask waits without end for a scheduler that is frozen."""
        closer = threading.Thread(target=self._stack.close, daemon=True)
        closer.start()
        closer.join(_CLOSE_SECONDS)

    def _unregister(self) -> None:
        if self._client.status == "running":
            for unregister in (self._client.unregister_worker_plugin, self._client.unregister_scheduler_plugin):
                with suppress(OSError, ValueError, KeyError):  # the scheduler has gone, or a worker was still joining
                    unregister(self._name)

    def _count_threads(self) -> int:
        if time.monotonic() - self._looked > _LOOK_SECONDS:
            threads = sum(self._client.nthreads().values())
            if not threads and (self._threads or not self._looked):
                warn("the cluster has no workers, so the run waits for one to join.", "Start a worker.")
            self._threads = threads
            self._looked = time.monotonic()
        return self._threads

    def _share(self, sources: Sequence[Source], start: int) -> Sequence[Source]:
        """A video alone, or some images: fewer near the end, so that all the workers finish together."""
        size = min(self._task_size, (len(sources) - start) // max(self._threads, 1) + 1)
        share = sources[start : start + size]
        return share[: max(next((n for n, source in enumerate(share) if source.is_video), size), 1)]

    def _submit(self, sources: Sequence[Source], finish: Finish | None) -> _Task:
        absolute = [replace(source, path=str(self._here / source.path)) for source in sources]
        order = pickle.dumps(TaskInput(absolute, self._sampling, self._batch, finish))
        key = f"yoloconv-{uuid.uuid4().hex}"
        return _Task(sources, self._client.submit(self._function, self._name, __version__, order, key=key))

    def _is_done(self, task: _Task) -> bool:
        """It gives up after a moment, so that workers that have joined get work."""
        with suppress(TimeoutError):
            if not task.future.done():
                task.future.exception(timeout=_LOOK_SECONDS)
            return True
        self._count_threads()
        return False

    def _collect(self, task: _Task, finish: Finish | None, tries: int = 2) -> list[Item]:
        try:
            worker, version, pickled = task.future.result()
        except KilledWorker:  # Dask tried several workers. Each file then goes alone, so the innocent are kept.
            if not tries:
                problem = "each worker that tried it died, perhaps for lack of memory."
                remedy = "Give them more, and add --resume."
                return [Item(source, error=Message(f"{source.path}: {problem}", remedy)) for source in task.sources]
            alone = (self._submit([source], finish) for source in task.sources)
            return [item for single in alone for item in self._collect(single, finish, tries - 1)]
        finally:
            task.future.release()
        _check_version(worker, version)
        delivery = pickle.loads(pickled)
        if isinstance(delivery, YoloconvError):
            raise type(delivery)(f"on the worker {worker}: {delivery.problem}", delivery.help)
        return self._unpacked(worker, delivery, task.sources)

    def _unpacked(self, worker: str, delivery: TaskResult, sources: Sequence[Source]) -> list[Item]:
        own = {str(self._here / source.path): source for source in sources}
        for path, size in zip(own, delivery.file_bytes, strict=True):
            _check_file(worker, path, size)
        for (problem, help), category in delivery.warnings.items():
            named = max((path for path in own if path in problem), key=len, default=None)
            warn(problem.replace(named, own[named].path, 1) if named else problem, help, category)
        for item in delivery.items:
            if item.error:
                problem = item.error.problem.replace(item.source.path, own[item.source.path].path)
                item.error = Message(problem, item.error.help)
            item.source = own[item.source.path]
        if not sources[0].is_video:
            fitting = int(_TASK_SECONDS * len(sources) / max(delivery.seconds, 1e-6))
            self._task_size = max(min(fitting, 4 * self._task_size, _MOST_IN_A_TASK), 1)
        return delivery.items

    def _drawn(self, items: list[Item], finish: Finish | None) -> Iterator[Item]:
        """A video's frames are decoded again here, if there is to be an annotated copy."""
        wanted = [items[0].source] if isinstance(finish, Annotator) and finish.needs_pixels else []
        with closing(reader_for(self._pipeline, self._sampling).items(wanted)) as frames:
            for item in items:
                if finish and item.detections is not None:
                    frame = next(frames, None)
                    item = replace(item, pixels=frame.pixels if frame else None)
                    finish(item)
                yield item

    @contextmanager
    def _watched(self) -> Iterator[None]:
        try:
            yield
        except YoloconvError:
            raise
        except Exception as cause:  # Dask has many ways to say that its scheduler is gone
            if self._client.status == "running" and not isinstance(cause, OSError | CancelledError):
                raise
            raise UsageError(
                f"the cluster was lost, or cancelled the work ({first_line(cause)}). What was written is kept.",
                "Start the cluster again, and add --resume to `detect`.",
            ) from None


@contextmanager
def _connected(cluster: Any) -> Iterator[Any]:
    is_file = isinstance(cluster, str | os.PathLike) and Path(cluster).is_file()
    if cluster == "":  # Dask would start a cluster of its own
        raise UsageError("--cluster is empty.", "Give the scheduler's address, such as tcp://host:8786.")
    try:
        where: Any = {"scheduler_file": os.fspath(cluster)} if is_file else {"address": cluster}
        client = Client(**where, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, KeyError, RuntimeError) as cause:
        raise UsageError(
            f"{cluster}: no Dask scheduler answers there ({first_line(cause)}).",
            "Start one with `dask scheduler`, and give the address that it prints, or its scheduler file.",
        ) from None
    with closing(client):
        yield client


def _check_version(worker: str, version: str | None) -> None:
    if version != __version__:
        has = f"yoloconv {version}" if version else "no yoloconv"
        raise UsageError(
            f"the worker {worker} has {has}, and this machine has {__version__}.",
            "Install the same version on every worker, and start them again.",
        )


def _check_file(worker: str, path: str, its_bytes: int | None) -> None:
    """A file that is missing everywhere is that file's fault, as on one machine."""
    size = readable_bytes(path)
    if size != its_bytes:
        sees = "cannot read it" if its_bytes is None else f"has another file there, of {its_bytes} bytes, not {size}"
        raise UsageError(
            f"{path}: the worker {worker} {sees}.",
            "Mount the folder there, or run from a shared one: every worker must see the same files at the same "
            "paths as this machine.",
        )
