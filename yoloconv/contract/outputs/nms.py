"""`nms`: the objects that are left after suppression, as phone and Raspberry Pi apps expect them."""

from collections.abc import Mapping, Sequence

import numpy as np

from yoloconv.boxes.geometry import Candidates, centres
from yoloconv.choices import InputType, Precision
from yoloconv.contract.algebra import T
from yoloconv.contract.outputs.kind import OutputBuilder, OutputKind
from yoloconv.contract.predictions import Objects
from yoloconv.contract.suppression import SUPPRESSION_RESULTS
from yoloconv.tensors import Array


class Nms(OutputKind):
    @property
    def tensors(self) -> dict[str, str]:
        return SUPPRESSION_RESULTS

    def default_input_type(self, precision: Precision) -> InputType:
        return "uint8"  # those apps normalise a float input in their own way

    def make(self, b: OutputBuilder[T], maps: Sequence[T]) -> Sequence[T]:
        return b.suppress(self.decode(b, maps), self.suppression)

    def read(self, arrays: Mapping[str, Array]) -> Sequence[Objects]:
        boxes_yxyx, classes, scores, count = (arrays[role] for role in self.tensors)
        found = Candidates(centres(boxes_yxyx[:, [1, 0, 3, 2]]) * self.input_whwh, scores, classes.astype(np.int64))
        return [Objects(found.take(slice(int(count))))]
