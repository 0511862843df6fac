"""The description that every exported file carries, so that it can be run with nothing else."""

import json
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Literal, get_args

from yoloconv.darknet.layers import Decoding, HeadKind, Shape
from yoloconv.errors import ModelError
from yoloconv.version import __version__

FORMAT_VERSION = 1
DESCRIPTION_KEY = "yoloconv"  # its name in the metadata of a .tflite or .onnx

ResizeMode = Literal["stretch", "letterbox", "crop"]
OutputKind = Literal["boxes", "raw", "nms", "probabilities"]
Precision = Literal["float32", "fp16", "int8"]
NmsKind = Literal["default", "greedynms", "diounms"]

NMS_OUTPUTS = ("boxes", "classes", "scores", "count")
# The tensors that enter the suppression op: centre y, centre x, log height, log width; and scores.
NMS_INPUTS = ("nms/encodings", "nms/scores")


@dataclass(frozen=True)
class Suppression:
    """The settings built into an `nms` export."""

    score_threshold: float = 0.25
    iou_threshold: float = 0.45
    max_detections: int = 10

    @property
    def output_shapes(self) -> tuple[tuple[int, ...], ...]:
        most = self.max_detections
        return (1, most, 4), (1, most), (1, most), (1,)


@dataclass(frozen=True)
class Description:
    """The fields are the keys of the stored JSON: docs/formats.md. Never rename one."""

    width: int
    height: int
    channels: int
    names: tuple[str, ...]
    outputs: OutputKind = "boxes"
    resize: ResizeMode = "stretch"
    heads: tuple[Decoding, ...] = ()
    nms_kind: NmsKind = "default"
    beta_nms: float = 0.6
    precision: Precision = "float32"
    input_type: str = "float32"
    batch: int | None = None
    renamed: dict[str, str] = field(default_factory=dict)
    suppression: Suppression | None = None
    sources: dict[str, str] = field(default_factory=dict)
    producer: str = f"yoloconv {__version__}"

    @property
    def input_shape(self) -> Shape:
        return Shape(self.channels, self.height, self.width)

    @property
    def output_roles(self) -> tuple[str, ...]:
        """The contract's names of the outputs, before any renaming."""
        if self.outputs == "raw":
            return tuple(f"head_{number}" for number in range(len(self.heads)))
        roles = {"boxes": ("detections", "output_boxes"), "nms": NMS_OUTPUTS, "probabilities": ("probabilities",)}
        return roles[self.outputs]

    def node(self, role: str) -> str:
        return self.renamed.get(role, role)

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)})

    def to_dict(self) -> dict[str, Any]:
        return dict(json.loads(self.to_json()))

    @classmethod
    def from_json(cls, text: str | bytes, path: object) -> "Description":
        try:
            stored = json.loads(text)
            if stored["format_version"] > FORMAT_VERSION:
                raise ModelError(
                    f"{path}: was written by a later yoloconv (description version "
                    f"{stored['format_version']}). Upgrade yoloconv to use it."
                )
            values = _known(cls, stored)
            values["names"] = tuple(str(name) for name in stored["names"])
            values["heads"] = tuple(_head(head) for head in stored["heads"])
            if stored["suppression"] is not None:
                values["suppression"] = Suppression(**_known(Suppression, stored["suppression"]))
            description = cls(**values)
            description._check()
        except (ValueError, KeyError, TypeError, AttributeError) as cause:
            raise ModelError(f"{path}: its yoloconv description is damaged ({cause!r}). Convert it again.") from None
        return description

    def _check(self) -> None:
        choices = [(self.outputs, OutputKind), (self.resize, ResizeMode), (self.nms_kind, NmsKind)]
        for value, known in (*choices, (self.precision, Precision), *((head.kind, HeadKind) for head in self.heads)):
            if value not in get_args(known):
                raise ValueError(value)
        if min(self.input_shape) < 1 or any(head.classes != len(self.names) for head in self.heads):
            raise ValueError("sizes")


def _known(kind: Any, stored: dict[str, Any]) -> dict[str, Any]:
    """Unknown keys are skipped, so that a later release may add some within a version."""
    return {item.name: stored[item.name] for item in fields(kind) if item.name in stored}


def _head(stored: dict[str, Any]) -> Decoding:
    anchors = tuple(tuple(pair) for pair in stored["anchors_wh"])
    values = _known(Decoding, stored)
    values.update(grid_hw=tuple(stored["grid_hw"]), anchors_wh=anchors)
    return Decoding(**values)
