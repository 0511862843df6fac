"""What the user says of a model."""

from __future__ import annotations

from dataclasses import dataclass

from yoloconv.choices import ChannelOrder, EngineName, ForeignRange, Trainer, check_choice
from yoloconv.darknet.layers import Size, SizeWH
from yoloconv.files import StrPath


@dataclass(frozen=True)
class Given:
    model: StrPath
    cfg: StrPath | None = None
    names: StrPath | None = None
    size: Size | None = None
    trained_with: Trainer | None = None
    engine: EngineName | None = None
    larger: SizeWH | int | None = None  # a second size that is wanted, or how many times the model's own it is
    # For another tool's file:
    weights: StrPath | None = None
    input_range: ForeignRange | None = None
    channel_order: ChannelOrder | None = None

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
