"""The ways in which converters' models take their pixels."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from yoloconv.choices import ChannelOrder, ForeignRange, Layout
from yoloconv.contract.tensors import Array, TensorInfo
from yoloconv.errors import ModelError

_RANGES: dict[ForeignRange, tuple[float, float]] = {
    1: (0, 1),
    255: (0, 255),
    -1: (-1, 1),
    -128: (-128 / 255, 127 / 255),
}


@dataclass(frozen=True)
class Convention:
    layout: Layout
    black_white: tuple[float, float]
    order: ChannelOrder
    channels: int = 3

    def __str__(self) -> str:
        first = ", channels first" if self.layout == "nchw" else ""
        colours = {1: "gray", 3: self.order.upper()}.get(self.channels, f"{self.channels} channels")
        return f"{colours} from {self.black_white[0]:.3g} to {self.black_white[1]:.3g}{first}"

    def apply(self, batch_nhwc: Array) -> Array:
        """From RGB of 0 to 255."""
        black, white = self.black_white
        batch = batch_nhwc[..., ::-1] if self.order == "bgr" else batch_nhwc
        batch = batch.transpose(0, 3, 1, 2) if self.layout == "nchw" else batch
        return np.ascontiguousarray(batch * np.float32((white - black) / 255) + np.float32(black))


def layout_of(port: TensorInfo, format: str, label: str) -> Layout:
    shape = port.shape or (None,) * 4
    if len(shape) != 4 or port.dtype in ("string", "bool"):
        raise ModelError(f"{label}: its input {port.name!r} is {port.dtype} {list(shape)}, not a batch of images.")
    first, last = (size is not None and size <= 4 for size in (shape[1], shape[3]))
    return "nchw" if not last and (first or format == "onnx") else "nhwc"


def size_of(port: TensorInfo, layout: Layout) -> tuple[tuple[int, int] | None, int | None]:
    """The width and height, and the channels, as far as they are fixed."""
    _, *sizes = port.shape or (None,) * 4
    channels, height, width = sizes if layout == "nchw" else (sizes[2], *sizes[:2])
    return (width, height) if width and height else None, channels


def conventions(
    port: TensorInfo, layout: Layout, channels: int, range: ForeignRange | None, order: ChannelOrder | None
) -> list[Convention]:
    """Those that the input can hold and the user has not ruled out, the most usual first."""
    ranges = list(_RANGES.values())
    if stored := port.details.get("quantization"):
        limits = np.iinfo(port.dtype)
        low, high = (stored["scale"] * (end - stored["zero_point"]) for end in (limits.min, limits.max))
        ranges.sort(key=lambda ends: abs(ends[0] - low) + abs(ends[1] - high))
    elif "int" in port.dtype:
        ranges = [(-128, 127) if port.dtype == "int8" else (0, 255)]
    orders: list[ChannelOrder] = [order or "rgb"]
    if channels == 3 and not order:
        orders.append("bgr")
    return [
        Convention(layout, ends, each, channels) for each in orders for ends in ([_RANGES[range]] if range else ranges)
    ]
