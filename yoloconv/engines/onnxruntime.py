"""Run ONNX files under ONNX Runtime."""

import os
import threading
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from yoloconv.contract.tensors import Array
from yoloconv.engines.runner import EngineOptions, Runner, size_for, stored_as, takes_size
from yoloconv.errors import ModelError, first_line, missing_package, warn
from yoloconv.formats.file import ModelFile
from yoloconv.formats.onnx import reader
from yoloconv.formats.onnx.emitter import Emitter
from yoloconv.formats.onnx.messages import DTYPES, ModelProto

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or it reports its use to Microsoft
try:
    import onnxruntime
except ImportError as cause:
    raise missing_package("onnxruntime", "Running an ONNX model", cause, "onnx") from None

_GPU_PROVIDERS = ("CUDAExecutionProvider", "MIGraphXExecutionProvider")


def open_runner(file: ModelFile, options: EngineOptions) -> Runner:
    return OnnxRunner(file, options)


def sees_gpu() -> bool:
    """A provider is listed if it was compiled in. Only a session shows whether its driver and a device are there."""
    if not _gpu_providers():
        return False
    model = ModelProto(ir_version=7, opset_import=[{"version": 13}], graph={"name": "trial"})
    emit = Emitter(model.graph)
    model.graph.output.add(name=emit.to_float(emit.constant("zero", 0))).type.tensor_type.elem_type = DTYPES["float32"]
    try:
        session = _session(model.SerializeToString(), EngineOptions(1))
    except Exception:  # its errors share no narrower base class
        return False
    return _on_gpu(session)


def _on_gpu(session: Any) -> bool:
    return any(provider in _GPU_PROVIDERS for provider in session.get_providers())


def _session(content: Path | bytes, options: EngineOptions) -> Any:
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = options.threads
    settings.log_severity_level = 4
    # Spinning threads would starve the decoding of the next images.
    settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
    providers = [*([] if options.verifying else _gpu_providers()), "CPUExecutionProvider"]
    disabled = ["Pad_Fusion"]  # before 1.32, it drops a border of zeros in front of a MaxPool
    return onnxruntime.InferenceSession(content, settings, providers=providers, disabled_optimizers=disabled)


def _gpu_providers() -> list[str]:
    return [provider for provider in _GPU_PROVIDERS if provider in onnxruntime.get_available_providers()]


class OnnxRunner:
    engine = "ONNX Runtime"

    def __init__(self, file: ModelFile, options: EngineOptions) -> None:
        self._content = file.content
        self._label = file.label
        self._options = options
        self._tracer: tuple[object, Any, list[str]] | None = None
        self._lock = threading.Lock()
        self._threads = 0
        self._session: Any = None
        inputs, self.outputs = reader.ports(file.content, file.label)
        self._size = next(filter(takes_size, inputs), None)
        self.input = next((port for port in inputs if port is not self._size), inputs[0])
        self.size_input = self._size.name if self._size else None
        # A session's threads are fixed, so on a CPU it waits until the number of callers is known.
        if options.verifying:
            self.prepare(1)
        elif _gpu_providers() and not _on_gpu(self._prepared(1)):
            warn(f"Check the GPU's driver. ONNX Runtime could not start {_gpu_providers()[0]}, so it runs on the CPU.")

    def has(self, name: str) -> bool:
        return name in self.outputs

    def prepare(self, callers: int) -> None:
        """A session takes concurrent calls. Each caller works too, so it needs only the cores that are left."""
        with self._lock:
            self._prepared(callers)

    def _prepared(self, callers: int) -> Any:
        threads = max(self._options.threads - callers + 1, 1)
        if threads != self._threads and not (self._session and _on_gpu(self._session)):
            self._session = None
            self._threads = 0  # first, since it holds a copy of the weights
            self._session = self._open(self._content, threads)
            self._threads = threads
        return self._session

    def run(self, batch: Array, names: Sequence[str]) -> dict[str, Array]:
        with self._lock:
            session = self._session or self._prepared(1)
        return self._run(session, batch, names)

    def trace(self, batch: Array, names: Collection[str] | None) -> dict[str, Array]:
        from yoloconv.formats.onnx import tracing

        key = None if names is None else frozenset(names)
        if self._tracer is None or self._tracer[0] != key:
            model, wanted = tracing.with_outputs(self._content, names)
            self._tracer = key, self._open(model, self._options.threads) if wanted else None, wanted
        _, session, wanted = self._tracer
        return tracing.channels_last(self._run(session, batch, wanted), names) if wanted else {}

    def _open(self, content: Path | bytes, threads: int) -> Any:
        try:
            return _session(content, replace(self._options, threads=threads))
        except Exception as cause:
            raise ModelError(f"{self._label}: ONNX Runtime cannot load this model: {first_line(cause)}") from None

    def _run(self, session: Any, batch: Array, names: Sequence[str]) -> dict[str, Array]:
        try:
            feeds = {self.input.name: stored_as(batch, self.input.dtype)}
            feeds |= {self._size.name: size_for(self._size, batch)} if self._size else {}
            return dict(zip(names, session.run(list(names), feeds), strict=True))
        except Exception as cause:
            raise ModelError(f"{self._label}: ONNX Runtime cannot run this model: {first_line(cause)}") from None
