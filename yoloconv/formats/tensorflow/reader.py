"""Read frozen graphs, text graphs and SavedModels."""

import copy
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from yoloconv.errors import ModelError, first_line
from yoloconv.files import decode_syntax, read_bytes
from yoloconv.formats.tensorflow.library import GraphDef, SavedModel, message, text_format, tf
from yoloconv.formats.tensorflow.names import producer_of
from yoloconv.tensors import Array

# What TensorFlow raises for a graph that it cannot import or run.
TENSORFLOW_ERRORS = (tf.errors.OpError, ValueError, TypeError, KeyError, RuntimeError)
_LARGE_BYTES = 2**14


def read_graph_def(path: Path, *, as_text: bool = False) -> Any:
    return parse_graph_def(read_bytes(path, ModelError), path, as_text=as_text)


def parse_graph_def(data: bytes, label: object, *, as_text: bool = False) -> Any:
    graph_def = GraphDef()
    with _decoding(label):
        if as_text:
            text_format.Parse(decode_syntax(data), graph_def, allow_unknown_field=True)
        else:
            graph_def.ParseFromString(data)
    _check_structure(graph_def, label)
    return graph_def


def read_meta_graph(path: Path) -> Any:
    """The serving graph in a saved_model.pb."""
    with _decoding(path):
        model = SavedModel.FromString(read_bytes(path, ModelError))
    if not model.meta_graphs:
        raise ModelError(f"{path} holds no graph.", "Export the SavedModel again.")
    chosen = next((graph for graph in model.meta_graphs if "serve" in graph.meta_info_def.tags), model.meta_graphs[0])
    _check_structure(chosen.graph_def, path)
    return chosen


def read_checkpoint_graph(path: Path) -> Any:
    with _decoding(path):
        graph_def = tf.compat.v1.MetaGraphDef.FromString(read_bytes(path, ModelError)).graph_def
    _check_structure(graph_def, path)
    return graph_def


def with_weights_apart(graph_def: Any) -> tuple[Any, dict[str, Array]]:
    """A graph that is fed its large constants, and their values. A session would copy each of them five times.

    A constant that is unusual or damaged in any way stays as it is, for TensorFlow to judge.
    """
    weights = {}
    for node in graph_def.node:
        if node.op != "Const" or node.input or set(node.attr) != {"dtype", "value"}:
            continue
        tensor = node.attr["value"].tensor
        shape = [dim.size for dim in tensor.tensor_shape.dim]
        data = tensor.tensor_content
        is_float = node.attr["dtype"].type == tensor.dtype == tf.float32.as_datatype_enum
        if is_float and len(data) >= _LARGE_BYTES and len(data) == 4 * math.prod(shape) and min(shape) > 0:
            weights[node.name] = np.frombuffer(data, np.float32).reshape(shape)
            node.op = "Placeholder"
            node.attr["shape"].shape.CopyFrom(tensor.tensor_shape)
            del node.attr["value"]
    return GraphDef.FromString(graph_def.SerializeToString()), weights  # only a new message lets the memory go


def import_graph(graph_def: Any, path: object, *, disposable: bool = False) -> Any:
    """TensorFlow writes today's default attributes into what it imports, and older releases refuse those.

    So it gets a copy, unless the caller has no further use for `graph_def`.
    """
    graph = tf.Graph()
    graph_def = graph_def if disposable else copy.deepcopy(graph_def)
    try:
        with graph.as_default():
            tf.import_graph_def(graph_def, name="")
    except TENSORFLOW_ERRORS as cause:
        remedy = " `yoloconv optimize` repairs a graph that was frozen in training." if "_ref" in str(cause) else ""
        raise ModelError(
            f"{path}: TensorFlow cannot load this graph: {first_line(cause)}",
            remedy.strip() or "Export it again, with built-in ops only.",
        ) from None
    return graph


def open_session(graph: Any, *, optimize: bool, gpu: bool, threads: int = 0) -> Any:
    """Grappler (`optimize`) makes each run quicker, at the price of seconds and gigabytes before the first."""
    config = tf.compat.v1.ConfigProto(allow_soft_placement=True, intra_op_parallelism_threads=threads)
    config.gpu_options.allow_growth = True
    if not gpu:
        config.device_count["GPU"] = 0
    if not optimize:
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        config.graph_options.optimizer_options.opt_level = tf.compat.v1.OptimizerOptions.L0
    return tf.compat.v1.Session(graph=graph, config=config)


def gist(error: Exception) -> str:
    """The cause in a TensorFlow error, which for a failed run comes after a long stack trace."""
    text = error.message if isinstance(error, tf.errors.OpError) else str(error)
    return first_line(ValueError(re.split(r"\nNode: '.*'\n", text)[-1]))


@contextmanager
def _decoding(path: object) -> Iterator[None]:
    try:
        yield
    except (message.DecodeError, text_format.ParseError, UnicodeDecodeError, RecursionError) as cause:
        raise ModelError(
            f"{path} is damaged or cut off, or not a TensorFlow graph ({first_line(cause)}).", "Copy it again."
        ) from None


def _check_structure(graph_def: Any, path: object) -> None:
    names = {node.name for node in graph_def.node}
    if not names or not all(node.name and node.op for node in graph_def.node):
        raise ModelError(
            f"{path} has no usable nodes, so it is not a TensorFlow graph.", "Check that it is the right file."
        )
    for node in graph_def.node:
        for reference in node.input:
            if producer_of(reference) not in names:
                raise ModelError(
                    f"{path} is damaged: node {node.name!r} reads {reference!r}, which is missing.", "Export it again."
                )
