"""Tell the kinds of model file apart by their content."""

import json
import mmap
import re
from pathlib import Path
from typing import Literal

from yoloconv.darknet.sections import looks_like_weights
from yoloconv.errors import ModelError
from yoloconv.files import decode_unicode, file_size, identify_impostor, read_bytes
from yoloconv.graph.description import Description

Format = Literal["pb", "savedmodel", "tflite", "onnx"]
FileKind = Format | Literal["pbtxt", "cfg", "weights"]

SAVED_MODEL_FILE = "saved_model.pb"
_PEEK_BYTES = 2**22


def model_file(path: Path) -> Path:
    return path / SAVED_MODEL_FILE if path.is_dir() else path


def peek_description(path: Path) -> Description | None:
    """An export's description, found by its text, so that other files can be checked before an engine loads.

    The engine's own reading of it is the one that counts.
    """
    if file_size(model_file(path), ModelError) == 0:
        return None
    with model_file(path).open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        start = data.find(b'{"format_version": ', 0, _PEEK_BYTES)
        text = data[start : start + _PEEK_BYTES].decode("latin-1") if start >= 0 else ""
    try:
        return Description.from_json(text[: json.JSONDecoder().raw_decode(text)[1]], path)
    except ValueError:
        return None


def exported_kind(path: Path) -> Format | Literal["pbtxt"]:
    kind = kind_of(path)
    if kind == "cfg" or kind == "weights":
        raise ModelError(f"{path}: is a Darknet {kind} file, where an exported model was expected. Convert it first.")
    return kind


def kind_of(path: Path) -> FileKind:
    if path.is_dir():
        if (path / SAVED_MODEL_FILE).is_file():
            return "savedmodel"
        raise ModelError(f"{path}: is a folder without {SAVED_MODEL_FILE}, so not a SavedModel. Give a model file.")
    start = read_bytes(path, ModelError, 2**16)
    if start[4:8] == b"TFL3":
        return "tflite"
    if impostor := identify_impostor(start[:512]):
        raise ModelError(f"{path}: {impostor}.")
    if looks_like_weights(start):
        return "weights"
    # The formats built on protocol buffers have no signature, so go by their first fields.
    if start.startswith(b"\x08\x01\x12"):  # schema version 1, then a MetaGraphDef
        return "savedmodel"
    if re.match(rb"\x08[\x02-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]", start):  # the IR version
        return "onnx"
    if re.match(rb"\x0a[\x80-\xff]{0,4}[\x00-\x7f]\x0a[\x80-\xff]?[^\x0a\x0d].{1,400}?\x12", start, re.DOTALL):
        return "pb"  # a node, which starts with its name and op
    text = decode_unicode(start, errors="replace")
    if re.search(r"^\s*(node|versions|library)\s*:?\s*[{<]", text, re.MULTILINE):
        return "pbtxt"
    if re.search(r"(^|\r)\s*\[\s*(net|network|convolutional)\s*\]", text, re.MULTILINE | re.IGNORECASE):
        return "cfg"
    if start[:1] == b"\x0a" and b"\x12" in start[:512]:  # a name of 10 or 13 bytes looks like a line break
        return "pb"
    raise ModelError(
        f"{path}: is not a model file (.pb, .pbtxt, SavedModel, .tflite, .onnx, .cfg or .weights). Is it the right one?"
    )
