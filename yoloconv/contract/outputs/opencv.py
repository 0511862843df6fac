"""`opencv` and `opencv-model`: what OpenCV 4's Darknet reader gave to its two kinds of program."""

from collections.abc import Mapping, Sequence

import numpy as np

from yoloconv.boxes.geometry import Candidates, centres
from yoloconv.contract.algebra import T
from yoloconv.contract.outputs.kind import OutputBuilder, OutputKind
from yoloconv.contract.predictions import Objects, Rows
from yoloconv.errors import ModelError
from yoloconv.tensors import Array


class OpenCv(OutputKind):
    made_for_opencv = True

    @property
    def tensors(self) -> dict[str, str]:
        return {"output": "centre x, centre y, width, height as fractions; objectness; scores"}

    def make(self, b: OutputBuilder[T], maps: Sequence[T]) -> Sequence[T]:
        boxes = self.decode(b, maps)
        geometry = [b.fractions(pair, self.input_shape) for pair in (boxes.centre_xy, boxes.size_wh)]
        rows = b.concat([*geometry, b.columns(boxes.scores, 0, 1), boxes.class_scores(b)], axis=1)
        return [b.output(b.join_batch(rows), "output")]

    def split(self, name: str, array: Array, images: int) -> Array:
        if array.ndim != 2 or len(array) % images:
            raise ModelError(
                f"the output {name!r} has shape {list(array.shape)} for a batch of {images}.",
                "Convert the model again.",
            )
        return array.reshape(images, -1, array.shape[1])

    def read(self, arrays: Mapping[str, Array]) -> Sequence[Rows]:
        rows = arrays["output"]
        return [Rows(np.hstack([rows[:, :4] * self.input_whwh, rows[:, 4:]]), scores="multiplied")]


class OpenCvModel(OutputKind):
    made_for_opencv = needs_opencv = best_only = True

    @property
    def tensors(self) -> dict[str, str]:
        return {"detection_out": "a row for each object: image, class, score, and x0, y0, x1, y1 as fractions"}

    def make(self, b: OutputBuilder[T], maps: Sequence[T]) -> Sequence[T]:
        boxes = self.decode(b, maps)
        box = b.concat([b.fractions(pair, self.input_shape) for pair in boxes.corners(b)], axis=1)
        scores = boxes.class_scores(b)
        # `DetectionModel` read only each row's best class. Any other falls far below 0 here.
        gaps = b.linear(b.binary("sub", scores, b.reduce("max", scores, 1)), 1e30)
        best = b.unary("relu", b.binary("add", scores, gaps))
        return [b.output(b.detection_output(box, best, self.suppression), "detection_out")]

    def read(self, arrays: Mapping[str, Array]) -> Sequence[Objects]:
        rows = arrays["detection_out"].reshape(-1, 7)
        rows = rows[rows[:, 2] > 0]  # the others are not filled
        rows = rows[np.argsort(-rows[:, 2], kind="stable")]
        return [Objects(Candidates(centres(rows[:, 3:]) * self.input_whwh, rows[:, 2], rows[:, 1].astype(np.int64)))]
