"""Find out which engine runs a Darknet model fastest on this machine, and remember it."""

import hashlib
import importlib.util
import json
import platform
import re
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from yoloconv.choices import SCORE_TOLERANCE, EngineName
from yoloconv.contract.readings import ClassScores, Rows
from yoloconv.contract.tensors import Array
from yoloconv.darknet.layers import Convolutional, Network
from yoloconv.darknet.zoo import cache_folder
from yoloconv.detection.model import Model
from yoloconv.engines.table import ENGINES
from yoloconv.errors import YoloconvError, warn
from yoloconv.files import staged

_REPAYMENT = 8  # how many times longer than the trial a job must be
_LEAST_ROUNDS, _LEAST_SECONDS = 2, 0.15
_MARGIN = 1.03  # a smaller lead is noise
# Rough costs on one core, only to weigh a job against a trial.
_OPERATIONS_A_SECOND, _PARAMETERS_A_SECOND, _IMAGE_SECONDS, _IMPORT_SECONDS = 100e9, 40e6, 0.004, 0.3


@dataclass(frozen=True)
class Trial:
    network: Network
    cfg_sha256: str
    threads: int

    @cached_property
    def entrants(self) -> list[EngineName]:
        return [name for name, engine in ENGINES.items() if engine.in_trials and engine.installed]

    def favourite(self) -> EngineName:
        """The winner of an earlier trial, or else the engine that usually wins on such a network."""
        is_depthwise = any(isinstance(layer, Convolutional) and layer.groups > 1 for layer in self.network.layers)
        usual = "litert" if is_depthwise and "litert" in self.entrants else (self.entrants or ["litert"])[0]
        return self._remembered() or usual

    def repays(self, images: int) -> bool:
        run = self.network.operations / _OPERATIONS_A_SECOND + _IMAGE_SECONDS
        each = max(_LEAST_ROUNDS * run, _LEAST_SECONDS) + run
        load = _IMPORT_SECONDS + self.network.parameters / _PARAMETERS_A_SECOND
        cost = len(self.entrants) * (each + load) - load
        return len(self.entrants) > 1 and images * run / self.threads > _REPAYMENT * cost and not self._remembered()

    def run(self, holder: EngineName, model: Model, open_on: Callable[[EngineName], Model], callers: int) -> EngineName:
        """An engine wins only if it gives the holder's results."""
        shape = model.description.input_shape
        image = np.random.default_rng(0).uniform(0, 255, (shape.height, shape.width, shape.channels)).astype(np.float32)
        seconds, wanted = {holder: _seconds(model, image, callers)}, _values(model, image)
        for name in (name for name in self.entrants if name != holder):
            try:
                rival = open_on(name)
                taken = _seconds(rival, image, callers)
                if np.allclose(_values(rival, image), wanted, 0, SCORE_TOLERANCE, equal_nan=True):
                    seconds[name] = taken
                else:
                    warn(f"{name} and {holder} give different results for this model, so {holder} is kept.")
                del rival
            except YoloconvError as error:
                warn(f"{name} is left out of the choice of engine: {error}")
        winner = min(seconds, key=lambda name: seconds[name] * (1 if name == holder else _MARGIN))
        with suppress(OSError, YoloconvError), staged(self._file) as scratch:  # a cache may be read-only
            scratch.write_text(json.dumps({"engine": winner, "seconds": seconds}), encoding="ascii")
        return winner

    def _remembered(self) -> EngineName | None:
        with suppress(OSError, ValueError, KeyError, TypeError):
            return self.entrants[self.entrants.index(json.loads(self._file.read_bytes())["engine"])]
        return None

    @cached_property
    def _file(self) -> Path:
        """Named for all that decides the speed. The weights do not, so checkpoints share a trial."""
        specs = (importlib.util.find_spec(ENGINES[name].packages[0]) for name in self.entrants)
        installs = [(spec.name, Path(spec.origin).stat().st_mtime) for spec in specs if spec and spec.origin]
        key = self.cfg_sha256, self.network.input_shape, self.threads, _processor(), installs
        return cache_folder() / "engines" / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}.json"


def _processor() -> object:
    """Machines that share a home folder may differ."""
    try:
        with Path("/proc/cpuinfo").open("rb") as file:
            return re.findall(rb"(?m)^(?:model name|flags|CPU part|Features)\s*:.*", file.read(8192))[:2]
    except OSError:
        return platform.machine(), platform.node()


def _seconds(model: Model, image: Array, callers: int) -> float:
    """For an image, with as many at once as the job will have. The best round counts: the first is always slow."""
    model.runner.prepare(callers)
    rounds: list[float] = []
    with ThreadPoolExecutor(callers) as pool:
        while len(rounds) <= _LEAST_ROUNDS or sum(rounds[1:]) < _LEAST_SECONDS:
            started = time.perf_counter()
            list(pool.map(lambda _: list(model.outputs([image])), range(callers)))
            rounds.append(time.perf_counter() - started)
    return min(rounds) / callers


def _values(model: Model, image: Array) -> Array:
    reading = next(model.read([image]))[0]
    assert isinstance(reading, Rows | ClassScores)
    return reading.values[:, 4:] if isinstance(reading, Rows) else reading.values
