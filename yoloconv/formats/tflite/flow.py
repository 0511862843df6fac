"""The steps of a TFLite graph."""

from pathlib import Path
from typing import Any

import numpy as np

from yoloconv.formats.flow import Affine, Kernel, Step, arithmetic
from yoloconv.formats.tflite.library import schema
from yoloconv.formats.tflite.reader import opened, text

_OPS = {number: name for name, number in vars(schema.BuiltinOperator).items() if name.isupper()}
_DTYPES = {schema.TensorType.FLOAT32: "<f4", schema.TensorType.FLOAT16: "<f2"}


def steps(path: Path) -> list[Step]:
    found = []
    with opened(path) as model:
        graph = model.Subgraphs(0)
        tensors = [graph.Tensors(index) for index in range(graph.TensorsLength())]
        known = {index: value for index, tensor in enumerate(tensors) if (value := _stored(model, tensor)) is not None}
        varying = set(graph.InputsAsNumpy().tolist())
        for operator in map(graph.Operators, range(graph.OperatorsLength())):
            code = model.OperatorCodes(operator.OpcodeIndex())
            op = _OPS.get(max(code.BuiltinCode(), code.DeprecatedBuiltinCode()), "")
            inputs = operator.InputsAsNumpy().tolist()
            outputs = operator.OutputsAsNumpy().tolist()
            if varying.intersection(inputs) and op != "SHAPE":
                names = (
                    tuple(text(tensors[n].Name()) for n in side)
                    for side in ([n for n in inputs if n in varying], outputs)
                )
                effect = _effect(op, [known.get(index) for index in inputs])
                found.append(Step(op, next(names), next(names), effect, op in ("FULLY_CONNECTED", "TRANSPOSE_CONV")))
                varying.update(outputs)
            elif op == "DEQUANTIZE" and inputs[0] in known:
                known[outputs[0]] = known[inputs[0]]
    return found


def _stored(model: Any, tensor: Any) -> Any:
    buffer = model.Buffers(tensor.Buffer())
    if tensor.Type() not in _DTYPES or not buffer.DataLength():
        return None
    shape = tensor.ShapeAsNumpy() if tensor.ShapeLength() else ()
    return np.frombuffer(buffer.DataAsNumpy(), _DTYPES[tensor.Type()]).reshape(shape)


def _effect(op: str, values: list[Any]) -> Kernel | Affine | None:
    if op in ("CONV_2D", "DEPTHWISE_CONV_2D") and values[1] is not None:
        return Kernel(values[1].transpose((0, 3, 1, 2) if op == "CONV_2D" else (3, 0, 1, 2)), *values[2:])
    return arithmetic(op.lower(), *values) if op in ("ADD", "SUB", "MUL", "DIV") else None
