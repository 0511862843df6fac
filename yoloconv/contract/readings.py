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
