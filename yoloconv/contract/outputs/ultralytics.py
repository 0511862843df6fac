"""`yolov5` and `yolov8`: the layouts and names of those models' ONNX exports."""

from collections.abc import Mapping, Sequence

from yoloconv.contract.algebra import T
from yoloconv.contract.outputs.kind import OutputBuilder, OutputKind
from yoloconv.contract.predictions import Rows
from yoloconv.tensors import Array


class YoloV5(OutputKind):
    input_role = "images"

    @property
    def tensors(self) -> dict[str, str]:
        return {"output0": "centre x, centre y, width, height in input pixels; objectness; class probabilities"}

    def make(self, b: OutputBuilder[T], maps: Sequence[T]) -> Sequence[T]:
        return [b.output(b.concat(self.decode(b, maps).parts, axis=1), "output0")]

    def read(self, arrays: Mapping[str, Array]) -> Sequence[Rows]:
        return [Rows(arrays["output0"])]


class YoloV8(OutputKind):
    input_role = "images"

    @property
    def tensors(self) -> dict[str, str]:
        return {"output0": "a column for each box: centre x, centre y, width, height in input pixels; scores"}

    def make(self, b: OutputBuilder[T], maps: Sequence[T]) -> Sequence[T]:
        boxes = self.decode(b, maps)
        rows = b.concat([boxes.centre_xy, boxes.size_wh, boxes.class_scores(b)], axis=1)
        return [b.output(b.transpose(rows, 1, 0), "output0")]

    def read(self, arrays: Mapping[str, Array]) -> Sequence[Rows]:
        return [Rows.of_scores(arrays["output0"][:4].T, arrays["output0"][4:].T)]
