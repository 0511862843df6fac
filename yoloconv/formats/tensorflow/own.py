"""Summarise a graph that yoloconv wrote, without the seconds that TensorFlow takes to load."""

from pathlib import Path

from google.protobuf.message import DecodeError

from yoloconv.errors import ModelError
from yoloconv.files import read_bytes
from yoloconv.formats.summary import Summary
from yoloconv.formats.tensorflow import structure
from yoloconv.formats.tensorflow.emitter import OPS
from yoloconv.formats.tensorflow.messages import PRODUCER, GraphDef, SavedModel
from yoloconv.formats.tensorflow.names import OUTPUT_SHAPES, producer_of
from yoloconv.formats.tensorflow.summary import summarize_with


def summarize_own(format: str, path: Path) -> Summary | None:
    """None if the file is damaged, or another tool has changed it. TensorFlow then has to say what it holds."""
    try:
        message = (SavedModel if format == "savedmodel" else GraphDef).FromString(read_bytes(path, ModelError))
    except DecodeError:
        return None
    meta_graph = message.meta_graphs[0] if format == "savedmodel" and len(message.meta_graphs) == 1 else None
    graph_def = meta_graph.graph_def if meta_graph else message
    if not isinstance(graph_def, GraphDef) or graph_def.versions.producer != PRODUCER or graph_def.library.function:
        return None
    nodes = structure.nodes_of(graph_def)
    if not all(node.op in OPS and all(producer_of(name) in nodes for name in node.input) for node in nodes.values()):
        return None
    if not meta_graph and not all(OUTPUT_SHAPES in nodes[name].attr for name in structure.find_outputs(nodes)):
        return None
    return summarize_with(structure.Declared(graph_def), format, graph_def, meta_graph)
