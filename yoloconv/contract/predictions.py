"""A model's prediction for one image: box rows, objects or class scores. Boxes are in pixels of the input."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from yoloconv.boxes.geometry import Candidates, centres
from yoloconv.tensors import Array

BoxForm = Literal["centres", "corners"]
ScoreForm = Literal[
    "separate",  # objectness, and then class probabilities
    "multiplied",  # objectness, and then each class's score, which is its probability times the objectness
    "final",  # 1, and then the scores
    "best",  # as "final", with 0 for all but the best class, and for a negative score, which YOLOv1 can give
]


@dataclass(frozen=True)
class Rows:
    """Every box, before any threshold."""

    values: Array  # [boxes, 5 + classes]: four columns of `box`, and then those of `scores`
    box: BoxForm = "centres"
    scores: ScoreForm = "separate"

    @classmethod
    def of_scores(cls, boxes: Array, scores: Array, box: BoxForm = "centres", form: ScoreForm = "final") -> "Rows":
        return cls(np.hstack([boxes, np.ones_like(scores[:, :1]), scores]), box, form)

    @property
    def final(self) -> Array:
        """Centred rows in which objectness times a class column is that class's score."""
        rows = self.centred
        return Rows.of_scores(rows[:, :4], rows[:, 5:]).values if self.scores == "multiplied" else rows

    @property
    def centred(self) -> Array:
        return np.hstack([centres(self.values), self.values[:, 4:]]) if self.box == "corners" else self.values


@dataclass(frozen=True)
class Objects:
    """What is left after the model's own suppression."""

    found: Candidates
    is_suppressed: bool = True  # or else only filtered


@dataclass(frozen=True)
class ClassScores:
    """A classifier's result."""

    values: Array  # [classes]


Prediction = Rows | Objects | ClassScores
