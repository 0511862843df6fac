"""Make an export of ours a stranger's: take its description out, and number its nodes in a shuffled order."""

import random

import flatbuffers
import onnx
from ai_edge_litert import schema_py_generated as schema

from yoloconv.formats.tensorflow.names import DESCRIPTION_ATTRIBUTE


def strip(path):
    """The path of the stripped file, in a folder of its own."""
    folder = path.parent / f"stripped-{path.suffix[1:]}"
    folder.mkdir(exist_ok=True)
    stripped = folder / f"theirs{'.h5' if path.suffix == '.keras' else path.suffix}"
    {".onnx": _onnx, ".pb": _frozen_graph, ".tflite": _tflite, ".keras": _keras}[path.suffix](path, stripped)
    return stripped


def as_saved_model(frozen):
    import tensorflow as tf

    graph_def = tf.compat.v1.GraphDef.FromString(frozen.read_bytes())
    read = {name.lstrip("^").partition(":")[0] for node in graph_def.node for name in node.input}
    folder = frozen.with_name("saved")
    with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
        tf.import_graph_def(graph_def, name="")
        tensors = {node.name: graph.get_tensor_by_name(f"{node.name}:0") for node in graph_def.node}
        inputs = {node.name: tensors[node.name] for node in graph_def.node if node.op == "Placeholder"}
        tf.compat.v1.saved_model.simple_save(
            session, str(folder), inputs, {n: tensors[n] for n in tensors.keys() - read}
        )
    return folder


def _numbered(names):
    names = sorted(set(names))
    random.Random(0).shuffle(names)
    return {name: f"t{number}" for number, name in enumerate(names)}


def _onnx(path, stripped):
    model = onnx.load(path)
    del model.metadata_props[:]
    model.producer_name = model.doc_string = model.graph.doc_string = ""
    graph = model.graph
    new = _numbered(name for node in graph.node for name in (*node.input, *node.output) if name) | {"": ""}
    for node in graph.node:
        node.name = ""
        node.input[:] = [new[name] for name in node.input]
        node.output[:] = [new[name] for name in node.output]
    for value in (*graph.input, *graph.output, *graph.initializer, *graph.value_info):
        value.name = new.get(value.name, value.name)
    onnx.save(model, stripped)


def _frozen_graph(path, stripped):
    import tensorflow as tf

    graph_def = tf.compat.v1.GraphDef.FromString(path.read_bytes())
    new = _numbered(node.name for node in graph_def.node)
    for node in graph_def.node:
        node.name = new[node.name]
        node.attr.pop(DESCRIPTION_ATTRIBUTE, None)
        node.input[:] = [new[name] + colon + port for name, colon, port in (x.partition(":") for x in node.input)]
    stripped.write_bytes(graph_def.SerializeToString())


def _tflite(path, stripped):
    model = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    for entry in model.metadata:
        model.buffers[entry.buffer].data = None
    model.metadata = model.signatureDefs = model.description = None
    tensors = model.subgraphs[0].tensors
    new = _numbered(tensor.name for tensor in tensors)
    for tensor in tensors:
        tensor.name = new[tensor.name]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    stripped.write_bytes(builder.Output())


def _keras(path, stripped):
    import keras

    model = keras.saving.load_model(path)
    new = _numbered(layer.name for layer in model.layers)
    for layer in model.layers:
        layer.name = new[layer.name]
    keras.Model(model.input, model.outputs).save(str(stripped))
