"""ONNX files. They need the `onnx` extra."""
