"""Run Keras models."""

from __future__ import annotations

import threading
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from typing import Any

from yoloconv.engines import runner
from yoloconv.engines.runner import EngineOptions, Runner, stored_as
from yoloconv.errors import ModelError, first_line
from yoloconv.formats.file import ModelFile
from yoloconv.formats.keras import reader
from yoloconv.formats.keras.library import keras
from yoloconv.formats.keras.writer import layer_name
from yoloconv.tensors import Array


def open_runner(file: ModelFile, options: EngineOptions) -> Runner:
    return KerasRunner(reader.load(file.content, file.label), file.label, options)


class KerasRunner:
    engine = "Keras"
    size_input: str | None = None

    def __init__(self, model: Any, label: str, options: EngineOptions) -> None:
        runner.note_start()
        self._model = model
        self._label = label
        self._verifying = options.verifying
        self._lock = threading.Lock()
        inputs, outputs = reader.ports(model)
        self.input = inputs[0]
        self.outputs = tuple(output.name for output in outputs)

    def has(self, name: str) -> bool:
        return name in self.outputs

    def prepare(self, callers: int) -> None:
        pass

    def run(self, batch: Array, names: Sequence[str]) -> dict[str, Array]:
        arrays = dict(zip(self.outputs, self._call(self._model, batch), strict=True))
        return {name: arrays[name] for name in names}

    def trace(self, batch: Array, names: Collection[str] | None) -> dict[str, Array]:
        made = {layer.name: layer.output for layer in self._model.layers if not isinstance(layer, keras.Model)}
        if names is None:
            wanted = {name: x for name, x in made.items() if len(getattr(x, "shape", ())) == 4}
        else:
            wanted = {name: made[layer_name(name)] for name in names if layer_name(name) in made}
        if not wanted:
            return {}
        return dict(
            zip(wanted, self._call(keras.Model(self._model.inputs[0], list(wanted.values())), batch), strict=True)
        )

    def _call(self, model: Any, batch: Array) -> list[Array]:
        runner.refuse_if_forked(self._label)
        pixels = stored_as(batch, self.input.dtype)
        try:
            with self._lock, keras.device("cpu:0") if self._verifying else nullcontext():
                outputs = model(pixels, training=False) if self._verifying else model.predict_on_batch(pixels)
                return [keras.ops.convert_to_numpy(output) for output in keras.tree.flatten(outputs)]
        except Exception as cause:  # each backend has errors of its own
            raise ModelError(
                f"{self._label}: Keras cannot run this model: {first_line(cause)}",
                "Update that library, try another --engine, or export the model again.",
            ) from None
