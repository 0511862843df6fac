"""TFLite's standard metadata, which MediaPipe and the Task library require.

Its schema classes ship only inside MediaPipe, which brings a second OpenCV, and in tflite-support,
which has no wheels for current Python. So the few tables needed are written by field number, from
metadata_schema.fbs.
"""

import zipfile
from collections.abc import Sequence
from typing import IO, Any

import flatbuffers
import numpy as np
from flatbuffers.table import Table

from yoloconv.contract.description import Description

SUPPRESSION_OP = "TFLite_Detection_PostProcess"
STANDARD_ENTRY = "TFLITE_METADATA"
LABELS_FILE = "labelmap.txt"  # the name that TensorFlow's Android example opens

_FEATURE = np.uint8(1)
_IMAGE = np.uint8(2)
_BOUNDING_BOX = np.uint8(3)  # ContentProperties
_RGB = np.uint8(1)
_GRAYSCALE = np.uint8(2)
_NORMALIZATION = np.uint8(1)
_BOUNDARIES = np.uint8(1)
_RATIO = np.uint8(0)
_TENSOR_VALUE_LABELS = np.uint8(3)

Fields = dict[int, Any]  # a table: field number to string, NumPy scalar or array, table, or list of those


def detector_metadata(description: Description) -> bytes:
    def tensor(name: str, about: str, kind: Any, properties: Fields, axis: int | None = None) -> Fields:
        content: Fields = {0: kind, 1: properties}
        if axis is not None:
            content[2] = {0: np.int32(axis), 1: np.int32(axis)}
        return {0: name, 1: about, 3: content}

    def floats(value: float) -> Any:
        return np.array([value], np.float32)

    image = tensor(
        "image",
        f"Pixels from 0 to {description.input_range}.",
        _IMAGE,
        {0: _RGB if description.channels == 3 else _GRAYSCALE},
    )
    image[4] = [{0: _NORMALIZATION, 1: {0: floats(0), 1: floats(255 / description.input_range)}}]
    image[5] = {0: floats(description.input_range), 1: floats(0)}
    box = {0: np.array([1, 0, 3, 2], np.uint32), 1: _BOUNDARIES, 2: _RATIO}
    labels = [{0: LABELS_FILE, 1: "Class names.", 2: _TENSOR_VALUE_LABELS}]
    outputs = [
        tensor("location", "Top, left, bottom and right, as fractions of the image.", _BOUNDING_BOX, box, axis=2),
        tensor("category", "Class numbers, from 0.", _FEATURE, {}, axis=2) | {6: labels},
        tensor("score", "Objectness times class probability.", _FEATURE, {}, axis=2),
        tensor("number of detections", "How many of the rows are filled.", _FEATURE, {}),
    ]
    subgraph = {2: [image], 3: outputs, 8: [{0: "detection_result", 1: ["location", "category", "score"]}]}
    model = {
        0: "ObjectDetector",
        1: f"A Darknet detector converted by {description.producer}.",
        3: [subgraph],
        7: "1.2.0",
    }
    builder = flatbuffers.Builder(1024)
    builder.Finish(_pack(builder, model), file_identifier=b"M001")
    return bytes(builder.Output())


def append_labels(file: IO[bytes], names: Sequence[str]) -> None:
    """The metadata's files are a zip archive after the FlatBuffer. Readers need them uncompressed."""
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr(zipfile.ZipInfo(LABELS_FILE), "".join(f"{name or '???'}\n" for name in names))


def read_standard_metadata(data: bytes) -> dict[str, Any]:
    model = Table(data, int.from_bytes(data[:4], "little"))
    fields = {"name": 0, "description": 1, "version": 2, "author": 4, "license": 5}
    found: dict[str, Any] = {key: value for key, number in fields.items() if (value := _string(model, number))}
    subgraphs = _tables(model, 3)
    if subgraphs:
        found["inputs"], found["outputs"] = (
            [_string(tensor, 0) for tensor in _tables(subgraphs[0], side)] for side in (2, 3)
        )
    return found


def _pack(builder: Any, value: Any) -> Any:
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, np.ndarray):
        return builder.CreateNumpyVector(value)
    if isinstance(value, list):
        items = [_pack(builder, item) for item in value]
        builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            builder.PrependUOffsetTRelative(item)
        return builder.EndVector()
    offsets = {number: _pack(builder, field) for number, field in value.items() if not isinstance(field, np.generic)}
    builder.StartObject(max(value, default=-1) + 1)
    for number, field in value.items():
        if number in offsets:
            builder.PrependUOffsetTRelativeSlot(number, offsets[number], 0)
        else:
            getattr(builder, f"Prepend{field.dtype.name.title()}Slot")(number, int(field), 0)
    return builder.EndObject()


def _string(table: Any, number: int) -> str:
    offset = table.Offset(4 + 2 * number)
    return str(table.String(table.Pos + offset).decode(errors="replace")) if offset else ""


def _tables(table: Any, number: int) -> list[Any]:
    offset = table.Offset(4 + 2 * number)
    count = table.VectorLen(offset) if offset else 0
    return [Table(table.Bytes, table.Indirect(table.Vector(offset) + 4 * index)) for index in range(count)]
