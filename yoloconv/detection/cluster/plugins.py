"""The functions and plugins that Dask sends to its workers and scheduler.

It is defined inside functions, so that it is pickled by value. The scheduler then needs no yoloconv,
and a worker that has none, or another version, can still say so.
"""

from collections.abc import Callable
from typing import Any


def version_reporter() -> Callable[[], str | None]:
    def yoloconv_version() -> str | None:
        try:
            from yoloconv.version import __version__
        except ImportError:
            return None
        return __version__

    return yoloconv_version


def task() -> Callable[[str, str, bytes], tuple[str, str | None, bytes | None]]:
    own_version = version_reporter()

    def detect(plugin_name: str, version: str, order: bytes) -> tuple[str, str | None, bytes | None]:
        from distributed.worker import get_worker

        worker = get_worker()
        found = own_version()
        if found != version:
            return worker.address, found, None
        from yoloconv.detection.cluster.worker import work

        return worker.address, found, work(worker.plugins[plugin_name], worker.state.nthreads, order)

    return detect


def plugin(model: bytes) -> Any:
    """Dask gives it to each worker once, also to those that join later."""
    from distributed.diagnostics.plugin import WorkerPlugin

    class YoloconvModel(WorkerPlugin):  # type: ignore[misc]
        def __init__(self, packed: bytes) -> None:
            self.packed = packed
            self.pipeline = None

    return YoloconvModel(model)


def cleanup_plugin(client_id: str, plugin_name: str) -> Any:
    """On the scheduler, it takes the model off the workers when its run has gone without doing so."""
    from distributed.diagnostics.plugin import SchedulerPlugin

    class YoloconvJanitor(SchedulerPlugin):  # type: ignore[misc]
        def remove_client(self, scheduler: Any, client: str) -> None:
            if client == client_id:
                scheduler.remove_plugin(plugin_name)
                if plugin_name in scheduler.worker_plugins:
                    scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, plugin_name)

    return YoloconvJanitor()
