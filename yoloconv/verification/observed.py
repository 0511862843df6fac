"""Run the model under test, and bring its outputs into the reference's layout."""

from dataclasses import dataclass

import numpy as np

from yoloconv.detection.outputs import RowReader, as_batch, fixed_batch, from_corners, run_images
from yoloconv.detection.suppression import Candidates, corners, iou, score_rows, suppress
from yoloconv.errors import ModelError
from yoloconv.graph.description import NMS_INPUTS, Description, Suppression
from yoloconv.graph.ops import Array
from yoloconv.runtime.runner import Runner


@dataclass(frozen=True)
class Observed:
    """Each array is [rows, 5 + classes]; a classifier has one row."""

    rows: Array | None  # centre and size
    corner_rows: Array | None = None
    multiplied: bool = False  # class columns hold final scores, and objectness is 1

    @property
    def any_rows(self) -> Array:
        return self.rows if self.rows is not None else from_corners(np.asarray(self.corner_rows))


class Subject:
    """Raises `ModelError` for a model whose outputs are missing or misshapen."""

    def __init__(self, runner: Runner, description: Description) -> None:
        self.runner, self.description = runner, description
        self._reader = RowReader(runner, description)
        self._names = dict(self._reader.names)
        if description.outputs == "boxes":
            self._names["output_boxes"] = description.node("output_boxes")
            if runner.has("detections") and not runner.description:
                self._names["detections"] = "detections"
        for name in self._names.values():
            if not runner.has(name):
                raise ModelError(f"the output {name!r} is missing. `yoloconv inspect` lists the model's outputs.")

    def observe(self, image: Array) -> Observed:
        # In a fixed batch the image goes last, behind different ones, so that a mix-up between them shows.
        others = [255 - image] * ((fixed_batch(self.runner) or 1) - 1)
        *_, arrays = run_images(self.runner, [*others, image], self._names)
        if settings := self.description.suppression:
            rows = self._rows_before_suppression(image)
            self._check_suppression(rows, self._reader.suppressed(arrays), settings)
            return Observed(rows, multiplied=True)
        if self.description.outputs == "boxes":
            return Observed(arrays.get("detections"), arrays["output_boxes"])
        return Observed(self._reader.rows(arrays))

    def _rows_before_suppression(self, image: Array) -> Array:
        traced = self.runner.trace(as_batch(self.runner, [image]), NMS_INPUTS)
        if len(traced) < len(NMS_INPUTS):
            raise ModelError(f"the tensors that enter the suppression op ({', '.join(NMS_INPUTS)}) are missing.")
        encodings, scores = (traced[name][0] for name in NMS_INPUTS)
        size_wh = np.array([self.description.width, self.description.height], np.float32)
        centre, size = encodings[:, [1, 0]] * size_wh, np.exp(encodings[:, [3, 2]]) * size_wh
        return np.hstack([centre, size, np.ones_like(scores[:, :1]), scores])

    def _check_suppression(self, rows: Array, reported: Candidates, settings: Suppression) -> None:
        """Each result must be one of the rows, and each row that clearly wins must be a result.

        Ties and near-threshold overlaps may go either way, so the two lists are not compared outright.
        """
        margin = 1e-3
        scored = score_rows(rows, max(settings.score_threshold - margin, 0), self.description)
        for box, score, class_id in zip(*reported, strict=True):
            alike = scored.take((scored.class_ids == class_id) & (np.abs(scored.scores - score) < margin))
            if score > 0 and not (np.abs(alike.boxes - box).max(axis=1) <= 1e-3 * (1 + np.abs(box).max())).any():
                raise ModelError("the suppression op reports a box that is not among the rows that enter it.")
        full = len(reported.scores) == settings.max_detections
        floor = reported.scores.min() if full else settings.score_threshold
        clear = scored.take((scored.scores > floor + margin) & (scored.boxes[:, 2:].min(axis=1) > 1e-2))
        for box, _, class_id in zip(*suppress(clear, settings.iou_threshold), strict=True):
            rivals = corners(reported.boxes[reported.class_ids == class_id])
            if not (iou(corners(box), rivals) > settings.iou_threshold - margin).any():
                raise ModelError("the suppression op has lost a box that scores above its threshold.")
