"""A detector's settings."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from yoloconv.choices import IOU_THRESHOLD, NmsKind, ResizeMode
from yoloconv.contract.description import Description
from yoloconv.contract.thresholds import Thresholds
from yoloconv.darknet.names import class_ids
from yoloconv.detection.tiles import Tiling, tiling_for
from yoloconv.errors import warn
from yoloconv.models.model import Model
from yoloconv.options.models import DetectorOptions
from yoloconv.options.values import size_wh


@dataclass(frozen=True)
class Settings:
    """With the model itself, all that decides the results. The fields are keys of a result folder's run file."""

    names: tuple[str, ...]
    resize: ResizeMode
    nms_kind: NmsKind
    beta_nms: float
    threshold: float
    iou_threshold: float
    top: int
    tiles: Tiling | None
    classes: tuple[int, ...] | None
    agnostic: bool
    class_thresholds: tuple[tuple[int, float], ...] | None

    @cached_property
    def thresholds(self) -> Thresholds:
        return Thresholds(self.threshold, dict(self.class_thresholds or ()))

    def in_words(self, own: Description) -> Iterator[str]:
        yield f"Input {own.width}x{own.height}, {own.resize}, {own.precision}"
        yield f"Boxes that score above {self.thresholds.in_words(self.names)}"
        if built_in := own.suppression:
            yield (
                f"Suppression is built in: scores above {built_in.score_threshold:g}, IoU {built_in.iou_threshold:g} "
                f"and at most {built_in.max_detections} boxes, which lowers the mAP"
            )
        else:
            yield f"Suppression at IoU {self.iou_threshold:g}{', across classes' if self.agnostic else ''}"
        if self.classes is not None:
            yield f"Only the classes {', '.join(own.names[number] for number in self.classes)}"
        if self.tiles:
            yield "Tiles of {}x{} that overlap by {:g}".format(*self.tiles.size_wh, self.tiles.overlap)


def settings_for(model: Model, options: DetectorOptions) -> Settings:
    """What the options leave open is the model's own."""
    own = model.spec.description
    built_in = model.description.suppression
    thresholds = own.default_thresholds.with_given(options.threshold, own.names)
    if built_in:
        is_other_iou = options.iou_threshold not in (None, built_in.iou_threshold)
        if thresholds.lowest < built_in.score_threshold or options.nms_kind or is_other_iou:
            warn(
                f"Convert it again to change its NMS. {model.label}: has its suppression built in (scores above "
                f"{built_in.score_threshold}, IoU {built_in.iou_threshold}, {built_in.max_detections} boxes at most)."
            )
    return Settings(
        names=own.names,
        resize=options.resize or own.resize,
        nms_kind=options.nms_kind or own.nms_kind,
        beta_nms=own.beta_nms,
        threshold=thresholds.default,
        iou_threshold=IOU_THRESHOLD if options.iou_threshold is None else options.iou_threshold,
        top=options.top,
        tiles=tiling_for(model, size_wh(options.tile_size), options.tile_overlap) if options.wants_tiles else None,
        classes=None if options.classes is None else tuple(sorted(class_ids(options.classes, own.names))),
        agnostic=options.agnostic,
        class_thresholds=tuple(thresholds.by_class.items()) or None,
    )
