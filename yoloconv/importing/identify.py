"""Tell what a path is. Nothing else in the package asks that."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from yoloconv import signatures
from yoloconv.bundled import ARCHITECTURES, bundled_cfg
from yoloconv.darknet.sections import looks_like_weights
from yoloconv.errors import Message, ModelError
from yoloconv.files import StrPath, decode_syntax, is_file, read_bytes
from yoloconv.formats.file import ModelFile
from yoloconv.formats.format import ModelFormat
from yoloconv.formats.table import FORMATS, META_GRAPH, TEXT_GRAPH
from yoloconv.formats.tensorflow.names import SAVED_MODEL_FILE
from yoloconv.importing.readers.containers import tensorflow

FileKind = Literal["cfg", "weights", "checkpoint", "export", "unknown"]
Container = Literal["hdf5", "pytorch", "safetensors", "tensorflow"]

_TITLES = {
    "cfg": "Darknet cfg",
    "weights": "Darknet weights",
    "hdf5": "Keras checkpoint",
    "pytorch": "PyTorch checkpoint",
    "safetensors": "safetensors checkpoint",
    "tensorflow": "TensorFlow checkpoint",
}
_CONTAINERS: dict[Container, Callable[[bytes], bool]] = {
    "hdf5": signatures.is_hdf5,
    "safetensors": signatures.is_safetensors,
    "pytorch": signatures.is_pytorch,
}
_FIRST_SECTION = re.compile(r"(^|\r)\ufeff?\s*\[\s*(net|network|convolutional)\s*\]", re.MULTILINE | re.IGNORECASE)


@dataclass(frozen=True)
class Identified:
    kind: FileKind
    path: Path
    format: ModelFormat | None = None  # of an export, or of the graph that a checkpoint's .meta file holds
    container: Container | None = None  # of a checkpoint
    index: Path | None = None  # of a TensorFlow checkpoint
    is_bundled: bool = False  # a cfg that was asked for by its name
    problem: Message | None = None  # why it is unknown

    @property
    def title(self) -> str:
        return self.format.title if self.format else _TITLES[self.container or self.kind]

    @property
    def holds_weights(self) -> bool:
        return self.kind in ("weights", "checkpoint", "export")

    def known(self) -> "Identified":
        """Itself, or an error if the file is of no known kind."""
        if self.kind == "unknown" and self.problem:
            raise ModelError(*self.problem)
        return self


def identify(given: StrPath) -> Identified:
    """Tell a file's kind by its content. Only a bundled cfg, a checkpoint's prefix or damaged weights go by name."""
    path = Path(given)
    if is_export_folder(path):
        return Identified("export", path, FORMATS["savedmodel"])
    if str(given) in ARCHITECTURES and not is_file(path):
        return Identified("cfg", bundled_cfg(str(given)), is_bundled=True)
    if index := tensorflow.index_of(path):
        graph = META_GRAPH if path.suffix == ".meta" else None
        return Identified("checkpoint", path, graph, "tensorflow", index)
    try:
        return _by_content(path)
    except ModelError as error:
        kind: FileKind = "weights" if path.suffix.lower() == ".weights" else "unknown"
        return Identified(kind, path, problem=error.message)


def is_export_folder(path: Path) -> bool:
    return is_file(path / SAVED_MODEL_FILE)


def open_export(given: StrPath) -> ModelFile:
    found = identify(given).known()
    if found.format is None:
        cause = found.problem or Message(
            f"{found.path} is a {found.title} file, where an exported model was expected.", "Convert it first."
        )
        raise ModelError(*cause)
    return ModelFile.open(found.path, found.format)


def _by_content(path: Path) -> Identified:
    if os.path.isdir(path):  # noqa: PTH112 (the name may be too long for pathlib)
        raise ModelError(f"{path} is a folder without {SAVED_MODEL_FILE}, so not a SavedModel.", "Give a model file.")
    start = read_bytes(path, ModelError, 2**16)
    for container, recognises in _CONTAINERS.items():
        if recognises(start[:512]):
            return Identified("checkpoint", path, container=container)
    for format in (*FORMATS.values(), META_GRAPH):
        if format.recognises(start):
            return Identified("export", path, format)
    if looks_like_weights(start):
        return Identified("weights", path)
    if impostor := signatures.identify_impostor(start[:512]):  # before the text formats: a web page may quote a cfg
        raise ModelError(f"{path} {impostor.problem}", impostor.help)
    if TEXT_GRAPH.recognises(start):
        return Identified("export", path, TEXT_GRAPH)
    if _FIRST_SECTION.search(decode_syntax(start)):
        return Identified("cfg", path)
    raise ModelError(
        f"{path} is not a model file (.pb, .pbtxt, SavedModel, .tflite, .onnx, .keras, .cfg, .weights or a "
        "checkpoint).",
        "Check that it is the right file.",
    )
