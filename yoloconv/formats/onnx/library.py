"""The one place that imports the optional onnx package."""

from yoloconv.errors import missing_extra

try:
    import onnx
except ImportError:
    raise missing_extra("onnx", "onnx", "Reading or writing ONNX") from None

__all__ = ["onnx"]
