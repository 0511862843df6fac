"""A user's program, as steps around the model. With its defaults it does what `detect` does."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from yoloconv.boxes.geometry import Candidates
from yoloconv.boxes.nms import suppress
from yoloconv.boxes.thresholds import Thresholds
from yoloconv.choices import ImageFit, NmsKind
from yoloconv.contract.predictions import Objects, Prediction, Rows
from yoloconv.detection.pipeline import Pipeline
from yoloconv.images.image_files import as_stored
from yoloconv.images.resize import Placement, fit, place
from yoloconv.options.values import SizeWH
from yoloconv.tensors import Array


class ProgramImage(NamedTuple):
    pixels: Array  # upright
    orientation: int
    printed: Candidates  # by the user's program, not clipped


def _same(x: Array, *_: object) -> Array:
    return x


def _times_objectness(rows: Array, threshold: float) -> Array:
    return np.asarray(rows[:, 5:] * rows[:, 4:5])


@dataclass(frozen=True)
class Program:
    mode: ImageFit
    thresholds: Thresholds
    iou_threshold: float
    nms_kind: NmsKind
    agnostic: bool
    # Before the model:
    turns: bool = True  # the image, as its EXIF says
    colours: Callable[[Array], Array] = _same
    resize: Callable[[Array, SizeWH], Array] | None = None  # in place of Darknet's
    rounds_size: bool = False  # of a letterboxed image, where Darknet cuts the fraction off
    bars: float = 127.5
    gain: float = 1
    # After it:
    scores: Callable[[Array, float], Array] = _times_objectness  # by row and class
    placed: Callable[[Placement, SizeWH], Placement] | None = None  # where it takes the image to lie in the input
    cut: Callable[[Array], Array] | None = None  # how it makes whole pixels of a centre and a size
    boxes: Callable[[Array, SizeWH], Array] = _same  # from corners in pixels to what it prints
    class_shift: int = 0
    best_class_only: bool = False


class ModelRun(NamedTuple):
    prediction: Prediction
    placement: Placement
    size_wh: SizeWH


class Simulator:
    """Runs such programs. Many of them feed the model alike, so its last results are kept."""

    def __init__(self, pipeline: Pipeline, remembered: int) -> None:
        self._pipeline = pipeline
        self._remembered = remembered
        self.model_seconds = 0.0
        self._predictions: dict[bytes, Prediction] = {}
        settings = pipeline.settings
        self.right = Program(
            settings.resize, settings.thresholds, settings.iou_threshold, settings.nms_kind, settings.agnostic
        )

    def see(self, program: Program, photo: ProgramImage) -> ModelRun:
        started = time.thread_time()
        image = photo.pixels if program.turns else as_stored(photo.pixels, photo.orientation)
        pixels, placement = self._input(program, np.ascontiguousarray(program.colours(image)))
        key = hashlib.sha256(pixels.tobytes()).digest()
        if key not in self._predictions:
            if len(self._predictions) >= self._remembered:
                del self._predictions[next(iter(self._predictions))]
            self._predictions[key] = next(self._pipeline.model.read([pixels]))[0]
        self.model_seconds += time.thread_time() - started
        return ModelRun(self._predictions[key], placement, (image.shape[1], image.shape[0]))

    def _input(self, program: Program, image: Array) -> tuple[Array, Placement]:
        description = self._pipeline.description
        if description.input_type == "encoded":
            return self._pipeline.prepare(image)
        shape = description.input_shape
        placement = place(image, shape, program.mode)
        if program.mode == "crop":
            return fit(image, shape, "crop")[0] * np.float32(program.gain), placement
        width, height = placement.size_wh
        if program.rounds_size and program.mode == "letterbox":
            scale = min(shape.width / image.shape[1], shape.height / image.shape[0])
            width, height = (max(round(side * scale), 1) for side in image.shape[1::-1])
            placement = Placement(((shape.width - width) / 2, (shape.height - height) / 2), (width, height))
        if program.resize:
            image = program.resize(image, (width, height))
        inner, _ = fit(image, (shape.channels, height, width), "stretch")
        left, top = map(int, placement.offset_xy)
        pixels = np.full((shape.height, shape.width, shape.channels), program.bars, np.float32)
        pixels[top : top + height, left : left + width] = inner
        return pixels * np.float32(program.gain), placement

    def candidates(self, program: Program, seen: ModelRun, threshold: float) -> Candidates:
        """The program's boxes before NMS, in fractions of the image."""
        if isinstance(seen.prediction, Rows):
            rows = seen.prediction.final
            scores = program.scores(rows, threshold)
            if program.best_class_only:
                scores = scores * (np.arange(scores.shape[1]) == scores.argmax(axis=1)[:, None])
            row_ids, class_ids = np.nonzero(scores > threshold)
            found = Candidates(rows[row_ids, :4], scores[row_ids, class_ids], class_ids)
        else:
            assert isinstance(seen.prediction, Objects)
            found = seen.prediction.found.take(seen.prediction.found.scores > threshold)
        input_wh = self._pipeline.model.size_wh
        placement = program.placed(seen.placement, input_wh) if program.placed else seen.placement
        found = found._replace(boxes_cxcywh=placement.to_fractions(found.boxes_cxcywh))
        if program.cut:
            size_whwh = seen.size_wh * 2
            found = found._replace(boxes_cxcywh=program.cut(found.boxes_cxcywh * size_whwh) / size_whwh)
        chosen = self._pipeline.settings.classes
        return found if chosen is None else found.take(np.isin(found.class_ids, chosen))

    def kept(self, program: Program, seen: ModelRun, found: Candidates) -> Candidates:
        found = found.take(found.scores > program.thresholds.of(found.class_ids))
        is_done = isinstance(seen.prediction, Objects) and seen.prediction.is_suppressed
        if is_done and (program.iou_threshold, program.agnostic) == (self.right.iou_threshold, False):
            return found
        beta = self._pipeline.settings.beta_nms
        return suppress(found, program.iou_threshold, program.nms_kind, beta, program.agnostic)


def printed_by(program: Program, seen: ModelRun, found: Candidates) -> Candidates:
    boxes_xyxy = program.boxes(found.boxes_xyxy * (seen.size_wh * 2), seen.size_wh)
    return Candidates.from_corners(
        boxes_xyxy.clip(0, seen.size_wh * 2), found.scores, found.class_ids + program.class_shift
    )
