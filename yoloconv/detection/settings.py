"""A detector's settings."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from difflib import get_close_matches
from typing import Any

from yoloconv.choices import IOU_THRESHOLD, MAX_PIXELS, THRESHOLD, NmsKind, ResizeMode, check_choice
from yoloconv.contract.description import Description
from yoloconv.detection.tiles import Tiling
from yoloconv.errors import UsageError, warn
from yoloconv.models.model import Model

# Settings that the first release lacked. A run that does not record one had none.
LATER_SETTINGS = (
    "trained_with",
    "tiles",
    "classes",
    "agnostic",
    "stride",
    "max_frames",
    "style",
    "crops",
    "dataset",
    "skip_empty",
)


@dataclass(frozen=True)
class Settings:
    """With the model itself, all that decides the results."""

    description: Description  # the model's own, with the user's overrides
    threshold: float
    iou_threshold: float
    top: int
    names_given: bool  # by the user, so that no .data file overrides them
    tiling: Tiling | None
    classes: tuple[int, ...] | None
    agnostic: bool
    max_pixels: int

    def in_words(self) -> Iterator[str]:
        own = self.description
        yield f"Input {own.width}x{own.height}, {own.resize}, {own.precision}"
        yield f"Boxes that score above {self.threshold:g}"
        if built_in := own.suppression:
            yield (
                f"Suppression is built in: scores above {built_in.score_threshold:g}, IoU {built_in.iou_threshold:g} "
                f"and at most {built_in.max_detections} boxes, which lowers the mAP"
            )
        else:
            yield f"Suppression at IoU {self.iou_threshold:g}{', across classes' if self.agnostic else ''}"
        if self.classes is not None:
            yield f"Only the classes {', '.join(own.names[number] for number in self.classes)}"
        if self.tiling:
            yield "Tiles of {}x{} that overlap by {:g}".format(*self.tiling.size_wh, self.tiling.overlap)

    def resume_key(self) -> dict[str, Any]:
        return {
            **{key: getattr(self.description, key) for key in ("names", "resize", "nms_kind", "beta_nms")},
            **{key: getattr(self, key) for key in ("threshold", "iou_threshold", "top", "classes")},
            "tiles": self.tiling and asdict(self.tiling),
            "agnostic": self.agnostic or None,
        }


@dataclass(frozen=True)
class Wishes:
    """The settings as the user gave them, checked before the model is opened. None leaves one to the model."""

    threshold: float | None
    iou_threshold: float | None
    resize: ResizeMode | None
    nms_kind: NmsKind | None
    top: int
    classes: Iterable[int | str] | int | str | None
    agnostic: bool
    max_pixels: int

    def __post_init__(self) -> None:
        check_choice("resize", self.resize, ResizeMode)
        check_choice("nms_kind", self.nms_kind, NmsKind)
        for name, value in (("threshold", self.threshold), ("NMS threshold", self.iou_threshold)):
            if value is not None and not 0 <= value <= 1:
                raise UsageError(f"the {name} is {value}. Use a fraction from 0 to 1, such as {THRESHOLD}.")
        if self.max_pixels < 1:
            raise UsageError(f"--max-pixels is {self.max_pixels}. Use a count of pixels, such as {MAX_PIXELS}.")

    def settings_for(self, model: Model, tiling: Tiling | None, names_given: bool) -> Settings:
        own, built_in = model.spec.description, model.description.suppression
        usual = built_in.score_threshold if built_in else THRESHOLD
        threshold = usual if self.threshold is None else self.threshold
        if built_in and (
            threshold < usual or self.nms_kind or self.iou_threshold not in (None, built_in.iou_threshold)
        ):
            warn(
                f"{model.label}: has its suppression built in (scores above {usual}, IoU {built_in.iou_threshold}, "
                f"{built_in.max_detections} boxes at most). Only converting again changes that."
            )
        description = replace(own, resize=self.resize or own.resize, nms_kind=self.nms_kind or own.nms_kind)
        iou = IOU_THRESHOLD if self.iou_threshold is None else self.iou_threshold
        classes = None if self.classes is None else tuple(sorted(class_ids(self.classes, own.names)))
        return Settings(
            description, threshold, iou, self.top, names_given, tiling, classes, self.agnostic, self.max_pixels
        )


def class_ids(wanted: Iterable[int | str] | int | str, names: Sequence[str]) -> tuple[int, ...]:
    """Text is a name, or else a number, or else a list of those with commas."""
    found: list[int] = []
    for entry in wanted if isinstance(wanted, Iterable) and not isinstance(wanted, str) else [wanted]:
        if isinstance(entry, str) and entry.strip() in names:
            found.extend(number for number, name in enumerate(names) if name == entry.strip())
        elif isinstance(entry, str) and "," in entry:
            found.extend(class_ids([part for part in entry.split(",") if part.strip()], names))
        elif str(entry).strip().isdecimal() and int(entry) < len(names):
            found.append(int(entry))
        else:
            near = get_close_matches(str(entry).lower(), names, 3) or names[:3]
            raise UsageError(
                f"this model has no class {entry!r}. Give a number from 0 to {len(names) - 1}, or a name such as "
                f"{' or '.join(map(repr, near))}. --names gives the model other names."
            )
    if not found:
        raise UsageError("the list of classes is empty. Name a class, or drop --classes.")
    return tuple(dict.fromkeys(found))
