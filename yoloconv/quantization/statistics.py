"""Watch a float graph's tensors on the calibration images."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from yoloconv.contract.description import Description
from yoloconv.contract.tensors import Array
from yoloconv.engines.runner import EngineOptions, usable_cores
from yoloconv.engines.table import open_runner
from yoloconv.errors import ModelError
from yoloconv.formats.file import ModelFile
from yoloconv.formats.table import FORMATS
from yoloconv.graph import ops
from yoloconv.graph.ops import Graph

Report = Callable[[float], None]  # with the share of a pass that is done

_POWER = 12  # of the mean over the images' extremes: near the largest, but not set by one odd image
_BINS = 2048
_SAMPLES_PER_IMAGE = 50_000


@dataclass(frozen=True)
class Images:
    count: int
    load: Callable[[], Iterable[Array]]  # called once for each pass, so that no pass holds them all


@dataclass(frozen=True)
class Channels:
    """For each channel of a tensor: its extremes, and how far it usually reaches below and above zero."""

    lowest: Array
    highest: Array
    usual_below: Array
    usual_above: Array


@dataclass(frozen=True)
class Histogram:
    centres: Array
    shares: Array  # they sum to 1


def for_trials(description: Description) -> Description:
    """Of a part of a graph that is run on its own."""
    return replace(description, batch=1, precision="float32", suppression=None)


class Observer:
    """Runs the Darknet layers of a graph, and none of its decoding."""

    def __init__(self, graph: Graph, images: Images) -> None:
        end = max(index for index, node in enumerate(graph.nodes) if node.layer is not None) + 1
        nodes = graph.nodes[:end]
        self._names = tuple(node.name for node in nodes[1:] if not isinstance(node.op, ops.Constant))
        part = Graph(nodes, self._names, for_trials(graph.description))
        self._runner = open_runner(ModelFile.of(part, FORMATS["tflite"]), EngineOptions(usable_cores()))
        self._input, self._images = nodes[0].name, images
        self._has_lowest = any(isinstance(node.op, ops.Pad) and node.op.value == ops.LOWEST for node in nodes)

    def channels(self, report: Report) -> dict[str, Channels]:
        extremes: dict[str, Array] = {}
        sums: dict[str, Array] = {}
        count = 0
        for tensors in self._tensors(report):
            count += 1
            for name, values in tensors.items():
                reach = np.maximum([-values.min(axis=0), values.max(axis=0)], 0, dtype=np.float64)
                if not np.isfinite(reach).all():
                    raise ModelError(f"{name} holds NaN or infinity on a calibration image. Are the weights diverged?")
                extremes[name] = np.maximum(extremes.get(name, 0), reach)
                sums[name] = sums.get(name, 0) + reach**_POWER
        return {
            name: Channels(-below, above, *(sums[name] / count) ** (1 / _POWER))
            for name, (below, above) in extremes.items()
        }

    def histograms(
        self, channels: dict[str, Channels], scales: dict[str, Array], report: Report
    ) -> dict[str, Histogram]:
        """Of each tensor after division by its `scales`."""
        spans = {}
        for name, stats in channels.items():
            low, high = float((stats.lowest / scales[name]).min()), float((stats.highest / scales[name]).max())
            spans[name] = low, max(high - low, 1e-12)
        counts = {name: np.zeros(_BINS) for name in channels}
        random = np.random.default_rng(0)
        for tensors in self._tensors(report):
            for name, values in tensors.items():
                wanted = max(_SAMPLES_PER_IMAGE // values.shape[1], 1)
                sample = values if len(values) <= wanted else values[random.integers(len(values), size=wanted)]
                low, span = spans[name]
                bins = ((sample / scales[name] - low) * (_BINS / span)).astype(np.intp).clip(0, _BINS - 1)
                counts[name] += np.bincount(bins.ravel(), minlength=_BINS)
        return {
            name: Histogram(low + (np.arange(_BINS) + 0.5) * span / _BINS, counts[name] / counts[name].sum())
            for name, (low, span) in spans.items()
        }

    def _tensors(self, report: Report) -> Iterator[dict[str, Array]]:
        """For each image, every tensor as [positions, channels]."""
        for number, image in enumerate(self._images.load()):
            report(number / self._images.count)
            batch = image[None].astype(np.float32)
            tensors = {self._input: batch, **self._runner.run(batch, self._names)}
            if self._has_lowest:  # a pool's border, which is no part of any range
                tensors = {name: np.where(values == ops.LOWEST, 0, values) for name, values in tensors.items()}
            yield {name: values.reshape(-1, values.shape[-1]) for name, values in tensors.items()}
