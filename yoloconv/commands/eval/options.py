"""The options of `eval`."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from yoloconv.choices import LabelledOn
from yoloconv.errors import UsageError
from yoloconv.files import Paths, StrPath
from yoloconv.options.declarations import Flag, Scope, refuse_options
from yoloconv.options.models import SIZE_HELP, ModelOptions
from yoloconv.options.runs import ClusterOption, SpeedOptions
from yoloconv.options.values import (
    ByClass,
    ModelOption,
    ModelOrDetector,
    ProgressOption,
    Size,
    parse_size,
    split_by_class,
)

MAX_DROP = 1
_LIMITS = "limits, for each model that is named and for the best of each folder"
ImagesArgument = Annotated[
    StrPath,
    Flag(
        "images with labels; or a data set's root, data.yaml, .data file or COCO JSON", names="IMAGES", scope=Scope.ANY
    ),
]


@dataclass(frozen=True, kw_only=True)
class ScoringOptions(SpeedOptions):
    labels: Annotated[
        StrPath | None,
        Flag(
            "a folder of label files, COCO JSON or CSV (default: beside the images, or in a parallel labels/)",
            "PATH",
            scope=Scope.ANY,
        ),
    ] = None
    labelled_on: Annotated[
        LabelledOn | None,
        Flag(
            "whether boxes in pixels were drawn after an image's EXIF rotation, or before it", scope=Scope.PIXEL_LABELS
        ),
    ] = None
    at: Annotated[
        float | None,
        Flag(
            "count true and false boxes at this score (default: --threshold, or the model's own)", "T", scope=Scope.ANY
        ),
    ] = None
    report: Annotated[
        StrPath | None, Flag("write a page with curves, mix-ups and the worst images", "FILE.html", scope=Scope.ANY)
    ] = None
    min_map50: Annotated[
        ByClass | None,
        Flag(
            "the least COCO mAP50, and floors by class, as in 40 or 40,person=60",
            "PERCENT",
            group=_LIMITS,
            scope=Scope.ANY,
        ),
    ] = None
    baseline: Annotated[
        ModelOrDetector | None,
        Flag("the model that you ship, which the others must not fall behind", "MODEL", group=_LIMITS, scope=Scope.ANY),
    ] = None
    max_drop: Annotated[
        float | None,
        Flag(f"by how much the mAP50 may be lower (default {MAX_DROP})", "POINTS", group=_LIMITS, scope=Scope.BASELINE),
    ] = None
    min_recall: Annotated[
        float | None,
        Flag("find thresholds at which each class has this recall", "PERCENT", group=_LIMITS, scope=Scope.ANY),
    ] = None
    min_precision: Annotated[
        float | None, Flag("likewise, for the precision or for both", "PERCENT", group=_LIMITS, scope=Scope.ANY)
    ] = None
    cluster: ClusterOption = None
    progress: ProgressOption = None

    def __post_init__(self) -> None:
        super().__post_init__()
        mean, by_class = self.floors
        percentages = [("--min-map50", value) for value in (mean, *by_class.values())]
        percentages += [("--min-recall", self.min_recall), ("--min-precision", self.min_precision)]
        for flag, value in percentages:
            if value is not None and not (value == 0 or 1 <= value <= 100):
                raise UsageError(f"{flag} is {value:g}.", "Give a percentage from 1 to 100, such as 40.")
        if self.baseline is None:
            refuse_options(self, "there is no model to compare with", Scope.BASELINE)
        if self.max_drop is not None and not 0 <= self.max_drop <= 100:
            raise UsageError(f"--max-drop is {self.max_drop:g}.", "Give points of mAP50, from 0 to 100.")

    @property
    def floors(self) -> tuple[float | None, dict[int | str, float]]:
        """That of the mAP50, and those of single classes."""
        return split_by_class(self.min_map50, "a floor", "40, or with single classes 40,person=60")

    @property
    def has_limits(self) -> bool:
        return any(value is not None for value in (self.min_map50, self.baseline, self.min_recall, self.min_precision))


@dataclass(frozen=True)
class EvaluateOptions(ScoringOptions):
    model: ModelOption
    images: ImagesArgument


@dataclass(frozen=True)
class RankOptions(ScoringOptions, ModelOptions):
    models: Annotated[
        Paths,
        Flag(
            "any model that `detect` runs, a glob, or a training's backup folder",
            names="MODEL",
            form="several",
            scope=Scope.ANY,
        ),
    ]
    images: ImagesArgument
    _: KW_ONLY
    sizes: Annotated[
        Iterable[Size],
        Flag(f"{SIZE_HELP}; may be repeated", "416|WxH", "--size", "model", parse_size, "repeated", scope=Scope.MODEL),
    ] = ()
    command: Annotated[str, "the command line that the report shows"] = ""
