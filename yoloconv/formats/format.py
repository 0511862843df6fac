"""The interface of a file format, and the options that it supports."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from yoloconv.choices import InputType, Outputs, Precision
from yoloconv.contract.description import Description
from yoloconv.contract.predictions import Rows
from yoloconv.errors import ModelError
from yoloconv.formats import snippets
from yoloconv.formats.flow import Step
from yoloconv.formats.summary import Summary
from yoloconv.graph.builder import SUPPRESSION_INPUTS
from yoloconv.graph.ops import Graph
from yoloconv.graph.suppression import read_corner_inputs
from yoloconv.tensors import Array, TensorInfo

Trace = Callable[[Collection[str]], Mapping[str, Array]]  # from the names of inner tensors to one image's values


class ModelFormat(ABC):
    """A format that an engine can run."""

    name: str
    title: str

    @abstractmethod
    def recognises(self, start: bytes) -> bool:
        """Whether a file that starts with these bytes is of this format."""

    @abstractmethod
    def summarize(self, path: Path, list_nodes: bool) -> Summary: ...

    @abstractmethod
    def read_description(self, path: Path) -> Description | None:
        """None for another tool's file. It is quick, so that other faults are found before an engine loads."""

    @abstractmethod
    def python_lines(self, path: Path, summary: Summary) -> list[str]:
        """How to load and run the file. Paths and names go in as literals, never as code."""

    def python(self, path: Path, summary: Summary) -> str:
        return "\n".join(["import numpy as np", *snippets.image_lines(summary), *self.python_lines(path, summary)])

    def precision_of(self, path: Path) -> Precision:
        """The precision in which another tool's file stores its weights."""
        return "float32"

    def main_file(self, path: Path) -> Path:
        """The file that holds the graph, where a model can be a folder."""
        return path

    def steps(self, content: Path | bytes, label: str) -> list[Step]:
        """The graph's steps, from which its weights are recovered."""
        raise ModelError(
            f"{label} is a {self.title}, from which no weights can be taken.", "Export it to ONNX or TFLite."
        )

    def other_files(self, path: Path) -> list[Path]:
        """Those that belong to the model besides the `main_file`, such as weights that are stored apart."""
        return []

    def contents(self, path: Path) -> bytes:
        """All that an engine needs, for a machine that lacks the path."""
        return path.read_bytes()

    def rows_before_suppression(self, trace: Trace, description: Description) -> Rows:
        return read_corner_inputs(trace(SUPPRESSION_INPUTS), description)

    def instructions(self, path: Path, description: Description) -> str:
        """The configuration for the program that the file was made for, if it needs one."""
        return ""


@dataclass(frozen=True)
class Int8Scheme:
    """What a format's engines require of int8."""

    symmetric: bool = False  # every zero point is 0, but that of the pixels
    largest_pair: int | None = None  # the sum of the weights for input channels 0 and 1, 2 and 3, and so on
    integer_interface: bool = True  # whether inputs and outputs can be int8 with a scale


@dataclass(frozen=True)
class Abilities:
    """What a format can be asked for."""

    outputs: tuple[Outputs, ...] = ("boxes", "raw", "nms")
    precisions: tuple[Precision, ...] = ("float32",)
    input_types: tuple[InputType, ...] = ("float32", "uint8")
    for_programs: bool = False  # the layouts of `--for`
    leaky_as_prelu: bool = False
    free_batch: bool = True
    free_size: bool = True
    slashes_in_names: bool = True
    int8: Int8Scheme = Int8Scheme(integer_interface=False)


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

    def stamped(self, description: Description) -> Description:
        """The first release knew suppression only as TFLite's op."""
        return description.stamped(2 if description.suppression else 1)

    def companions(self, path: Path, description: Description) -> dict[Path, bytes]:
        """Further files that the program which it was made for needs."""
        return {}

    def check_destination(self, path: Path) -> None:
        """Raise if writing to `path` would spoil what is there."""

    def interface(self, graph: Graph) -> Summary:
        """The inputs and outputs of the file that the graph becomes."""
        description = graph.description
        nodes = graph.by_name()
        batch = description.batch or (None if self.abilities.free_batch else 1)
        first, *outputs = (
            TensorInfo(name, nodes[name].dtype, nodes[name].full_shape(batch), meaning=description.meanings[name])
            for name in (graph.nodes[0].name, *graph.outputs)
        )
        return Summary(self.name, (first,), tuple(outputs), description=description)
