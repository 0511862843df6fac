"""How pixels are presented to a model."""

from dataclasses import dataclass

from yoloconv.choices import InputType
from yoloconv.contract.tensors import Array, Dims
from yoloconv.darknet.layers import Shape


@dataclass(frozen=True)
class InputEncoding:
    """Channels last, from 0 to 255."""

    shape: Shape
    type: InputType = "float32"

    @property
    def dims(self) -> Dims:
        """Of one image."""
        return self.shape.height, self.shape.width, self.shape.channels

    @property
    def zero_point(self) -> int | None:
        """What is stored for black, where the input is integer."""
        return {"float32": None, "uint8": 0, "int8": -128}[self.type]

    @property
    def meaning(self) -> str:
        colours = {1: "gray", 3: "RGB"}.get(self.shape.channels, "pixels")
        return f"{colours}, 0 to 255" + (f", minus {-self.zero_point}" if self.zero_point else "")

    def feed(self, images_nhwc: Array) -> Array:
        """The input's real values, for pixels of 0 to 255. The engine stores them in its own type."""
        return images_nhwc
