"""Decode image files to RGB bytes, as `cv2.imread` does and so as Darknet sees them."""

import io
import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import IO, Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from yoloconv.choices import MAX_PIXELS
from yoloconv.errors import FaultWarning, ImageError, UsageError, first_line, warn
from yoloconv.files import StrPath, file_size
from yoloconv.libraries import library_errors

Pixels = NDArray[np.uint8]
ImageLike = StrPath | bytes | bytearray | memoryview | Image.Image | NDArray[Any]
IMAGE_SUFFIXES = frozenset(
    (
        *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".bmp", ".dib", ".tif", ".tiff", ".webp", ".avif"),
        *(".heic", ".heif", ".jp2", ".gif", ".ppm", ".pgm", ".pbm", ".pnm"),
    )
)
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "AVIF", "HEIF", "JPEG2000", "GIF", "PPM")
_AS_STORED = cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION
_HEIF_BRANDS = (b"ftyphei", b"ftyphev", b"ftypmif", b"ftypmsf")
_ORIENTATION = 0x0112
# For each: whether to exchange the axes, and then whether to reverse the rows and the columns.
TURNS = {2: (0, 0, 1), 3: (0, 1, 1), 4: (0, 1, 0), 5: (1, 0, 0), 6: (1, 0, 1), 7: (1, 1, 1), 8: (1, 1, 0)}


def load_image(image: ImageLike, channels: int = 3, max_pixels: int = MAX_PIXELS) -> NDArray[Any]:
    """[height, width, 3] in RGB order, from 0 to 255. A model of other than 1 or 3 `channels` gets all there are."""
    if isinstance(image, str | os.PathLike):
        return read_image(Path(image), channels, max_pixels)
    if isinstance(image, bytes | bytearray | memoryview):
        return _decode(io.BytesIO(image), "the image's bytes", channels, max_pixels)
    if isinstance(image, Image.Image):
        return _pixels(image, "the image", channels)
    if image is None:
        raise ImageError(
            "the image is None, as `cv2.imread` returns for a file that it cannot read.", "Check the path."
        )
    return _from_array(np.asarray(image), channels)


def read_image(path: Path, channels: int = 3, max_pixels: int = MAX_PIXELS) -> Pixels:
    if file_size(path, ImageError) == 0:
        raise ImageError(f"{path} is empty (0 bytes).", "Copy it again.")
    try:
        # Given a path, Pillow maps a rotated TIFF into memory with its sides exchanged.
        with path.open("rb") as file:
            return _decode(file, path, channels, max_pixels)
    except OSError as cause:
        raise ImageError(f"{path} cannot be read ({cause.strerror}).", "Check its permissions.") from None


def read_geometry(path: Path) -> tuple[tuple[int, int], int] | None:
    """The upright width and height, and the EXIF orientation, from the header. None for an unreadable file."""
    try:
        file_size(path, ImageError)
        with path.open("rb") as file, _open(file, path) as image:
            if image.format == "TIFF":  # Pillow reports it upright already
                return image.size, _known(image.getexif().get(_ORIENTATION, 1))
            orientation = _orientation(image)
            return image.size[::-1] if orientation >= 5 else image.size, orientation
    except Exception:  # whatever it is, reading the pixels will report it
        return None


def allow_pixels(count: int) -> None:
    """Pillow has a limit of its own, for the whole process. It is raised only when the user has asked for more."""
    if count > max(MAX_PIXELS, Image.MAX_IMAGE_PIXELS or count):
        Image.MAX_IMAGE_PIXELS = count


def check_channels(image: NDArray[Any], channels: int, label: object) -> None:
    if channels not in (1, image.shape[2]):
        raise ImageError(
            f"{label} does not have the {channels} channels that the model takes.",
            "Give a PNG, TIFF or array that does.",
        )


def with_channels(image_rgb: NDArray[Any], channels: int) -> NDArray[Any]:
    check_channels(image_rgb, channels, "the image")
    return np.asarray(cv2.cvtColor(image_rgb, cv2.COLOR_RGB2GRAY))[..., None] if channels == 1 else image_rgb


def _decode(file: IO[bytes], label: object, channels: int, max_pixels: int) -> Pixels:
    """Pillow, because it tells the size before decoding and notices a cut-off file."""
    too_large = ImageError(
        f"{label} has more than the limit of {max_pixels:,} pixels.",
        "Scale it down, or in detect and eval raise --max-pixels and add --tile.",
    )
    allow_pixels(max_pixels)
    try:
        with _open(file, label) as image:
            if image.width * image.height > max_pixels:
                raise too_large
            try:
                pixels = _quickly(image, file)
                if pixels is None:
                    pixels = _pixels(image, label, channels)
            except OSError:
                if image.format not in ("JPEG", "MPO") or (mended := _without_end_marker(file, channels)) is None:
                    raise
                pixels = mended
            orientation = _orientation(image)
            _note_further_pages(image, label)
    except (ImageError, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise too_large from None
    except UnidentifiedImageError:
        raise ImageError(f"{label} is damaged, or not an image in a known format.", "Save it as JPEG or PNG.") from None
    except Exception as cause:  # a decoder that meets a damaged file can raise nearly anything
        raise ImageError(f"{label} is damaged or cannot be read ({first_line(cause)}).", "Copy it again.") from None
    if orientation not in TURNS:
        return pixels
    exchange, rows, columns = TURNS[orientation]
    return np.ascontiguousarray((pixels.swapaxes(0, 1) if exchange else pixels)[:: 1 - 2 * rows, :: 1 - 2 * columns])


def _quickly(image: Image.Image, file: IO[bytes]) -> Pixels | None:
    """An ordinary JPEG that is not cut off. OpenCV gives the same pixels in two thirds of the time."""
    if (image.format, image.mode) != ("JPEG", "RGB"):
        return None
    file.seek(0)
    data = file.read()
    if not data.endswith(b"\xff\xd9") or image.width * image.height > MAX_PIXELS:
        return None
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), _AS_STORED)
    return None if pixels is None else np.asarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB, dst=pixels))


def _open(file: IO[bytes], label: object) -> Image.Image:
    start = file.read(32)
    file.seek(0)
    if start[4:].startswith(_HEIF_BRANDS) and b"avif" not in start:
        try:
            _register_heif()
        except UsageError as error:  # the other images can still be read
            raise ImageError(f"{label}: {error.problem}", error.help) from None
    Image.init()
    return Image.open(file, formats=[name for name in _FORMATS if name in Image.OPEN])


@cache
def _register_heif() -> None:
    with library_errors("a HEIC image"):
        import pillow_heif

    pillow_heif.register_heif_opener()


def _pixels(image: Image.Image, label: object, channels: int) -> Pixels:
    if image.mode == "F":
        raise ImageError(f"{label} has floating-point pixels of unknown range.", "Save it with 8 or 16 bits.")
    deep = image.mode.startswith("I") or any(";16" in str(tile[3]) for tile in getattr(image, "tile", ()))
    if image.mode.startswith("I"):  # Pillow would clip 16-bit gray where it should scale it
        pixels = _from_array(np.asarray(image).clip(0, 65535).astype(np.uint16), channels)
    elif channels not in (1, 3) and len(image.getbands()) == channels and image.mode != "CMYK":
        pixels = np.asarray(image)
    else:
        pixels = np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    if deep and image.format != "BMP" and int(pixels.max()) - int(pixels.min()) < 64:
        warn(
            f"{label} has 16-bit pixels that use little of their range, as 10- to 14-bit cameras save them. Cut to 8 "
            "bits, as in Darknet, it is nearly blank.",
            "Scale its values as for the training.",
            FaultWarning,
        )
    return pixels


def _without_end_marker(file: IO[bytes], channels: int) -> Pixels | None:
    """Some cameras leave a JPEG's last two bytes out. It is whole if what follows it makes no difference."""
    file.seek(0)
    data = file.read()
    results = []
    for filler in (b"\x00", b"\xaa"):
        with Image.open(io.BytesIO(data + filler * 64 + b"\xff\xd9"), formats=["JPEG"]) as image:
            results.append(_pixels(image, "", channels))
    return results[0] if np.array_equal(results[0], results[1]) else None


def _orientation(image: Image.Image) -> int:
    """The one tag that matters, whatever state the others are in. Pillow has already turned a TIFF."""
    with suppress(Exception):
        exif = Image.Exif()
        exif.load(image.info["exif"])
        return _known(exif[_ORIENTATION]) if image.format not in ("TIFF", "HEIF") else 1
    return 1


def _known(orientation: Any) -> int:
    return int(orientation) if orientation in TURNS else 1


def _note_further_pages(image: Image.Image, label: object) -> None:
    pages = 1
    with suppress(Exception):  # the first page is all that has to be whole
        pages = getattr(image, "n_frames", 1) if image.format != "MPO" else 1  # its others are previews
    if pages > 1:
        warn(
            f"{label} has {pages} pages or frames, and only the first is used.", "Save each page as a file of its own."
        )


def _from_array(array: NDArray[Any], channels: int) -> NDArray[Any]:
    image = array[..., None] if array.ndim == 2 else array
    if image.ndim != 3 or image.shape[2] not in (1, 3, 4, channels) or image.size == 0:
        raise ImageError(
            f"an image array must be [height, width] or [height, width, 1, 3 or 4], not {list(array.shape)}.",
            "Put its channels last, and give one image at a time.",
        )
    if image.dtype == np.uint16:
        image = (image >> 8).astype(np.uint8)
    elif image.dtype != np.uint8:
        if image.dtype.kind not in "fiu" or not 0 <= image.min() <= image.max() <= 255:
            raise ImageError(
                f"an image array of {image.dtype} must hold numbers from 0 to 255.",
                "Scale its values, or convert it to uint8.",
            )
        if image.dtype.kind == "f" and 0 < image.max() <= 1:
            raise ImageError("this image array holds values from 0 to 1.", "Multiply it by 255.")
        image = image.astype(np.float32)
    if image.shape[2] == 1:
        return image.repeat(3, axis=2)
    return np.ascontiguousarray(image if image.shape[2] == channels else image[..., :3])


def as_stored(upright: NDArray[Any], orientation: int) -> NDArray[Any]:
    exchange, rows, columns = TURNS.get(orientation, (0, 0, 0))
    mirrored = upright[:: 1 - 2 * rows, :: 1 - 2 * columns]
    return mirrored.swapaxes(0, 1) if exchange else mirrored
