"""Run ONNX files in OpenCV's DNN module, for the files that were made for it."""

import threading
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from yoloconv.engines.runner import EngineOptions, Runner
from yoloconv.errors import ModelError, UsageError
from yoloconv.formats.file import ModelFile
from yoloconv.libraries import install_command
from yoloconv.tensors import Array, TensorInfo


def open_runner(file: ModelFile, options: EngineOptions) -> Runner:
    return OpenCvRunner(file, options)


def check_version(free_size: bool) -> None:
    if free_size and cv2.__version__ < "5":
        raise UsageError(
            f"OpenCV {cv2.__version__} cannot load a model of free size.",
            f"Give --size as numbers, or install OpenCV 5:\n  {install_command('opencv-python-headless>=5')}",
        )


class OpenCvRunner:
    """A network serves one caller at a time, on all of OpenCV's threads."""

    engine = "OpenCV"
    size_input: str | None = None

    def __init__(self, file: ModelFile, options: EngineOptions) -> None:
        description = file.description
        if description is None:
            raise ModelError(f"{file.label}: OpenCV runs only yoloconv's own exports.", "Use another engine.")
        check_version(description.size_step is not None)
        self._file = file
        self._exact = options.verifying
        self._lock = threading.Lock()
        self.outputs = tuple(map(description.node, description.output_roles))
        self._net = self._open(file.content)
        self._tracer: tuple[object, Any, list[str]] | None = None
        dims = [
            None if description.size_step and size != description.channels else size
            for size in description.input_encoding.dims
        ]
        self.input = TensorInfo(file.input_name, "float32", (description.batch, *dims))

    def has(self, name: str) -> bool:
        return name in self.outputs

    def prepare(self, callers: int) -> None:
        pass

    def run(self, batch: Array, names: Sequence[str]) -> dict[str, Array]:
        return self._run(self._net, batch, names)

    def trace(self, batch: Array, names: Collection[str] | None) -> dict[str, Array]:
        from yoloconv.formats.onnx import tracing

        key = None if names is None else frozenset(names)
        if self._tracer is None or self._tracer[0] != key:
            model, wanted = tracing.with_outputs(self._file.content, names, shaped=True)
            self._tracer = key, self._open(model) if wanted else None, wanted
        _, net, wanted = self._tracer
        return tracing.channels_last(self._run(net, batch, wanted), names) if wanted else {}

    def _open(self, content: Path | bytes) -> Any:
        try:
            net = cv2.dnn.readNetFromONNX(
                np.fromfile(content, np.uint8) if isinstance(content, Path) else np.frombuffer(content, np.uint8)
            )
            net.enableWinograd(not self._exact)
        except cv2.error as cause:
            raise self._error("load", cause) from None
        return net

    def _run(self, net: Any, batch: Array, names: Sequence[str]) -> dict[str, Array]:
        try:
            with self._lock:
                net.setInput(np.asarray(batch, np.float32))
                return {name: np.array(array) for name, array in zip(names, net.forward(list(names)), strict=True)}
        except cv2.error as cause:
            raise self._error("run", cause) from None

    def _error(self, verb: str, cause: cv2.error) -> ModelError:
        gist = " ".join(str(cause.err).split())[:200]
        return ModelError(
            f"{self._file.label}: OpenCV {cv2.__version__} cannot {verb} this model ({gist}).",
            "Update that library, try another --engine, or export the model again.",
        )
