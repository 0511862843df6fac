"""The options of `eval`."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from yoloconv.choices import THRESHOLD, LabelledOn
from yoloconv.errors import UsageError
from yoloconv.files import Paths, StrPath
from yoloconv.options.declaring import Flag
from yoloconv.options.models import SIZE_HELP, ModelOptions
from yoloconv.options.running import ClusterOption, SpeedOptions
from yoloconv.options.values import ModelOrDetector, Size, parse_size
from yoloconv.progress import Progress

ImagesArgument = Annotated[
    StrPath, Flag("images with labels; or a data set's root, data.yaml, .data file or COCO JSON", names="IMAGES")
]


@dataclass(frozen=True, kw_only=True)
class ScoringOptions(SpeedOptions):
    labels: Annotated[
        StrPath | None,
        Flag(
            "a folder of label files, COCO JSON or CSV (default: beside the images, or in a parallel labels/)", "PATH"
        ),
    ] = None
    labelled_on: Annotated[
        LabelledOn | None, Flag("whether boxes in pixels were drawn after an image's EXIF rotation, or before it")
    ] = None
    at: Annotated[
        float | None, Flag(f"count true and false boxes at this score (default: {THRESHOLD}, or --threshold)", "T")
    ] = None
    report: Annotated[StrPath | None, Flag("write a page with curves, mix-ups and the worst images", "FILE.html")] = (
        None
    )
    cluster: ClusterOption = None
    progress: Progress | None = None


@dataclass(frozen=True)
class EvaluateOptions(ScoringOptions):
    model: ModelOrDetector
    images: ImagesArgument


@dataclass(frozen=True)
class RankOptions(ScoringOptions, ModelOptions):
    models: Annotated[
        Paths, Flag("any model that `detect` runs, or a training's backup folder", names="MODEL", form="several")
    ]
    images: ImagesArgument
    _: KW_ONLY
    sizes: Annotated[
        Iterable[Size], Flag(f"{SIZE_HELP}; may be repeated", "416|WxH", "--size", "model", parse_size, "repeated")
    ] = ()
    min_map50: Annotated[
        float | None, Flag("end with status 1 if COCO's mAP50 of a model is lower; of a folder, of its best", "PERCENT")
    ] = None
    command: str = ""  # that made the report, which shows it

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min_map50 is not None and not (self.min_map50 == 0 or 1 <= self.min_map50 <= 100):
            raise UsageError(f"--min-map50 is {self.min_map50:g}. Give a percentage from 1 to 100, such as 40.")
