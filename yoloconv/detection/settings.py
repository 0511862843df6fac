"""A detector's settings."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from yoloconv.boxes.thresholds import Thresholds
from yoloconv.choices import IOU_THRESHOLD, ImageFit, NmsKind
from yoloconv.contract.description import Description
from yoloconv.contract.suppression import BuiltInSuppression
from yoloconv.darknet.names import class_ids
from yoloconv.detection.tiles import Tiling, tiling_for
from yoloconv.errors import UsageError
from yoloconv.models.model import Model
from yoloconv.options.declarations import Scope, refuse_options
from yoloconv.options.models import DetectorOptions
from yoloconv.options.values import Classes, Threshold, size_wh


@dataclass(frozen=True)
class Settings:
    """With the model itself, all that decides the results. The fields are keys of a result folder's run file."""

    names: tuple[str, ...]
    resize: ImageFit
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
    refuse_options(options, model.label, Scope.DETECTOR if own.is_classifier else Scope.CLASSIFIER)
    built_in = model.description.suppression
    if built_in and options.iou_threshold == built_in.iou_threshold:
        options = replace(options, iou_threshold=None)
    adapter = model.spec.adapter
    if built_in or (adapter and adapter.table.is_suppressed and not options.agnostic):
        refuse_options(options, model.label, Scope.OPEN_NMS)
    thresholds = own.default_thresholds.with_given(options.threshold, own.names)
    _refuse_lower(model, thresholds)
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


def for_one_call(settings: Settings, model: Model, threshold: Threshold | None, classes: Classes | None) -> Settings:
    if threshold is not None:
        if model.description.is_classifier:
            raise UsageError(f"{model.label} is a classifier, which has no threshold.", "Drop it.")
        thresholds = settings.thresholds.with_given(threshold, settings.names)
        _refuse_lower(model, thresholds)
        by_class = tuple(thresholds.by_class.items()) or None
        settings = replace(settings, threshold=thresholds.default, class_thresholds=by_class)
    if classes is not None:
        settings = replace(settings, classes=tuple(sorted(class_ids(classes, settings.names))))
    return settings


def _refuse_lower(model: Model, thresholds: Thresholds) -> None:
    built_in = model.description.suppression
    if model.spec.adapter and model.spec.adapter.least_score:
        built_in = BuiltInSuppression(model.spec.adapter.least_score)
    if built_in:
        built_in.refuse_lower(thresholds, model.description.names, model.label)
