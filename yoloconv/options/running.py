"""The options of the jobs that run a detector over many pictures."""

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

from yoloconv import choices
from yoloconv.choices import ResultFormat, listed
from yoloconv.errors import UsageError
from yoloconv.files import StrPath
from yoloconv.options.declaring import Flag, Options
from yoloconv.options.values import Cluster, ModelOrDetector, Sources
from yoloconv.progress import Progress

_DRAWING = "annotated images"
_VIDEO = "video and live sources"

ClusterOption = Annotated[Cluster | None, Flag("run on the workers of this Dask scheduler", "ADDRESS", group="speed")]


@dataclass(frozen=True, kw_only=True)
class SpeedOptions(Options):
    workers: Annotated[
        int | None,
        Flag(f"images in work at once (default: the usable cores, up to {choices.MOST_WORKERS})", "N", group="speed"),
    ] = None
    batch: Annotated[
        int | None, Flag("images for each run, where the model's batch is free (default 1)", "N", group="speed")
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, value in (("workers", self.workers), ("batch", self.batch)):
            if value is not None and value < 1:
                raise UsageError(f"{name} is {value}. Use at least 1.")


@dataclass(frozen=True, kw_only=True)
class Sampling(Options):
    """How a video or a live source is read."""

    stride: Annotated[int, Flag("take every Nth frame", "N", group=_VIDEO)] = 1
    max_frames: Annotated[int | None, Flag("stop each source after N results", "N", group=_VIDEO)] = None
    reconnect: Annotated[
        float,
        Flag("how long a lost live source is retried; inf for ever (default %(default)s)", "SECONDS", group=_VIDEO),
    ] = choices.RECONNECT_SECONDS
    insecure: Annotated[bool, Flag("accept any TLS certificate, such as a camera's own", group=_VIDEO)] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, value in (("--stride", self.stride), ("--max-frames", self.max_frames)):
            if value is not None and value < 1:
                raise UsageError(f"{name} is {value}. Use at least 1.")
        if not self.reconnect >= 0:
            raise UsageError(f"--reconnect is {self.reconnect}. Use a number of seconds, 0 or inf.")


@dataclass(frozen=True, kw_only=True)
class Style(Options):
    """How boxes are drawn."""

    labels: Annotated[bool, Flag("draw boxes alone", group=_DRAWING)] = True
    scores: Annotated[bool, Flag("label boxes with their names alone", group=_DRAWING)] = True
    line_width: Annotated[int | None, Flag("(default: by the size of the box)", "PIXELS", group=_DRAWING)] = None
    font: Annotated[StrPath | None, Flag("a .ttf or .otf file for the labels", "FILE", group=_DRAWING)] = None
    font_size: Annotated[int | None, Flag("(default: by the size of the box)", "PIXELS", group=_DRAWING)] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, value, least in (("--line-width", self.line_width, 1), ("--font-size", self.font_size, 4)):
            if value is not None and not least <= value <= 500:
                raise UsageError(f"{name} is {value}. Use {least} to 500 pixels.")


@dataclass(frozen=True)
class StreamOptions(SpeedOptions, Sampling):
    model: ModelOrDetector
    sources: Sources
    _: KW_ONLY
    skip_unreadable: bool = False


@dataclass(frozen=True)
class DetectOptions(SpeedOptions, Sampling, Style):
    model: ModelOrDetector
    sources: Annotated[
        Sources,
        Flag(
            "images, videos, folders, globs, a .txt list, a .data file, rtsp or http URLs, or a camera's number",
            names="SOURCE",
            parse=str,
            form="several",
        ),
    ]
    output: Annotated[StrPath, Flag("where the results go (default: %(default)s)", "FOLDER", "-o --output")] = (
        "detections"
    )
    _: KW_ONLY
    formats: Annotated[
        Iterable[str],
        Flag(f"beside detections.jsonl, also write: {listed(ResultFormat)}", "FORMAT", "--format", form="commas"),
    ] = ()
    pictures: Annotated[bool, Flag("write no annotated images or video")] = True
    crops: Annotated[bool, Flag("save each object as an image of its own")] = False
    skip_empty: Annotated[bool, Flag("write images only where something was found")] = False
    resume: Annotated[bool, Flag("continue an interrupted run in FOLDER")] = False
    overwrite: Annotated[bool, Flag("delete the results in FOLDER, which otherwise move to earlier/")] = False
    cluster: ClusterOption = None
    progress: Progress | None = None
    on_record: Callable[[dict[str, Any]], None] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.resume and self.overwrite:
            raise UsageError("--resume continues the earlier results, and --overwrite deletes them. Drop one.")
