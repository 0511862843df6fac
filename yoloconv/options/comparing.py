"""The options of `compare`."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from yoloconv import choices
from yoloconv.errors import UsageError
from yoloconv.files import Paths, StrPath
from yoloconv.options.declaring import Flag
from yoloconv.options.models import SIZE_HELP, ModelOptions
from yoloconv.options.running import SpeedOptions
from yoloconv.options.values import ModelOrDetector, Size, parse_size
from yoloconv.progress import Progress

_LIMITS = "what counts as the same"


@dataclass(frozen=True)
class CompareOptions(SpeedOptions, ModelOptions):
    first: Annotated[ModelOrDetector, Flag("a model, a result folder, a detections.jsonl or Darknet's JSON", names="A")]
    second: Annotated[ModelOrDetector, Flag("likewise, such as what your own program printed", names="B")]
    pictures: Annotated[
        Paths | None,
        Flag("files, folders, globs or lists (default: those that A or B lists)", names="IMAGE", form="any"),
    ] = None
    _: KW_ONLY
    output: Annotated[StrPath | None, Flag("draw the worst images side by side", "FOLDER", "-o --output")] = None
    score_tolerance: Annotated[float, Flag("of a score (default %(default)s)", "T", group=_LIMITS)] = (
        choices.SAME_SCORE_TOLERANCE
    )
    pixel_tolerance: Annotated[float, Flag("of each side of a box (default %(default)s)", "PIXELS", group=_LIMITS)] = (
        choices.PIXEL_TOLERANCE
    )
    allow: Annotated[float, Flag("let this share of the objects differ, as int8 needs", "PERCENT", group=_LIMITS)] = 0
    size: Annotated[Size | None, Flag(SIZE_HELP, "416|WxH", group="model", parse=parse_size)] = None
    progress: Progress | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (0 <= self.score_tolerance < 1 and self.pixel_tolerance >= 0 and 0 <= self.allow < 100):
            raise UsageError("--score-tolerance takes 0 to 1, --pixel-tolerance 0 or more, and --allow 0 to 100.")
