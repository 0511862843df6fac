"""The engines, and the choice between them."""

import importlib.util
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from yoloconv.choices import FormatName
from yoloconv.engines.runner import EngineOptions, Runner
from yoloconv.errors import ModelError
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

    @property
    def installed(self) -> bool:
        return all(importlib.util.find_spec(package) for package in self.packages)


def _litert() -> EngineModule:
    from yoloconv.engines import litert

    return litert


def _onnxruntime() -> EngineModule:
    from yoloconv.engines import onnxruntime

    return onnxruntime


def _keras() -> EngineModule:
    from yoloconv.engines import keras

    return keras


def _opencv() -> EngineModule:
    from yoloconv.engines import opencv

    return opencv


def _tensorflow() -> EngineModule:
    from yoloconv.engines import tensorflow

    return tensorflow


ENGINES = {  # the most wanted first
    "litert": Engine(("tflite",), "tflite", ("ai_edge_litert",), _litert),
    "onnxruntime": Engine(("onnx",), "onnx", ("onnxruntime", "onnx"), _onnxruntime),
    "tensorflow": Engine(("pb", "pbtxt", "savedmodel"), "pb", ("tensorflow",), _tensorflow),
    "opencv": Engine(("onnx",), "onnx", ("cv2", "onnx"), _opencv),
    "keras": Engine(("keras",), "keras", ("keras", "tensorflow"), _keras),
}


def choose_engine(file: ModelFile | None, *, verifying: bool = False) -> Engine:
    """For this file, or with None for Darknet files, which any engine can run."""
    format, kind = (file.format, file.description and file.description.output_kind) if file else (None, None)
    if kind and (kind.needs_opencv or (kind.made_for_opencv and (verifying or not ENGINES["onnxruntime"].installed))):
        return ENGINES["opencv"]
    able = [engine for engine in ENGINES.values() if format is None or format.name in engine.formats]
    if format and not able:
        raise ModelError(f"a {format.title} cannot be run as it is. Freeze it with its weights first.")
    if format is None and (shutil.which("nvidia-smi") or shutil.which("rocm-smi")):  # asking an engine costs seconds
        return next((engine for engine in able if engine.installed and engine.load().sees_gpu()), able[0])
    return able[0]


def open_runner(file: ModelFile, options: EngineOptions) -> Runner:
    if isinstance(file.content, Path) and not _is_unicode(file.content):  # the engines take no other name
        file = file.in_memory()
    return choose_engine(file, verifying=options.verifying).load().open_runner(file, options)


def _is_unicode(path: Path) -> bool:
    return not any("\ud800" <= letter <= "\udfff" for letter in str(path))
