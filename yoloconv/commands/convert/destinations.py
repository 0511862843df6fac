"""The files that `convert` is to write."""

import os
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from yoloconv.choices import FormatName
from yoloconv.contract.description import Description
from yoloconv.errors import ModelError, UsageError
from yoloconv.files import read_bytes, refuse_overwriting
from yoloconv.formats.format import ExportFormat
from yoloconv.formats.table import FORMATS
from yoloconv.importing.identify import open_export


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
        raise UsageError(f"{path}: its suffix disagrees with --format {asked}.", "Drop --format, or change the suffix.")
    if format := chosen or named:
        return Destination(path, format)
    raise UsageError(
        f"{path}: its suffix names no format.",
        f"Use one of {', '.join(by_suffix)}, .weights, or --format savedmodel for a folder.",
    )


def default_destination(stem: str, format: ExportFormat) -> Destination:
    """The output where there is no -o. The user did not name it, so it may replace only an export of ours."""
    destination = Destination(Path(stem + (format.suffix or f"_{format.name}")), format)
    if os.path.lexists(destination.file) and _description_of(destination) is None:
        raise UsageError(
            f"{destination.path} is there already, and is no export of yoloconv.", "Name the output with -o."
        )
    return destination


def refuse_replacing_edits(destination: Destination, companions: Mapping[Path, bytes]) -> None:
    """A file such as a label file is replaced only if it is still as the earlier export wrote it."""
    earlier = _description_of(destination) if companions else None
    written = destination.format.companions(destination.path, earlier) if earlier else {}
    for path, data in companions.items():
        if path.exists() and read_bytes(path, UsageError) not in (data, written.get(path)):
            raise UsageError(f"{path} was edited, or is not yoloconv's.", "Move it away, or choose another output.")


def _description_of(destination: Destination) -> Description | None:
    try:
        return open_export(destination.path).description
    except ModelError:
        return None


def refuse_same_output(paths: Sequence[Path]) -> None:
    """They need not exist yet, so they are compared as Windows and macOS would: without case or the form of accents."""
    seen: dict[str, Path] = {}
    for path in paths:
        key = unicodedata.normalize("NFC", os.path.realpath(path).casefold())
        if key in seen:
            raise UsageError(
                f"the same output was given twice, as {seen[key]} and {path}.", "Give each -o its own name."
            )
        seen[key] = path


def check_destinations(destinations: Sequence[Destination], inputs: Sequence[Path]) -> None:
    for destination in destinations:
        refuse_overwriting(destination.file, inputs)
        destination.format.check_destination(destination.path)
