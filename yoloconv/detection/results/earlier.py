"""What the result folders of earlier releases lack. Every later release must still resume them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from yoloconv.choices import ResultFormat
from yoloconv.contract.earlier import comparable_checksums
from yoloconv.detection.results.writers import WRITERS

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
    "class_thresholds",
    "bf16",
)
CHECKSUMS_FILE = ".yoloconv.files"  # which releases 0.2 and 0.3 kept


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


def recorded_formats(stored: dict[str, Any], folder: Path) -> list[ResultFormat]:
    """Release 0.1 did not record them, so there they are those of its four whose files exist."""
    if isinstance(stored.get("formats"), list):
        return [name for name in WRITERS if name in stored["formats"]]
    return [name for name in list(WRITERS)[:4] if (folder / WRITERS[name].place).exists()]
