"""TensorFlow's formats."""

import io
import re
import zipfile
from pathlib import Path

from yoloconv import signatures
from yoloconv.contract.description import Description
from yoloconv.errors import ModelError, UsageError
from yoloconv.files import decode_syntax
from yoloconv.formats import snippets, wire
from yoloconv.formats.flow import Step
from yoloconv.formats.format import Abilities, ExportFormat, ModelFormat
from yoloconv.formats.summary import Summary
from yoloconv.formats.tensorflow.names import DESCRIPTION_ATTRIBUTE, SAVED_MODEL_FILE, SIGNATURE, tensor_name
from yoloconv.graph.ops import Graph

_SESSION = "with tf.Graph().as_default(), tf.compat.v1.Session() as session:"
_NODE_ATTRIBUTES = (1, 5)  # the fields from a GraphDef to its nodes' attributes
_GRAPH_DEFS = (2, 2)  # and from a SavedModel to its graphs


class FrozenGraph(ExportFormat):
    name = "pb"
    title = "TensorFlow graph"
    label = ".pb"
    suffix = ".pb"
    abilities = Abilities(input_types=("float32", "uint8", "encoded"))

    def recognises(self, start: bytes) -> bool:
        return signatures.is_graph_def(start)

    def read_description(self, path: Path) -> Description | None:
        return _description(path, _NODE_ATTRIBUTES)

    def summarize(self, path: Path, list_nodes: bool) -> Summary:
        if not list_nodes and (own := _own_summary(self, path)):
            return own
        from yoloconv.formats.tensorflow import reader, summary

        return summary.summarize(self.name, reader.read_graph_def(path), list_nodes)

    def steps(self, content: Path | bytes, label: str) -> list[Step]:
        from yoloconv.formats.tensorflow import flow, reader

        graph_def = (
            reader.read_graph_def(content) if isinstance(content, Path) else reader.parse_graph_def(content, label)
        )
        return list(flow.steps(graph_def, label))

    def to_bytes(self, graph: Graph) -> bytes:
        from yoloconv.formats.tensorflow.writer import serialized_parts

        return b"".join(serialized_parts(graph))

    def write(self, graph: Graph, path: Path) -> None:
        from yoloconv.formats.tensorflow.writer import serialized_parts

        with path.open("wb") as file:
            file.writelines(serialized_parts(graph))

    def python_lines(self, path: Path, summary: Summary) -> list[str]:
        return _session_lines(
            summary, f"graph_def = tf.compat.v1.GraphDef.FromString(open({str(path)!r}, 'rb').read())"
        )


class TextGraph(ModelFormat):
    name = "pbtxt"
    title = "TensorFlow graph, as text"

    def recognises(self, start: bytes) -> bool:
        return bool(re.search(r"^\s*(node|versions|library)\s*:?\s*[{<]", decode_syntax(start), re.MULTILINE))

    def read_description(self, path: Path) -> Description | None:
        from yoloconv.formats.tensorflow import reader

        attributes = (node.attr for node in reader.read_graph_def(path, as_text=True).node)
        stored = next((found[DESCRIPTION_ATTRIBUTE].s for found in attributes if DESCRIPTION_ATTRIBUTE in found), None)
        return None if stored is None else Description.from_json(stored, path)

    def summarize(self, path: Path, list_nodes: bool) -> Summary:
        from yoloconv.formats.tensorflow import reader, summary

        return summary.summarize(self.name, reader.read_graph_def(path, as_text=True), list_nodes)

    def python_lines(self, path: Path, summary: Summary) -> list[str]:
        parse = f"graph_def = text_format.Parse(open({str(path)!r}).read(), tf.compat.v1.GraphDef())"
        return _session_lines(summary, "from google.protobuf import text_format", parse)


class MetaGraph(ModelFormat):
    """The .meta file of a TensorFlow 1 checkpoint. No engine runs it: its weights are in other files."""

    name = "meta"
    title = "TensorFlow checkpoint graph"

    def recognises(self, start: bytes) -> bool:
        return signatures.is_meta_graph(start)

    def read_description(self, path: Path) -> Description | None:
        return None

    def summarize(self, path: Path, list_nodes: bool) -> Summary:
        from yoloconv.formats.tensorflow import reader, summary

        return summary.summarize(self.name, reader.read_checkpoint_graph(path), list_nodes)

    def python_lines(self, path: Path, summary: Summary) -> list[str]:
        restore = (
            f"    tf.compat.v1.train.import_meta_graph({str(path)!r}).restore(session, {str(path.with_suffix(''))!r})"
        )
        return ["import tensorflow as tf", _SESSION, restore, _run_line(summary)]


class SavedModel(ExportFormat):
    """Its path is the folder, or the saved_model.pb in it. In memory it is a zip archive of the folder."""

    name = "savedmodel"
    title = "TensorFlow SavedModel"
    label = "SavedModel"
    suffix = ""
    abilities = FrozenGraph.abilities

    def recognises(self, start: bytes) -> bool:
        return signatures.is_saved_model(start)

    def main_file(self, path: Path) -> Path:
        return path if path.is_file() else path / SAVED_MODEL_FILE

    def read_description(self, path: Path) -> Description | None:
        return _description(self.main_file(path), (*_GRAPH_DEFS, *_NODE_ATTRIBUTES))

    def summarize(self, path: Path, list_nodes: bool) -> Summary:
        if not list_nodes and (own := _own_summary(self, path)):
            return own
        from yoloconv.formats.tensorflow import reader, summary

        meta_graph = reader.read_meta_graph(self.main_file(path))
        return summary.summarize(self.name, meta_graph.graph_def, list_nodes, meta_graph)

    def other_files(self, path: Path) -> list[Path]:
        folder = self.main_file(path).parent
        return sorted(file for name in ("variables", "assets") for file in (folder / name).rglob("*") if file.is_file())

    def contents(self, path: Path) -> bytes:
        main = self.main_file(path)
        others = {file.relative_to(main.parent).as_posix(): file.read_bytes() for file in self.other_files(path)}
        return _zipped({SAVED_MODEL_FILE: main.read_bytes(), **others})

    def to_bytes(self, graph: Graph) -> bytes:
        from yoloconv.formats.tensorflow.writer import saved_model_parts

        return _zipped({SAVED_MODEL_FILE: b"".join(saved_model_parts(graph))})

    def write(self, graph: Graph, path: Path) -> None:
        from yoloconv.formats.tensorflow.writer import saved_model_parts

        with path.open("wb") as file:
            file.writelines(saved_model_parts(graph))

    def check_destination(self, path: Path) -> None:
        others = (entry for entry in path.glob("*") if entry.name != SAVED_MODEL_FILE and entry.name[0] != ".")
        if path.is_file() or any(others):
            raise UsageError(f"{path} holds something other than an earlier export.", "Choose a new folder.")

    def python_lines(self, path: Path, summary: Summary) -> list[str]:
        signature = summary.details.get("signature", SIGNATURE)
        return [
            "import tensorflow as tf",
            f"model = tf.saved_model.load({str(self.main_file(path).parent)!r})",
            f"feeds = {snippets.feeds(summary)}",
            f"outputs = model.signatures[{signature!r}](**{{k: tf.constant(v) for k, v in feeds.items()}})",
        ]


def _description(path: Path, route: tuple[int, ...]) -> Description | None:
    attribute = wire.find_entry(path, route, DESCRIPTION_ATTRIBUTE)
    if attribute is None:
        return None
    try:
        return Description.from_json(bytes(next(wire.fields(attribute, 2), b"")), path)  # AttrValue's `s`
    except (IndexError, ValueError):
        raise ModelError(f"{path}: its yoloconv description is damaged.", "Convert it again.") from None


def _own_summary(format: ModelFormat, path: Path) -> Summary | None:
    from yoloconv.formats.tensorflow.own_summary import summarize_own

    return summarize_own(format.name, format.main_file(path)) if format.read_description(path) else None


def _zipped(files: dict[str, bytes]) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return packed.getvalue()


def _session_lines(summary: Summary, *parsing: str) -> list[str]:
    lines = [
        "import tensorflow as tf",
        *parsing,
        _SESSION,
        "    tf.import_graph_def(graph_def, name='')",
    ]
    if summary.details.get("variables"):
        lines.append("    # Not frozen: restore its variables from a checkpoint here, or the next line fails.")
    return [*lines, _run_line(summary)]


def _run_line(summary: Summary) -> str:
    fetches = [tensor_name(tensor.name) for tensor in summary.outputs]
    return f"    outputs = session.run({fetches!r}, {snippets.feeds(summary, tensor_name)})"
