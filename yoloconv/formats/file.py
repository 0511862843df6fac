"""A model as an engine gets it: on disk or in memory, with its format and description."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from yoloconv.contract.description import Description
from yoloconv.errors import ModelError
from yoloconv.files import sha256_of
from yoloconv.formats.format import ExportFormat, ModelFormat
from yoloconv.formats.table import recognise
from yoloconv.graph.ops import Graph


@dataclass(frozen=True, eq=False)
class ModelFile:
    format: ModelFormat
    content: Path | bytes
    description: Description | None  # None for another tool's file
    label: str  # for messages
    stamp: tuple[int, int] | None = None  # of the file when it was opened

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the model's bytes, so that it works on any machine."""
        return ModelFile, (self.format, self.in_memory().content, self.description, self.label)

    @classmethod
    def open(cls, path: Path) -> "ModelFile":
        format = recognise(path)
        if not isinstance(format, ModelFormat):
            raise ModelError(
                f"{path}: is a Darknet {format.name} file, where an exported model was expected. Convert it first."
            )
        return cls(format, path.absolute(), format.read_description(path), str(path), _stamp(format.main_file(path)))

    @classmethod
    def of(cls, graph: Graph, format: ExportFormat) -> "ModelFile":
        return cls(format, format.to_bytes(graph), graph.description, "the converted model")

    @property
    def input_name(self) -> str:
        return self.description.node("inputs") if self.description else "inputs"

    def checksum(self) -> str:
        if isinstance(self.content, bytes):
            return hashlib.sha256(self.content).hexdigest()
        return sha256_of(self.format.main_file(self.content))

    def in_memory(self) -> "ModelFile":
        """The same model, for a process that may not see its path."""
        if isinstance(self.content, bytes):
            return self
        file = self.format.main_file(self.content)
        if not file.is_file() or _stamp(file) != self.stamp:
            raise ModelError(f"{self.label}: has changed since it was opened. Open it again.")
        return replace(self, content=self.format.contents(self.content), stamp=None)


def _stamp(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_size, status.st_mtime_ns
