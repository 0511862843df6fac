"""Run ONNX files under ONNX Runtime."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from yoloconv.contract.tensors import Array, TensorInfo
from yoloconv.engines.runner import EngineOptions, Runner
from yoloconv.errors import ModelError, first_line, missing_package, warn
from yoloconv.formats.file import ModelFile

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
    from yoloconv.formats.onnx.library import onnx

    text = '<ir_version: 7, opset_import: ["": 13]> trial (float[1] x) => (float[1] y) { y = Relu(x) }'
    try:
        session = _session(onnx.parser.parse_model(text).SerializeToString(), EngineOptions(1))
    except Exception:  # its errors share no narrower base class
        return False
    return _on_gpu(session)


def _on_gpu(session: Any) -> bool:
    return any(provider in _GPU_PROVIDERS for provider in session.get_providers())


def _session(content: Path | bytes, options: EngineOptions) -> Any:
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = options.threads, 4
    # Spinning threads would starve the decoding of the next images.
    settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
    providers = [*([] if options.verifying else _gpu_providers()), "CPUExecutionProvider"]
    return onnxruntime.InferenceSession(content, settings, providers=providers)


def _gpu_providers() -> list[str]:
    return [provider for provider in _GPU_PROVIDERS if provider in onnxruntime.get_available_providers()]


class OnnxRunner:
    engine = "ONNX Runtime"

    def __init__(self, file: ModelFile, options: EngineOptions) -> None:
        self._content, self._label, self._options = file.content, file.label, options
        self._session = self._open(file.content)
        if not options.verifying and _gpu_providers() and not _on_gpu(self._session):
            warn(f"ONNX Runtime could not start {_gpu_providers()[0]}, so it runs on the CPU. Check the GPU's driver.")
        first = self._session.get_inputs()[0]
        shape = tuple(size if isinstance(size, int) else None for size in first.shape)
        self.input = TensorInfo(first.name, "uint8" if first.type == "tensor(uint8)" else "float32", shape)

    def has(self, name: str) -> bool:
        return any(output.name == name for output in self._session.get_outputs())

    def prepare(self, callers: int) -> None:
        """A session takes concurrent calls as it is."""

    def run(self, batch: Array, names: Sequence[str]) -> dict[str, Array]:
        return self._run(self._session, batch, names)

    def trace(self, batch: Array, names: Collection[str] | None) -> dict[str, Array]:
        from yoloconv.formats.onnx.library import onnx

        model = onnx.load(self._content) if isinstance(self._content, Path) else onnx.load_from_string(self._content)
        made = [name for node in model.graph.node for name in node.output if not self.has(name)]
        wanted = [name for name in made if names is None or name in names]
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in wanted)
        arrays = self._run(self._open(model.SerializeToString()), batch, wanted) if wanted else {}
        return {name: array.transpose(0, 2, 3, 1) for name, array in arrays.items() if array.ndim == 4}

    def _open(self, content: Path | bytes) -> Any:
        try:
            return _session(content, self._options)
        except Exception as cause:
            raise ModelError(f"{self._label}: ONNX Runtime cannot load this model: {first_line(cause)}") from None

    def _run(self, session: Any, batch: Array, names: Sequence[str]) -> dict[str, Array]:
        pixels = np.asarray(batch.round() if self.input.dtype == "uint8" else batch, self.input.dtype)
        try:
            return dict(zip(names, session.run(list(names), {self.input.name: pixels}), strict=True))
        except Exception as cause:
            raise ModelError(f"{self._label}: ONNX Runtime cannot run this model: {first_line(cause)}") from None
