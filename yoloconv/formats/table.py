"""The formats, and telling them apart by a file's content."""

from pathlib import Path

from yoloconv.choices import FormatName
from yoloconv.errors import ModelError
from yoloconv.files import read_bytes
from yoloconv.formats.checkpoint import CHECKPOINT
from yoloconv.formats.darknet.format import CFG, WEIGHTS
from yoloconv.formats.format import ExportFormat, Format
from yoloconv.formats.keras.format import Keras
from yoloconv.formats.onnx.format import Onnx
from yoloconv.formats.tensorflow.format import FrozenGraph, MetaGraph, SavedModel, TextGraph
from yoloconv.formats.tensorflow.names import SAVED_MODEL_FILE
from yoloconv.formats.tflite.format import TfLite
from yoloconv.signatures import identify_impostor
from yoloconv.trainers.containers.tensorflow import index_of

FORMATS: dict[FormatName, ExportFormat] = {
    "tflite": TfLite(),
    "savedmodel": SavedModel(),
    "onnx": Onnx(),
    "pb": FrozenGraph(),
    "keras": Keras(),
}
_BINARY: tuple[Format, ...] = (*FORMATS.values(), MetaGraph(), WEIGHTS, CHECKPOINT)
_TEXT: tuple[Format, ...] = (TextGraph(), CFG)


def recognise(path: Path) -> Format:
    if (path / SAVED_MODEL_FILE).is_file():
        return FORMATS["savedmodel"]
    if path.suffix != ".meta" and index_of(path):
        return CHECKPOINT
    if path.is_dir():
        raise ModelError(f"{path}: is a folder without {SAVED_MODEL_FILE}, so not a SavedModel. Give a model file.")
    start = read_bytes(path, ModelError, 2**16)
    impostor = identify_impostor(start[:512])
    for format in (*_BINARY, *(() if impostor else _TEXT)):  # a web page may quote a cfg
        if format.recognises(start):
            return format
    if impostor:
        raise ModelError(f"{path}: {impostor}.")
    raise ModelError(
        f"{path}: is not a model file (.pb, .pbtxt, SavedModel, .tflite, .onnx, .keras, .cfg, .weights or a "
        "checkpoint). Is it the right one?"
    )
