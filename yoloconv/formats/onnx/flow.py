"""The steps of an ONNX graph."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from yoloconv.contract.tensors import Array
from yoloconv.errors import ModelError, first_line
from yoloconv.formats.flow import Affine, Kernel, Norm, Step, arithmetic
from yoloconv.formats.onnx.library import onnx

_PASSING = ("Identity", "Cast")


def steps(content: Path | bytes, label: str) -> Iterator[Step]:
    try:
        graph = (onnx.load(content, "protobuf") if isinstance(content, Path) else onnx.load_from_string(content)).graph
        known = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    except Exception as cause:
        raise ModelError(f"{label}: is damaged or cut off ({first_line(cause)}). Copy it again.") from None
    varying = {port.name for port in graph.input} - known.keys()
    for node in graph.node:
        values = [known.get(name) for name in node.input]
        options = {entry.name: onnx.helper.get_attribute_value(entry) for entry in node.attribute}
        inputs = tuple(name for name in node.input if name in varying)
        if inputs and node.op_type != "Shape":
            varying.update(node.output)
            is_matrix = node.op_type in ("Gemm", "MatMul", "ConvTranspose") and values[1] is not None
            yield Step(node.op_type, inputs, tuple(node.output), _effect(node.op_type, values, options), is_matrix)
        elif (value := _folded(node.op_type, values, options)) is not None:
            known[node.output[0]] = value


def _folded(op: str, values: list[Any], options: dict[str, Any]) -> Array | None:
    """The few ops that exporters leave between a stored tensor and its layer."""
    if op == "Constant":
        return onnx.numpy_helper.to_array(options["value"]) if "value" in options else None
    if not values or any(value is None for value in values):
        return None
    if op == "Transpose":
        return values[0].transpose(options.get("perm"))  # type: ignore[no-any-return]
    if op == "Reshape" and values[1].all():
        return values[0].reshape(values[1])  # type: ignore[no-any-return]
    return values[0] if op in (*_PASSING, "Unsqueeze") else None


def _effect(op: str, values: list[Any], options: dict[str, Any]) -> Kernel | Affine | Norm | None:
    if op == "Conv" and values[1] is not None:
        return Kernel(*values[1:])
    if op == "BatchNormalization" and all(value is not None for value in values[1:]):
        return Norm(values[1], values[2], values[3], values[4], options.get("epsilon", 1e-5))
    if op in ("Add", "Sub", "Mul", "Div"):
        return arithmetic(op.lower(), *values)
    return Affine() if op in _PASSING else None
