"""The one place that imports the optional onnx package."""

from yoloconv.errors import missing_package

try:
    import onnx
    from google.protobuf.message import DecodeError
except ImportError as cause:
    raise missing_package("onnx", "Reading or writing ONNX", cause, "onnx") from None

__all__ = ["DecodeError", "onnx"]
