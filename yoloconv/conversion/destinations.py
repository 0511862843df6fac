"""The files that `convert` is to write."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from yoloconv.choices import FormatName
from yoloconv.errors import UsageError
from yoloconv.files import refuse_overwriting
from yoloconv.formats.format import ExportFormat
from yoloconv.formats.table import FORMATS


@dataclass(frozen=True)
class Destination:
    path: Path
    format: ExportFormat

    @property
    def file(self) -> Path:
        return self.format.main_file(self.path)


def destination_for(path: Path, asked: FormatName | None) -> Destination:
    """A suffix picks the format. `asked` is for a path without one, such as a folder beside other outputs."""
    by_suffix = {format.suffix: format for format in FORMATS.values() if format.suffix}
    chosen = by_suffix.get(path.suffix.lower())
    named = FORMATS[asked] if asked else None
    if chosen and named and named.suffix and named is not chosen:
        raise UsageError(f"{path}: its suffix disagrees with --format {asked}. Drop --format, or change the suffix.")
    if format := chosen or named:
        return Destination(path, format)
    raise UsageError(
        f"{path}: its suffix names no format. Use one of {', '.join(by_suffix)}, .weights, "
        "or --format savedmodel for a folder."
    )


def default_destination(stem: str, format: ExportFormat) -> Destination:
    return Destination(Path(stem + (format.suffix or f"_{format.name}")), format)


def check_destinations(destinations: Sequence[Destination], inputs: Sequence[Path]) -> None:
    if len({destination.file.resolve() for destination in destinations}) < len(destinations):
        raise UsageError("the same output was given twice. Give each -o its own path.")
    for destination in destinations:
        refuse_overwriting(destination.file, inputs)
        destination.format.check_destination(destination.path)
