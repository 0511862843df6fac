"""Draw detections on an image."""

import colorsys
import math
import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Annotated, Any

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from yoloconv.boxes.detections import Detections
from yoloconv.choices import MAX_PIXELS
from yoloconv.errors import UsageError
from yoloconv.images.image_files import ImageLike, Pixels, load_image
from yoloconv.options.declarations import part_of
from yoloconv.options.keywords import takes
from yoloconv.options.runs import Style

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
_MOST_COVERED = 0.08  # of an image, by labels
_ALWAYS_LABELLED = 20  # boxes, however much they cover
_font_lock = threading.Lock()  # FreeType faces serve one thread at a time


def class_colour(class_id: int) -> tuple[int, ...]:
    """RGB. Steps of the golden ratio keep neighbouring classes far apart in hue."""
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(class_id * 0.618034 % 1, 0.7, 1.0))


def check_font(style: Style) -> None:
    if style.font is not None and _font(os.fspath(style.font), 12) is None:
        raise UsageError(f"{style.font} cannot be read as a font.", "Give the path of a .ttf or .otf file.")


@dataclass(frozen=True)
class _DrawOptions(Style):
    image: Annotated[ImageLike, "a path, the bytes of a file, a Pillow image or an RGB array"]
    detections: Annotated[Detections, "what a Detector found in it"]


@takes(_DrawOptions)
def draw(options: _DrawOptions) -> Pixels:
    """A copy of an image file or RGB array, as RGB bytes, with labelled boxes.

    Lines and lettering are sized by their boxes, unless given in pixels. A label with no room is left out.
    """
    check_font(options)
    return draw_styled(options.image, options.detections, part_of(options, Style))


def draw_styled(image: ImageLike, detections: Detections, style: Style) -> Pixels:
    if isinstance(image, np.ndarray) and image.ndim == 3 and image.shape[2] != 3:  # a model's further channels
        image = image[..., : 3 if image.shape[2] > 3 else 1]
    canvas = np.array(load_image(image, 3, max(MAX_PIXELS, math.prod(detections.image_wh))), np.uint8)
    canvas_wh = canvas.shape[1], canvas.shape[0]
    detections = replace(detections, image_wh=canvas_wh)  # the image may be a resized copy of the detected one
    side = min(canvas.shape[:2])
    largest = side / 32 / math.sqrt(max(len(detections) / _ALWAYS_LABELLED, 1))  # lettering; smaller in a crowd
    for found in reversed(list(detections)):  # the best on top
        x0, y0, x1, y1 = map(round, found.box)
        width = style.line_width or _between(side / 1100, min(x1 - x0, y1 - y0) / 20, max(2, side / 1100, largest / 7))
        cv2.rectangle(canvas, (x0, y0), (x1, y1), class_colour(found.class_id), max(width, 1))
    if style.labels:
        for class_id, place, mask in _labels(detections, canvas.shape[:2], largest, style):
            canvas[place] = (1 - mask[..., None] / 255) * class_colour(class_id)
    return canvas


def _between(least: float, value: float, most: float) -> int:
    return round(min(max(value, least), most))


def _labels(
    detections: Detections, image_hw: Any, largest: float, style: Style
) -> Iterator[tuple[int, tuple[slice, slice], Any]]:
    """The best boxes choose first, and no label lies on another."""
    taken = np.zeros(image_hw, bool)
    covered = 0
    side = min(image_hw)
    for number, found in enumerate(detections):
        if number >= _ALWAYS_LABELLED and covered > _MOST_COVERED * taken.size:
            return
        x0, y0, x1, y1 = map(round, found.box)
        fitting = math.sqrt((x1 - x0) * (y1 - y0)) / 6
        size = style.font_size or _between(max(10, side / 180), fitting, max(12, side / 180, largest))
        with _font_lock:
            font = None if style.font is None else os.fspath(style.font)
            mask = _text_mask(found.name, size, font)
            if mask is None:
                mask = _text_mask(f"class {found.class_id}", size, font)
            if style.scores:
                mask = np.hstack([mask, _text_mask(f"{found.score:.2f}", size, font)])
        mask = mask[: image_hw[0], : image_hw[1]]
        for place in _places((x0, y0, x1, y1), mask.shape, image_hw):
            if not taken[place].any():
                taken[place] = True
                covered = covered + mask.size
                yield found.class_id, place, mask
                break


def _places(box: tuple[int, int, int, int], label_hw: Any, image_hw: Any) -> Iterator[tuple[slice, slice]]:
    """Above the box, then in the upper half of one that has room, then below."""
    (x0, y0, x1, y1) = box
    (height, width) = label_hw
    inside = range(y0, (y0 + y1) // 2 - height + 1, height)
    tops = [top for top in (y0 - height, *inside, y1) if 0 <= top <= image_hw[0] - height]
    for left in (x0, x1 - width):
        left = max(min(left, image_hw[1] - width), 0)
        for top in tops or [0]:
            yield slice(top, top + height), slice(left, left + width)


@lru_cache(maxsize=256)
def _font(name: str | None, size: int) -> Any:
    try:
        return ImageFont.truetype(name, size) if name else ImageFont.load_default(size)
    except OSError:
        return None


@lru_cache(maxsize=4096)
def _text_mask(text: str, size: int, chosen_font: str | None) -> Any:
    """The text's ink from 0 to 255, or None if no installed font has all its letters."""
    text = " ".join(text.split())[:48]
    for name in (chosen_font, None, *_SYSTEM_FONTS):
        font = _font(name, size)
        if font and (text.isascii() or _spells(font, text)):
            image = Image.new("L", (round(font.getlength(text) + size / 2), round(size * 1.35)))
            ImageDraw.Draw(image).text((size / 4, size), text, fill=255, font=font, anchor="ls")
            return np.asarray(image)
    return None


def _spells(font: Any, text: str) -> bool:
    missing = bytes(font.getmask("\U0010fffd"))  # a private-use letter draws the font's placeholder
    return all(letter.isspace() or bytes(font.getmask(letter)) != missing for letter in text)
