"""Run the model on the images at several sizes, and relate its boxes to each other."""

from collections.abc import Iterable, Iterator
from itertools import islice

import cv2
import numpy as np

from yoloconv.anchors.equations import Equation, between_slots, objects_in, solved
from yoloconv.anchors.slots import SlotBoxes, SlotModel
from yoloconv.images.image_set import Sample
from yoloconv.progress import Progress, tracked
from yoloconv.tensors import Array

ZOOMS = (1, 0.7, 0.45)
_GRAY = 128


class Survey:
    def __init__(
        self,
        slot_model: SlotModel,
        samples: Iterable[Sample],
        progress: Progress | None,
        zooms: tuple[float, ...] = ZOOMS,
    ) -> None:
        self.slot_model = slot_model
        self.progress = progress
        self.samples: list[Sample] = []
        self._waiting = iter(samples)
        self._zooms = zooms
        self._found: list[SlotBoxes] = []  # of each sample, from all its sizes

    def look_at(self, count: int, stage: str) -> bool:
        """Run the model on that many more images. False if none are left."""
        fresh = list(islice(self._waiting, count))
        views = (zoomed(sample.image_hwc, zoom) for sample in fresh for zoom in self._zooms)
        results = list(
            tracked(self.slot_model.boxes(views), self.progress, stage, "run", len(fresh) * len(self._zooms))
        )
        for start in range(0, len(results), len(self._zooms)):
            own = zip(results[start:], self._zooms, strict=False)
            parts = [zoomed_back(found, self.slot_model.size_wh, zoom) for found, zoom in own]
            self._found.append(SlotBoxes(*map(np.concatenate, zip(*parts, strict=True))))
        self.samples += fresh
        return bool(fresh)

    @property
    def slots(self) -> int:
        return len(self.slot_model.anchors_wh)

    def boxes(self) -> Iterator[tuple[Sample, SlotBoxes]]:
        return zip(self.samples, self._found, strict=True)

    def objects(self, log_factors: Array | None = None) -> Iterator[tuple[Sample, SlotBoxes]]:
        if log_factors is None:
            log_factors = np.zeros((self.slots, 2))
        for sample, found in self.boxes():
            for boxes in objects_in(found, log_factors):
                yield sample, boxes

    def between_slots(self) -> tuple[list[Equation], Array]:
        """With the factors that make the slots agree. Which boxes are of one object depends on those, so it repeats."""
        log_factors = np.zeros((self.slots, 2))
        for _ in range(2):
            equations = between_slots(boxes for _, boxes in self.objects(log_factors))
            log_factors = solved(equations, self.slots)
        return equations, log_factors


def zoomed(image_hwc: Array, zoom: float) -> Array:
    """The image made smaller, in the middle of a gray canvas of its own size."""
    if zoom == 1:
        return image_hwc
    height, width, _ = image_hwc.shape
    (left, top), (inner_w, inner_h) = _window(np.array([width, height]), zoom)
    canvas = np.full_like(image_hwc, _GRAY)
    inner = cv2.resize(image_hwc, (inner_w, inner_h), interpolation=cv2.INTER_AREA)
    canvas[top : top + inner_h, left : left + inner_w] = inner.reshape(inner_h, inner_w, -1)
    return canvas


def zoomed_back(found: SlotBoxes, size_wh: Array, zoom: float) -> SlotBoxes:
    corner_xy, inner_wh = _window(size_wh, zoom)
    scale = size_wh / inner_wh
    return found._replace(centres_xy=(found.centres_xy - corner_xy) * scale, sizes_wh=found.sizes_wh * scale)


def _window(size_wh: Array, zoom: float) -> tuple[list[int], list[int]]:
    inner_wh = np.maximum(np.round(size_wh * zoom), 1).astype(int)
    return ((size_wh - inner_wh) // 2).tolist(), inner_wh.tolist()


def slid(image_hwc: Array, axis: int, pixels: int) -> Array:
    """The image moved to the right for axis 0, and down for axis 1."""
    canvas = np.full_like(image_hwc, _GRAY)
    height, width, _ = image_hwc.shape
    if axis == 0:
        canvas[:, pixels:] = image_hwc[:, : width - pixels]
    else:
        canvas[pixels:] = image_hwc[: height - pixels]
    return canvas
