"""Run frozen graphs and SavedModels in a TensorFlow session."""

import io
import tempfile
import zipfile
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from yoloconv.engines import runner
from yoloconv.engines.runner import EngineOptions, Runner, size_for, takes_size
from yoloconv.errors import ModelError, first_line
from yoloconv.files import read_bytes
from yoloconv.formats.file import ModelFile
from yoloconv.formats.tensorflow import reader, structure
from yoloconv.formats.tensorflow.format import SavedModel, TextGraph
from yoloconv.formats.tensorflow.library import tf
from yoloconv.formats.tensorflow.names import tensor_name
from yoloconv.tensors import Array, TensorInfo

_PER_AXIS = ("strides", "ksize", "dilations")


def open_runner(file: ModelFile, options: EngineOptions) -> Runner:
    if not isinstance(file.format, SavedModel):
        return _open_graph(file, options)
    if isinstance(file.content, Path):
        return _open_saved_model(file, file.content, options)
    with tempfile.TemporaryDirectory() as folder:
        zipfile.ZipFile(io.BytesIO(file.content)).extractall(folder)
        return _open_saved_model(file, Path(folder), options)


def sees_gpu() -> bool:
    return bool(tf.config.list_physical_devices("GPU"))


def _open_graph(file: ModelFile, options: EngineOptions) -> Runner:
    data = read_bytes(file.content, ModelError) if isinstance(file.content, Path) else file.content
    graph_def = reader.parse_graph_def(data, file.label, as_text=isinstance(file.format, TextGraph))
    del data
    if not file.description:
        to_channels_last(graph_def)
    nodes = structure.nodes_of(graph_def)
    outputs = structure.find_outputs(nodes)
    inputs = structure.find_inputs(nodes, outputs)
    del nodes
    weights: dict[str, Array] = {}
    if options.verifying and file.description:
        graph_def, weights = reader.with_weights_apart(graph_def)
    graph = reader.import_graph(graph_def, file.label, disposable=True)
    del graph_def  # as large as the file
    return TensorFlowRunner(_session(graph, options), file, inputs, outputs, {}, weights)


def _open_saved_model(file: ModelFile, path: Path, options: EngineOptions) -> Runner:
    main_file = file.format.main_file(path)
    meta_graph = reader.read_meta_graph(main_file)
    session = _session(tf.Graph(), options)
    aliases = {}
    if serving := structure.serving_signature(meta_graph):
        aliases = {key: info.name for key, info in (*serving[1].inputs.items(), *serving[1].outputs.items())}
    inputs, outputs = (sorted(serving[1].inputs), sorted(serving[1].outputs)) if serving else ([], [])
    tags = list(meta_graph.meta_info_def.tags)
    del meta_graph, serving
    try:
        with session.graph.as_default():
            tf.compat.v1.saved_model.load(session, tags, str(main_file.parent))
    except (*reader.TENSORFLOW_ERRORS, OSError) as cause:
        raise ModelError(
            f"{file.label}: TensorFlow cannot load this SavedModel: {first_line(cause)}",
            "Update that library, try another --engine, or export the model again.",
        ) from None
    return TensorFlowRunner(session, file, inputs, outputs, aliases, {})


class TensorFlowRunner:
    engine = "TensorFlow"

    def __init__(
        self,
        session: Any,
        file: ModelFile,
        inputs: Sequence[str],
        outputs: Sequence[str],
        aliases: dict[str, str],
        weights: dict[str, Array],
    ) -> None:
        runner.note_start()
        self._session = session
        self._aliases = aliases
        self._label = file.label
        self.outputs = tuple(outputs)
        name = file.input_name
        if not file.description and not self.has(name):
            ranks = {given: self._tensor(given).shape.rank for given in inputs if self._tensor(given).dtype != tf.bool}
            name = next((given for rank in (4, None) for given in ranks if ranks[given] == rank), "")
        if not name or not self.has(name):
            lacking = f"no node named {name!r}" if name else "no input that takes a batch of images"
            raise ModelError(f"{file.label} has {lacking}.", "`yoloconv inspect` lists its inputs and outputs.")
        # Another tool's graph may still have its training switch.
        self._fixed: dict[Any, Any] = {switch: False for switch in map(self._tensor, inputs) if switch.dtype == tf.bool}
        self._fixed |= {self._tensor(name): values for name, values in weights.items()}
        self.input = self._port(name)
        self._size = next(filter(takes_size, map(self._port, inputs)), None)
        self.size_input = self._size.name if self._size else None

    def has(self, name: str) -> bool:
        try:
            self._tensor(name)
        except (KeyError, ValueError):
            return False
        return True

    def prepare(self, callers: int) -> None:
        """A session takes concurrent calls as it is."""

    def run(self, batch: Array, names: Sequence[str]) -> dict[str, Array]:
        runner.refuse_if_forked(self._label)
        pixels = batch.round() if "int" in self.input.dtype else batch
        try:
            size = {self._tensor(self._size.name): size_for(self._size, batch)} if self._size else {}
            fetches = {name: self._tensor(name) for name in names}
            return dict(self._session.run(fetches, {self._tensor(self.input.name): pixels, **self._fixed, **size}))
        except reader.TENSORFLOW_ERRORS as cause:
            raise ModelError(
                f"{self._label}: TensorFlow cannot run this graph: {reader.gist(cause)}",
                "Update that library, try another --engine, or export the model again.",
            ) from None

    def trace(self, batch: Array, names: Collection[str] | None) -> dict[str, Array]:
        if names is None:
            weights = {"Const", "Placeholder", "PlaceholderWithDefault"}
            names = [
                op.name
                for op in self._session.graph.get_operations()
                if op.type not in weights and op.outputs and op.outputs[0].shape.rank == 4
            ]
        return self.run(batch, [name for name in names if self.has(name)])

    def _port(self, name: str) -> TensorInfo:
        tensor = self._tensor(name)
        return TensorInfo(name, tensor.dtype.name, None if tensor.shape.rank is None else tuple(tensor.shape.as_list()))

    def _tensor(self, name: str) -> Any:
        return self._session.graph.get_tensor_by_name(self._aliases.get(name, tensor_name(name)))


def _session(graph: Any, options: EngineOptions) -> Any:
    return reader.open_session(
        graph, optimize=not options.verifying, gpu=not options.verifying, threads=options.threads
    )


def to_channels_last(graph_def: Any) -> None:
    """Each channels-first layer goes between two transpositions, of which the second takes its name."""
    layers = [node for node in graph_def.node if "data_format" in node.attr and node.attr["data_format"].s == b"NCHW"]
    for node in layers:
        name = node.name
        dtype = node.attr["T"].type
        node.name = f"{name}/channels_last"
        node.attr["data_format"].s = b"NHWC"
        for values in (node.attr[key].list.i for key in _PER_AXIS if key in node.attr):
            values[:] = [values[axis] for axis in (0, 2, 3, 1)]
        if "_output_shapes" in node.attr:
            del node.attr["_output_shapes"]
        for label, source, axes in ((f"{name}/moved", node.input[0], (0, 2, 3, 1)), (name, node.name, (0, 3, 1, 2))):
            order = graph_def.node.add(name=f"{label}/axes", op="Const")
            order.attr["dtype"].type = tf.int32.as_datatype_enum
            order.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(axes, tf.int32))
            graph_def.node.add(name=label, op="Transpose", input=[source, order.name]).attr["T"].type = dtype
        node.input[0] = f"{name}/moved"
