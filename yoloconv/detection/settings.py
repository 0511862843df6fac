"""A detector's settings."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from difflib import get_close_matches
from typing import Any

from yoloconv.choices import IOU_THRESHOLD, MAX_PIXELS, THRESHOLD, TOP_CLASSES
from yoloconv.contract.description import Description
from yoloconv.detection.tiles import Tiling
from yoloconv.errors import UsageError

_DECISIVE = ("width", "height", "names", "resize", "nms_kind", "beta_nms", "precision", "sources", "input_type")
# Settings that the first release lacked. A run that does not record one had none.
LATER_SETTINGS = ("trained_with", "tiles", "classes", "agnostic", "stride", "max_frames", "style")


@dataclass(frozen=True)
class Settings:
    """With the model itself, all that decides the results."""

    description: Description  # the model's own, with the user's overrides
    threshold: float = THRESHOLD
    iou_threshold: float = IOU_THRESHOLD
    top: int = TOP_CLASSES
    names_given: bool = False  # by the user, so that no .data file overrides them
    tiling: Tiling | None = None
    classes: tuple[int, ...] | None = None
    agnostic: bool = False
    max_pixels: int = MAX_PIXELS

    def __post_init__(self) -> None:
        for name, value in (("threshold", self.threshold), ("NMS threshold", self.iou_threshold)):
            if not 0 <= value <= 1:
                raise UsageError(f"the {name} is {value}. Use a fraction from 0 to 1, such as {THRESHOLD}.")
        if self.max_pixels < 1:
            raise UsageError(f"--max-pixels is {self.max_pixels}. Use a count of pixels, such as {MAX_PIXELS}.")

    def resume_key(self) -> dict[str, Any]:
        """What two runs must share for one to continue the other. `sources` holds the model's checksums."""
        own: dict[str, Any] = {"threshold": self.threshold, "iou_threshold": self.iou_threshold, "top": self.top}
        built_in = self.description.suppression
        own["suppression"] = asdict(built_in) if built_in else None
        own["trained_with"] = self.description.trained_with
        own |= {
            "tiles": self.tiling and asdict(self.tiling),
            "classes": self.classes,
            "agnostic": self.agnostic or None,
        }
        return {key: getattr(self.description, key) for key in _DECISIVE} | own


def class_ids(wanted: Iterable[int | str] | int | str, names: Sequence[str]) -> tuple[int, ...]:
    """Text is a name, or else a number, or else a list of those with commas."""
    found: set[int] = set()
    for entry in [wanted] if isinstance(wanted, int | str) else wanted:
        if isinstance(entry, str) and entry.strip() in names:
            found.update(number for number, name in enumerate(names) if name == entry.strip())
        elif isinstance(entry, str) and "," in entry:
            found.update(class_ids([part for part in entry.split(",") if part.strip()], names))
        elif str(entry).strip().isdecimal() and int(entry) < len(names):
            found.add(int(entry))
        else:
            near = get_close_matches(str(entry).lower(), names, 3) or names[:3]
            raise UsageError(
                f"this model has no class {entry!r}. Give a number from 0 to {len(names) - 1}, or a name such as "
                f"{' or '.join(map(repr, near))}. --names gives the model other names."
            )
    if not found:
        raise UsageError("the list of classes is empty. Name a class, or drop --classes.")
    return tuple(sorted(found))
