"""What the exports are to be like, checked before any file is read."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from yoloconv.choices import InputType, Outputs, Precision, Quantize, ResizeMode, check_choice
from yoloconv.contract.description import Description, describe
from yoloconv.contract.suppression import Suppression
from yoloconv.darknet import limits
from yoloconv.darknet.loading import DarknetModel
from yoloconv.errors import UsageError, warn
from yoloconv.files import Paths
from yoloconv.formats.format import Abilities, ExportFormat
from yoloconv.formats.table import FORMATS
from yoloconv.graph.lower import check_renaming
from yoloconv.verification.job import check_tolerance


@dataclass(frozen=True, kw_only=True)
class Request:
    """The keywords of `convert`. One that exists is one whose options go together."""

    formats: tuple[ExportFormat, ...]
    batch: int | None
    outputs: Outputs
    rename: Mapping[str, str]
    resize: ResizeMode | None
    input_type: InputType | None
    quantize: Quantize | None
    calibration: Paths | None
    leaky_as_prelu: bool
    suppression: Suppression | None
    verify: bool
    images: Paths | None
    tolerance: float | None

    def __post_init__(self) -> None:
        check_choice("outputs", self.outputs, Outputs)
        check_choice("resize", self.resize, ResizeMode)
        check_choice("input_type", self.input_type, InputType)
        check_choice("quantize", self.quantize, Quantize)
        for format in self.formats:
            for option in self._lacking(format.abilities):
                able = [other for other in FORMATS.values() if option not in self._lacking(other.abilities)]
                raise UsageError(
                    f"{option} works only for {' and '.join(other.label for other in able)}. "
                    f"Use -o NAME{able[0].suffix}, and write other formats in a second run."
                )
        if (self.quantize == "int8") != (self.calibration is not None):
            raise UsageError(
                "--quantize int8 and --calibration go together: int8 needs 50 or so images like those "
                "that the model will see."
            )
        if self.batch is not None and not 1 <= self.batch <= limits.BATCH:
            raise UsageError(f"the batch size is {self.batch}. Use 1 to {limits.BATCH}.")
        if not self.verify and (self.images is not None or self.tolerance is not None):
            raise UsageError("--images and --tolerance serve the verification. Drop them, or drop --no-verify.")
        check_tolerance(self.tolerance)
        self._check_suppression()

    @property
    def precision(self) -> Precision:
        return self.quantize or "float32"

    def description_of(self, darknet: DarknetModel) -> Description:
        """What the exports of this model will say of themselves."""
        network, own = darknet.network, describe(darknet.network, darknet.names, darknet.checksums)
        if own.is_classifier and self.outputs != "boxes":
            raise UsageError(
                f"{network.path}: is a classifier, with no detection heads. Drop --outputs {self.outputs}."
            )
        description = replace(
            own,
            outputs=own.outputs if own.is_classifier else self.outputs,
            resize=self.resize or own.resize,
            precision=self.precision,
            batch=self.batch,
            renamed=dict(self.rename),
            suppression=self._built_in_suppression,
            sources=own.sources | ({"values_sha256": darknet.values_sha256()} if self.quantize == "int8" else {}),
        )
        input_type = self.input_type or description.output_kind.default_input_type(self.precision)
        if description.suppression and description.channels not in (1, 3):
            raise UsageError(f"{network.path}: has {description.channels} channels, and --outputs nms is for 1 or 3.")
        if description.suppression and description.resize == "letterbox":
            warn("this model expects letterboxed images, but the apps that take --outputs nms stretch theirs.")
        largest = max(shape.size for shape in (network.input_shape, *(layer.shape for layer in network.layers)))
        if largest * (self.batch or 1) > limits.TENSOR_VALUES:
            raise UsageError(
                f"at a batch of {self.batch}, a tensor has more than the limit of {limits.TENSOR_VALUES:,} "
                f"values. Use at most --batch {limits.TENSOR_VALUES // largest}."
            )
        check_renaming(description)
        return replace(description, input_type=input_type)

    @property
    def _built_in_suppression(self) -> Suppression | None:
        return self.suppression or Suppression() if self.outputs == "nms" else None

    def _lacking(self, abilities: Abilities) -> Iterator[str]:
        """The options that a format with these abilities cannot follow."""
        if self.precision not in abilities.precisions:
            yield f"--quantize {self.quantize}"
        if self.outputs not in abilities.outputs:
            yield f"--outputs {self.outputs}"
        if self.leaky_as_prelu and not abilities.leaky_as_prelu:
            yield "--leaky-as-prelu"
        if self.input_type not in (None, *abilities.input_types):
            yield f"--input-type {self.input_type}"

    def _check_suppression(self) -> None:
        if (settings := self._built_in_suppression) is None:
            if self.suppression:
                raise UsageError(
                    "--threshold, --iou and --max-detections are built into --outputs nms only. Add it, or drop them."
                )
            return
        if self.batch not in (None, 1):
            raise UsageError("TFLite's suppression op takes one image at a time. Drop --batch, or drop --outputs nms.")
        fractions = 0 <= settings.score_threshold < 1 and 0 < settings.iou_threshold <= 1
        if not (fractions and 1 <= settings.max_detections <= 10_000):
            raise UsageError("--threshold and --iou take fractions between 0 and 1, and --max-detections 1 to 10000.")
