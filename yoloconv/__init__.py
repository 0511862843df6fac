"""Convert Darknet models to TensorFlow, TFLite and ONNX, verify every box, and run them.

The names below are the public API; the modules are not. Each loads on first use, so that
importing yoloconv costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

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
from yoloconv.version import __version__

if TYPE_CHECKING:
    from yoloconv.batch.job import DetectionRun, detect
    from yoloconv.batch.stream import Result, stream
    from yoloconv.bundled import DEMO_FOLDER
    from yoloconv.comparison.job import compare
    from yoloconv.comparison.verdict import Comparison
    from yoloconv.contract.detections import Detection, Detections
    from yoloconv.conversion.export import Export
    from yoloconv.conversion.job import convert
    from yoloconv.detection.detector import Detector
    from yoloconv.detection.drawing import draw
    from yoloconv.evaluation.checkpoints import find_checkpoints
    from yoloconv.evaluation.figures import Evaluation
    from yoloconv.evaluation.job import evaluate
    from yoloconv.evaluation.ranking import Ranking, rank
    from yoloconv.evaluation.report import Report
    from yoloconv.examples.job import Example, example
    from yoloconv.formats.summary import Summary
    from yoloconv.importing.downloading import download
    from yoloconv.inspection.job import inspect
    from yoloconv.optimization.job import Optimization, optimize
    from yoloconv.options.converting import Suppression
    from yoloconv.sources.some import some_pictures
    from yoloconv.verification.job import verify
    from yoloconv.verification.report import Verification
else:
    _HOMES = {
        "conversion.export": ("Export",),
        "conversion.job": ("convert",),
        "comparison.job": ("compare",),
        "comparison.verdict": ("Comparison",),
        "bundled": ("DEMO_FOLDER",),
        "contract.detections": ("Detection", "Detections"),
        "detection.drawing": ("draw",),
        "batch.job": ("DetectionRun", "detect"),
        "batch.stream": ("Result", "stream"),
        "sources.some": ("some_pictures",),
        "evaluation.checkpoints": ("find_checkpoints",),
        "evaluation.figures": ("Evaluation",),
        "evaluation.job": ("evaluate",),
        "evaluation.report": ("Report",),
        "examples.job": ("Example", "example"),
        "formats.summary": ("Summary",),
        "options.converting": ("Suppression",),
        "evaluation.ranking": ("Ranking", "rank"),
        "inspection.job": ("inspect",),
        "detection.detector": ("Detector",),
        "optimization.job": ("Optimization", "optimize"),
        "verification.job": ("verify",),
        "verification.report": ("Verification",),
        "importing.downloading": ("download",),
    }

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names:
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
