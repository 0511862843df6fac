"""The one place that imports the optional onnx package."""

from yoloconv.libraries import library_errors

with library_errors("Reading or writing ONNX"):
    import onnx
    from google.protobuf.message import DecodeError

__all__ = ["DecodeError", "onnx"]
