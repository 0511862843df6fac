"""The description that every exported file carries, so that it can be run with nothing else."""

import json
import re
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Literal, cast, get_args

from yoloconv.boxes.thresholds import Thresholds
from yoloconv.choices import (
    THRESHOLD,
    ImageFit,
    InputRange,
    InputType,
    Layout,
    NmsKind,
    Outputs,
    Precision,
    ResizeMode,
    Target,
    Trainer,
)
from yoloconv.contract.earlier import LATER_KEYS, comparable_checksums, recipe_of_earlier
from yoloconv.contract.inputs import InputEncoding
from yoloconv.contract.outputs.boxes import Boxes
from yoloconv.contract.outputs.kind import OutputKind
from yoloconv.contract.outputs.nms import Nms
from yoloconv.contract.outputs.probabilities import Probabilities
from yoloconv.contract.outputs.raw import Raw
from yoloconv.contract.recipe import Recipe
from yoloconv.contract.suppression import BuiltInSuppression
from yoloconv.contract.targets import TARGETS, Program
from yoloconv.darknet import limits
from yoloconv.darknet.layers import BETA_NMS, Decoding, HeadKind, Network, Shape
from yoloconv.darknet.names import UNWRITABLE
from yoloconv.errors import ModelError, UsageError
from yoloconv.version import __version__

FORMAT_VERSION = 2  # the latest that can be read
DESCRIPTION_KEY = "yoloconv"  # its name in the metadata of a .tflite or .onnx
# Keys of `sources`:
KEPT_CLASSES = "kept_classes"
PARTIAL = "partial"  # some layers were started afresh
WEIGHTS_FILE = "weights_file"  # its kind, where that was none of Darknet's
WEIGHTS_KEY = "weights_key"  # which of a checkpoint's several sets of weights was taken

KindName = Literal[Outputs, Target, "probabilities"]


@dataclass(frozen=True)
class Calibration:
    pictures: int
    sha256: str  # of their files' checksums, in order


@dataclass(frozen=True)
class Description:
    """The fields are the keys of the stored JSON: docs/formats.md. Never rename one."""

    width: int
    height: int
    channels: int
    names: tuple[str, ...]
    outputs: KindName = "boxes"
    resize: ImageFit = "stretch"
    heads: tuple[Decoding, ...] = ()
    nms_kind: NmsKind = "default"
    beta_nms: float = BETA_NMS
    precision: Precision = "float32"
    input_type: InputType = "float32"
    batch: int | None = None
    renamed: dict[str, str] = field(default_factory=dict)
    suppression: BuiltInSuppression | None = None
    sources: dict[str, str] = field(default_factory=dict)  # the checksums of the files that it was made from
    producer: str = f"yoloconv {__version__}"
    layout: Layout = "nhwc"
    input_range: InputRange = 255
    size_step: int | None = None  # where height and width are free: any multiples of this work
    trained_with: Trainer | None = None
    recipe: Recipe | None = None  # None for another tool's file
    thresholds: Thresholds | None = None  # for `detect` and `example`, if `convert` was given any
    verified: bool | None = None  # None where it was not recorded
    calibration: Calibration | None = None
    format_version: int = 1  # as stored, or the least that the file's format needs

    @property
    def input_shape(self) -> Shape:
        return Shape(self.channels, self.height, self.width)

    @property
    def input_encoding(self) -> InputEncoding:
        return InputEncoding(self.input_shape, self.input_type, self.layout, self.input_range)

    @property
    def output_kind(self) -> OutputKind:
        common = self.input_shape, self.heads, self.suppression or BuiltInSuppression()
        match self.outputs:
            case "boxes":
                return Boxes(*common)
            case "raw":
                return Raw(*common, self.layout == "nchw", self.size_step is not None)
            case "nms":
                return Nms(*common)
            case "probabilities":
                return Probabilities(*common)
            case _:
                return TARGETS[self.outputs].kind(*common)

    @property
    def program(self) -> Program | None:
        """The one that it was made for."""
        return TARGETS.get(cast(Target, self.outputs))

    @property
    def cut_from(self) -> tuple[tuple[int, ...], int] | None:
        """Where only some classes were kept: their numbers in the whole model, and how many that has."""
        found = re.fullmatch(r"(\d+(?:,\d+)*) of (\d+)", str(self.sources.get(KEPT_CLASSES)))
        return (tuple(map(int, found[1].split(","))), int(found[2])) if found else None

    @property
    def checksums(self) -> dict[str, str]:
        """Those of its `sources` that can be compared with today's."""
        trainer = self.recipe and self.recipe.trainer
        return comparable_checksums(self.sources, has_origins=not (trainer and trainer.origin == "unknown"))

    @property
    def default_thresholds(self) -> Thresholds:
        return self.thresholds or Thresholds(self.suppression.score_threshold if self.suppression else THRESHOLD)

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
        sides = f"; sides in multiples of {self.size_step}" if self.size_step else ""
        by_role = {"inputs": f"{self.input_encoding.meaning}{sides}; resize mode: {self.resize}"}
        for role, meaning in self.output_kind.tensors.items():
            by_role[role] = meaning.replace("of the input", "of the image") if self.input_type == "encoded" else meaning
        return {self.node(role): meaning for role, meaning in by_role.items()}

    def node(self, role: str) -> str:
        """The input's role is "inputs", and also the name that the kind of output gives it."""
        usual = self.output_kind.input_role if role == "inputs" else role
        return self.renamed.get(role) or self.renamed.get(usual, usual)

    def at_size(self, size_wh: tuple[int, int]) -> "Description":
        """For a file whose size is free."""
        (width, height) = size_wh
        step = self.size_step or 1
        if width % step or height % step or not 0 < min(size_wh) <= max(size_wh) <= limits.INPUT_SIDE:
            nearest = "x".join(str(min(max(round(side / step), 1) * step, limits.INPUT_SIDE)) for side in size_wh)
            raise UsageError(
                f"this model takes sides in multiples of {step}, not {width}x{height}.", f"Use --size {nearest}."
            )
        grids = ((h.grid_hw[0] * height // self.height, h.grid_hw[1] * width // self.width) for h in self.heads)
        heads = (replace(head, grid_hw=grid) for head, grid in zip(self.heads, grids, strict=True))
        return replace(self, width=width, height=height, heads=tuple(heads))

    def stamped(self, at_least: int = 1) -> "Description":
        """With the earliest version whose readers do not misread it."""
        misread = self._later_values().keys() - {"trained_with"}  # that one changes nothing in how a file is run
        later = misread or self.input_type == "encoded" or self.outputs in get_args(Target)
        return replace(self, format_version=max(self.format_version, at_least, 2 if later else 1))

    def to_json(self) -> str:
        stored: dict[str, Any] = {"format_version": self.stamped().format_version}
        for key, value in asdict(self).items():
            if key not in (*LATER_KEYS, "format_version", "recipe", "thresholds"):
                stored[key] = value
        stored |= self._later_values()
        if self.suppression:
            stored["suppression"] = self.suppression.to_dict()
        if self.recipe:
            stored["recipe"] = self.recipe.to_dict()
        if self.thresholds:
            stored["thresholds"] = asdict(self.thresholds)
        return json.dumps(stored)

    def _later_values(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in LATER_KEYS if getattr(self, key) != getattr(Description, key)}

    def to_dict(self) -> dict[str, Any]:
        return dict(json.loads(self.to_json()))

    @classmethod
    def from_json(cls, text: str | bytes, path: object) -> "Description":
        try:
            stored = json.loads(text)
            if stored["format_version"] > FORMAT_VERSION:
                raise ModelError(
                    f"{path} was written by a later yoloconv (description version {stored['format_version']}).",
                    "Upgrade yoloconv to use it.",
                )
            values = _known(cls, stored)
            # Release 0.3 took any names, and its files must open.
            values["names"] = tuple(UNWRITABLE.sub(" ", str(name)) for name in stored["names"])
            values["heads"] = tuple(_head(head) for head in stored["heads"])
            if stored["suppression"] is not None:
                built_in = BuiltInSuppression(**_known(BuiltInSuppression, stored["suppression"]))
                values["suppression"] = replace(built_in, class_thresholds=tuple(map(float, built_in.class_thresholds)))
            if "recipe" in stored:
                values["recipe"] = Recipe.from_dict(stored["recipe"])
            else:
                values["recipe"] = recipe_of_earlier(values["heads"], stored.get("trained_with"))
            if own := stored.get("thresholds"):
                by_class = {int(class_id): float(value) for class_id, value in own["by_class"].items()}
                values["thresholds"] = Thresholds(float(own["default"]), by_class)
            if stored.get("calibration"):
                values["calibration"] = Calibration(**_known(Calibration, stored["calibration"]))
            description = cls(**values)
            description._check()
            description.to_json()  # fails on values that are nested too deeply to be used
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as cause:
            raise ModelError(f"{path}: its yoloconv description is damaged ({cause!r}).", "Convert it again.") from None
        return description

    def _check(self) -> None:
        choices: list[tuple[object, object]] = [
            (self.outputs, KindName),
            (self.resize, ResizeMode),
            (self.nms_kind, NmsKind),
        ]
        choices += [(self.precision, Precision), (self.input_type, InputType)]
        choices += [(self.layout, Layout), (self.input_range, InputRange)]
        for value, known in (*choices, *((head.kind, HeadKind) for head in self.heads)):
            if value not in get_args(known):
                raise ValueError(value)
        if min(self.input_shape) < 1 or any(head.classes != len(self.names) for head in self.heads):
            raise ValueError("sizes")
        if not all(0 <= class_id < len(self.names) for class_id in self.default_thresholds.by_class):
            raise ValueError("thresholds")


def describe(network: Network, names: tuple[str, ...], checksums: dict[str, str] | None = None) -> Description:
    """What an export of the network says of itself when no option is given."""
    channels, height, width = network.input_shape
    description = Description(
        width, height, channels, names, sources=checksums or {}, trained_with=network.trained_with
    )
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
