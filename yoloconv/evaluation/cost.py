"""What a model costs on a small device: the time of its network alone, and its RAM."""

import statistics
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from yoloconv.engines.table import ENGINES
from yoloconv.models.model import Model, ModelSpec
from yoloconv.quantization.outline import ram_with_raw_heads
from yoloconv.reference.synthetic import builtin_image

_LEAST_RUNS = 3
_ENOUGH_SECONDS = 0.1
_WITH_THREAD_COUNTS = ("litert", "onnxruntime", "openvino")


def network_ms(model: Model) -> float:
    """Processor time, so that it stands for one thread also in an engine whose threads cannot be set."""
    if model.spec.engine in _WITH_THREAD_COUNTS:
        model = replace(model.spec, larger=None).open(threads=1)
    image = builtin_image(model.description.input_shape).astype(np.float32)
    fit = model.spec.fit
    batch = fit.convention.apply(model.batch_of([image])) if fit else model.batch_of([image])
    names = fit.table.names if fit else list(map(model.description.node, model.description.output_kind.essential))
    model.runner.run(batch, names)  # the first run sets things up
    seconds: list[float] = []
    while len(seconds) < _LEAST_RUNS or sum(seconds) < _ENOUGH_SECONDS:
        started = time.process_time()
        model.runner.run(batch, names)
        seconds.append(time.process_time() - started)
    # On Windows that clock moves in steps of 16 ms, so only a mean tells a short time.
    return 1000 * (statistics.median(seconds) or statistics.fmean(seconds)) / len(batch)


def peak_ram_bytes(spec: ModelSpec) -> int | None:
    """In TFLite Micro: of a .tflite as it is, and of weights in float32 with raw heads."""
    if spec.network and ENGINES["litert"].installed:
        return ram_with_raw_heads(spec.network, "float32").size_bytes
    if spec.file.format.name == "tflite" and isinstance(spec.file.content, Path):
        return spec.file.format.summarize(spec.file.content, False).details.get("peak_ram_bytes")
    return None
