"""The options of `compare`."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from yoloconv import choices
from yoloconv.errors import UsageError
from yoloconv.files import Paths, StrPath
from yoloconv.options.declarations import Flag, Scope
from yoloconv.options.models import SIZE_HELP, ModelOptions
from yoloconv.options.runs import SpeedOptions
from yoloconv.options.values import ModelOrDetector, ProgressOption, Size, parse_size

_LIMITS = "what counts as the same"


@dataclass(frozen=True)
class CompareOptions(SpeedOptions, ModelOptions):
    first: Annotated[
        ModelOrDetector,
        Flag("a model, a result folder, a detections.jsonl or Darknet's JSON", names="A", scope=Scope.ANY),
    ]
    second: Annotated[
        ModelOrDetector, Flag("likewise, such as what your own program printed", names="B", scope=Scope.ANY)
    ]
    pictures: Annotated[
        Paths | None,
        Flag(
            "files, folders, globs or lists (default: those that A or B lists)",
            names="IMAGE",
            form="any",
            scope=Scope.ANY,
        ),
    ] = None
    _: KW_ONLY
    output: Annotated[
        StrPath | None, Flag("draw the worst images side by side", "FOLDER", "-o --output", scope=Scope.ANY)
    ] = None
    report: Annotated[
        StrPath | None,
        Flag("write a page with the verdict, the cause and the worst images", "FILE.html", scope=Scope.ANY),
    ] = None
    score_tolerance: Annotated[float, Flag("of a score (default %(default)s)", "T", group=_LIMITS, scope=Scope.ANY)] = (
        choices.SAME_SCORE_TOLERANCE
    )
    pixel_tolerance: Annotated[
        float, Flag("of each side of a box (default %(default)s)", "PIXELS", group=_LIMITS, scope=Scope.ANY)
    ] = choices.PIXEL_TOLERANCE
    allow: Annotated[
        float, Flag("let this share of the objects differ, as int8 needs", "PERCENT", group=_LIMITS, scope=Scope.ANY)
    ] = 0
    size: Annotated[Size | None, Flag(SIZE_HELP, "416|WxH", group="model", parse=parse_size, scope=Scope.MODEL)] = None
    progress: ProgressOption = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (0 <= self.score_tolerance < 1 and self.pixel_tolerance >= 0 and 0 <= self.allow < 100):
            raise UsageError(
                "--score-tolerance, --pixel-tolerance or --allow is out of range.",
                "Give the first 0 to 1, the second 0 or more, and the third 0 to 100.",
            )
