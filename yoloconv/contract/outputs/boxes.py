"""`boxes`: every decoded box, once by its centre and size and once by its corners."""

from collections.abc import Mapping, Sequence

from yoloconv.contract.algebra import T
from yoloconv.contract.outputs.kind import OutputBuilder, OutputKind
from yoloconv.contract.predictions import Rows
from yoloconv.tensors import Array


class Boxes(OutputKind):
    @property
    def tensors(self) -> dict[str, str]:
        return {
            "detections": "centre x, centre y, width, height in input pixels; objectness; class probabilities",
            "output_boxes": "the same with corners: x0, y0, x1, y1",
        }

    @property
    def essential(self) -> tuple[str, ...]:
        return ("detections",)

    def make(self, b: OutputBuilder[T], maps: Sequence[T]) -> Sequence[T]:
        boxes = self.decode(b, maps)
        centred = b.output(b.concat(boxes.parts, axis=1), "detections")
        return centred, b.output(b.concat([*boxes.corners(b), boxes.scores], axis=1), "output_boxes")

    def read(self, arrays: Mapping[str, Array]) -> Sequence[Rows]:
        return [Rows(x, "corners" if role == "output_boxes" else "centres") for role, x in arrays.items()]
