"""A row for each format."""

from yoloconv.choices import FormatName
from yoloconv.formats.format import ExportFormat
from yoloconv.formats.keras.format import Keras
from yoloconv.formats.onnx.format import Onnx
from yoloconv.formats.tensorflow.format import FrozenGraph, MetaGraph, SavedModel, TextGraph
from yoloconv.formats.tflite.format import TfLite

FORMATS: dict[FormatName, ExportFormat] = {
    "tflite": TfLite(),
    "savedmodel": SavedModel(),
    "onnx": Onnx(),
    "pb": FrozenGraph(),
    "keras": Keras(),
}


# These can be read, but not written.
META_GRAPH = MetaGraph()
TEXT_GRAPH = TextGraph()
