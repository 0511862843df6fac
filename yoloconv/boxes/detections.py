"""The result for one image."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from yoloconv.boxes.geometry import Candidates, corners
from yoloconv.libraries import library_errors

_MOST_NAMED = 5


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
    class_names: tuple[str, ...]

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

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON, as a line of detections.jsonl has them."""
        objects = [
            {
                "class_id": found.class_id,
                "name": found.name,
                "score": round(found.score, 6),
                "box": [round(value, 2) for value in found.box],
                "relative_box": relative,
            }
            for found, relative in zip(self, self.relative_boxes.round(6).tolist(), strict=True)
        ]
        return {"width": self.image_wh[0], "height": self.image_wh[1], "detections": objects}

    def to_supervision(self) -> Any:
        """As a `supervision.Detections`, for that library's annotators and trackers."""
        with library_errors("to_supervision()"):
            import supervision

        return supervision.Detections(
            xyxy=self.boxes_xyxy.astype(np.float32),
            confidence=self.scores.copy(),
            class_id=self.class_ids.copy(),
            data={"class_name": np.array(self.names, str)},
        )

    def __repr__(self) -> str:
        counts = Counter(self.names).most_common()
        words = [f"{count} {name}" for name, count in counts[:_MOST_NAMED]] or ["no objects"]
        if rest := counts[_MOST_NAMED:]:
            words.append(f"{sum(count for _, count in rest)} more")
        return "<Detections in {}x{}: {}>".format(*self.image_wh, ", ".join(words))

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


def in_pixels(detections: Detections) -> Candidates:
    """Clipped to the image. It is no method, so that `Candidates` stays out of the public API."""
    return Candidates.from_corners(detections.boxes_xyxy, detections.scores, detections.class_ids)
