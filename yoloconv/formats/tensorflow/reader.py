"""Read frozen graphs, text graphs and SavedModels."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from google.protobuf import message, text_format

from yoloconv.errors import ModelError, first_line
from yoloconv.files import decode_unicode, read_bytes
from yoloconv.formats.kinds import kind_of, model_file
from yoloconv.formats.quiet import native_stderr_silenced
from yoloconv.formats.tensorflow.library import GraphDef, SavedModel, tf
from yoloconv.formats.tensorflow.nodes import DESCRIPTION_ATTRIBUTE
from yoloconv.graph.description import Description

# What TensorFlow raises for a graph that it cannot import or run.
TENSORFLOW_ERRORS = (tf.errors.OpError, ValueError, TypeError, KeyError, RuntimeError)


def read_graph_def(path: Path) -> Any:
    data, graph_def = read_bytes(path, ModelError), GraphDef()
    with _decoding(path):
        if kind_of(path) == "pbtxt":
            text_format.Parse(decode_unicode(data), graph_def, allow_unknown_field=True)
        else:
            graph_def.ParseFromString(data)
    _check_structure(graph_def, path)
    return graph_def


def read_meta_graph(path: Path) -> Any:
    """The serving graph of a SavedModel, given its folder or its saved_model.pb."""
    with _decoding(path):
        model = SavedModel.FromString(read_bytes(model_file(path), ModelError))
    if not model.meta_graphs:
        raise ModelError(f"{path}: holds no graph. Export the SavedModel again.")
    chosen = next((graph for graph in model.meta_graphs if "serve" in graph.meta_info_def.tags), model.meta_graphs[0])
    _check_structure(chosen.graph_def, path)
    return chosen


def serving_signature(meta_graph: Any) -> tuple[str, Any] | None:
    keys = sorted(key for key in meta_graph.signature_def if not key.startswith("__"))
    key = "serving_default" if "serving_default" in keys else next(iter(keys), None)
    return None if key is None else (key, meta_graph.signature_def[key])


def read_description(graph_def: Any, path: object) -> Description | None:
    for node in graph_def.node:
        if DESCRIPTION_ATTRIBUTE in node.attr:
            return Description.from_json(node.attr[DESCRIPTION_ATTRIBUTE].s, path)
    return None


def producer_of(reference: str) -> str:
    """The node in an input such as "name", "name:1" or "^name"."""
    return reference.removeprefix("^").partition(":")[0]


def tensor_name(reference: str) -> str:
    return reference if ":" in reference else f"{reference}:0"


def import_graph(graph_def: Any, path: object) -> Any:
    graph = tf.Graph()
    try:
        with graph.as_default():
            tf.import_graph_def(graph_def, name="")
    except TENSORFLOW_ERRORS as cause:
        raise ModelError(f"{path}: TensorFlow cannot load this graph: {first_line(cause)}") from None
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
    with native_stderr_silenced():
        return tf.compat.v1.Session(graph=graph, config=config)


def gist(error: Exception) -> str:
    """The cause in a TensorFlow error, which for a failed run comes after a long stack trace."""
    text = error.message if isinstance(error, tf.errors.OpError) else str(error)
    return first_line(ValueError(re.split(r"\nNode: '.*'\n", text)[-1]))


@contextmanager
def _decoding(path: Path) -> Iterator[None]:
    try:
        yield
    except (message.DecodeError, text_format.ParseError, UnicodeDecodeError) as cause:
        raise ModelError(
            f"{path}: is damaged or cut off, or not a TensorFlow graph ({first_line(cause)}). Copy it again."
        ) from None


def _check_structure(graph_def: Any, path: Path) -> None:
    names = {node.name for node in graph_def.node}
    if not names or not all(node.name and node.op for node in graph_def.node):
        raise ModelError(f"{path}: has no usable nodes, so it is not a TensorFlow graph. Is it the right file?")
    for node in graph_def.node:
        for reference in node.input:
            if producer_of(reference) not in names:
                raise ModelError(
                    f"{path}: is damaged: node {node.name!r} reads {reference!r}, which is missing. Export it again."
                )
