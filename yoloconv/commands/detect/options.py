"""The options of `detect`."""

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, get_args

from yoloconv.choices import ResultFormat, listed
from yoloconv.errors import UsageError
from yoloconv.files import StrPath
from yoloconv.options.declarations import Flag, Scope
from yoloconv.options.runs import ClusterOption, Sampling, SpeedOptions, Style
from yoloconv.options.values import ModelOption, ProgressOption, Sources


@dataclass(frozen=True)
class DetectOptions(SpeedOptions, Sampling, Style):
    model: ModelOption
    sources: Annotated[
        Sources,
        Flag(
            "images, videos, folders, globs, a .txt list, a .data file, rtsp or http URLs, or a camera's number",
            names="SOURCE",
            parse=str,
            form="several",
            scope=Scope.ANY,
        ),
    ]
    output: Annotated[
        StrPath, Flag("where the results go (default: %(default)s)", "FOLDER", "-o --output", scope=Scope.ANY)
    ] = "detections"
    _: KW_ONLY
    formats: Annotated[
        Iterable[str],
        Flag(
            f"beside detections.jsonl, also write: {listed(ResultFormat)}",
            "FORMAT",
            "--format",
            form="commas",
            words=("jsonl", *get_args(ResultFormat)),
            scope=Scope.ANY,
        ),
    ] = ()
    pictures: Annotated[bool, Flag("write no annotated images or video", scope=Scope.MANNER)] = True
    crops: Annotated[bool, Flag("save each object as an image of its own", scope=Scope.ANY)] = False
    skip_empty: Annotated[bool, Flag("write images only where something was found", scope=Scope.MANNER)] = False
    resume: Annotated[bool, Flag("continue an interrupted run in FOLDER", scope=Scope.MANNER)] = False
    overwrite: Annotated[
        bool, Flag("delete the unedited results in FOLDER, which otherwise move to earlier/", scope=Scope.MANNER)
    ] = False
    cluster: ClusterOption = None
    progress: ProgressOption = None
    on_record: Annotated[Callable[[dict[str, Any]], None] | None, "a function that is called with each record"] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.resume and self.overwrite:
            raise UsageError("--resume continues the earlier results, and --overwrite deletes them.", "Drop one.")
