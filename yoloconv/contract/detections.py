"""The result for one image."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from yoloconv.contract.boxes import corners


class Detection(NamedTuple):
    class_id: int
    name: str
    score: float
    box: tuple[float, float, float, float]  # x0, y0, x1, y1 in the image's pixels, clipped


@dataclass(frozen=True, eq=False)
class Detections:
    """The objects in one image, best first. Iterate over it, or index it with a mask or a slice.

    A classifier's top classes come as boxes that cover the whole image.
    """

    relative_boxes: NDArray[np.float64]  # [n, 4]: centre and size in fractions of the image, not clipped
    scores: NDArray[np.float32]  # [n]
    class_ids: NDArray[np.int64]  # [n]
    image_wh: tuple[int, int]
    class_names: tuple[str, ...] = field(repr=False)

    def __post_init__(self) -> None:
        count = len(self.scores)
        if (self.relative_boxes.shape, self.scores.shape, self.class_ids.shape) != ((count, 4), (count,), (count,)):
            raise ValueError("Detections takes boxes of shape [n, 4], and scores and class_ids of shape [n].")

    @property
    def boxes_xyxy(self) -> NDArray[np.float64]:
        """[n, 4]: corners in the image's pixels, clipped to it."""
        return np.asarray(corners(self.relative_boxes).clip(0, 1) * np.tile(self.image_wh, 2))

    @property
    def names(self) -> list[str]:
        return [self.class_names[class_id] for class_id in self.class_ids]

    def __len__(self) -> int:
        return len(self.scores)

    def __iter__(self) -> Iterator[Detection]:
        boxes = ((x0, y0, x1, y1) for x0, y0, x1, y1 in self.boxes_xyxy.tolist())
        return map(Detection, self.class_ids.tolist(), self.names, self.scores.tolist(), boxes)

    def __getitem__(self, index: Any) -> "Detections":
        kept = np.atleast_1d(np.arange(len(self))[index])
        return replace(
            self, relative_boxes=self.relative_boxes[kept], scores=self.scores[kept], class_ids=self.class_ids[kept]
        )
