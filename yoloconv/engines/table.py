"""The engines, and the choice between them."""

import importlib.util
import math
import shutil
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from yoloconv.choices import EngineName, FormatName, Layout
from yoloconv.darknet import limits
from yoloconv.darknet.layers import Convolutional, Network
from yoloconv.engines.runner import EngineOptions, Runner
from yoloconv.engines.unbatched import UnbatchedRunner, lacks_batch_axis
from yoloconv.errors import ModelError, UsageError
from yoloconv.formats.file import ModelFile


@dataclass(frozen=True)
class Engine:
    module: str  # of this package, with `open_runner`
    formats: tuple[str, ...]  # the names of those that it runs
    converts_to: FormatName  # what Darknet files become for it, in memory
    packages: tuple[str, ...]  # that it needs for those
    layout: Layout = "nhwc"  # that it computes in
    uses_gpu: bool = False  # then its module has `sees_gpu`
    winograd: bool = False  # whether it gains, on a CPU, from having that method spelt out

    @property
    def installed(self) -> bool:
        return all(importlib.util.find_spec(package) for package in self.packages)

    def load(self) -> ModuleType:
        return importlib.import_module(f"yoloconv.engines.{self.module}")

    def sees_gpu(self) -> bool:
        has_driver = shutil.which("nvidia-smi") or shutil.which("rocm-smi")  # asking an engine costs seconds
        return bool(has_driver and self.uses_gpu and self.installed and self.load().sees_gpu())


ENGINES: dict[EngineName, Engine] = {  # the most wanted first
    "onnxruntime": Engine("onnxruntime", ("onnx",), "onnx", ("onnxruntime",), "nchw", uses_gpu=True, winograd=True),
    "litert": Engine("litert", ("tflite",), "tflite", ("ai_edge_litert",)),
    "openvino": Engine("openvino", ("onnx",), "onnx", ("openvino",), "nchw"),
    "tensorflow": Engine("tensorflow", ("pb", "pbtxt", "savedmodel"), "pb", ("tensorflow",), uses_gpu=True),
    "opencv": Engine("opencv", ("onnx",), "onnx", ("cv2",), "nchw"),
    "keras": Engine("keras", ("keras",), "keras", ("keras", "tensorflow")),
}


def engine_for_file(file: ModelFile, asked: EngineName | None, verifying: bool = False) -> EngineName:
    kind = file.description.output_kind if file.description else None
    able = [name for name, engine in ENGINES.items() if file.format.name in engine.formats]
    able = ["opencv"] if kind and kind.needs_opencv else able
    if not able:
        raise ModelError(f"a {file.format.title} cannot be run as it is.", "Freeze it with its weights first.")
    if asked and asked not in able:
        raise UsageError(f"{file.label} does not run in {asked}.", f"Use --engine {' or '.join(able)}, or drop it.")
    if kind and kind.made_for_opencv and (verifying or not ENGINES["onnxruntime"].installed):
        able = ["opencv"]
    return asked or able[0]


def engine_for_network(network: Network) -> EngineName:
    """One that sees a GPU. On a CPU, LiteRT is the quickest for grouped convolutions, and ONNX Runtime for the rest."""
    if on_gpu := next((name for name, engine in ENGINES.items() if engine.sees_gpu()), None):
        return on_gpu
    is_grouped = any(isinstance(layer, Convolutional) and layer.groups > 1 for layer in network.layers)
    wanted: tuple[EngineName, ...] = ("litert", "onnxruntime") if is_grouped else ("onnxruntime", "litert")
    return next((name for name in wanted if ENGINES[name].installed), "litert")


def open_runner(file: ModelFile, options: EngineOptions) -> Runner:
    if isinstance(file.content, Path) and not _is_unicode(file.content):  # the engines take no other name
        file = file.in_memory()
    runner: Runner = ENGINES[engine_for_file(file, options.engine, options.verifying)].load().open_runner(file, options)
    if lacks_batch_axis(runner.input):
        runner = UnbatchedRunner(runner)
    shape = [size or 1 for size in runner.input.shape or ()]
    if shape and (shape[0] > limits.BATCH or math.prod(shape) > limits.TENSOR_VALUES):
        raise ModelError(f"{file.label}: its input of {shape} is too large to run.", "Export it with a batch of 1.")
    return runner


def _is_unicode(path: Path) -> bool:
    return not any("\ud800" <= letter <= "\udfff" for letter in str(path))
