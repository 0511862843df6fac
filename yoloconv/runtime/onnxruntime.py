"""Run ONNX files under ONNX Runtime."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from yoloconv.errors import ModelError, first_line, missing_extra
from yoloconv.formats.quiet import native_stderr_silenced
from yoloconv.formats.summary import TensorInfo
from yoloconv.graph.description import DESCRIPTION_KEY, Description
from yoloconv.graph.ops import Array
from yoloconv.runtime.runner import EngineOptions

try:
    with native_stderr_silenced():
        import onnxruntime
except ImportError:
    raise missing_extra("onnxruntime", "onnx", "Running an ONNX model") from None

_GPU_PROVIDERS = ("CUDAExecutionProvider", "ROCMExecutionProvider")


def gpu_providers() -> list[str]:
    return [provider for provider in _GPU_PROVIDERS if provider in onnxruntime.get_available_providers()]


class OnnxRunner:
    engine = "ONNX Runtime"

    def __init__(self, source: Path | bytes, options: EngineOptions) -> None:
        self._source, self._options = source, options
        self._label = source if isinstance(source, Path) else "the converted model"
        self._session = self._open(source)
        stored = self._session.get_modelmeta().custom_metadata_map.get(DESCRIPTION_KEY)
        self.description = None if stored is None else Description.from_json(stored, self._label)
        first = self._session.get_inputs()[0]
        shape = tuple(size if isinstance(size, int) else None for size in first.shape)
        self.input = TensorInfo(first.name, "uint8" if first.type == "tensor(uint8)" else "float32", shape)

    def has(self, name: str) -> bool:
        return any(output.name == name for output in self._session.get_outputs())

    def prepare(self, callers: int) -> None:
        """A session takes concurrent calls as it is."""

    def run(self, images_nhwc: Array, names: Sequence[str]) -> dict[str, Array]:
        return self._run(self._session, images_nhwc, names)

    def trace(self, images_nhwc: Array, names: Collection[str] | None) -> dict[str, Array]:
        from yoloconv.formats.onnx.library import onnx

        model = onnx.load(self._source) if isinstance(self._source, Path) else onnx.load_from_string(self._source)
        made = [name for node in model.graph.node for name in node.output if not self.has(name)]
        wanted = [name for name in made if names is None or name in names]
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in wanted)
        arrays = self._run(self._open(model.SerializeToString()), images_nhwc, wanted) if wanted else {}
        return {name: array.transpose(0, 2, 3, 1) for name, array in arrays.items() if array.ndim == 4}

    def _open(self, source: Path | bytes) -> Any:
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads, settings.log_severity_level = self._options.threads, 4
        # Spinning threads would starve the decoding of the next images.
        settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
        providers = [*([] if self._options.verifying else gpu_providers()), "CPUExecutionProvider"]
        try:
            return onnxruntime.InferenceSession(source, settings, providers=providers)
        except Exception as cause:  # its errors share no narrower base class
            raise ModelError(f"{self._label}: ONNX Runtime cannot load this model: {first_line(cause)}") from None

    def _run(self, session: Any, images_nhwc: Array, names: Sequence[str]) -> dict[str, Array]:
        pixels = np.asarray(images_nhwc.round() if self.input.dtype == "uint8" else images_nhwc, self.input.dtype)
        try:
            return dict(zip(names, session.run(list(names), {self.input.name: pixels}), strict=True))
        except Exception as cause:
            raise ModelError(f"{self._label}: ONNX Runtime cannot run this model: {first_line(cause)}") from None
