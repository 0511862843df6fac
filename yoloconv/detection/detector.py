"""The public `Detector`."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from yoloconv.choices import (
    LARGE_TILE_FACTOR,
    MAX_PIXELS,
    TOP_CLASSES,
    ChannelOrder,
    EngineName,
    ForeignRange,
    NmsKind,
    ResizeMode,
    Trainer,
)
from yoloconv.contract.description import Description
from yoloconv.contract.detections import Detections
from yoloconv.darknet.layers import Size, SizeWH, size_wh
from yoloconv.detection.pipeline import Pipeline
from yoloconv.detection.settings import Wishes
from yoloconv.detection.tiles import TileWishes
from yoloconv.errors import UsageError, warn
from yoloconv.files import StrPath
from yoloconv.models.given import Given
from yoloconv.models.resolving import open_model
from yoloconv.pictures.inputs import trial_pictures
from yoloconv.pictures.reading import Picture, allow_pixels, load_image
from yoloconv.progress import Progress
from yoloconv.trainers.anchors import Anchors


class Detector:
    """Finds objects with an exported model, or with Darknet files converted in memory.

    `model` is a .pb, SavedModel, .tflite, .onnx, .keras, .weights or .cfg file, or a bundled name such as
    "yolov3". Size, names, resize mode and NMS kind come from the model; the arguments override
    them. It may also be a trainer's checkpoint, for which `anchors` are those of the training.
    Another tool's file is tried on a few pictures to see how to read it: give `images` if it finds only your own
    objects. Raw heads need `cfg` or `anchors`. `weights`, or `input_range` and `channel_order`, say how it is fed.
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
        anchors: Anchors | None = None,
        images: Iterable[Picture] = (),
    ) -> None:
        if top < 1 or (threads is not None and threads < 1):
            raise UsageError("top and threads must be at least 1.")
        wishes = Wishes(threshold, iou_threshold, resize, nms_kind, top, classes, agnostic, max_pixels)
        tiles = (
            TileWishes(size_wh(tile_size), tile_overlap) if tile or (tile_size, tile_overlap) != (None, None) else None
        )
        larger = tiles.size_wh or LARGE_TILE_FACTOR if tiles else None
        given = Given(
            model,
            cfg,
            names,
            size,
            trained_with,
            engine,
            larger,
            anchors,
            weights,
            input_range,
            channel_order,
            partial(trial_pictures, images),
        )
        opened = open_model(given, threads, progress)
        settings = wishes.settings_for(opened, tiles.tiling_for(opened) if tiles else None, names is not None)
        allow_pixels(max_pixels)
        self._pipeline, self._noticed_shrinking = Pipeline(opened, settings), False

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


def notice_shrinking(detector: Detector, image_wh: SizeWH) -> None:
    """Once for each detector."""
    if not detector._noticed_shrinking and (notice := detector._pipeline.shrink_notice(image_wh)):
        detector._noticed_shrinking = True
        warn(notice)


def pipeline_of(detector: Detector) -> Pipeline:
    """For the jobs. It is no attribute, so that the steps stay out of the public API."""
    return detector._pipeline
