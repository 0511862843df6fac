"""Run frozen graphs and SavedModels in a TensorFlow session."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from yoloconv.errors import ModelError, first_line
from yoloconv.formats.kinds import kind_of
from yoloconv.formats.summary import TensorInfo
from yoloconv.formats.tensorflow import reader
from yoloconv.formats.tensorflow.library import tf
from yoloconv.formats.tensorflow.nodes import make_node
from yoloconv.graph.description import Description
from yoloconv.graph.ops import Array
from yoloconv.runtime.runner import EngineOptions


def sees_gpu() -> bool:
    return bool(tf.config.list_physical_devices("GPU"))


class TensorFlowRunner:
    engine = "TensorFlow"

    def __init__(self, session: Any, description: Description | None, aliases: dict[str, str], path: object) -> None:
        self.description = description
        self._session, self._aliases, self._path = session, aliases, path
        self._kernels: dict[str, Array] = {}
        name = description.node("inputs") if description else "inputs"
        if not self.has(name):
            raise ModelError(f"{path}: has no node named {name!r}. `yoloconv inspect` lists its inputs and outputs.")
        tensor = self._tensor(name)
        self.input = TensorInfo(
            name, tensor.dtype.name, None if tensor.shape.rank is None else tuple(tensor.shape.as_list())
        )

    @classmethod
    def open(cls, path: Path, options: EngineOptions) -> "TensorFlowRunner":
        if kind_of(path) != "savedmodel":
            graph_def = reader.read_graph_def(path)
            description = reader.read_description(graph_def, path)
            kernels = _lift_kernels(graph_def) if description and options.verifying else {}
            graph = reader.import_graph(graph_def, path)
            del graph_def  # as large as the file
            runner = cls(_session(graph, options), description, {}, path)
            runner._kernels = kernels
            return runner
        meta_graph, session = reader.read_meta_graph(path), _session(tf.Graph(), options)
        description, aliases = reader.read_description(meta_graph.graph_def, path), {}
        if serving := reader.serving_signature(meta_graph):
            aliases = {key: info.name for key, info in (*serving[1].inputs.items(), *serving[1].outputs.items())}
        tags = list(meta_graph.meta_info_def.tags)
        del meta_graph, serving
        try:
            with session.graph.as_default():
                tf.compat.v1.saved_model.load(session, tags, str(path if path.is_dir() else path.parent))
        except (*reader.TENSORFLOW_ERRORS, OSError) as cause:
            raise ModelError(f"{path}: TensorFlow cannot load this SavedModel: {first_line(cause)}") from None
        return cls(session, description, aliases, path)

    @classmethod
    def of(cls, graph_def: Any, options: EngineOptions) -> "TensorFlowRunner":
        label = "the converted model"
        session = _session(reader.import_graph(graph_def, label), options)
        return cls(session, reader.read_description(graph_def, label), {}, label)

    def has(self, name: str) -> bool:
        try:
            self._tensor(name)
        except (KeyError, ValueError):
            return False
        return True

    def prepare(self, callers: int) -> None:
        """A session takes concurrent calls as it is."""

    def run(self, images_nhwc: Array, names: Sequence[str]) -> dict[str, Array]:
        pixels = images_nhwc.round() if self.input.dtype == "uint8" else images_nhwc
        try:
            fetches = {name: self._tensor(name) for name in names}
            return dict(self._session.run(fetches, {self._tensor(self.input.name): pixels, **self._kernels}))
        except reader.TENSORFLOW_ERRORS as cause:
            raise ModelError(f"{self._path}: TensorFlow cannot run this graph: {reader.gist(cause)}") from None

    def trace(self, images_nhwc: Array, names: Collection[str] | None) -> dict[str, Array]:
        if names is None:
            weights = {"Const", "Placeholder", "PlaceholderWithDefault"}
            names = [
                op.name
                for op in self._session.graph.get_operations()
                if op.type not in weights and op.outputs and op.outputs[0].shape.rank == 4
            ]
        return self.run(images_nhwc, [name for name in names if self.has(name)])

    def _tensor(self, name: str) -> Any:
        return self._session.graph.get_tensor_by_name(self._aliases.get(name, reader.tensor_name(name)))


def _lift_kernels(graph_def: Any) -> dict[str, Array]:
    """Turn the large constants into feeds of the same values.

    Importing a constant copies it five times, which takes longer than a verification's few runs.
    """
    kernels = {}
    for node in graph_def.node:
        if node.op == "Const" and node.attr["dtype"].type == tf.float32:
            tensor = node.attr["value"].tensor
            shape, data = tf.TensorShape(tensor.tensor_shape), tensor.tensor_content
            if len(data) == 4 * (shape.num_elements() or 0) > 2**20:
                kernels[f"{node.name}:0"] = np.frombuffer(data, "<f4").reshape(shape.as_list())
                node.CopyFrom(make_node("Placeholder", node.name, [], dtype=tf.float32, shape=shape))
    return kernels


def _session(graph: Any, options: EngineOptions) -> Any:
    return reader.open_session(
        graph, optimize=not options.verifying, gpu=not options.verifying, threads=options.threads
    )
