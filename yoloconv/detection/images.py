"""Decode pictures to RGB bytes."""

import os
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from yoloconv.errors import ImageError, first_line
from yoloconv.files import StrPath, file_size

Pixels = NDArray[np.uint8]
Picture = StrPath | NDArray[Any]

MAX_PIXELS = 80_000_000
IMAGE_SUFFIXES = frozenset(
    (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".avif", ".gif", ".ppm", ".pgm", ".pnm")
)
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "AVIF", "GIF", "PPM")


def load_image(image: Picture) -> NDArray[Any]:
    """[height, width, 3] in RGB order, from 0 to 255."""
    return read_image(Path(image)) if isinstance(image, str | os.PathLike) else _from_array(np.asarray(image))


def read_image(path: Path) -> Pixels:
    """Pillow gives the pixels of `cv2.imread`, but tells the size before decoding and notices a cut-off file."""
    if file_size(path, ImageError) == 0:
        raise ImageError(f"{path}: is empty (0 bytes). Copy it again.")
    too_large = ImageError(
        f"{path}: has more than the limit of {MAX_PIXELS:,} pixels. Scale it down or cut it into tiles."
    )
    try:
        with Image.open(path, formats=_available_formats()) as image:
            if image.width * image.height > MAX_PIXELS:
                raise too_large
            ImageOps.exif_transpose(image, in_place=True)
            if image.mode == "F":
                raise ImageError(f"{path}: has floating-point pixels of unknown range. Save it with 8 or 16 bits.")
            if image.mode.startswith("I"):  # Pillow would clip 16-bit gray where it should scale it
                return _from_array(np.asarray(image).clip(0, 65535).astype(np.uint16))
            return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    except Image.DecompressionBombError:
        raise too_large from None
    except UnidentifiedImageError:
        raise ImageError(f"{path}: is damaged, or not a picture in a known format. Save it as JPEG or PNG.") from None
    except (OSError, SyntaxError, ValueError, EOFError, TypeError) as cause:
        raise ImageError(f"{path}: is damaged or cannot be read ({first_line(cause)}). Copy it again.") from None


def with_channels(image_rgb: NDArray[Any], channels: int) -> NDArray[Any]:
    if channels == 3:
        return image_rgb
    if channels == 1:
        return np.asarray(cv2.cvtColor(image_rgb, cv2.COLOR_RGB2GRAY))[..., None]
    raise ImageError(f"the model takes {channels} channels, and pictures give 1 or 3. Feed it with your own code.")


def _available_formats() -> list[str]:
    Image.init()
    return [name for name in _FORMATS if name in Image.OPEN]


def _from_array(array: NDArray[Any]) -> NDArray[Any]:
    image = array[..., None] if array.ndim == 2 else array
    if image.ndim != 3 or image.shape[2] not in (1, 3, 4) or image.size == 0:
        raise ImageError(
            f"an image array must be [height, width] or [height, width, 1, 3 or 4], not {list(array.shape)}."
        )
    if image.dtype == np.uint16:
        image = (image >> 8).astype(np.uint8)
    elif image.dtype != np.uint8:
        if image.dtype.kind not in "fiu" or not 0 <= image.min() <= image.max() <= 255:
            raise ImageError(f"an image array of {image.dtype} must hold numbers from 0 to 255.")
        if image.dtype.kind == "f" and 0 < image.max() <= 1:
            raise ImageError("this image array holds values from 0 to 1. Multiply it by 255.")
        image = image.astype(np.float32)
    return np.ascontiguousarray(image.repeat(3, axis=2) if image.shape[2] == 1 else image[..., :3])
