"""Convert Darknet models to TensorFlow, TFLite and ONNX, verify every box, and run them.

The names below are the public API; the modules are not. Each loads on first use, so that
importing yoloconv costs nothing. Editors and type checkers read `__init__.pyi`, which `make stub` writes.
"""

from importlib import import_module

from yoloconv.errors import (
    CfgError,
    DownloadError,
    ImageError,
    LabelError,
    ModelError,
    NamesError,
    OpenQuestionError,
    UnsupportedError,
    UsageError,
    VerificationError,
    WeightsError,
    YoloconvError,
    YoloconvWarning,
)
from yoloconv.libraries import library_errors
from yoloconv.version import __version__

_HOMES = {
    "boxes.detections": ("Detection", "Detections"),
    "bundled": ("DEMO_FOLDER",),
    "commands.compare.job": ("compare",),
    "commands.compare.result": ("Comparison",),
    "commands.convert.export": ("Export",),
    "commands.convert.job": ("convert",),
    "commands.convert.options": ("Suppression",),
    "commands.detect.job": ("DetectionRun", "detect"),
    "commands.eval.checkpoints": ("find_checkpoints",),
    "commands.eval.figures": ("Evaluation",),
    "commands.eval.job": ("evaluate",),
    "commands.eval.ranking": ("Ranking", "rank"),
    "commands.eval.report": ("Report",),
    "commands.example.job": ("Example", "example"),
    "commands.inspect.job": ("inspect",),
    "commands.optimize.job": ("Optimization", "optimize"),
    "commands.verify.job": ("verify",),
    "commands.verify.result": ("Verification",),
    "detection.detector": ("Detector",),
    "detection.drawing": ("draw",),
    "detection.stream": ("Result", "stream"),
    "formats.summary": ("Summary",),
    "images.image_set": ("some_pictures",),
    "importing.downloads": ("download",),
}


def __getattr__(name: str) -> object:
    for module, names in _HOMES.items():
        if name in names:
            with library_errors():
                return getattr(import_module(f"yoloconv.{module}"), name)
    raise AttributeError(f"module 'yoloconv' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


__all__ = [
    "DEMO_FOLDER",
    "CfgError",
    "Comparison",
    "Detection",
    "DetectionRun",
    "Detections",
    "Detector",
    "DownloadError",
    "Evaluation",
    "Example",
    "Export",
    "ImageError",
    "LabelError",
    "ModelError",
    "NamesError",
    "OpenQuestionError",
    "Optimization",
    "Ranking",
    "Report",
    "Result",
    "Summary",
    "Suppression",
    "UnsupportedError",
    "UsageError",
    "Verification",
    "VerificationError",
    "WeightsError",
    "YoloconvError",
    "YoloconvWarning",
    "__version__",
    "compare",
    "convert",
    "detect",
    "download",
    "draw",
    "evaluate",
    "example",
    "find_checkpoints",
    "inspect",
    "optimize",
    "rank",
    "some_pictures",
    "stream",
    "verify",
]
