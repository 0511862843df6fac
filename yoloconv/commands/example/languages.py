"""A row for each language of `example`."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from yoloconv.choices import LanguageName


@dataclass(frozen=True)
class Language:
    takes: str
    suits: Callable[[Collection[str]], bool]  # by the model's traits
    options: str  # of a `convert` command whose file suits it
    commands: str
    not_run: str = ""


def _is_plain_detector(traits: Collection[str]) -> bool:
    rare = ("probabilities", "gaussian_yolo", "detection", "zero_weak_objectness", "opencv-model")
    is_raw_region = "region" in traits and "softmax" not in traits
    return ("colour" in traits or "gray" in traits) and not is_raw_region and not any(word in traits for word in rare)


def _suits_onnx_runtime(traits: Collection[str]) -> bool:
    return "onnx" in traits and _is_plain_detector(traits)


def _suits_micro(traits: Collection[str]) -> bool:
    has_bytes = "integer_outputs" in traits and "nhwc" in traits and "float32" not in traits
    return has_bytes and "batch" not in traits and _is_plain_detector(traits)


_ONNX = "a detector in ONNX, for gray or colour images, whose raw heads are [yolo] or softmax [region]"
LANGUAGES: dict[LanguageName, Language] = {
    "python": Language(
        "a model for images of 1, 3 or 4 channels",
        lambda traits: "" not in traits,
        "-o model.onnx",
        "pip install -r requirements.txt\npython detect.py IMAGE...",
    ),
    "cpp": Language(
        _ONNX,
        _suits_onnx_runtime,
        "-o model.onnx",
        "cmake -B build && cmake --build build\nbuild/detect IMAGE...",
        "It was not compiled or run here.",
    ),
    "web": Language(
        _ONNX, _suits_onnx_runtime, "-o model.onnx", "npm install\nnpm start", "It was not opened in a browser here."
    ),
    "micro": Language(
        "an int8 TFLite file with raw [yolo] or [region] heads, and an integer input for one image, channels last",
        _suits_micro,
        "-o model.tflite --outputs raw --quantize int8 --calibration IMAGES",
        "cc -c yolo.c model_data.c",
        "It was not compiled or run here.",
    ),
}
