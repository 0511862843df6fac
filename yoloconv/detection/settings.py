"""A detector's settings."""

from dataclasses import asdict, dataclass
from typing import Any

from yoloconv.choices import IOU_THRESHOLD, THRESHOLD, TOP_CLASSES
from yoloconv.contract.description import Description
from yoloconv.errors import UsageError

_DECISIVE = ("width", "height", "names", "resize", "nms_kind", "beta_nms", "precision", "sources", "input_type")
# Settings that the first release lacked. A run that does not record one had none.
LATER_SETTINGS = ("trained_with",)


@dataclass(frozen=True)
class Settings:
    """With the model itself, all that decides the results."""

    description: Description  # the model's own, with the user's overrides
    threshold: float = THRESHOLD
    iou_threshold: float = IOU_THRESHOLD
    top: int = TOP_CLASSES
    names_given: bool = False  # by the user, so that no .data file overrides them

    def __post_init__(self) -> None:
        for name, value in (("threshold", self.threshold), ("NMS threshold", self.iou_threshold)):
            if not 0 <= value <= 1:
                raise UsageError(f"the {name} is {value}. Use a fraction from 0 to 1, such as {THRESHOLD}.")

    def resume_key(self) -> dict[str, Any]:
        """What two runs must share for one to continue the other. `sources` holds the model's checksums."""
        own: dict[str, Any] = {"threshold": self.threshold, "iou_threshold": self.iou_threshold, "top": self.top}
        built_in = self.description.suppression
        own["suppression"] = asdict(built_in) if built_in else None
        own["trained_with"] = self.description.trained_with
        return {key: getattr(self.description, key) for key in _DECISIVE} | own
