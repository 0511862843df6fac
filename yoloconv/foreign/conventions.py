"""Input conventions: the layout, range and channel order in which a model takes its pixels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from yoloconv.choices import ChannelOrder, ForeignRange, Layout
from yoloconv.errors import ModelError, UsageError
from yoloconv.tensors import Array, TensorInfo
from yoloconv.words import plural

Values = tuple[float, ...]  # one for all the channels, or one for each


class Normalization(NamedTuple):
    """The input is (pixel - mean) / std, for pixels from 0 to 255."""

    mean: Values
    std: Values

    def __str__(self) -> str:
        if len(self.mean) == len(self.std) == 1:
            return "from {:.3g} to {:.3g}".format(*self.black_white)
        mean, std = (",".join(f"{value:g}" for value in values) for values in self)
        return f"with the mean {mean} and the deviation {std}"

    @property
    def black_white(self) -> tuple[float, float]:
        """Averaged over the channels."""
        black, white = (float(np.mean(np.subtract(pixel, self.mean) / self.std)) for pixel in (0, 255))
        return black, white

    def apply(self, pixels_hwc: Array) -> Array:
        scale = np.divide(1, self.std)
        return np.asarray(pixels_hwc * scale.astype(np.float32) - (scale * self.mean).astype(np.float32))


RANGES: dict[ForeignRange, Normalization] = {
    1: Normalization((0,), (255,)),
    255: Normalization((0,), (1,)),
    -1: Normalization((127.5,), (127.5,)),
    -128: Normalization((128,), (255,)),
    "imagenet": Normalization((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
}
PLAIN_RANGES: tuple[ForeignRange, ...] = 1, 255  # in which black is 0


def ranges_for(channels: int) -> list[ForeignRange]:
    return [name for name, normalization in RANGES.items() if len(normalization.mean) in (1, channels)]


@dataclass(frozen=True)
class Convention:
    layout: Layout
    normalization: Normalization  # in the model's own order of channels
    order: ChannelOrder
    channels: int = 3

    def __str__(self) -> str:
        first = ", channels first" if self.layout == "nchw" else ""
        colours = {1: "gray", 3: self.order.upper()}.get(self.channels, f"{self.channels} channels")
        return f"{colours} {self.normalization}{first}"

    def apply(self, batch_nhwc: Array) -> Array:
        """Turn RGB of 0 to 255 into the model's input."""
        batch = self.normalization.apply(batch_nhwc[..., ::-1] if self.order == "bgr" else batch_nhwc)
        return np.ascontiguousarray(batch.transpose(0, 3, 1, 2) if self.layout == "nchw" else batch)


def given_normalization(
    input_range: ForeignRange | None, mean: Sequence[float] | None, std: Sequence[float] | None, channels: int
) -> Normalization | None:
    """A mean and a deviation that are all at most 1 are fractions of white, as torchvision has them."""
    if mean is None and std is None:
        found = RANGES[input_range] if input_range else None
    else:
        factor = 255 if std is not None and max(*(mean or [0]), *std) < 1 else 1
        found = Normalization(*(tuple(factor * value for value in values) for values in (mean or [0], std or [1])))
    if found and not {len(found.mean), len(found.std)} <= {1, channels}:
        raise UsageError(
            f"the model has {plural(channels, 'channel')}.", "Give one mean and deviation, or one for each."
        )
    return found


def layout_of(port: TensorInfo, format: str, label: str) -> Layout:
    shape = port.shape or (None,) * 4
    if len(shape) != 4 or port.dtype in ("string", "bool"):
        raise ModelError(
            f"{label}: its input {port.name!r} is {port.dtype} {list(shape)}, not a batch of images.",
            "Give a model that takes images.",
        )
    first, last = (size is not None and size <= 4 for size in (shape[1], shape[3]))
    return "nchw" if not last and (first or format == "onnx") else "nhwc"


def size_of(port: TensorInfo, layout: Layout) -> tuple[tuple[int, int] | None, int | None]:
    """The width and height, and the channels, as far as they are fixed."""
    _, *sizes = port.shape or (None,) * 4
    channels, height, width = sizes if layout == "nchw" else (sizes[2], *sizes[:2])
    return (width, height) if width and height else None, channels


def possible_conventions(
    port: TensorInfo, layout: Layout, channels: int, known: Normalization | None, order: ChannelOrder | None
) -> list[Convention]:
    """The conventions that the input can hold and the user has not ruled out, the most usual first."""
    normalizations = [RANGES[name] for name in ranges_for(channels)]
    if known:
        normalizations = [known]
    elif stored := port.details.get("quantization"):
        limits = np.iinfo(port.dtype)
        ends = stored["scale"] * (np.array([limits.min, limits.max]) - stored["zero_point"])
        normalizations.sort(key=lambda each: np.abs(each.black_white - ends).sum())
    elif "int" in port.dtype:
        normalizations = [Normalization((128,), (1,)) if port.dtype == "int8" else RANGES[255]]
    orders: list[ChannelOrder] = [order or "rgb"]
    if channels == 3 and not order:
        orders.append("bgr")
    return [Convention(layout, normalization, each, channels) for each in orders for normalization in normalizations]
