"""The description that every exported file carries, so that it can be run with nothing else."""

import json
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Literal, assert_never, get_args

from yoloconv.choices import InputType, NmsKind, Outputs, Precision, ResizeMode
from yoloconv.contract.inputs import InputEncoding
from yoloconv.contract.outputs.boxes import Boxes
from yoloconv.contract.outputs.kind import OutputKind
from yoloconv.contract.outputs.nms import Nms
from yoloconv.contract.outputs.probabilities import Probabilities
from yoloconv.contract.outputs.raw import Raw
from yoloconv.contract.suppression import Suppression
from yoloconv.darknet.layers import BETA_NMS, Decoding, HeadKind, Network, Shape
from yoloconv.errors import ModelError
from yoloconv.version import __version__

FORMAT_VERSION = 1
DESCRIPTION_KEY = "yoloconv"  # its name in the metadata of a .tflite or .onnx

KindName = Literal[Outputs, "probabilities"]


@dataclass(frozen=True)
class Description:
    """The fields are the keys of the stored JSON: docs/formats.md. Never rename one."""

    width: int
    height: int
    channels: int
    names: tuple[str, ...]
    outputs: KindName = "boxes"
    resize: ResizeMode = "stretch"
    heads: tuple[Decoding, ...] = ()
    nms_kind: NmsKind = "default"
    beta_nms: float = BETA_NMS
    precision: Precision = "float32"
    input_type: InputType = "float32"
    batch: int | None = None
    renamed: dict[str, str] = field(default_factory=dict)
    suppression: Suppression | None = None
    sources: dict[str, str] = field(default_factory=dict)  # the checksums of the files that it was made from
    producer: str = f"yoloconv {__version__}"

    @property
    def input_shape(self) -> Shape:
        return Shape(self.channels, self.height, self.width)

    @property
    def input_encoding(self) -> InputEncoding:
        return InputEncoding(self.input_shape, self.input_type)

    @property
    def output_kind(self) -> OutputKind:
        match self.outputs:
            case "boxes":
                return Boxes(self.input_shape, self.heads)
            case "raw":
                return Raw(self.input_shape, self.heads)
            case "nms":
                return Nms(self.input_shape, self.heads, self.suppression or Suppression())
            case "probabilities":
                return Probabilities(self.input_shape, self.heads)
            case _:
                assert_never(self.outputs)

    @property
    def is_classifier(self) -> bool:
        return isinstance(self.output_kind, Probabilities)

    @property
    def output_roles(self) -> tuple[str, ...]:
        """The contract's names of the outputs, before any renaming."""
        return tuple(self.output_kind.tensors)

    @property
    def meanings(self) -> dict[str, str]:
        """What the input and each output hold, by their names in the file."""
        by_role = {"inputs": f"{self.input_encoding.meaning}; resize mode: {self.resize}", **self.output_kind.tensors}
        return {self.node(role): meaning for role, meaning in by_role.items()}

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
        choices: list[tuple[object, object]] = [
            (self.outputs, KindName),
            (self.resize, ResizeMode),
            (self.nms_kind, NmsKind),
        ]
        choices += [(self.precision, Precision), (self.input_type, InputType)]
        for value, known in (*choices, *((head.kind, HeadKind) for head in self.heads)):
            if value not in get_args(known):
                raise ValueError(value)
        if min(self.input_shape) < 1 or any(head.classes != len(self.names) for head in self.heads):
            raise ValueError("sizes")


def describe(network: Network, names: tuple[str, ...], checksums: dict[str, str] | None = None) -> Description:
    """What an export of the network says of itself when no option is given."""
    channels, height, width = network.input_shape
    description = Description(width, height, channels, names, sources=checksums or {})
    if not (heads := network.heads):
        return replace(description, outputs="probabilities", resize="crop")
    return replace(
        description,
        resize="letterbox" if network.letter_box else "stretch",
        heads=tuple(head.decoding for head in heads),
        nms_kind=heads[-1].nms_kind,  # Darknet's `test_detector` asks the last head
        beta_nms=heads[-1].beta_nms,
    )


def _known(kind: Any, stored: dict[str, Any]) -> dict[str, Any]:
    """Unknown keys are skipped, so that a later release may add some within a version."""
    return {item.name: stored[item.name] for item in fields(kind) if item.name in stored}


def _head(stored: dict[str, Any]) -> Decoding:
    anchors = tuple(tuple(pair) for pair in stored["anchors_wh"])
    values = _known(Decoding, stored)
    values.update(grid_hw=tuple(stored["grid_hw"]), anchors_wh=anchors)
    return Decoding(**values)
