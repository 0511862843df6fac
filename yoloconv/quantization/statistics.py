"""Watch a float graph's tensors on the calibration images."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import IO, TYPE_CHECKING, NamedTuple

import numpy as np

from yoloconv.contract.description import Description
from yoloconv.engines.runner import EngineOptions
from yoloconv.engines.table import open_runner
from yoloconv.errors import ModelError
from yoloconv.formats.file import ModelFile
from yoloconv.formats.table import FORMATS
from yoloconv.graph import ops
from yoloconv.graph.ops import Graph
from yoloconv.parallel import in_order, usable_cores
from yoloconv.quantization.kernels import Targets, samples_wanted
from yoloconv.tensors import Array

if TYPE_CHECKING:  # `inspect` needs this module, and no decoder of images
    from yoloconv.images.image_set import ImageSet

OnShare = Callable[[float], None]  # with the share of a pass that is done

_POWER = 12  # of the mean over the images' extremes: near the largest, but not set by one odd image
_BINS = 2048
_MOST_AHEAD = 2  # images in work, each of which holds all its tensors
_HISTOGRAM_VALUES = 3_200_000
_USUAL_IMAGES = 64  # more images than that share the same number of values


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


class _Sample(NamedTuple):
    """Of one tensor on one image. Its values wait in a file, as float16 multiples of `unit`."""

    places: Array  # in random order, so that the first few are a fair sample too
    offset: int
    unit: np.float32


class Observer:
    """Runs the Darknet layers of a graph once on each image, and keeps what the later steps need.

    The kernels are fitted on the first `fitted_images`. `spool` is an empty file for the samples.
    """

    def __init__(self, graph: Graph, images: "ImageSet", fitted_images: int, spool: IO[bytes], report: OnShare) -> None:
        end = max(index for index, node in enumerate(graph.nodes) if node.layer is not None) + 1
        self._nodes = {node.name: node for node in graph.nodes[:end] if not isinstance(node.op, ops.Constant)}
        self._leaky = {  # nearly half of the tensors, and they follow from their inputs
            name: (node.inputs[0], np.float32(node.op.slope))
            for name, node in self._nodes.items()
            if isinstance(node.op, ops.Leaky) and isinstance(self._nodes[node.inputs[0]].op, ops.Conv)
        }
        self._spool = spool
        self._fitted_images = fitted_images
        self._random = np.random.default_rng(0)
        self._values_per_image = _HISTOGRAM_VALUES // max(images.count, _USUAL_IMAGES)
        self._samples: dict[str, list[_Sample]] = defaultdict(list)
        extremes: dict[str, Array] = {}
        sums: dict[str, Array] = {}
        for tensors in self._tensors(Graph(graph.nodes[:end], (), for_trials(graph.description)), images, report):
            reaches = {name: self._take(name, tensors.pop(name)) for name in list(tensors)}
            reaches |= {name: reaches[conv] * [[slope], [1]] for name, (conv, slope) in self._leaky.items()}
            for name, reach in reaches.items():
                extremes[name] = np.maximum(extremes.get(name, 0), reach)
                sums[name] = sums.get(name, 0) + reach**_POWER
        self.channels = {
            name: Channels(-below, above, *(sums[name] / images.count) ** (1 / _POWER))
            for name, (below, above) in extremes.items()
        }

    def histogram(self, name: str, scales: Array) -> Histogram:
        """Of a tensor after division by its `scales`."""
        stats = self.channels[name]
        (stored, slope) = self._leaky.get(name, (name, None))
        low, high = float((stats.lowest / scales).min()), float((stats.highest / scales).max())
        span = max(high - low, 1e-12)
        counts = np.zeros(_BINS)
        gain = np.asarray(_BINS / span / scales, np.float32)
        for sample in self._samples[stored]:
            values = self._values(stored, sample, self._for_histogram(stored))
            values = values if slope is None else np.maximum(values, slope * values)
            bins = (values * gain - low * _BINS / span).clip(0, _BINS - 1).astype(np.intp)
            counts += np.bincount(bins.ravel(), minlength=_BINS)
        return Histogram(low + (np.arange(_BINS) + 0.5) * span / _BINS, counts / counts.sum())

    def targets(self, name: str, scales: Array) -> Targets:
        """A convolution's results after division by its `scales`."""
        samples = self._samples[name][: self._fitted_images]
        count = self._for_fitting(name)
        height, width, _ = self._nodes[name].shape
        places = np.concatenate([n * height * width + sample.places[:count] for n, sample in enumerate(samples)])
        values = np.concatenate([self._values(name, sample, count) for sample in samples])
        values /= scales.astype(np.float32)
        return Targets(np.unravel_index(places, (len(samples), height, width)), values)

    def _for_histogram(self, name: str) -> int:
        return max(self._values_per_image // self._nodes[name].shape[-1], 1)

    def _for_fitting(self, name: str) -> int:
        op = self._nodes[name].op
        return math.ceil(samples_wanted(op) / self._fitted_images) if isinstance(op, ops.Conv) else 0

    def _take(self, name: str, tensor: Array) -> Array:
        """Keep a sample, and return how far each channel reaches below and above zero."""
        values = tensor.reshape(-1, tensor.shape[-1])
        lines = values.reshape(tensor.shape[1] if tensor.ndim > 2 else 1, -1)  # long lines are much quicker to compare
        lowest = lines.min(axis=0).reshape(-1, values.shape[1]).min(axis=0)
        highest = lines.max(axis=0).reshape(-1, values.shape[1]).max(axis=0)
        reach = np.maximum([-lowest, highest], 0, dtype=np.float64)
        if not np.isfinite(reach).all():
            raise ModelError(
                f"{name} holds NaN or infinity on a calibration image, so the training has probably diverged.",
                "Use an earlier checkpoint.",
            )
        is_fitted = len(self._samples[name]) < self._fitted_images
        count = self._for_histogram(name)
        if is_fitted:
            count = max(count, self._for_fitting(name))
        count = min(count, len(values))
        places = self._random.choice(len(values), count, replace=False)
        unit = np.float32(max(reach.max(), 1e-30) / 2**15)
        self._samples[name].append(_Sample(places, self._spool.tell(), unit))
        self._spool.write((values[places] / unit).astype(np.float16).data)
        return np.asarray(reach)

    def _values(self, name: str, sample: _Sample, most: int) -> Array:
        count = min(most, len(sample.places))
        channels = self._nodes[name].shape[-1]
        self._spool.seek(sample.offset)
        halves = np.frombuffer(self._spool.read(2 * count * channels), np.float16)
        return halves.astype(np.float32).reshape(count, channels) * sample.unit

    def _tensors(self, layers: Graph, images: "ImageSet", report: OnShare) -> Iterator[dict[str, Array]]:
        first, *names = (name for name in self._nodes if name not in self._leaky)
        file = ModelFile.of(replace(layers, outputs=tuple(names)), FORMATS["tflite"])
        runner = open_runner(file, EngineOptions(usable_cores()))
        workers = min(usable_cores(), _MOST_AHEAD)
        runner.prepare(workers)
        has_lowest = any(isinstance(node.op, ops.Pad) and node.op.value == ops.LOWEST for node in layers.nodes)

        def tensors_of(image: Array) -> dict[str, Array]:
            batch = image[None].astype(np.float32)
            tensors = {first: batch, **runner.run(batch, names)}
            if has_lowest:  # a pool's border, which is no part of any range
                tensors = {name: np.where(values == ops.LOWEST, 0, values) for name, values in tensors.items()}
            return tensors

        inputs = images.inputs(layers.description.input_shape, layers.description.resize)
        for number, tensors in enumerate(in_order(tensors_of, inputs, workers, workers)):
            report(number / images.count)
            yield tensors
