"""What `inspect` reports about a model file of any format."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NotRequired, TypedDict

from yoloconv.contract.description import Description
from yoloconv.contract.recipe import Recipe
from yoloconv.tensors import Quantization, TensorInfo

Shape = list[int | None] | None


class Signature(TypedDict):
    inputs: list[str]
    outputs: list[str]


class NodeEntry(TypedDict):
    name: str
    op: str
    inputs: list[str]
    dtype: NotRequired[str | None]  # TensorFlow
    shape: NotRequired[Shape]
    outputs: NotRequired[list[str]]  # ONNX


class TensorEntry(TypedDict):
    subgraph: int
    index: int
    name: str
    dtype: str
    shape: list[Any]
    constant: bool
    bytes: int
    quantization: Quantization | None


class OperatorEntry(TypedDict):
    subgraph: int
    index: int
    op: str
    inputs: list[int]
    outputs: list[int]


class LayerEntry(TypedDict):
    index: int
    line: int
    type: str
    settings: str
    sources: list[int]
    input_shape: list[int]
    shape: list[int]
    parameters: int
    bflops: float


class FitEntry(TypedDict):
    architecture: str
    classes: int


class Details(TypedDict, total=False):
    """The keys are those of the JSON: docs/other-tools.md."""

    description: dict[str, Any] | None
    python: str
    instructions: str
    node_count: int
    nodes: list[NodeEntry]
    signatures: dict[str, Signature]
    metadata: dict[str, Any] | None
    # TensorFlow
    tags: list[str]
    signature: str
    variables: int
    frozen: bool
    batch_norms: int
    foldable_batch_norms: int
    stale_updates: int
    unknown_ops: list[str]
    # TFLite
    tensor_count: int
    operator_count: int
    subgraphs: int
    min_runtime_version: str | None
    custom_ops: list[str]
    flex_ops: list[str]
    metadata_entries: list[str]
    packed_files: dict[str, list[str] | None]
    tensors: list[TensorEntry]
    operators: list[OperatorEntry]
    peak_ram_bytes: int | None  # in TFLite Micro
    peak_ram_at: str
    # ONNX
    opsets: dict[str, int]
    # A cfg
    boxes: int
    classes: int
    bflops: float
    weights_bytes: int
    int8_peak_ram_bytes: int
    int8_peak_ram_at: str
    heads: list[dict[str, Any]]
    layers: list[LayerEntry]
    # Weights and checkpoints
    trained_with: str | None
    version: str
    images_seen: int
    bytes: int
    fits: list[FitEntry]


@dataclass(frozen=True)
class Summary:
    """What is in a file. `details` holds what is particular to its format: see docs/other-tools.md."""

    format: str
    inputs: tuple[TensorInfo, ...] = ()
    outputs: tuple[TensorInfo, ...] = ()
    ops: dict[str, int] = field(default_factory=dict)
    parameters: int = 0
    details: Details = field(default_factory=lambda: Details())
    description: Description | None = None  # of an export of ours
    title: str = ""
    recipe: Recipe | None = None  # how its weights were read, or would be

    def to_dict(self) -> dict[str, Any]:
        return {
            "format": self.format,
            "inputs": [tensor.to_dict() for tensor in self.inputs],
            "outputs": [tensor.to_dict() for tensor in self.outputs],
            "ops": self.ops,
            "parameters": self.parameters,
            **self.details,
            "recipe": self.recipe.to_dict() if self.recipe else None,
        }

    def __repr__(self) -> str:
        ports = (", ".join(port.name for port in ports[:4]) or "none" for ports in (self.inputs, self.outputs))
        return "<Summary of a {}: inputs {}; outputs {}>".format(self.format, *ports)


def by_count(op_types: Iterable[str]) -> dict[str, int]:
    return dict(Counter(op_types).most_common())
