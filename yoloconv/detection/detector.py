"""Detection over any `Runner`."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from yoloconv.detection.detections import Detections
from yoloconv.detection.images import ImageSource, load_image
from yoloconv.detection.outputs import RowReader, fixed_batch, run_images
from yoloconv.detection.resize import Placement, fit
from yoloconv.detection.suppression import Candidates, score_rows, suppress
from yoloconv.errors import ModelError, UsageError
from yoloconv.graph.description import Description
from yoloconv.graph.ops import Array
from yoloconv.runtime.runner import Runner


class BaseDetector:
    """`yoloconv.Detector` adds opening a model from files. Calls may come from several threads."""

    def __init__(
        self, runner: Runner, description: Description, threshold: float, iou_threshold: float, top: int
    ) -> None:
        for name, value in (("threshold", threshold), ("NMS threshold", iou_threshold)):
            if not 0 <= value <= 1:
                raise UsageError(f"the {name} is {value}. Use a fraction from 0 to 1, such as 0.25.")
        self.description = description
        self._runner, self._reader = runner, RowReader(runner, description)
        self._threshold, self._iou_threshold, self._top = threshold, iou_threshold, top
        for name in self._reader.names.values():
            if not runner.has(name):
                raise ModelError(f"the model has no output named {name!r}. `yoloconv inspect` lists its outputs.")

    @property
    def names(self) -> tuple[str, ...]:
        return self.description.names

    @property
    def engine(self) -> str:
        return self._runner.engine

    def detect(self, image: ImageSource) -> Detections:
        """The objects in a picture file, or in an RGB array of 0 to 255."""
        return self.detect_batch([image])[0]

    __call__ = detect

    def detect_batch(self, images: Iterable[ImageSource]) -> list[Detections]:
        """Run the images as one batch, where the model's batch size is free."""
        loaded = [load_image(image) for image in images]
        if not loaded:
            return []
        inputs, placements = zip(
            *(fit(x, self.description.input_shape, self.description.resize) for x in loaded), strict=True
        )
        outputs = run_images(self._runner, inputs, self._reader.names)
        return [self._finish(*parts) for parts in zip(outputs, placements, loaded, strict=True)]

    def _prepare(self, workers: int, batch: int | None) -> int:
        """Get ready for concurrent calls, and return how many images each should carry."""
        self._runner.prepare(workers)
        return fixed_batch(self._runner) or batch or 1

    def _settings(self) -> dict[str, Any]:
        """Whatever decides the results."""
        decisive = ("width", "height", "names", "resize", "nms_kind", "beta_nms", "precision", "sources")
        own = {"threshold": self._threshold, "iou_threshold": self._iou_threshold, "top": self._top}
        return {key: getattr(self.description, key) for key in decisive} | own

    def _finish(self, arrays: dict[str, Array], placement: Placement, image: NDArray[Any]) -> Detections:
        description = self.description
        if description.outputs == "probabilities":
            found = _top_classes(arrays["probabilities"], self._top)
        elif description.outputs == "nms":
            found = self._reader.suppressed(arrays)
            found = found._replace(boxes=placement.to_fractions(found.boxes)).take(found.scores > self._threshold)
        else:
            found = score_rows(self._reader.rows(arrays), self._threshold, description)
            found = found._replace(boxes=placement.to_fractions(found.boxes))
            found = suppress(found, self._iou_threshold, description.nms_kind, description.beta_nms)
        return Detections(*found, (image.shape[1], image.shape[0]), description.names)


def _top_classes(probabilities: Array, count: int) -> Candidates:
    best = np.argsort(-probabilities, kind="stable")[:count]
    return Candidates(np.tile([0.5, 0.5, 1, 1], (len(best), 1)), probabilities[best], best)
