"""A model as an engine gets it: on disk or in memory, with its format and description."""

import hashlib
import weakref
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from yoloconv.contract.description import Description
from yoloconv.errors import ModelError
from yoloconv.files import sha256_of, stamp_of
from yoloconv.formats.format import ExportFormat, ModelFormat
from yoloconv.graph.ops import Graph
from yoloconv.scratch import temporary_folder


@dataclass(frozen=True, eq=False)
class ModelFile:
    format: ModelFormat
    content: Path | bytes
    description: Description | None  # None for another tool's file
    label: str  # for messages
    stamps: tuple[tuple[Path, int, int], ...] = ()  # each of its files, with its size and time when it was opened
    scratch: object = None  # the temporary folder of `content`, which goes when the last reference does

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the model's bytes, so that it works on any machine."""
        return ModelFile, (self.format, self.in_memory().content, self.description, self.label)

    @classmethod
    def open(cls, path: Path, format: ModelFormat) -> "ModelFile":
        description = format.read_description(path)
        files = [format.main_file(path), *format.other_files(path)]
        return cls(format, path.absolute(), description, str(path), tuple(_stamp(file.absolute()) for file in files))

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

    def other_checksums(self) -> list[str]:
        return [sha256_of(file) for file, *_ in self.stamps[1:]]

    @property
    def size_bytes(self) -> int:
        return sum(size for _, size, _ in self.stamps)

    def on_disk(self) -> "ModelFile":
        """The same model in a temporary file, if there is room, for an engine that makes its own copy."""
        with suppress(OSError):
            if isinstance(self.content, bytes):
                scratch = _Scratch()
                scratch.path.write_bytes(self.content)
                return replace(self, content=scratch.path, scratch=scratch)
        return self

    def in_memory(self) -> "ModelFile":
        """The same model, for a process that may not see its path."""
        if isinstance(self.content, bytes):
            return self
        if not all(stamp[0].is_file() and _stamp(stamp[0]) == stamp for stamp in self.stamps):
            raise ModelError(f"{self.label} has changed since it was opened.", "Open it again.")
        return replace(self, content=self.format.contents(self.content), stamps=(), scratch=None)


class _Scratch:
    def __init__(self) -> None:
        stack = ExitStack()
        self.path = stack.enter_context(temporary_folder()) / "model"
        weakref.finalize(self, stack.close)


def _stamp(file: Path) -> tuple[Path, int, int]:
    return file, *stamp_of(file, ModelError)
