"""The options of the jobs that run a detector over many images."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from yoloconv import choices
from yoloconv.errors import UsageError
from yoloconv.files import StrPath
from yoloconv.options.declarations import Flag, Options, Scope
from yoloconv.options.values import Cluster, ModelOption, Sources

_DRAWING = "annotated images"
_VIDEO = "video and live sources"
ClusterOption = Annotated[
    Cluster | None, Flag("run on the workers of this Dask scheduler", "ADDRESS", group="speed", scope=Scope.MANNER)
]


@dataclass(frozen=True, kw_only=True)
class SpeedOptions(Options):
    workers: Annotated[
        int | None,
        Flag(
            f"images in work at once (default: the usable cores, up to {choices.MOST_WORKERS})",
            "N",
            group="speed",
            scope=Scope.MANNER,
        ),
    ] = None
    batch: Annotated[
        int | None,
        Flag(
            "images for each run, where the model's batch is free (default 1)", "N", group="speed", scope=Scope.MANNER
        ),
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, value in (("workers", self.workers), ("batch", self.batch)):
            if value is not None and value < 1:
                raise UsageError(f"{name} is {value}.", "Use at least 1.")


@dataclass(frozen=True, kw_only=True)
class Sampling(Options):
    """How a video or a live source is read."""

    stride: Annotated[int, Flag("take every Nth frame", "N", group=_VIDEO, scope=Scope.MANNER)] = 1
    max_frames: Annotated[
        int | None, Flag("stop each source after N results", "N", group=_VIDEO, scope=Scope.MANNER)
    ] = None
    reconnect: Annotated[
        float,
        Flag(
            "how long a lost live source is retried; inf for ever (default %(default)s)",
            "SECONDS",
            group=_VIDEO,
            scope=Scope.MANNER,
        ),
    ] = choices.RECONNECT_SECONDS
    insecure: Annotated[
        bool, Flag("accept any TLS certificate, such as a camera's own", group=_VIDEO, scope=Scope.MANNER)
    ] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, value in (("--stride", self.stride), ("--max-frames", self.max_frames)):
            if value is not None and value < 1:
                raise UsageError(f"{name} is {value}.", "Use at least 1.")
        if not self.reconnect >= 0:
            raise UsageError(f"--reconnect is {self.reconnect}.", "Use a number of seconds, 0 or inf.")


@dataclass(frozen=True, kw_only=True)
class Style(Options):
    """How boxes are drawn."""

    labels: Annotated[bool, Flag("draw boxes alone", group=_DRAWING, scope=Scope.MANNER)] = True
    scores: Annotated[bool, Flag("label boxes with their names alone", group=_DRAWING, scope=Scope.MANNER)] = True
    line_width: Annotated[
        int | None, Flag("(default: by the size of the box)", "PIXELS", group=_DRAWING, scope=Scope.MANNER)
    ] = None
    font: Annotated[
        StrPath | None, Flag("a .ttf or .otf file for the labels", "FILE", group=_DRAWING, scope=Scope.MANNER)
    ] = None
    font_size: Annotated[
        int | None, Flag("(default: by the size of the box)", "PIXELS", group=_DRAWING, scope=Scope.MANNER)
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, value, least in (("--line-width", self.line_width, 1), ("--font-size", self.font_size, 4)):
            if value is not None and not least <= value <= 500:
                raise UsageError(f"{name} is {value}.", f"Use {least} to 500 pixels.")


@dataclass(frozen=True)
class StreamOptions(SpeedOptions, Sampling):
    model: ModelOption
    sources: Annotated[Sources, "images, videos, folders, globs, list files, URLs and cameras"]
    _: KW_ONLY
    skip_unreadable: Annotated[bool, "warn of a source that cannot be read, and go on"] = False
