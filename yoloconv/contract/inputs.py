"""How pixels are presented to a model."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from yoloconv.choices import InputRange, InputType, Layout
from yoloconv.darknet.layers import Shape
from yoloconv.tensors import Array, Dims

InputImage = Array | bytes  # [height, width, channels] from 0 to 255, or for an encoded input also a file's bytes


@dataclass(frozen=True)
class InputEncoding:
    shape: Shape
    type: InputType = "float32"
    layout: Layout = "nhwc"
    range: InputRange = 255

    @property
    def dims(self) -> Dims:
        """Of one image, as the file takes it."""
        if self.type == "encoded":
            return ()
        channels, height, width = self.shape
        return (channels, height, width) if self.layout == "nchw" else (height, width, channels)

    @property
    def zero_point(self) -> int | None:
        """What is stored for black, where the input is integer."""
        return {"uint8": 0, "int8": -128}.get(self.type)

    @property
    def meaning(self) -> str:
        if self.type == "encoded":
            return "the bytes of JPEG or PNG files of any size"
        colours = {1: "gray", 3: "RGB"}.get(self.shape.channels, "pixels")
        values = f"0 to {self.range if self.zero_point is None else 255}"
        offset = f", minus {-self.zero_point}" if self.zero_point else ""
        return f"{colours}, {values}{offset}" + (", channels first" if self.layout == "nchw" else "")

    def feed(self, images: Sequence[InputImage]) -> Array:
        """A batch of the input's real values. The engine stores them in its own type."""
        if self.type == "encoded":
            return np.array([image if isinstance(image, bytes) else _png(image) for image in images], object)
        arrays = [np.asarray(image, np.float32) for image in images]
        arrays = [array.transpose(2, 0, 1) for array in arrays] if self.layout == "nchw" else arrays
        batch = np.ascontiguousarray(arrays[0][None] if len(arrays) == 1 else np.stack(arrays))
        return batch if self.range == 255 else batch * np.float32(self.range / 255)


def _png(image: Array) -> bytes:
    from PIL import Image

    pixels = image.round().astype(np.uint8)
    file = io.BytesIO()
    Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(file, "PNG", compress_level=0)
    return file.getvalue()
