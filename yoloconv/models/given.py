"""What the user says of a model."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from yoloconv.choices import ChannelOrder, EngineName, ForeignRange, Trainer, check_choice
from yoloconv.contract.tensors import Array
from yoloconv.darknet.layers import Shape, Size, SizeWH
from yoloconv.files import StrPath
from yoloconv.trainers.anchors import Anchors

__all__ = ["Anchors", "Given"]


@dataclass(frozen=True)
class Given:
    model: StrPath
    cfg: StrPath | None = None
    names: StrPath | None = None
    size: Size | None = None
    trained_with: Trainer | None = None
    engine: EngineName | None = None
    larger: SizeWH | int | None = None  # a second size that is wanted, or how many times the model's own it is
    anchors: Anchors | None = None
    # For another tool's file:
    weights: StrPath | None = None
    input_range: ForeignRange | None = None
    channel_order: ChannelOrder | None = None
    pictures: Callable[[Shape], Iterable[Array]] = lambda shape: ()  # to try it on, fitted to that shape

    def __post_init__(self) -> None:
        for name, known in (
            ("trained_with", Trainer),
            ("input_range", ForeignRange),
            ("channel_order", ChannelOrder),
            ("engine", EngineName),
        ):
            check_choice(name, getattr(self, name), known)

    @property
    def foreign_options(self) -> list[str]:
        options = {"--weights": self.weights, "--input-range": self.input_range, "--channel-order": self.channel_order}
        return [option for option, value in options.items() if value is not None]
