"""The steps of a TFLite graph."""

from pathlib import Path
from typing import Any

import numpy as np

from yoloconv.formats.elementwise import elementwise
from yoloconv.formats.flow import Affine, Kernel, Step, Window, arithmetic, check_node_count, matrix_kernel
from yoloconv.formats.tflite.library import schema
from yoloconv.formats.tflite.reader import opened, text

_OPS = {number: name for name, number in vars(schema.BuiltinOperator).items() if name.isupper()}
_OPTIONS = {number: name for name, number in vars(schema.BuiltinOptions).items() if name.endswith("Options")}
_FUSED = {number: name for name, number in vars(schema.ActivationFunctionType).items() if name.isupper() and number}
_DTYPES = {schema.TensorType.FLOAT32: "<f4", schema.TensorType.FLOAT16: "<f2"}


def steps(path: Path) -> list[Step]:
    found = []
    with opened(path) as model:
        graph = model.Subgraphs(0)
        check_node_count(graph.OperatorsLength(), path)
        tensors = [graph.Tensors(index) for index in range(graph.TensorsLength())]
        known = {index: value for index, tensor in enumerate(tensors) if (value := _stored(model, tensor)) is not None}
        varying = set(graph.InputsAsNumpy().tolist())
        for operator in map(graph.Operators, range(graph.OperatorsLength())):
            code = model.OperatorCodes(operator.OpcodeIndex())
            op = _OPS.get(max(code.BuiltinCode(), code.DeprecatedBuiltinCode()), "")
            inputs = operator.InputsAsNumpy().tolist()
            outputs = operator.OutputsAsNumpy().tolist()
            if varying.intersection(inputs) and op != "SHAPE":
                read = tuple(text(tensors[index].Name()) for index in inputs if index in varying)
                made = tuple(text(tensors[index].Name()) for index in outputs)
                found.append(_step(op, read, made, [known.get(index) for index in inputs], _options(operator)))
                varying.update(outputs)
            elif op == "DEQUANTIZE" and inputs[0] in known:
                known[outputs[0]] = known[inputs[0]]
    return found


def _step(op: str, inputs: tuple[str, ...], outputs: tuple[str, ...], values: list[Any], options: Any) -> Step:
    effect = _effect(op, values)
    operands = [*values, options.Alpha()] if op == "LEAKY_RELU" else values
    window = None
    if hasattr(options, "StrideH"):
        stride_yx = options.StrideH(), options.StrideW()
        if hasattr(options, "FilterHeight"):
            window = Window((options.FilterHeight(), options.FilterWidth()), stride_yx)
        elif isinstance(effect, Kernel):
            window = Window(effect.oihw.shape[2:], stride_yx, (options.DilationHFactor(), options.DilationWFactor()))
    fused = None
    if hasattr(options, "FusedActivationFunction") and (name := _FUSED.get(options.FusedActivationFunction())):
        fused = elementwise(name, [None], 1)
    has_other_weights = op in ("FULLY_CONNECTED", "TRANSPOSE_CONV") and not effect
    return Step(op, inputs, outputs, effect, has_other_weights, elementwise(op, operands, len(inputs)), window, fused)


def _options(operator: Any) -> Any:
    table = operator.BuiltinOptions()
    if table is None or operator.BuiltinOptionsType() not in _OPTIONS:
        return None
    options = getattr(schema, _OPTIONS[operator.BuiltinOptionsType()])()
    options.Init(table.Bytes, table.Pos)
    return options


def _stored(model: Any, tensor: Any) -> Any:
    buffer = model.Buffers(tensor.Buffer())
    if tensor.Type() not in _DTYPES or not buffer.DataLength():
        return None
    shape = tensor.ShapeAsNumpy() if tensor.ShapeLength() else ()
    return np.frombuffer(buffer.DataAsNumpy(), _DTYPES[tensor.Type()]).reshape(shape)


def _effect(op: str, values: list[Any]) -> Kernel | Affine | None:
    if op in ("CONV_2D", "DEPTHWISE_CONV_2D") and values[1] is not None:
        return Kernel(values[1].transpose((0, 3, 1, 2) if op == "CONV_2D" else (3, 0, 1, 2)), *values[2:])
    if op == "FULLY_CONNECTED":
        return matrix_kernel(*values[1:])
    return arithmetic(op.lower(), *values) if op in ("ADD", "SUB", "MUL", "DIV") else None
