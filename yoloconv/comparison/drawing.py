"""Draw a picture twice, with each side's objects. Those that differ have colours and labels, and the rest are gray."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from yoloconv.contract.boxes import centres
from yoloconv.contract.detections import Detections
from yoloconv.contract.matching import Found, Matching
from yoloconv.contract.tensors import Array
from yoloconv.detection.drawing import draw_styled
from yoloconv.options.running import Style
from yoloconv.options.values import SizeWH

_LONGEST_SIDE = 900
_BAND = 28
_GRAY = (170, 170, 170)


def side_by_side(
    pixels: Array, titles: Sequence[str], sides: Sequence[Found], matching: Matching, names: Mapping[int, str]
) -> bytes:
    """As a JPEG file."""
    size_wh = pixels.shape[1], pixels.shape[0]
    scale = _LONGEST_SIDE / max(size_wh)
    small = cv2.resize(pixels, [max(round(side * scale), 1) for side in size_wh], interpolation=cv2.INTER_AREA)
    halves = []
    for side, (title, found) in enumerate(zip(titles, sides, strict=True)):
        canvas = small.copy()
        for x0, y0, x1, y1 in (found.boxes_xyxy * scale).round().astype(int).tolist():
            cv2.rectangle(canvas, (x0, y0), (x1, y1), _GRAY, 1)
        alone = (matching.lost, matching.new)[side]
        differing = found.take(sorted([*alone, *(pair[side] for pair in matching.changed)]))
        canvas = draw_styled(canvas, _as_detections(differing, size_wh, names), Style())
        halves.append(np.vstack([_band(f"{'AB'[side]}: {title}", canvas.shape[1]), canvas]))
    gap = np.full((len(halves[0]), 8, 3), 255, np.uint8)
    return bytes(cv2.imencode(".jpg", np.hstack([halves[0], gap, halves[1]])[..., ::-1])[1].tobytes())


def _as_detections(found: Found, size_wh: SizeWH, names: Mapping[int, str]) -> Detections:
    numbers = sorted(names)
    boxes = centres(found.boxes_xyxy) / (size_wh * 2)
    class_ids = np.searchsorted(numbers, found.class_ids)
    return Detections(boxes, found.scores, class_ids, size_wh, tuple(names[number] for number in numbers))


def _band(title: str, width: int) -> Array:
    band = Image.new("RGB", (width, _BAND), "white")
    ImageDraw.Draw(band).text((4, 4), title.encode(errors="replace").decode(), "black", ImageFont.load_default(18))
    return np.asarray(band)
