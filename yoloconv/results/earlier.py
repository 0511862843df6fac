"""What the result folders of earlier releases lack. Every later release must still resume them."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import filterfalse
from pathlib import Path
from typing import Any

from yoloconv.choices import ResultFormat
from yoloconv.contract.earlier import comparable_checksums
from yoloconv.errors import UsageError
from yoloconv.layout import LABELS_FOLDER, PICTURES_FOLDER, picture_name
from yoloconv.results.folder import Folder
from yoloconv.results.journal import Journal
from yoloconv.results.writers import WRITERS, Writer, csv_file

# A run that does not record one of these had none.
_LATER_SETTINGS = (
    "trained_with",
    "tiles",
    "classes",
    "stride",
    "max_frames",
    "style",
    "crops",
    "dataset",
    "skip_empty",
)
# By which files are known again that have no checksum on record. The CSV had no `seconds` in the first releases.
_FIRST_WRITERS: list[tuple[ResultFormat, Writer]] = [*list(WRITERS.items())[:4], ("csv", partial(csv_file, end=-1))]


def upgraded_settings(stored: dict[str, Any], today: dict[str, Any]) -> dict[str, Any]:
    """In today's form. What was not recorded, and could have had any value, is taken to be as it is now."""
    settings = today | dict.fromkeys(_LATER_SETTINGS) | stored
    settings["agnostic"] = bool(stored.get("agnostic"))
    sources = dict(settings["sources"] or {})
    if "reading" in sources:  # where release 0.2 kept it, in other words
        settings["pixels"] = sources.pop("reading").partition(";")[0]
    if _has_other_cfg_checksum(stored, today):
        sources["cfg_sha256"] = today["sources"]["cfg_sha256"]
    return settings | {"sources": sources}


def unrecorded(stored: dict[str, Any], today: dict[str, Any]) -> Iterator[str]:
    """What may have changed unseen."""
    if "suppression" not in stored and today["suppression"]:
        yield "whether its model had suppression built in, as this one has"
    if _has_other_cfg_checksum(stored, today):
        yield "the cfg and anchors in a form that can be compared. If these are not the same, run without --resume"


def _has_other_cfg_checksum(stored: dict[str, Any], today: dict[str, Any]) -> bool:
    sources = stored.get("sources") or {}
    is_comparable = "cfg_sha256" in comparable_checksums(sources, has_origins="recipe" in stored)
    return (
        not is_comparable
        and "cfg_sha256" in sources
        and today["sources"].get("cfg_sha256") not in (None, sources["cfg_sha256"])
    )


def clear_old_scratch(folder: Path) -> None:
    """Release 0.1 kept its scratch folders beside each file."""
    for name in (PICTURES_FOLDER, LABELS_FOLDER):
        for left in list((folder / name).rglob(".yoloconv-*")):
            shutil.rmtree(left, ignore_errors=True)


def adopt_files(folder: Folder, journal: Journal, settings: dict[str, Any]) -> list[ResultFormat]:
    """The first release kept no record of its files, so work it out from the journal. Returns its formats."""
    formats = []
    with suppress(OSError, UsageError, KeyError):  # what cannot be shown to be ours counts as the user's
        if settings["pictures"]:
            for entry in journal.entries().values():
                folder.adopt(picture_name(entry.output_name, entry.is_video))
        in_the_way = []
        for format, write in _FIRST_WRITERS:
            for name, chunks in write(journal, settings["names"]):
                if folder.adopt(name, chunks):
                    formats.append(format)
                elif "/" not in name:  # perhaps ours in an older style, and out of date in any case
                    in_the_way.append(name)
        for name in filterfalse(folder.is_ours, in_the_way):
            folder.set_aside(name)
    return list(dict.fromkeys(formats))
