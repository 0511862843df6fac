"""`deepstream`: what DeepStream-Yolo's parser reads."""

from collections.abc import Mapping, Sequence

import numpy as np

from yoloconv.contract.algebra import T
from yoloconv.contract.outputs.kind import OutputBuilder, OutputKind
from yoloconv.contract.predictions import Rows
from yoloconv.errors import ModelError
from yoloconv.tensors import Array


class DeepStream(OutputKind):
    input_role = "input"
    best_only = True

    @property
    def tensors(self) -> dict[str, str]:
        return {"output": "x0, y0, x1, y1 in input pixels; the best score; its class"}

    def make(self, b: OutputBuilder[T], maps: Sequence[T]) -> Sequence[T]:
        boxes = self.decode(b, maps)
        scores = boxes.class_scores(b)
        return [b.output(b.concat([*boxes.corners(b), b.reduce("max", scores, 1), b.argmax(scores)], axis=1), "output")]

    def read(self, arrays: Mapping[str, Array]) -> Sequence[Rows]:
        rows = arrays["output"]
        classes = self.heads[0].classes
        if rows.shape[1:] != (6,) or not np.isin(rows[:, 5], np.arange(classes)).all():
            raise ModelError(
                f"the rows of `output` do not have six values that end in one of the {classes} classes.",
                "Convert the model again.",
            )
        scores = np.zeros((len(rows), classes), np.float32)
        scores[np.arange(len(rows)), rows[:, 5].astype(np.intp)] = rows[:, 4].clip(min=0)
        return [Rows.of_scores(rows[:, :4], scores, "corners", "best")]
