"""A real Dask cluster on loopback, made of processes as a user starts them."""

import os
import subprocess
import sys
from contextlib import contextmanager

from distributed import Client


class Cluster:
    def __init__(self, folder):
        self.folder, self.file, self.processes = folder, folder / "scheduler.json", []
        self.scheduler = self._start("scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0")
        self.client = Client(scheduler_file=str(self.file), set_as_default=False, timeout=60)
        self.address = self.client.scheduler.address

    def add_workers(self, count=1, *options, **environment):
        wanted = len(self.client.nthreads()) + count
        common = "--nthreads", "1", "--no-nanny", "--memory-limit", "0", "--dashboard-address", "127.0.0.1:0"
        workers = [self._start("worker", *common, *options, **environment) for _ in range(count)]
        self.client.wait_for_workers(wanted, timeout=60)
        return workers

    def _start(self, role, *options, **environment):
        command = [sys.executable, "-m", "dask", role, "--host", "127.0.0.1", "--no-dashboard", *options]
        process = subprocess.Popen(
            [*command, "--scheduler-file", self.file],
            cwd=self.folder,
            env=os.environ | environment,
            stderr=subprocess.DEVNULL,
        )
        self.processes.append(process)
        return process


@contextmanager
def running_cluster(folder):
    cluster = Cluster(folder)
    try:
        yield cluster
    finally:
        cluster.client.close()
        for process in cluster.processes:
            process.kill()
            process.wait()
