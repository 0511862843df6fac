"""Draw an image twice, with each side's objects. Those that differ have colours and labels, and the rest are gray."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from yoloconv.boxes.detections import Detections
from yoloconv.boxes.geometry import Candidates
from yoloconv.boxes.matching import Matching
from yoloconv.detection.drawing import draw_styled
from yoloconv.options.runs import Style
from yoloconv.options.values import SizeWH
from yoloconv.tensors import Array

_LONGEST_SIDE = 900
_BAND = 28
_GRAY = (170, 170, 170)


class Half(NamedTuple):
    pixels: Array
    differing: Detections


def halves(pixels: Array, sides: Sequence[Candidates], matching: Matching, names: Mapping[int, str]) -> Iterator[Half]:
    size_wh = pixels.shape[1], pixels.shape[0]
    scale = _LONGEST_SIDE / max(size_wh)
    small = cv2.resize(pixels, [max(round(side * scale), 1) for side in size_wh], interpolation=cv2.INTER_AREA)
    for side, found in enumerate(sides):
        canvas = small.copy()
        for x0, y0, x1, y1 in (found.boxes_xyxy * scale).round().astype(int).tolist():
            cv2.rectangle(canvas, (x0, y0), (x1, y1), _GRAY, 1)
        alone = (matching.lost, matching.new)[side]
        differing = found.take(sorted([*alone, *(pair[side] for pair in matching.changed)]))
        detections = _as_detections(differing, size_wh, names)
        yield Half(draw_styled(canvas, detections, Style()), detections)


def side_by_side(both: Sequence[Half], titles: Sequence[str]) -> Array:
    first, second = (
        np.vstack([_band(f"{letter}: {title}", half.pixels.shape[1]), half.pixels])
        for letter, title, half in zip("AB", titles, both, strict=True)
    )
    return np.hstack([first, np.full((len(first), 8, 3), 255, np.uint8), second])


def as_jpeg(pixels_rgb: Array, quality: int = 95) -> bytes:
    return bytes(cv2.imencode(".jpg", pixels_rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes())


def _as_detections(found: Candidates, size_wh: SizeWH, names: Mapping[int, str]) -> Detections:
    numbers = sorted(names)
    boxes = found.boxes_cxcywh / (size_wh * 2)
    class_ids = np.searchsorted(numbers, found.class_ids)
    return Detections(boxes, found.scores, class_ids, size_wh, tuple(names[number] for number in numbers))


def _band(title: str, width: int) -> Array:
    band = Image.new("RGB", (width, _BAND), "white")
    ImageDraw.Draw(band).text((4, 4), title.encode(errors="replace").decode(), "black", ImageFont.load_default(18))
    return np.asarray(band)
