"""What the outputs for one image say, whichever kind they are of. Boxes are in pixels of the network's input."""

from dataclasses import dataclass

import numpy as np

from yoloconv.contract.boxes import Candidates, centres
from yoloconv.contract.tensors import Array


@dataclass(frozen=True)
class Rows:
    """Every box, before any threshold."""

    values: Array  # [boxes, 5 + classes], in the layout of `detections` but for the flags below
    as_corners: bool = False
    multiplied: bool = False  # class columns hold final scores, and objectness is 1
    scored: bool = False  # class columns hold final scores, beside the real objectness
    best_only: bool = False  # all but each row's best class are 0, as is a negative score, which YOLOv1 can give
    clipped: bool = False  # negative sizes, which YOLOv1 can give, have become 0

    @classmethod
    def of_scores(cls, boxes: Array, scores: Array, **flags: bool) -> "Rows":
        return cls(np.hstack([boxes, np.ones_like(scores[:, :1]), scores]), multiplied=True, **flags)

    @property
    def final(self) -> Array:
        """Centred rows in which objectness times a class column is that class's score."""
        rows = self.centred
        return np.hstack([rows[:, :4], np.ones_like(rows[:, :1]), rows[:, 5:]]) if self.scored else rows

    @property
    def centred(self) -> Array:
        return np.hstack([centres(self.values), self.values[:, 4:]]) if self.as_corners else self.values


@dataclass(frozen=True)
class Objects:
    """What is left after the model's own suppression."""

    found: Candidates


@dataclass(frozen=True)
class ClassScores:
    """A classifier's result."""

    values: Array  # [classes]


Reading = Rows | Objects | ClassScores
