"""Run TFLite files under LiteRT."""

import warnings
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from yoloconv.choices import MOST_WORKERS
from yoloconv.engines.runner import EngineOptions, InterpreterPool, Runner, size_for, stored_as
from yoloconv.errors import ModelError, first_line
from yoloconv.formats.file import ModelFile
from yoloconv.formats.tflite.suppression import MOST_THREADS
from yoloconv.graph.ops import Encoding
from yoloconv.libraries import library_errors
from yoloconv.parallel import uninterrupted, usable_cores
from yoloconv.tensors import Array, TensorDetails, TensorInfo

with library_errors("Running a TFLite model"):
    from ai_edge_litert.interpreter import Interpreter


def open_runner(file: ModelFile, options: EngineOptions) -> Runner:
    return LiteRtRunner(file, options)


class LiteRtRunner:
    engine = "LiteRT"

    def __init__(self, file: ModelFile, options: EngineOptions) -> None:
        # Given a path, LiteRT takes only ASCII on Windows, and maps the file, which then cannot be replaced.
        self._content = file.in_memory().content
        self._label = file.label
        self._threads = options.threads
        if file.description and file.description.suppression:
            self._threads = min(self._threads, MOST_THREADS)
        self._pool = InterpreterPool()
        self._tracer: Any = None
        unprepared = self._open(1, allocate=False)
        self._input, *others = sorted(unprepared.get_input_details(), key=lambda port: len(port["shape"]) != 4)
        self._size = next((port for port in others if port["shape"].prod() == 2), None)
        self.size_input = self._size and self._size["name"]
        self._outputs = {details["name"]: details for details in unprepared.get_output_details()}
        self.outputs = tuple(self._outputs)
        shape = tuple(None if size < 0 else size for size in self._input["shape_signature"].tolist())
        details: TensorDetails = {}
        if encoding := _encoding(self._input):
            details["quantization"] = {"scale": encoding.scale, "zero_point": encoding.zero_point}
        self.input = TensorInfo(self._input["name"], np.dtype(self._input["dtype"]).name, shape, details)

    def has(self, name: str) -> bool:
        return name in self._outputs

    def prepare(self, callers: int) -> None:
        self._pool.resize(callers, self._interpreters)

    def run(self, batch: Array, names: Sequence[str]) -> dict[str, Array]:
        with self._pool.borrowed(self._interpreters) as interpreter:
            return self._invoke(interpreter, batch, [self._outputs[name] for name in names])

    def trace(self, batch: Array, names: Collection[str] | None) -> dict[str, Array]:
        if self._tracer is None:
            with warnings.catch_warnings(action="ignore"):  # that keeping tensors is meant for debugging
                self._tracer = self._open(self._threads, experimental_preserve_all_tensors=True)
        tensors = self._tracer.get_tensor_details()
        wanted = [t for t in tensors if (len(t["shape"]) == 4 if names is None else t["name"] in names)]
        return self._invoke(self._tracer, batch, wanted)

    def _interpreters(self, callers: int) -> list[Any]:
        return [self._open(max(self._threads // callers, 1)) for _ in range(callers)]

    def _open(self, threads: int, allocate: bool = True, **options: Any) -> Any:
        try:
            interpreter = Interpreter(model_content=self._content, num_threads=threads, **options)
            if allocate and None not in (self.input.shape or ())[1:]:
                interpreter.allocate_tensors()
        except (ValueError, RuntimeError) as cause:
            raise ModelError(
                f"{self._label}: LiteRT cannot load this model: {first_line(cause)}",
                "Update that library, try another --engine, or export the model again.",
            ) from None
        return interpreter

    def _invoke(self, interpreter: Any, batch: Array, wanted: Sequence[dict[str, Any]]) -> dict[str, Array]:
        encoding = _encoding(self._input)
        pixels = encoding.encode(batch) if encoding else stored_as(batch, self.input.dtype)
        try:
            if None in (self.input.shape or ()):  # only in another tool's file
                interpreter.resize_tensor_input(self._input["index"], pixels.shape)
                interpreter.allocate_tensors()
            interpreter.set_tensor(self._input["index"], pixels)
            if size := self._size:
                port = TensorInfo(size["name"], np.dtype(size["dtype"]).name, tuple(size["shape"]))
                interpreter.set_tensor(size["index"], size_for(port, batch))
            interpreter.invoke()
            arrays = [interpreter.get_tensor(details["index"]) for details in wanted]
        except (ValueError, RuntimeError) as cause:
            raise ModelError(
                f"{self._label}: LiteRT cannot run this model: {first_line(cause)}",
                "Update that library, try another --engine, or export the model again.",
            ) from None
        decoded = {}
        for details, array in zip(wanted, arrays, strict=True):
            encoding = _encoding(details)
            decoded[details["name"]] = encoding.decode(array) if encoding else array
        return decoded


def run_each(model: bytes, inputs: Sequence[Array]) -> Array:
    """A one-output model's result for each row of the inputs, with no encoding or decoding."""
    count = len(inputs[0])
    workers = min(usable_cores(), MOST_WORKERS, len(inputs[0]))
    interpreters = [Interpreter(model_content=model, num_threads=1) for _ in range(workers)]
    output = interpreters[0].get_output_details()[0]
    results = np.empty((count, *output["shape"][1:]), output["dtype"])

    def work(first: int, interpreter: Any) -> None:
        interpreter.allocate_tensors()
        indices = [details["index"] for details in interpreter.get_input_details()]
        for row in range(first, count, workers):
            for index, values in zip(indices, inputs, strict=True):
                interpreter.set_tensor(index, values[row : row + 1])
            interpreter.invoke()
            results[row] = interpreter.tensor(output["index"])()[0]

    with uninterrupted(), ThreadPoolExecutor(workers) as pool:
        list(pool.map(work, range(workers), interpreters))
    return results


def _encoding(details: dict[str, Any]) -> Encoding | None:
    scale, zero_point = details["quantization"]
    if not scale or details["dtype"] not in (np.int8, np.uint8):
        return None
    return Encoding("int8" if details["dtype"] == np.int8 else "uint8", scale, zero_point)
