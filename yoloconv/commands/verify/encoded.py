"""Test images for a model that decodes and resizes them itself."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from yoloconv.contract.description import Description
from yoloconv.images.image_files import load_image, read_image
from yoloconv.images.resize import Placement, fit
from yoloconv.tensors import Array


def image_files(paths: Sequence[Path], builtin: Array | None) -> Iterator[bytes]:
    """The user's files, or else the built-in image as a wide JPEG, a tall PNG, and a JPEG with an EXIF rotation."""
    for path in paths:
        pixels = read_image(path)
        data = path.read_bytes()
        plain = data.startswith(b"\x89PNG") or (data.startswith(b"\xff\xd8") and data.endswith(b"\xff\xd9"))
        yield (
            data
            if plain and Image.open(io.BytesIO(data)).mode in ("RGB", "L")
            else _saved(Image.fromarray(pixels), "PNG")
        )
    if builtin is not None:
        image = Image.fromarray(load_image(builtin))
        (height, width) = builtin.shape[:2]
        turned = Image.Exif()
        turned[0x0112] = 6
        yield _saved(image.resize((2 * width + 1, height + 5)), "JPEG")
        yield _saved(image.resize((width // 2 + 2, height + 3)), "PNG")
        yield _saved(image.resize((width + 9, height // 2 + 1)), "JPEG", turned.tobytes())


def fitted(file: bytes, description: Description) -> tuple[Array, Placement]:
    pixels, placement = fit(load_image(file), description.input_shape, description.resize)
    return np.asarray(pixels), placement


def _saved(image: Image.Image, format: str, exif: bytes = b"") -> bytes:
    file = io.BytesIO()
    image.save(file, format, exif=exif)
    return file.getvalue()
