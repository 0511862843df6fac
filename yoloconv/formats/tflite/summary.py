"""Summarise a .tflite from its FlatBuffer alone."""

import math
import zipfile
from itertools import chain
from pathlib import Path
from typing import Any

from flatbuffers import flexbuffers

from yoloconv.contract.suppression import BuiltInSuppression
from yoloconv.formats.summary import Details, OperatorEntry, Signature, Summary, TensorEntry, by_count
from yoloconv.formats.tflite.library import schema
from yoloconv.formats.tflite.memory import PeakRam, PlannedOp, PlannedTensor, peak_ram
from yoloconv.formats.tflite.metadata import STANDARD_ENTRY, SUPPRESSION_OP, read_standard_metadata
from yoloconv.formats.tflite.reader import metadata_entries, opened, text
from yoloconv.formats.tflite.versions import VERSION_ENTRY
from yoloconv.tensors import Quantization, TensorDetails, TensorInfo

_OPS = {number: name for name, number in vars(schema.BuiltinOperator).items() if name.isupper()}
_TYPES = {number: name.lower() for name, number in vars(schema.TensorType).items() if name.isupper()}
_BITS = {"bool": 8, "complex64": 64, "complex128": 128}
_MOST_PLANNED = 10_000  # tensors. The work grows with their square.
_LABEL_BYTES = 2**24


def summarize(path: Path, list_nodes: bool) -> Summary:
    with opened(path) as model:
        codes = [_op_name(model.OperatorCodes(index)) for index in range(model.OperatorCodesLength())]
        subgraphs = [model.Subgraphs(index) for index in range(model.SubgraphsLength())]
        main = subgraphs[0]
        size = path.stat().st_size
        tensors = [
            [_tensor(model, number, index, size) for index in range(graph.TensorsLength())]
            for number, graph in enumerate(subgraphs)
        ]
        operators = [
            [_operator(model, number, index, codes) for index in range(graph.OperatorsLength())]
            for number, graph in enumerate(subgraphs)
        ]
        _fill_suppression_shapes(main, operators[0], tensors[0])
        inputs, outputs = (
            tuple(_port(tensors[0][index]) for index in _vector(main, side)) for side in ("Inputs", "Outputs")
        )
        entries = metadata_entries(model)
        standard = entries.get(STANDARD_ENTRY)
        op_counts = by_count(operator["op"] for graph in operators for operator in graph)
        custom = [name for name in op_counts if name not in _OPS.values()]
        details: Details = {
            "tensor_count": sum(map(len, tensors)),
            "operator_count": sum(op_counts.values()),
            "subgraphs": len(subgraphs),
            "min_runtime_version": text(entries.get(VERSION_ENTRY)).partition("\0")[0] or None,
            "custom_ops": [name for name in custom if not name.startswith("Flex")],
            "flex_ops": [name for name in custom if name.startswith("Flex")],
            "signatures": dict(_signature(model.SignatureDefs(index)) for index in range(model.SignatureDefsLength())),
            "metadata_entries": list(entries),
            "metadata": read_standard_metadata(standard) if standard else None,
            "packed_files": _packed_files(path),
        }
        # The stored shape of a free size is 1, which would say nothing.
        if all(None not in (tensor.shape or ())[1:] for tensor in inputs) and len(tensors[0]) <= _MOST_PLANNED:
            ram = _peak_ram(tensors[0], operators[0], _vector(main, "Inputs"), _vector(main, "Outputs"))
            details |= {"peak_ram_bytes": ram.size_bytes, "peak_ram_at": ram.at}
        if list_nodes:
            details["tensors"] = list(chain(*tensors))
            details["operators"] = list(chain(*operators))
        weights = (tensor for graph in tensors for tensor in graph if tensor["constant"] and _holds_weights(tensor))
        return Summary(
            "tflite", inputs, outputs, op_counts, sum(math.prod(tensor["shape"]) for tensor in weights), details
        )


def _peak_ram(
    tensors: list[TensorEntry], operators: list[OperatorEntry], inputs: list[int], outputs: list[int]
) -> PeakRam:
    planned = [
        PlannedTensor(each["name"], [size or 1 for size in each["shape"]], each["bytes"], each["constant"])
        for each in tensors
    ]
    ops = [PlannedOp(each["op"], each["inputs"], each["outputs"]) for each in operators]
    return peak_ram(planned, ops, inputs, outputs)


def _vector(table: Any, field: str) -> list[Any]:
    return list(getattr(table, f"{field}AsNumpy")().tolist()) if getattr(table, f"{field}Length")() else []


def _op_name(code: Any) -> str:
    number = max(code.BuiltinCode(), code.DeprecatedBuiltinCode())  # old files have only the second
    return text(code.CustomCode()) if number == schema.BuiltinOperator.CUSTOM else _OPS.get(number, f"BUILTIN_{number}")


def _tensor(model: Any, subgraph: int, index: int, file_bytes: int) -> TensorEntry:
    tensor = model.Subgraphs(subgraph).Tensors(index)
    if tensor.Buffer() >= max(model.BuffersLength(), 1):
        raise ValueError(f"tensor {index} has no buffer")
    dtype = _TYPES.get(tensor.Type(), "unknown")
    shape = _vector(tensor, "Shape")
    stored = 0
    if tensor.Buffer():
        buffer = model.Buffers(tensor.Buffer())
        # Viewing the data fails if the file is cut off. Past 2 GB, data lies after the FlatBuffer.
        stored = 0
        if buffer.DataLength():
            stored = len(buffer.DataAsNumpy())
        elif buffer.Offset() > 1:
            stored = buffer.Size()
        if buffer.Offset() + buffer.Size() > file_bytes:
            raise ValueError(f"the data of tensor {index} lies past the end")
    bits = _BITS.get(dtype) or int("".join(filter(str.isdigit, dtype.partition("_")[0])) or 0)
    signature = _vector(tensor, "ShapeSignature")
    return {
        "subgraph": subgraph,
        "index": index,
        "name": text(tensor.Name()),
        "dtype": dtype,
        "shape": shape if stored else [None if size < 0 else size for size in signature or shape],
        "constant": stored > 0,
        "bytes": stored or math.prod(shape) * bits // 8,
        "quantization": _quantization(tensor.Quantization()),
    }


def _fill_suppression_shapes(graph: Any, operators: list[OperatorEntry], tensors: list[TensorEntry]) -> None:
    """Older files leave this op's output shapes empty, but its options fix them."""
    for operator in operators:
        if operator["op"] == SUPPRESSION_OP and graph.Operators(operator["index"]).CustomOptionsLength():
            options = flexbuffers.Loads(graph.Operators(operator["index"]).CustomOptionsAsNumpy().tobytes())
            rows = options.get("max_detections", 0) * options.get("max_classes_per_detection", 1)
            for index, shape in zip(
                operator["outputs"], BuiltInSuppression(max_detections=rows).output_shapes, strict=False
            ):
                if not tensors[index]["shape"]:
                    tensors[index] |= {"shape": list(shape), "bytes": 4 * math.prod(shape)}


def _quantization(table: Any) -> Quantization | None:
    if table is None or not table.ScaleLength():
        return None
    if table.ScaleLength() > 1:
        return {"channels": table.ScaleLength(), "axis": table.QuantizedDimension()}
    return {"scale": table.Scale(0), "zero_point": table.ZeroPoint(0) if table.ZeroPointLength() else 0}


def _holds_weights(tensor: TensorEntry) -> bool:
    """Plain integers are shapes and axes; quantized ones are biases."""
    return bool(tensor["shape"]) and (tensor["dtype"] not in ("int32", "int64") or tensor["quantization"] is not None)


def _port(tensor: TensorEntry) -> TensorInfo:
    details = TensorDetails(index=tensor["index"], quantization=tensor["quantization"])
    return TensorInfo(tensor["name"], tensor["dtype"], tuple(tensor["shape"]), details)


def _operator(model: Any, subgraph: int, index: int, codes: list[str]) -> OperatorEntry:
    operator = model.Subgraphs(subgraph).Operators(index)
    return {
        "subgraph": subgraph,
        "index": index,
        "op": codes[operator.OpcodeIndex()],
        "inputs": _vector(operator, "Inputs"),
        "outputs": _vector(operator, "Outputs"),
    }


def _signature(signature: Any) -> tuple[str, Signature]:
    inputs = [text(signature.Inputs(index).Name()) for index in range(signature.InputsLength())]
    outputs = [text(signature.Outputs(index).Name()) for index in range(signature.OutputsLength())]
    return text(signature.SignatureKey()), {"inputs": inputs, "outputs": outputs}


def _packed_files(path: Path) -> dict[str, list[str] | None]:
    """The lines of each packed text file, and None for any other."""
    try:
        with zipfile.ZipFile(path) as archive:
            return {
                entry.filename: text(archive.read(entry)).splitlines()
                if entry.filename.endswith(".txt") and entry.file_size < _LABEL_BYTES
                else None
                for entry in archive.infolist()
            }
    except (zipfile.BadZipFile, NotImplementedError, RuntimeError, OSError):
        return {}
