"""A user's program, as steps around the model. With its defaults it does what `detect` does."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from yoloconv.choices import NmsKind, ResizeMode
from yoloconv.contract.boxes import Candidates, corners
from yoloconv.contract.matching import Found
from yoloconv.contract.readings import Objects, Reading, Rows
from yoloconv.contract.scoring import suppress
from yoloconv.contract.tensors import Array
from yoloconv.contract.thresholds import Thresholds
from yoloconv.detection.pipeline import Pipeline
from yoloconv.options.values import SizeWH
from yoloconv.pictures.exif import as_stored
from yoloconv.pictures.fitting import Placement, fit, place


class Photo(NamedTuple):
    pixels: Array  # upright
    orientation: int
    printed: Found  # by the user's program, not clipped


def _same(x: Array, *_: object) -> Array:
    return x


def _times_objectness(rows: Array, threshold: float) -> Array:
    return np.asarray(rows[:, 5:] * rows[:, 4:5])


@dataclass(frozen=True)
class Program:
    mode: ResizeMode
    thresholds: Thresholds
    iou_threshold: float
    nms_kind: NmsKind
    agnostic: bool
    # Before the model:
    turns: bool = True  # the picture, as its EXIF says
    colours: Callable[[Array], Array] = _same
    resize: Callable[[Array, SizeWH], Array] | None = None  # in place of Darknet's
    rounds_size: bool = False  # of a letterboxed picture, where Darknet cuts the fraction off
    bars: float = 127.5
    gain: float = 1
    # After it:
    scores: Callable[[Array, float], Array] = _times_objectness  # by row and class
    placed: Callable[[Placement, SizeWH], Placement] | None = None  # where it takes the picture to lie in the input
    boxes: Callable[[Array, SizeWH], Array] = _same  # from corners in pixels to what it prints
    class_shift: int = 0
    best_class_only: bool = False


class Seen(NamedTuple):
    reading: Reading
    placement: Placement
    size_wh: SizeWH


class Simulator:
    """Runs such programs. Many of them feed the model alike, so its last results are kept."""

    def __init__(self, pipeline: Pipeline, remembered: int) -> None:
        self._pipeline = pipeline
        self._remembered = remembered
        self._readings: dict[bytes, Reading] = {}
        settings = pipeline.settings
        self.right = Program(
            settings.resize, settings.thresholds, settings.iou_threshold, settings.nms_kind, settings.agnostic
        )

    def see(self, program: Program, photo: Photo) -> Seen:
        image = photo.pixels if program.turns else as_stored(photo.pixels, photo.orientation)
        pixels, placement = self._input(program, np.ascontiguousarray(program.colours(image)))
        key = hashlib.sha256(pixels.tobytes()).digest()
        if key not in self._readings:
            if len(self._readings) >= self._remembered:
                del self._readings[next(iter(self._readings))]
            self._readings[key] = next(self._pipeline.model.read([pixels]))[0]
        return Seen(self._readings[key], placement, (image.shape[1], image.shape[0]))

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

    def candidates(self, program: Program, seen: Seen, threshold: float) -> Candidates:
        """Before suppression, with boxes in fractions of the picture."""
        if isinstance(seen.reading, Rows):
            rows = seen.reading.final
            scores = program.scores(rows, threshold)
            if program.best_class_only:
                scores = scores * (np.arange(scores.shape[1]) == scores.argmax(axis=1)[:, None])
            row_ids, class_ids = np.nonzero(scores > threshold)
            found = Candidates(rows[row_ids, :4], scores[row_ids, class_ids], class_ids)
        else:
            assert isinstance(seen.reading, Objects)
            found = seen.reading.found.take(seen.reading.found.scores > threshold)
        input_wh = self._pipeline.model.size_wh
        placement = program.placed(seen.placement, input_wh) if program.placed else seen.placement
        found = found._replace(boxes=placement.to_fractions(found.boxes))
        chosen = self._pipeline.settings.classes
        return found if chosen is None else found.take(np.isin(found.class_ids, chosen))

    def kept(self, program: Program, seen: Seen, found: Candidates) -> Candidates:
        found = found.take(found.scores > program.thresholds.of(found.class_ids))
        is_done = isinstance(seen.reading, Objects) and seen.reading.is_suppressed
        if is_done and (program.iou_threshold, program.agnostic) == (self.right.iou_threshold, False):
            return found
        beta = self._pipeline.settings.beta_nms
        return suppress(found, program.iou_threshold, program.nms_kind, beta, program.agnostic)


def printed_by(program: Program, seen: Seen, found: Candidates) -> Found:
    boxes_xyxy = program.boxes(corners(found.boxes) * (seen.size_wh * 2), seen.size_wh)
    return Found(found.class_ids + program.class_shift, found.scores, boxes_xyxy).clipped(seen.size_wh)
