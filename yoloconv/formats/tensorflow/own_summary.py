"""Summarise a graph that yoloconv wrote, without the seconds that TensorFlow takes to load."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from yoloconv.errors import ModelError
from yoloconv.files import read_bytes
from yoloconv.formats.summary import Summary
from yoloconv.formats.tensorflow.messages import GraphDef, SavedModel
from yoloconv.formats.tensorflow.seal import Shapes, take_shapes
from yoloconv.formats.tensorflow.structure import DeclaredTypes
from yoloconv.formats.tensorflow.summary import summarize_with
from yoloconv.tensors import TensorInfo


def summarize_own(format: str, path: Path) -> Summary | None:
    """None if the file is damaged, or another tool has changed it. TensorFlow then has to say what it holds."""
    try:
        message = (SavedModel if format == "savedmodel" else GraphDef).FromString(read_bytes(path, ModelError))
    except DecodeError:
        return None
    meta_graph = message.meta_graphs[0] if format == "savedmodel" and len(message.meta_graphs) == 1 else None
    graph_def = meta_graph.graph_def if meta_graph else message
    if not isinstance(graph_def, GraphDef) or graph_def.library.function or not (shapes := take_shapes(graph_def)):
        return None
    return summarize_with(_Sealed(graph_def, shapes), format, graph_def, meta_graph)


class _Sealed(DeclaredTypes):
    def __init__(self, graph_def: Any, shapes: Shapes) -> None:
        super().__init__(graph_def)
        self._shapes = shapes

    def ports(self, name: str) -> list[TensorInfo]:
        return [replace(port, shape=self._shapes.get(name, port.shape)) for port in super().ports(name)]
