"""Run two graphs on the same input, and measure how far their outputs differ."""

import io
import wave
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from yoloconv.errors import ModelError, UsageError, first_line
from yoloconv.files import read_bytes
from yoloconv.formats.tensorflow import reader, structure
from yoloconv.formats.tensorflow.inference import Types
from yoloconv.formats.tensorflow.names import DESCRIPTION_ATTRIBUTE, producer_of, tensor_name

_REMEDY = "Give an input with --sample NAME=FILE (.npy, or any file for a string input), or use --no-verify."
_UNKNOWN_SIDE = 224


def make_feeds(graph_def: Any, samples: Mapping[str, Path]) -> dict[str, Any]:
    """A value for each input that has no default: from its file, or made up from a fixed seed."""
    nodes = structure.nodes_of(graph_def)
    types = Types(graph_def)
    random = np.random.default_rng(0)
    inputs = [name for name, node in nodes.items() if node.op in structure.PLACEHOLDERS]
    required = [name for name in inputs if nodes[name].op != "PlaceholderWithDefault"]
    feeds = {}
    for key, path in samples.items():
        name = producer_of(key) or (required[0] if len(required) == 1 else "")
        if name not in inputs:
            raise UsageError(f"--sample names none of the inputs ({', '.join(inputs)}).", "Name one, as in NAME=FILE.")
        feeds[name] = read_bytes(path, UsageError) if types.info(name).dtype == "string" else _array(path)
    for name in (name for name in required if name not in feeds):
        info = types.ports(name)[0]
        if info.dtype == "string":
            feeds[name] = _encoded(name, {node.op for node, _ in structure.readers_of(nodes)[name]}, random)
        elif info.dtype == "bool":
            feeds[name] = np.zeros([size or 1 for size in info.shape or ()], bool)
        elif info.shape is None or not (info.dtype.startswith("float") or info.dtype == "uint8"):
            what = "has no recorded shape (--input-shape restores one)" if info.shape is None else f"is {info.dtype}"
            raise UsageError(f"no value can be made up for the input {name!r}, which {what}.", _REMEDY)
        else:
            shape = [size or (_UNKNOWN_SIDE if axis else 1) for axis, size in enumerate(info.shape)]
            pixels = info.dtype == "uint8" or DESCRIPTION_ATTRIBUTE in nodes[name].attr
            feeds[name] = random.uniform(0, 255 if pixels else 1, shape).astype(info.dtype)
    return feeds


def run_graph(graph_def: Any, feeds: Mapping[str, Any], outputs: list[str], label: str) -> list[Any]:
    graph = reader.import_graph(graph_def, label)
    nodes = structure.nodes_of(graph_def)
    fed = {tensor_name(name): value for name, value in feeds.items() if name in nodes}
    try:
        with reader.open_session(graph, optimize=False, gpu=False) as session:
            return list(session.run([tensor_name(name) for name in outputs], fed))
    except reader.TENSORFLOW_ERRORS as cause:
        raise ModelError(f"{label} does not run on the test input ({reader.gist(cause)}).", _REMEDY) from None


def difference(before: Any, after: Any) -> float:
    """The largest difference, as a share of its column's largest value where that is above 1."""
    before = np.atleast_1d(before)
    after = np.atleast_1d(after)
    if before.shape != after.shape or before.dtype.kind != "f" or before.size == 0:
        return 0.0 if np.array_equal(before, after) else np.inf
    if not np.isfinite(before).all():
        raise ModelError("the original graph gives NaN or infinity on the test input.", _REMEDY)
    columns = np.abs(before).reshape(-1, before.shape[-1]).max(axis=0)
    error = float((np.abs(after - before) / np.maximum(columns, 1)).max())
    return error if np.isfinite(error) else np.inf


def _array(path: Path) -> Any:
    try:
        return np.lib.format.read_array(io.BytesIO(read_bytes(path, UsageError)))
    except (ValueError, EOFError) as cause:
        raise UsageError(
            f"{path} is not a .npy file ({first_line(cause)}).", "Save the input with numpy.save."
        ) from None


def _encoded(name: str, decoder_ops: set[str], random: np.random.Generator) -> bytes:
    """Noise in the file format that the graph decodes."""
    file = io.BytesIO()
    if "DecodeWav" in decoder_ops:
        with wave.open(file, "wb") as sound:
            sound.setparams((1, 2, 16000, 0, "NONE", ""))
            sound.writeframes(random.integers(-3000, 3000, 16000).astype("<i2").tobytes())
    elif decoder_ops & {"DecodeJpeg", "DecodePng", "DecodeImage"}:
        noise = random.integers(0, 256, (_UNKNOWN_SIDE, _UNKNOWN_SIDE, 3), np.uint8)
        Image.fromarray(noise).save(file, "PNG" if "DecodePng" in decoder_ops else "JPEG")
    else:
        raise UsageError(f"no value can be made up for the input {name!r}, which is a string.", _REMEDY)
    return file.getvalue()
