"""What every file format says of itself."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from yoloconv.choices import InputType, Outputs, Precision
from yoloconv.contract.description import Description
from yoloconv.contract.readings import Rows
from yoloconv.contract.tensors import Array, TensorInfo
from yoloconv.errors import ModelError
from yoloconv.formats.summary import Summary
from yoloconv.graph.ops import Graph

Trace = Callable[[Collection[str]], Mapping[str, Array]]  # from the names of inner tensors to one image's values


class Format(ABC):
    name: str
    title: str

    @abstractmethod
    def recognises(self, start: bytes) -> bool:
        """Whether a file that starts with these bytes is of this format."""

    @abstractmethod
    def summarize(self, path: Path, list_nodes: bool) -> Summary: ...


class ModelFormat(Format):
    """A format that an engine can run."""

    @abstractmethod
    def read_description(self, path: Path) -> Description | None:
        """None for another tool's file. It is quick, so that other faults are found before an engine loads."""

    @abstractmethod
    def python_lines(self, path: Path, summary: Summary) -> list[str]:
        """How to load and run the file. Paths and names go in as literals, never as code."""

    def python(self, path: Path, summary: Summary) -> str:
        return "\n".join(["import numpy as np", *self.python_lines(path, summary)])

    def main_file(self, path: Path) -> Path:
        """The file that holds the graph, where a model can be a folder."""
        return path

    def contents(self, path: Path) -> bytes:
        """All that an engine needs, for a machine that lacks the path."""
        return path.read_bytes()

    def rows_before_suppression(self, trace: Trace, description: Description) -> Rows:
        raise ModelError(f"a {self.title} with built-in suppression cannot be verified.")


@dataclass(frozen=True)
class Abilities:
    """What a format can be asked for."""

    outputs: tuple[Outputs, ...] = ("boxes", "raw")
    precisions: tuple[Precision, ...] = ("float32",)
    input_types: tuple[InputType, ...] = ("float32", "uint8")
    leaky_as_prelu: bool = False
    free_batch: bool = True


class ExportFormat(ModelFormat):
    """A format that `convert` writes."""

    label: str  # its short name in messages
    suffix: str  # empty for a folder
    abilities: Abilities

    @abstractmethod
    def to_bytes(self, graph: Graph) -> bytes:
        """The model, as an engine takes it from memory."""

    def write(self, graph: Graph, path: Path) -> None:
        """`path` is the `main_file`."""
        path.write_bytes(self.to_bytes(graph))

    def check_target(self, path: Path) -> None:
        """Raise if writing to `path` would spoil what is there."""

    def interface(self, graph: Graph) -> Summary:
        """The inputs and outputs of the file that the graph becomes."""
        description, nodes = graph.description, graph.by_name()
        batch = description.batch or (None if self.abilities.free_batch else 1)
        first, *outputs = (
            TensorInfo(name, nodes[name].dtype, (batch, *nodes[name].shape), meaning=description.meanings[name])
            for name in (graph.nodes[0].name, *graph.outputs)
        )
        return Summary(self.name, (first,), tuple(outputs))
