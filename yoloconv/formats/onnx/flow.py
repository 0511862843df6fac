"""The steps of an ONNX graph."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from yoloconv.errors import ModelError, first_line
from yoloconv.formats.elementwise import Function, elementwise
from yoloconv.formats.flow import Affine, Kernel, Norm, Step, Window, arithmetic, check_node_count, matrix_kernel
from yoloconv.formats.onnx.library import onnx
from yoloconv.tensors import Array

_PASSING = ("Identity", "Cast")
# Attributes that are further operands of an activation, with their defaults.
_OPERANDS: dict[str, dict[str, float]] = {
    "LeakyRelu": {"alpha": 0.01},
    "Elu": {"alpha": 1},
    "Selu": {"alpha": 1.67326, "gamma": 1.0507},
    "HardSigmoid": {"alpha": 0.2, "beta": 0.5},
    "Clip": {"min": -math.inf, "max": math.inf},  # from opset 11 they are inputs
}


def steps(content: Path | bytes, label: str) -> Iterator[Step]:
    try:
        graph = (onnx.load(content, "protobuf") if isinstance(content, Path) else onnx.load_from_string(content)).graph
        known = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    except Exception as cause:
        raise ModelError(f"{label} is damaged or cut off ({first_line(cause)}).", "Copy it again.") from None
    check_node_count(len(graph.node), label)
    varying = {port.name for port in graph.input} - known.keys()
    for node in graph.node:
        values = [known.get(name) for name in node.input]
        options = {entry.name: onnx.helper.get_attribute_value(entry) for entry in node.attribute}
        inputs = tuple(name for name in node.input if name in varying)
        if inputs and node.op_type != "Shape":
            varying.update(node.output)
            effect = _effect(node.op_type, values, options)
            is_matrix = node.op_type in ("Gemm", "MatMul", "ConvTranspose") and values[1] is not None
            function = _function(node, values, options, len(inputs))
            window = _window(effect, options)
            yield Step(node.op_type, inputs, tuple(node.output), effect, is_matrix and not effect, function, window)
        elif (value := _folded(node.op_type, values, options)) is not None:
            known[node.output[0]] = value


def _function(node: Any, values: list[Any], options: dict[str, Any], varying: int) -> Function | None:
    operands = list(values)
    for position, (key, default) in enumerate(_OPERANDS.get(node.op_type, {}).items(), 1):
        if position == len(operands):
            operands.append(options.get(key, default))
        elif not node.input[position]:
            operands[position] = default
    return elementwise(node.op_type, operands, varying)


def _window(effect: Kernel | Affine | Norm | None, options: dict[str, Any]) -> Window | None:
    size_yx = effect.oihw.shape[2:] if isinstance(effect, Kernel) else options.get("kernel_shape")
    if not size_yx:
        return None
    return Window(tuple(size_yx), tuple(options.get("strides", (1, 1))), tuple(options.get("dilations", (1, 1))))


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
    is_plain_product = options.get("alpha", 1) == options.get("beta", 1) == 1 and not options.get("transA")
    if op in ("MatMul", "Gemm") and values[1] is not None and is_plain_product:
        return matrix_kernel(values[1] if options.get("transB") else values[1].T, *values[2:])
    if op == "BatchNormalization" and all(value is not None for value in values[1:]):
        return Norm(values[1], values[2], values[3], values[4], options.get("epsilon", 1e-5))
    if op in ("Add", "Sub", "Mul", "Div"):
        return arithmetic(op.lower(), *values)
    return Affine() if op in _PASSING else None
