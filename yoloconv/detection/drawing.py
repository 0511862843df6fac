"""Draw detections on a picture."""

import colorsys
import threading
from functools import cache, lru_cache
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from yoloconv.detection.detections import Detections
from yoloconv.detection.images import Picture, Pixels, load_image

# Fonts of Linux, Windows and macOS, tried in turn for names that Pillow's own font cannot spell.
_SYSTEM_FONTS = (
    *(
        "DejaVuSans.ttf",
        "NotoSans-Regular.ttf",
        "NotoSansCJK-Regular.ttc",
        "wqy-zenhei.ttc",
        "DroidSansFallbackFull.ttf",
    ),
    *("arial.ttf", "msyh.ttc", "malgun.ttf", "Nirmala.ttf", "Arial Unicode.ttf", "PingFang.ttc"),
)
_font_lock = threading.Lock()  # FreeType faces serve one thread at a time


def class_colour(class_id: int) -> tuple[int, ...]:
    """RGB. Steps of the golden ratio keep neighbouring classes far apart in hue."""
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(class_id * 0.618034 % 1, 0.7, 1.0))


def draw(image: Picture, detections: Detections) -> Pixels:
    """A copy of a picture file or RGB array, as RGB bytes, with labelled boxes."""
    if isinstance(image, np.ndarray) and image.ndim == 3 and image.shape[2] != 3:  # a model's further channels
        image = image[..., : 3 if image.shape[2] > 3 else 1]
    canvas = np.array(load_image(image), np.uint8)
    height, width = canvas.shape[:2]
    text_size = max(12, round(min(height, width) / 32))
    labels = []
    taken: list[tuple[int, int, int, int]] = []
    for class_id, name, score, box in detections:
        x0, y0, x1, y1 = map(round, box)
        cv2.rectangle(canvas, (x0, y0), (x1, y1), class_colour(class_id), max(2, text_size // 7))
        with _font_lock:
            text = _text_mask(name, text_size)
            text = _text_mask(f"class {class_id}", text_size) if text is None else text
            mask = np.hstack([text, _text_mask(f"{score:.2f}", text_size)])[:height, :width]
        left, top = _free_spot(x0, y0, mask.shape, (height, width), taken)
        taken.append((left, top, left + mask.shape[1], top + mask.shape[0]))
        labels.append((class_id, mask, left, top))
    for class_id, mask, left, top in reversed(labels):  # after all the boxes, and the best on top
        ink = 1 - mask[..., None] / 255
        canvas[top : top + mask.shape[0], left : left + mask.shape[1]] = ink * class_colour(class_id)
    return canvas


def _free_spot(
    x: int, y: int, size_hw: Any, image_hw: tuple[int, int], taken: list[tuple[int, int, int, int]]
) -> tuple[int, int]:
    """Above the box's corner, or a few lines lower where an earlier label is in the way."""
    height, width = size_hw
    left, top = min(x, image_hw[1] - width), max(y - height, 0)
    for _ in range(5):
        if all(left >= x1 or left + width <= x0 or top >= y1 or top + height <= y0 for x0, y0, x1, y1 in taken[:100]):
            break
        top += height
    return left, min(top, image_hw[0] - height)


@cache
def _font(name: str | None, size: int) -> Any:
    try:
        return ImageFont.truetype(name, size) if name else ImageFont.load_default(size)
    except OSError:
        return None


@lru_cache(maxsize=1024)
def _text_mask(text: str, size: int) -> Any:
    """The text's ink from 0 to 255, or None if no installed font has all its letters."""
    text = " ".join(text.split())[:48]
    for name in (None, *_SYSTEM_FONTS):
        if (font := _font(name, size)) and (text.isascii() or _spells(font, text)):
            image = Image.new("L", (round(font.getlength(text) + size / 2), round(size * 1.35)))
            ImageDraw.Draw(image).text((size / 4, size), text, fill=255, font=font, anchor="ls")
            return np.asarray(image)
    return None


def _spells(font: Any, text: str) -> bool:
    missing = bytes(font.getmask("\U0010fffd"))  # a private-use letter draws the font's placeholder
    return all(letter.isspace() or bytes(font.getmask(letter)) != missing for letter in text)
