"""Summarise an ONNX file without running it."""

import math
from pathlib import Path
from typing import Any

from yoloconv.contract.description import DESCRIPTION_KEY
from yoloconv.errors import ModelError, first_line
from yoloconv.formats.onnx.library import DecodeError, onnx
from yoloconv.formats.summary import Details, Summary, by_count
from yoloconv.tensors import TensorInfo


def summarize(path: Path, list_nodes: bool) -> Summary:
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError as cause:
        raise ModelError(f"{path} is a damaged or cut-off ONNX file ({first_line(cause)}).", "Copy it again.") from None
    graph = model.graph
    if not graph.output:
        raise ModelError(
            f"{path} has no graph with outputs, so it is not an ONNX model.", "Check that it is the right file."
        )
    stored = {tensor.name for tensor in graph.initializer}  # old files list these as inputs too
    metadata = {_text(entry.key): _text(entry.value) for entry in model.metadata_props}
    metadata.pop(DESCRIPTION_KEY, None)
    details: Details = {
        "node_count": len(graph.node),
        "opsets": {_text(entry.domain) or "ai.onnx": entry.version for entry in model.opset_import},
        "metadata": {"producer": f"{model.producer_name} {model.producer_version}".strip(), **metadata},
    }
    if list_nodes:
        details["nodes"] = [
            {
                "name": _text(node.name or next(iter(node.output), "")),
                "op": _text(node.op_type),
                "inputs": list(map(_text, node.input)),
                "outputs": list(map(_text, node.output)),
            }
            for node in graph.node
        ]
    weights = (tensor for tensor in graph.initializer if tensor.dims and tensor.data_type != onnx.TensorProto.INT64)
    return Summary(
        "onnx",
        tuple(_port(value) for value in graph.input if value.name not in stored),
        tuple(map(_port, graph.output)),
        by_count(_text(node.op_type) for node in graph.node),
        sum(math.prod(tensor.dims) for tensor in weights),
        details,
    )


def stored_types(path: Path) -> set[str]:
    tensors = onnx.load(path, format="protobuf", load_external_data=False).graph.initializer
    return {onnx.TensorProto.DataType.Name(tensor.data_type) for tensor in tensors}


def _text(value: str | bytes) -> str:
    """Protocol buffers hand over a string that is not UTF-8 as bytes."""
    return value if isinstance(value, str) else value.decode(errors="replace")


def _port(value: Any) -> TensorInfo:
    tensor = value.type.tensor_type
    try:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name
    except KeyError:
        dtype = "unknown"
    shape = tuple(dim.dim_value if dim.dim_value > 0 else None for dim in tensor.shape.dim)
    return TensorInfo(_text(value.name), dtype, shape if tensor.HasField("shape") else None)
