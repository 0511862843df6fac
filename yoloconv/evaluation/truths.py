"""Ground truth, from whichever kind of file."""

from dataclasses import dataclass
from typing import NamedTuple

from yoloconv.detection.items import Source


class Truth(NamedTuple):
    class_id: int
    box_xywh: tuple[float, ...]  # left, top, width and height, in fractions of the upright image
    crowd: bool = False


@dataclass(frozen=True)
class Dataset:
    sources: list[Source]
    truths: list[list[Truth]]  # for each source
