"""The public `Detector`."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from yoloconv.choices import (
    IOU_THRESHOLD,
    LARGE_TILE_FACTOR,
    LARGE_TILE_OVERLAP,
    MAX_PIXELS,
    THRESHOLD,
    TILE_OVERLAP,
    TOP_CLASSES,
    ChannelOrder,
    EngineName,
    ForeignRange,
    NmsKind,
    ResizeMode,
    Trainer,
    check_choice,
)
from yoloconv.contract.description import Description
from yoloconv.darknet.layers import Size, SizeWH, size_wh
from yoloconv.detection.detections import Detections
from yoloconv.detection.given import Given
from yoloconv.detection.images import Picture, allow_pixels, load_image
from yoloconv.detection.model import Model
from yoloconv.detection.opening import Opened, open_model
from yoloconv.detection.pipeline import Pipeline
from yoloconv.detection.settings import Settings, class_ids
from yoloconv.detection.tiles import Tiling
from yoloconv.engines.runner import EngineOptions, usable_cores
from yoloconv.errors import UsageError, warn
from yoloconv.files import StrPath
from yoloconv.progress import Progress


class Detector:
    """Finds objects with an exported model, or with Darknet files converted in memory.

    `model` is a .pb, SavedModel, .tflite, .onnx, .keras, .weights or .cfg file, or a bundled name such as
    "yolov3". Size, names, resize mode and NMS kind come from the model; the arguments override
    them. Another tool's file needs `cfg`, and `weights` or else `input_range` and `channel_order`.
    `top` is how many classes a classifier reports. `classes` keeps only those, by name or number, and `agnostic`
    lets a box suppress those of other classes. `tile` finds the small objects of large pictures.
    `engine` overrides the choice of the library that runs the model.
    A detector may be shared between threads, and pickled for other processes or machines.
    """

    def __init__(
        self,
        model: StrPath,
        *,
        cfg: StrPath | None = None,
        names: StrPath | None = None,
        size: Size | None = None,
        threshold: float | None = None,
        iou_threshold: float | None = None,
        resize: ResizeMode | None = None,
        nms_kind: NmsKind | None = None,
        top: int = TOP_CLASSES,
        threads: int | None = None,
        progress: Progress | None = None,
        trained_with: Trainer | None = None,
        weights: StrPath | None = None,
        input_range: ForeignRange | None = None,
        channel_order: ChannelOrder | None = None,
        classes: Iterable[int | str] | int | str | None = None,
        agnostic: bool = False,
        tile: bool = False,
        tile_size: Size | None = None,
        tile_overlap: float | None = None,
        max_pixels: int = MAX_PIXELS,
        engine: EngineName | None = None,
    ) -> None:
        check_choice("resize", resize, ResizeMode)
        check_choice("nms_kind", nms_kind, NmsKind)
        check_choice("engine", engine, EngineName)
        if top < 1 or (threads is not None and threads < 1):
            raise UsageError("top and threads must be at least 1.")
        if tile_overlap is not None and not 0 <= tile_overlap <= 0.9:
            raise UsageError(f"--tile-overlap is {tile_overlap}. Use a fraction from 0 to 0.9, such as {TILE_OVERLAP}.")
        if (tile_wh := size_wh(tile_size)) and min(tile_wh) < 32:
            raise UsageError(f"--tile-size is {tile_size}. Use at least 32 pixels a side.")
        options = EngineOptions(threads or usable_cores(), engine=engine)
        given = Given(model, cfg, names, size, trained_with, weights, input_range, channel_order)
        opened = open_model(given, options, progress)
        own, tiled = opened.description, tile or tile_wh or tile_overlap is not None
        chosen = None if classes is None else class_ids(classes, own.names)
        tiling, tile_model = _tiling(opened, tile_wh, tile_overlap) if tiled else (None, None)
        if built_in := own.suppression:
            threshold = built_in.score_threshold if threshold is None else threshold
            if threshold < built_in.score_threshold or nms_kind or iou_threshold not in (None, built_in.iou_threshold):
                warn(
                    f"{model}: has its suppression built in (scores above {built_in.score_threshold}, IoU "
                    f"{built_in.iou_threshold}, {built_in.max_detections} boxes at most). "
                    "Only converting again changes that."
                )
        settings = Settings(
            replace(own, resize=resize or own.resize, nms_kind=nms_kind or own.nms_kind),
            THRESHOLD if threshold is None else threshold,
            IOU_THRESHOLD if iou_threshold is None else iou_threshold,
            top,
            names_given=names is not None,
            tiling=tiling,
            classes=chosen,
            agnostic=agnostic,
            max_pixels=max_pixels,
        )
        allow_pixels(max_pixels)
        self._pipeline = Pipeline(opened.model, settings, opened.size_bytes, threads, tile_model, opened.engine)
        self._noticed_shrinking = False
        self._trial = (opened.trial, opened.on_engine) if opened.trial and opened.on_engine else None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_trial": None}  # it holds the weights once more

    @property
    def description(self) -> Description:
        return self._pipeline.settings.description

    @description.setter
    def description(self, value: Description) -> None:
        self._pipeline = replace(self._pipeline, settings=replace(self._pipeline.settings, description=value))

    @property
    def names(self) -> tuple[str, ...]:
        return self.description.names

    @property
    def engine(self) -> str:
        return self._pipeline.model.runner.engine

    def detect(self, image: Picture) -> Detections:
        """The objects in a picture file, in its bytes, in a Pillow image, or in an RGB array of 0 to 255."""
        return self.detect_batch([image])[0]

    __call__ = detect

    def detect_batch(self, images: Iterable[Picture]) -> list[Detections]:
        """Run the images as one batch, where the model's batch size is free."""
        limit = self._pipeline.settings.max_pixels
        results = self._pipeline.detect([load_image(image, self.description.channels, limit) for image in images])
        for result in results:
            notice_shrinking(self, result.image_wh)
        return results


def _tiling(opened: Opened, size: SizeWH | None, overlap: float | None) -> tuple[Tiling, Model | None]:
    if opened.model.description.is_classifier:
        raise UsageError("this model is a classifier, which gives no boxes to join across tiles. Drop --tile.")
    width, height = opened.model.size_wh
    large = opened.enlarged(size or (LARGE_TILE_FACTOR * width, LARGE_TILE_FACTOR * height))
    tile_wh = large.size_wh if large else size or (width, height)
    if overlap is None:
        overlap = LARGE_TILE_OVERLAP if large and tile_wh[0] >= 2 * width else TILE_OVERLAP
    return Tiling(tile_wh, overlap, size is not None), large


def notice_shrinking(detector: Detector, image_wh: SizeWH) -> None:
    """Once for each detector."""
    if not detector._noticed_shrinking and (notice := detector._pipeline.shrink_notice(image_wh)):
        detector._noticed_shrinking = True
        warn(notice)


def try_engines(detector: Detector, images: int, callers: int) -> None:
    """Move to the quickest engine, if there is a choice and that many images repay the trial."""
    pipeline, contest = detector._pipeline, detector._trial
    if not (contest and pipeline.engine and contest[0].repays(images)):
        return
    (trial, on_engine), detector._trial = contest, None
    winner = trial.run(pipeline.engine, pipeline.model, lambda name: on_engine(name).model, callers)
    if winner != pipeline.engine:
        opened = on_engine(winner)
        tile_model = opened.enlarged(pipeline.tile_model.size_wh) if pipeline.tile_model else None
        detector._pipeline = replace(pipeline, model=opened.model, tile_model=tile_model, engine=winner)


def pipeline_of(detector: Detector) -> Pipeline:
    """For the jobs. It is no attribute, so that the steps stay out of the public API."""
    return detector._pipeline
