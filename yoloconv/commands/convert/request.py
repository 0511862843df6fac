"""Check the options of `convert` against each other and the formats, before any file is read."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

from yoloconv.boxes.thresholds import Thresholds
from yoloconv.choices import THRESHOLD, Precision
from yoloconv.commands.convert.options import ConvertOptions, Suppression
from yoloconv.contract.description import Description
from yoloconv.contract.suppression import BuiltInSuppression
from yoloconv.contract.targets import TARGETS, Program
from yoloconv.darknet import limits
from yoloconv.engines import opencv
from yoloconv.errors import Message, UsageError, inform, warn
from yoloconv.formats.format import Abilities, ExportFormat
from yoloconv.formats.table import FORMATS
from yoloconv.graph.free_size import size_step
from yoloconv.graph.lower import check_renaming
from yoloconv.importing.imported_model import ImportedModel
from yoloconv.importing.recipe.given_anchors import asks_to_measure
from yoloconv.options.declarations import Scope, refuse_options
from yoloconv.options.values import split_threshold

_NMS_IN_BATCHES = "--outputs nms with --batch"


@dataclass(frozen=True, kw_only=True)
class Request(ConvertOptions):
    """The options of `convert`. Making one raises unless they go together and suit its formats."""

    formats: tuple[ExportFormat, ...]

    def __post_init__(self) -> None:
        if conflict := next(self._conflicts(), None):
            raise UsageError(*conflict)
        for format in self.formats:
            if option := next(self._lacking(format.abilities), None):
                raise UsageError(*self._remedy(option))
        if self.batch is not None and not 1 <= self.batch <= limits.BATCH:
            raise UsageError(f"the batch size is {self.batch}.", f"Use 1 to {limits.BATCH}.")
        if self._program and self._program.kind.made_for_opencv and self.verify:
            opencv.check_version(self.any_size)
        if settings := self._built_in_suppression:
            fractions = 0 <= settings.score_threshold < 1 and 0 < settings.iou_threshold <= 1
            if not (fractions and 1 <= settings.max_detections <= 10_000):
                raise UsageError(
                    "--threshold, --iou or --max-detections is out of range.",
                    "Give the first two fractions between 0 and 1, and the third 1 to 10000.",
                )

    @property
    def any_size(self) -> bool:
        return self.size == "any"

    @property
    def precision(self) -> Precision:
        return self.quantize or "float32"

    def description_of(self, imported: ImportedModel) -> Description:
        """What the exports of this model will say of themselves, but for what depends on their format."""
        network = imported.network
        own = imported.description
        if own.is_classifier:
            refuse_options(self, network.path, Scope.DETECTOR)
        description = replace(
            own,
            outputs=own.outputs if own.is_classifier else self.target or self.outputs,
            resize=self.resize or own.resize,
            precision=self.precision,
            layout=self.layout or ("nchw" if self.target else "nhwc"),
            input_range=self.input_range or (1 if self.target else 255),
            size_step=size_step(network) if self.any_size else None,
            batch=1 if self._program and self._program.one_image else self.batch,
            renamed=dict(self.rename or {}),
            suppression=self._built_in_suppression,
            verified=self.verify,  # a file that fails is never written
            sources=own.sources | ({"values_sha256": imported.values_sha256()} if self.quantize == "int8" else {}),
        )
        description = self._with_thresholds(description)
        if misfit := next(self._misfits(imported, description), None):
            raise UsageError(f"{network.path} {misfit.problem}", misfit.help)
        if self.outputs == "nms" and description.resize == "letterbox" and self.input_type != "encoded":
            warn(
                "this model expects letterboxed images, and most apps stretch them.", "Letterbox the input in your app."
            )
        if self.outputs == "nms" and description.nms_kind != "default":
            inform(
                f"The cfg asks for {description.nms_kind}, but --outputs nms uses plain IoU, which keeps fewer boxes."
            )
        check_renaming(description)
        return description

    def in_format(self, description: Description, format: ExportFormat) -> Description:
        integers = format.abilities.int8.integer_interface
        usual = description.output_kind.default_input_type(self.precision if integers else "float32")
        usual = "float32" if usual == "uint8" and description.input_range != 255 else usual
        return format.stamped(replace(description, input_type=self.input_type or usual))

    @property
    def _asked_suppression(self) -> dict[str, Any]:
        together = self.suppression or Suppression()
        apart = Suppression(None, self.iou_threshold, self.max_detections)
        return {key: value for each in (together, apart) for key, value in asdict(each).items() if value is not None}

    @property
    def _built_in_suppression(self) -> BuiltInSuppression | None:
        usual = BuiltInSuppression() if self.outputs == "nms" else None
        if self._program:
            usual = self._program.suppression
        if usual is None:
            return None
        asked = replace(usual, **self._asked_suppression)
        default, named = split_threshold(self.threshold)
        lowest = min([asked.score_threshold if default is None else default, *named.values()])
        return BuiltInSuppression(float(lowest), float(asked.iou_threshold), int(asked.max_detections))

    def _with_thresholds(self, description: Description) -> Description:
        """Those that were given, on top of those of the export that held the weights."""
        thresholds = description.thresholds
        if "score_threshold" in self._asked_suppression:
            thresholds = None
        if self.threshold is not None:
            usual = thresholds or Thresholds(self._asked_suppression.get("score_threshold", THRESHOLD))
            thresholds = usual.with_given(self.threshold, description.names)
        built_in = description.suppression
        if built_in and thresholds:
            each = tuple(thresholds.by_class.get(n, thresholds.default) for n in range(len(description.names)))
            built_in = replace(built_in, score_threshold=min(each), class_thresholds=each if len(set(each)) > 1 else ())
        return replace(description, thresholds=thresholds, suppression=built_in)

    @property
    def _program(self) -> Program | None:
        return TARGETS[self.target] if self.target else None

    def _conflicts(self) -> Iterator[Message]:
        """A message for each pair of options that conflict in any format."""
        if self.target:
            fixed = {
                f"--outputs {self.outputs}": self.outputs != "boxes",
                "--layout nhwc": self.layout == "nhwc",
                "--input-range 255": self.input_range == 255,
                f"--input-type {self.input_type}": self.input_type not in (None, "float32"),
            }
            for option, is_given in fixed.items():
                if is_given:
                    yield Message(
                        f"--for {self.target} fixes the input and the output.", f"Drop {option}, or drop --for."
                    )
        if self._program and self._program.one_image and (self.any_size or self.batch not in (None, 1)):
            yield Message(
                f"--for {self.target} takes one image of one size.", "Drop --size any and --batch, or use --for opencv."
            )
        if self._program and self.quantize == "int8" and not self._program.takes_int8:
            yield Message(f"OpenCV cannot load --for {self.target} in int8.", "Use --quantize fp16, or --for opencv.")
        if self.max_ram is not None and (self.any_size or FORMATS["tflite"] not in self.formats):
            yield Message("--max-ram is the RAM of a .tflite in TFLite Micro.", "Use -o NAME.tflite, or drop it.")
        if self.input_type == "encoded" and (self.any_size or self.layout == "nchw" or self.input_range == 1):
            yield Message(
                "--input-type encoded fits images of any size itself.", "Drop --size any, --layout and --input-range."
            )
        if (self.quantize == "int8") != (self.calibration is not None):
            yield Message(
                "--quantize int8 and --calibration go together.",
                "Give both: int8 needs 50 or so images like those that the model will see.",
            )
        are_images_idle = self.images is not None and not asks_to_measure(self.anchors)
        if not self.verify and (are_images_idle or self.tolerance is not None):
            yield Message("--images and --tolerance serve the verification.", "Drop them, or drop --no-verify.")
        if (self.suppression or self._asked_suppression) and not self._built_in_suppression:
            yield Message(
                "--iou and --max-detections are built into --for opencv-model and --outputs nms only.",
                "Add one of those, or drop them.",
            )

    def _lacking(self, abilities: Abilities) -> Iterator[str]:
        """The options that a format with these abilities cannot follow."""
        bytes_to_1 = self.input_type == "uint8" and self.input_range == 1
        needs = {
            f"--for {self.target}": not self.target or abilities.for_programs,
            f"--quantize {self.quantize}": self.precision in abilities.precisions,
            f"--outputs {self.outputs}": self.outputs in abilities.outputs,
            f"--input-type {self.input_type}": self.input_type in (None, *abilities.input_types),
            "--input-type uint8 with --input-range 1": not bytes_to_1 or abilities.int8.integer_interface,
            "--size any": not self.any_size or abilities.free_size,
            "a slash in --rename": abilities.slashes_in_names
            or not any("/" in new for new in (self.rename or {}).values()),
            "--leaky-as-prelu": not self.leaky_as_prelu or abilities.leaky_as_prelu,
            _NMS_IN_BATCHES: self.outputs != "nms"
            or self.batch in (None, 1)
            or (abilities.free_batch and "nms" in abilities.outputs),
        }
        return (option for option, met in needs.items() if not met)

    def _remedy(self, option: str) -> Message:
        able = [format for format in FORMATS.values() if option not in self._lacking(format.abilities)]
        cause = "TFLite's suppression op takes one image at a time, so " if option == _NMS_IN_BATCHES else ""
        labels = " and ".join(", ".join(format.label for format in able).rsplit(", ", 1))
        suffixes = [format.suffix for format in able if format.suffix and not any(self._lacking(format.abilities))]
        if suffixes:
            remedy = f"Use -o NAME{suffixes[0]}, and write other formats in a second run."
        else:
            remedy = f"With that, {next(self._lacking(able[-1].abilities), '')} does not work. Drop one of the two."
        return Message(f"{cause}{option} works only for {labels}.", remedy)

    def _misfits(self, imported: ImportedModel, description: Description) -> Iterator[Message]:
        """A message for each option that this network cannot follow."""
        network = imported.network
        channels = description.channels
        option = f"--for {self.target}"
        images_only = {
            "--outputs nms in TFLite": self.outputs == "nms" and FORMATS["tflite"] in self.formats,
            "--input-type encoded": self.input_type == "encoded",
        }
        for name, is_given in images_only.items():
            if is_given and channels not in (1, 3):
                yield Message(f"has {channels} channels, and {name} is for 1 or 3.", "Drop that option.")
        program = self._program
        if program and channels not in (program.channels or [channels]):
            fed = " or ".join(map(str, program.channels))
            yield Message(
                f"has {channels} channels, and {option} is for {fed}.", "Use --for yolov8 with a program of your own."
            )
        if program and program.has_one_threshold and description.default_thresholds.by_class:
            yield Message(
                f"has thresholds by class, and programs of {option} take only one.", "Give one number as --threshold."
            )
        if program and program.guesses_axes and network.boxes <= 4 + network.classes:
            yield Message(
                f"has no more boxes than values in a box, so {option} would be read sideways.", "Use a larger --size."
            )
        largest = max(shape.size for shape in (network.input_shape, *(layer.shape for layer in network.layers)))
        if largest * (self.batch or 1) > limits.TENSOR_VALUES:
            yield Message(
                f"at a batch of {self.batch}, a tensor has more than the limit of {limits.TENSOR_VALUES:,} values.",
                f"Use at most --batch {limits.TENSOR_VALUES // largest}.",
            )
