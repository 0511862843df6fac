"""Run ONNX files under OpenVINO, on the CPU."""

import sys
from collections.abc import Collection, Sequence
from typing import Any

from yoloconv.engines.runner import EngineOptions, InterpreterPool, Runner, stored_as
from yoloconv.errors import ModelError, UsageError
from yoloconv.formats.file import ModelFile
from yoloconv.libraries import library_errors
from yoloconv.tensors import Array, TensorInfo

# It reports its import to Google Analytics through this package, and does without if that is missing.
_modules: dict[str, Any] = sys.modules
_hidden = _modules.setdefault("openvino_telemetry", None) is None
try:
    with library_errors("--engine openvino or --precision bf16"):
        import openvino
finally:
    if _hidden:
        del _modules["openvino_telemetry"]


def open_runner(file: ModelFile, options: EngineOptions) -> Runner:
    return OpenVinoRunner(file, options)


class OpenVinoRunner:
    engine = "OpenVINO"
    size_input: str | None = None

    def __init__(self, file: ModelFile, options: EngineOptions) -> None:
        self._label = file.label
        self._threads = options.threads
        self._core = openvino.Core()
        self._pool = InterpreterPool()
        self._precision = "bf16" if options.bf16 else "f32"
        if options.bf16:
            self.engine = "OpenVINO in bf16"
            if "BF16" not in self._core.get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
                raise UsageError(
                    "this processor has no bf16 instructions (AVX-512 BF16 or AMX).", "Drop --precision bf16."
                )
        try:
            self._model = self._core.read_model(file.content)
        except RuntimeError as cause:
            raise self._error("load", cause) from None
        first = self._model.inputs[0]
        shape = tuple(size.get_length() if size.is_static else None for size in first.partial_shape)
        self.input = TensorInfo(first.any_name, first.element_type.to_dtype().name, shape or None)
        self.outputs = tuple(output.any_name for output in self._model.outputs)

    def has(self, name: str) -> bool:
        return any(name in output.names for output in self._model.outputs)

    def prepare(self, callers: int) -> None:
        self._pool.resize(callers, self._requests)

    def run(self, batch: Array, names: Sequence[str]) -> dict[str, Array]:
        with self._pool.borrowed(self._requests) as request:
            try:
                request.start_async({0: stored_as(batch, self.input.dtype)})  # only this runs on a stream of its own
                request.wait()
                return {name: request.get_tensor(name).data.copy() for name in names}
            except RuntimeError as cause:
                raise self._error("run", cause) from None

    def trace(self, batch: Array, names: Collection[str] | None) -> dict[str, Array]:
        """Compiling fuses the inner tensors away. Verification traces in ONNX Runtime."""
        return {}

    def _requests(self, callers: int) -> list[Any]:
        """They share the weights. Where the CPU has bfloat16 or float16, OpenVINO would choose it."""
        settings = {
            "INFERENCE_PRECISION_HINT": self._precision,
            "NUM_STREAMS": callers,
            "INFERENCE_NUM_THREADS": self._threads,
        }
        try:
            compiled = self._core.compile_model(self._model, "CPU", {k: str(v) for k, v in settings.items()})
        except RuntimeError as cause:
            raise self._error("load", cause) from None
        return [compiled.create_infer_request() for _ in range(callers)]

    def _error(self, verb: str, cause: Exception) -> ModelError:
        """Its first lines say only where in its source it was."""
        return ModelError(
            f"{self._label}: OpenVINO cannot {verb} this model: {str(cause).strip().splitlines()[-1][:300]}",
            "Update that library, try another --engine, or export the model again.",
        )
