"""Collect tensors, buffers and operators, and pack them into a .tflite FlatBuffer."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import flatbuffers
import numpy as np

from yoloconv.formats.tflite.library import schema
from yoloconv.formats.tflite.memory import PeakRam, PlannedOp, PlannedTensor, peak_ram
from yoloconv.tensors import Array

_ALIGNMENT = 16  # the schema's force_align for buffers, which its Python classes do not apply


_ITEM_BYTES = {schema.TensorType.INT8: 1, schema.TensorType.UINT8: 1, schema.TensorType.FLOAT16: 2}


class _AlignedBuffer:
    """Stands in for `schema.BufferT`, and copies its array straight into the file's memory."""

    def __init__(self, array: Array) -> None:
        self.array = array

    def Pack(self, builder: Any) -> Any:
        size = self.array.nbytes
        builder.StartVector(1, size, _ALIGNMENT)
        builder.head = builder.Head() - size
        np.ndarray(self.array.shape, self.array.dtype.newbyteorder("<"), builder.Bytes, builder.Head())[...] = (
            self.array
        )
        data = builder.EndVector()
        schema.BufferStart(builder)
        schema.BufferAddData(builder, data)
        return schema.BufferEnd(builder)


class Container:
    def __init__(self) -> None:
        self.tensors: list[Any] = []
        self._operators: list[Any] = []
        self._codes: dict[str, Any] = {}
        self._buffers: list[Any] = [schema.BufferT()]  # by convention, buffer 0 is empty

    def tensor(
        self, name: str, shape: Sequence[int], dtype: str, scales: Any = None, zero_point: int = 0, axis: int = 0
    ) -> int:
        tensor = schema.TensorT()
        tensor.name = name
        tensor.shape = [int(size) for size in shape]
        tensor.hasRank = True
        tensor.type = getattr(schema.TensorType, dtype.upper())
        if scales is not None:
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale = np.atleast_1d(np.asarray(scales, np.float32))
            tensor.quantization.zeroPoint = np.full(np.size(scales), zero_point, np.int64)
            tensor.quantization.quantizedDimension = axis
        self.tensors.append(tensor)
        return len(self.tensors) - 1

    def constant(self, name: str, array: Array, scales: Any = None, zero_point: int = 0, axis: int = 0) -> int:
        index = self.tensor(name, array.shape, array.dtype.name, scales, zero_point, axis)
        self.tensors[index].buffer = self._buffer(array)
        return index

    def operator(
        self,
        name: str,
        inputs: Sequence[int],
        outputs: Sequence[int],
        version: int = 1,
        options: str = "",
        **values: Any,
    ) -> None:
        """A builtin op, with the fields of its options table as keywords."""
        operator = self._operator(name, getattr(schema.BuiltinOperator, name), version, inputs, outputs)
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, options)
            operator.builtinOptions = getattr(schema, f"{options}T")()
            for key, value in values.items():
                setattr(operator.builtinOptions, key, value)

    def custom_operator(self, name: str, inputs: Sequence[int], outputs: Sequence[int], options: bytes) -> None:
        operator = self._operator(name, schema.BuiltinOperator.CUSTOM, 1, inputs, outputs)
        operator.customOptions = np.frombuffer(options, np.uint8)
        self._codes[name].customCode = name

    @property
    def op_versions(self) -> list[tuple[str, int]]:
        return [(name, code.version) for name, code in self._codes.items()]

    def peak_ram(self, inputs: Sequence[int], outputs: Sequence[int]) -> PeakRam:
        names = list(self._codes)
        ops = [PlannedOp(names[each.opcodeIndex], each.inputs, each.outputs) for each in self._operators]
        tensors = [
            PlannedTensor(each.name, each.shape, math.prod(each.shape) * _ITEM_BYTES.get(each.type, 4), each.buffer > 0)
            for each in self.tensors
        ]
        return peak_ram(tensors, ops, inputs, outputs)

    def pack(
        self, inputs: Sequence[int], outputs: Sequence[int], metadata: Mapping[str, bytes], note: str
    ) -> memoryview:
        subgraph = schema.SubGraphT()
        subgraph.name = "main"
        subgraph.tensors = self.tensors
        subgraph.operators = self._operators
        subgraph.inputs = list(inputs)
        subgraph.outputs = list(outputs)
        signature = schema.SignatureDefT()
        signature.signatureKey = "serving_default"
        signature.inputs = self._tensor_maps(inputs)
        signature.outputs = self._tensor_maps(outputs)
        model = schema.ModelT()
        model.version = 3
        model.description = note
        model.subgraphs = [subgraph]
        model.signatureDefs = [signature]
        model.operatorCodes = list(self._codes.values())
        model.buffers = self._buffers
        model.metadata = []
        for name, data in metadata.items():
            entry = schema.MetadataT()
            entry.name = name
            entry.buffer = self._buffer(np.frombuffer(data, np.uint8))
            model.metadata.append(entry)
        # Room for everything from the start: growing would hold the weights three times over.
        payload = sum(buffer.array.nbytes + 64 for buffer in self._buffers[1:])
        scales = sum(12 * tensor.quantization.scale.size for tensor in self.tensors if tensor.quantization)
        builder = flatbuffers.Builder(payload + scales + 512 * (len(self.tensors) + len(self._operators)) + 4096)
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        return memoryview(builder.Bytes)[builder.Head() :]

    def _buffer(self, array: Array) -> int:
        self._buffers.append(_AlignedBuffer(array))
        return len(self._buffers) - 1

    def _operator(self, name: str, builtin: int, version: int, inputs: Sequence[int], outputs: Sequence[int]) -> Any:
        code = self._codes.setdefault(name, schema.OperatorCodeT())
        code.builtinCode = builtin
        code.version = max(code.version, version)
        code.deprecatedBuiltinCode = min(builtin, schema.BuiltinOperator.PLACEHOLDER_FOR_GREATER_OP_CODES)
        operator = schema.OperatorT()
        operator.opcodeIndex = list(self._codes).index(name)
        operator.inputs = list(inputs)
        operator.outputs = list(outputs)
        self._operators.append(operator)
        return operator

    def _tensor_maps(self, indices: Sequence[int]) -> list[Any]:
        maps = [schema.TensorMapT() for _ in indices]
        for entry, index in zip(maps, indices, strict=True):
            entry.name = self.tensors[index].name
            entry.tensorIndex = index
        return maps
