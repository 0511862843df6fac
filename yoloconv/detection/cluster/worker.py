"""What a worker of the cluster does."""

import os
import pickle
import threading
import time
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from yoloconv.detection.pipeline import Pipeline
from yoloconv.detection.threads import Finish, process, reader_for
from yoloconv.errors import Warnings, YoloconvError, recording_warnings
from yoloconv.images.items import Item, Source
from yoloconv.options.runs import Sampling

_opening = threading.Lock()


@dataclass(frozen=True)
class TaskInput:
    sources: list[Source]  # with absolute paths, since a worker has a working folder of its own
    sampling: Sampling
    batch: int | None
    finish: Finish | None


@dataclass(frozen=True)
class TaskResult:
    items: list[Item]
    file_bytes: list[int | None]  # of each source, as the worker sees it
    warnings: Warnings
    seconds: float


def readable_bytes(path: str) -> int | None:
    try:
        return os.path.getsize(path) if os.access(path, os.R_OK) else None  # noqa: PTH202 (it runs for every file)
    except (OSError, ValueError):
        return None


def work(plugin: Any, threads: int, pickled_order: bytes) -> bytes:
    """A pickled `TaskResult`, or the error that stands in the way of the whole run."""
    try:
        return pickle.dumps(_deliver(plugin, threads, pickle.loads(pickled_order)))
    except YoloconvError as error:
        return pickle.dumps(error)


def _deliver(plugin: Any, threads: int, order: TaskInput) -> TaskResult:
    with recording_warnings(silently=True) as warnings:
        with _opening:
            if plugin.pipeline is None:
                spec, asked_threads, settings, max_pixels = pickle.loads(plugin.packed)
                pipeline = Pipeline(spec.open(asked_threads or threads), settings, max_pixels)
                pipeline.ready(threads, order.batch)
                plugin.pipeline = pipeline
                plugin.packed = b""
        pipeline = plugin.pipeline
        done = list[Item]()
        started = time.perf_counter()
        items = filter(None, reader_for(pipeline, order.sampling).items(order.sources))
        while group := list(islice(items, pipeline.model.fixed_batch or order.batch or 1)):
            for item in process(pipeline, group, None if group[0].frame is not None else order.finish):
                done.append(replace(item, pixels=None))  # frames are too large to send; they are drawn at home
    sizes = [readable_bytes(source.path) for source in order.sources]
    return TaskResult(done, sizes, warnings, time.perf_counter() - started)
