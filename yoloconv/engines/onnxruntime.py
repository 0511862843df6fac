"""Run ONNX files under ONNX Runtime."""

import os
import threading
import weakref
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from yoloconv.engines.runner import EngineOptions, Runner, size_for, stored_as, takes_size
from yoloconv.engines.unbatched import lacks_batch_axis
from yoloconv.errors import ModelError, first_line, warn
from yoloconv.formats.file import ModelFile
from yoloconv.formats.onnx import reader
from yoloconv.formats.onnx.emitter import Emitter
from yoloconv.formats.onnx.messages import DTYPES, ModelProto
from yoloconv.libraries import library_errors
from yoloconv.tensors import Array

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or it reports its use to Microsoft
with library_errors("Running an ONNX model"):
    import onnxruntime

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


@dataclass
class _Loaded:
    """Windows deletes no file that a session has mapped, so a scratch file must outlast the session."""

    scratch: object
    session: Any = None

    def close(self) -> None:
        self.session = None
        self.scratch = None


class OnnxRunner:
    engine = "ONNX Runtime"

    def __init__(self, file: ModelFile, options: EngineOptions) -> None:
        self._content = file.content
        self._label = file.label
        self._options = options
        self._tracer: tuple[object, Any, list[str]] | None = None
        self._lock = threading.Lock()
        self._threads = 0
        self._loaded = _Loaded(file.scratch)
        if file.scratch:
            weakref.finalize(self, self._loaded.close)  # at exit, it comes before that of the older scratch file
        inputs, self.outputs = reader.ports(file.content, file.label)
        if lacks_batch_axis(inputs[0]):
            from yoloconv.formats.onnx import tracing

            self._content = tracing.with_batch_axis(file.content, inputs[0].name)
            inputs, _ = reader.ports(self._content, file.label)
        self._size = next(filter(takes_size, inputs), None)
        self.input = next((port for port in inputs if port is not self._size), inputs[0])
        self.size_input = self._size.name if self._size else None
        # A session's threads are fixed, so on a CPU it waits until the number of callers is known.
        if options.verifying:
            self.prepare(1)
        elif _gpu_providers() and not _on_gpu(self._prepared(1)):
            warn(
                f"ONNX Runtime could not start {_gpu_providers()[0]}, so it runs on the CPU.", "Check the GPU's driver."
            )

    def has(self, name: str) -> bool:
        return name in self.outputs

    def prepare(self, callers: int) -> None:
        """A session takes concurrent calls. Each caller works too, so it needs only the cores that are left."""
        with self._lock:
            self._prepared(callers)

    def _prepared(self, callers: int) -> Any:
        threads = max(self._options.threads - callers + 1, 1)
        if threads != self._threads and not (self._loaded.session and _on_gpu(self._loaded.session)):
            self._loaded.session = None
            self._threads = 0  # first, since it holds a copy of the weights
            self._loaded.session = self._open(self._content, threads)
            self._threads = threads
        return self._loaded.session

    def run(self, batch: Array, names: Sequence[str]) -> dict[str, Array]:
        with self._lock:
            session = self._loaded.session or self._prepared(1)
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
            raise ModelError(
                f"{self._label}: ONNX Runtime cannot load this model: {first_line(cause)}",
                "Update that library, try another --engine, or export the model again.",
            ) from None

    def _run(self, session: Any, batch: Array, names: Sequence[str]) -> dict[str, Array]:
        try:
            feeds = {self.input.name: stored_as(batch, self.input.dtype)}
            feeds |= {self._size.name: size_for(self._size, batch)} if self._size else {}
            return dict(zip(names, session.run(list(names), feeds), strict=True))
        except Exception as cause:
            raise ModelError(
                f"{self._label}: ONNX Runtime cannot run this model: {first_line(cause)}",
                "Update that library, try another --engine, or export the model again.",
            ) from None
