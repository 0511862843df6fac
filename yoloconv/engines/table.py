"""The engines, and the choice between them."""

import importlib.util
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from yoloconv.choices import EngineName, FormatName, Layout
from yoloconv.engines.runner import EngineOptions, Runner
from yoloconv.errors import ModelError, UsageError
from yoloconv.formats.file import ModelFile


class EngineModule(Protocol):
    def open_runner(self, file: ModelFile, options: EngineOptions) -> Runner: ...

    def sees_gpu(self) -> bool: ...


@dataclass(frozen=True)
class Engine:
    formats: tuple[str, ...]  # the names of those that it runs
    converts_to: FormatName  # what Darknet files become for it, in memory
    packages: tuple[str, ...]  # that it needs for those
    load: Callable[[], EngineModule]
    layout: Layout = "nhwc"  # that it computes in
    in_trials: bool = False  # whether it can be the quickest on a CPU
    winograd: bool = False  # whether it gains, on a CPU, from having that method spelt out

    @property
    def installed(self) -> bool:
        return all(importlib.util.find_spec(package) for package in self.packages)


def _litert() -> EngineModule:
    from yoloconv.engines import litert

    return litert


def _onnxruntime() -> EngineModule:
    from yoloconv.engines import onnxruntime

    return onnxruntime


def _openvino() -> EngineModule:
    from yoloconv.engines import openvino

    return openvino


def _keras() -> EngineModule:
    from yoloconv.engines import keras

    return keras


def _opencv() -> EngineModule:
    from yoloconv.engines import opencv

    return opencv


def _tensorflow() -> EngineModule:
    from yoloconv.engines import tensorflow

    return tensorflow


ENGINES: dict[EngineName, Engine] = {  # the most wanted first
    "onnxruntime": Engine(("onnx",), "onnx", ("onnxruntime",), _onnxruntime, "nchw", in_trials=True, winograd=True),
    "litert": Engine(("tflite",), "tflite", ("ai_edge_litert",), _litert, in_trials=True),
    "openvino": Engine(("onnx",), "onnx", ("openvino",), _openvino, "nchw", in_trials=True),
    "tensorflow": Engine(("pb", "pbtxt", "savedmodel"), "pb", ("tensorflow",), _tensorflow),
    "opencv": Engine(("onnx",), "onnx", ("cv2",), _opencv, "nchw"),
    "keras": Engine(("keras",), "keras", ("keras", "tensorflow"), _keras),
}


def choose_engine(file: ModelFile, options: EngineOptions) -> Engine:
    kind = file.description.output_kind if file.description else None
    able = [name for name, engine in ENGINES.items() if file.format.name in engine.formats]
    able = ["opencv"] if kind and kind.needs_opencv else able
    if not able:
        raise ModelError(f"a {file.format.title} cannot be run as it is. Freeze it with its weights first.")
    if options.engine and options.engine not in able:
        raise UsageError(
            f"{file.label}: does not run in {options.engine}. Use --engine {' or '.join(able)}, or drop it."
        )
    if kind and kind.made_for_opencv and (options.verifying or not ENGINES["onnxruntime"].installed):
        able = ["opencv"]
    return ENGINES[options.engine or able[0]]


def engine_with_gpu() -> EngineName | None:
    if shutil.which("nvidia-smi") or shutil.which("rocm-smi"):  # asking an engine costs seconds
        return next((name for name, engine in ENGINES.items() if engine.installed and engine.load().sees_gpu()), None)
    return None


def open_runner(file: ModelFile, options: EngineOptions) -> Runner:
    if isinstance(file.content, Path) and not _is_unicode(file.content):  # the engines take no other name
        file = file.in_memory()
    return choose_engine(file, options).load().open_runner(file, options)


def _is_unicode(path: Path) -> bool:
    return not any("\ud800" <= letter <= "\udfff" for letter in str(path))
