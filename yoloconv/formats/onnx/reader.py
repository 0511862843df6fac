"""Read the small parts of an ONNX file, without loading its weights."""

import os
from pathlib import Path
from typing import Any

from yoloconv.errors import ModelError
from yoloconv.formats import wire
from yoloconv.formats.onnx.messages import DTYPES, ValueInfoProto
from yoloconv.tensors import TensorInfo

_INPUTS = (7, 11)
_OUTPUTS = (7, 12)
_STORED_NAMES = (7, 5, 8)  # the fields that lead there from a ModelProto
_EXTERNAL_DATA = (7, 5, 13), (7, 1, 5, 5, 13)  # of stored tensors, and of those in nodes


def ports(content: Path | bytes, label: str) -> tuple[list[TensorInfo], tuple[str, ...]]:
    """The inputs, and the names of the outputs. Old files list their weights as inputs too."""
    with wire.reading(content, label) as model:
        stored = set(map(bytes, wire.fields(model, *_STORED_NAMES)))
        fed = (entry for entry in wire.fields(model, *_INPUTS) if bytes(next(wire.fields(entry, 1), b"")) not in stored)
        inputs = [_port(ValueInfoProto.FromString(bytes(entry))) for entry in fed]
        outputs = tuple(str(name, "utf-8") for name in wire.fields(model, *_OUTPUTS, 1))
    if not (inputs and outputs):
        raise ModelError(f"{label} has no graph with an input and outputs.", "Check that it is the right file.")
    return inputs, outputs


def external_files(path: Path) -> list[Path]:
    with wire.reading(path, path) as model:
        names = {os.fsdecode(name) for route in _EXTERNAL_DATA for name in wire.values_for(model, route, "location")}
    for name in names:
        if os.path.isabs(name) or ".." in Path(name).parts or not (path.parent / name).is_file():  # noqa: PTH117
            raise ModelError(f"{path} keeps its weights in {name!r}, which is not beside it.", "Copy that file too.")
    return [path.parent / name for name in sorted(names)]


def _port(value: Any) -> TensorInfo:
    tensor = value.type.tensor_type
    dtype = next((name for name, number in DTYPES.items() if number == tensor.elem_type), "string")
    shape = tuple(dim.dim_value if dim.dim_value > 0 else None for dim in tensor.shape.dim)
    return TensorInfo(value.name, dtype, shape or None)
