"""The options of `eval`."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from yoloconv.choices import THRESHOLD
from yoloconv.files import Paths, StrPath
from yoloconv.options.declaring import Flag
from yoloconv.options.models import SIZE_HELP, ModelOptions
from yoloconv.options.running import ClusterOption, SpeedOptions
from yoloconv.options.values import ModelOrDetector, Size, parse_size
from yoloconv.progress import Progress

ImagesArgument = Annotated[
    StrPath, Flag("pictures with labels; or a data set's root, data.yaml, .data file or COCO JSON", names="IMAGES")
]


@dataclass(frozen=True, kw_only=True)
class ScoringOptions(SpeedOptions):
    labels: Annotated[
        StrPath | None,
        Flag("a folder of label files or COCO JSON (default: beside the images, or in a parallel labels/)", "PATH"),
    ] = None
    at: Annotated[
        float | None, Flag(f"count true and false boxes at this score (default: {THRESHOLD}, or --threshold)", "T")
    ] = None
    report: Annotated[StrPath | None, Flag("write a page with curves, mix-ups and the worst pictures", "FILE.html")] = (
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
    command: str = ""  # that made the report, which shows it
