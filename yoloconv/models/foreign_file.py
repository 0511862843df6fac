"""What another tool's export states of itself, before it is run: its size, its input range and who made it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from yoloconv.choices import ForeignRange, ImageFit, Layout
from yoloconv.engines.runner import Runner
from yoloconv.errors import UsageError, YoloconvError
from yoloconv.foreign import ultralytics
from yoloconv.foreign.adapter import Adapter
from yoloconv.foreign.conventions import (
    RANGES,
    Convention,
    Normalization,
    given_normalization,
    layout_of,
    possible_conventions,
    size_of,
)
from yoloconv.foreign.output_layouts import OutputLayout
from yoloconv.formats.file import ModelFile
from yoloconv.formats.flow import Step
from yoloconv.importing.readers.graph_convolutions import divides_by_255, expects_fractions, steps_of
from yoloconv.importing.recipe.ports import PORTS, Port, port_of_export
from yoloconv.options.models import DetectorOptions
from yoloconv.options.values import SizeWH, size_wh


class StatedRange(NamedTuple):
    value: Normalization | None  # None for an integer input, whose type or scale gives it
    ground: str
    is_by_names: bool = False  # which the images can contradict


@dataclass(frozen=True)
class ForeignFile:
    file: ModelFile
    runner: Runner
    options: DetectorOptions
    layout: Layout
    size_wh: SizeWH | None  # that is fixed, or that the user gave
    channels: int | None
    metadata: ultralytics.UltralyticsMetadata | None
    maker: Port | None  # as the names of its nodes show

    @classmethod
    def examine(cls, file: ModelFile, runner: Runner, options: DetectorOptions) -> "ForeignFile":
        path = Path(options.model)
        layout = layout_of(runner.input, file.format.name, file.label)
        fixed_size, channels = size_of(runner.input, layout)
        asked_size = size_wh(options.size)
        if fixed_size and asked_size not in (None, fixed_size):
            raise UsageError("this model's input is fixed at {}x{}.".format(*fixed_size), "Drop --size.")
        metadata = ultralytics.metadata_of(path, file.format.name)
        maker = None if metadata else port_of_export(file.format.main_file(path))
        return cls(file, runner, options, layout, fixed_size or asked_size, channels, metadata, maker)

    @property
    def label(self) -> str:
        return self.file.label

    @property
    def port(self) -> Port | None:
        return PORTS[self.options.trained_with] if self.options.trained_with else self.maker

    @property
    def decoding_port(self) -> Port | None:
        """The port, unless it was only recognised and has several decodings."""
        return self.port if self.options.trained_with or not (self.maker and self.maker.has_later_heads) else None

    @property
    def has_our_names(self) -> bool:
        """These two names promise our own contract, as they do in tensorflow-yolo-v3."""
        return self.runner.input.name == "inputs" and self.runner.has("output_boxes") and self.layout == "nhwc"

    @property
    def resize(self) -> ImageFit:
        if self.metadata:
            return "letterbox"
        if self.port:
            return "letterbox" if self.port.letterbox else "stretch"
        return "letterbox" if self.runner.size_input else "stretch"

    @cached_property
    def steps(self) -> list[Step]:
        try:
            return steps_of(self.file, self.label)
        except YoloconvError:
            return []

    @property
    def likely_range(self) -> ForeignRange | None:
        try:
            return 1 if expects_fractions(self.steps, self.label) else None
        except YoloconvError:  # it is no plain YOLO, or its weights are rounded
            return None

    def given_normalization(self, channels: int) -> Normalization | None:
        options = self.options
        return given_normalization(
            options.input_range, options.input_mean, options.input_std, self.channels or channels
        )

    def stated_range(self, channels: int, is_darkflows: bool) -> StatedRange | None:
        if given := self.given_normalization(channels):
            return StatedRange(given, "--input-range" if self.options.input_range else "your options")
        if "int" in self.runner.input.dtype:
            return StatedRange(None, "its integer input")
        if self.metadata or is_darkflows:
            return StatedRange(RANGES[1], "its metadata")
        if divides_by_255(self.steps):
            return StatedRange(RANGES[255], "its own division")
        if self.has_our_names:
            return StatedRange(RANGES[255], "the names of its nodes", is_by_names=True)
        if self.maker:
            return StatedRange(RANGES[1], f"the code of {self.maker.repository}", is_by_names=True)
        return None

    def conventions(self, channels: int, known: Normalization | None) -> list[Convention]:
        """The most usual first. `channels` counts only if the file leaves them free."""
        order = self.options.channel_order
        return possible_conventions(self.runner.input, self.layout, self.channels or channels, known, order)

    def is_stated(self, adapter: Adapter) -> bool:
        """Whether its outputs are as the names of its nodes promise."""
        layout = adapter.output_layout
        if self.has_our_names:
            corners = OutputLayout("decoded", "decoded", "separate", box="corners")
            return adapter.table.names == ("output_boxes",) and layout == corners
        if not (self.maker and layout):
            return False
        has_objectness = layout.scores != "final"
        if layout.scores != "best" and has_objectness != self.maker.has_objectness:
            return False
        return adapter.table.is_whole or (layout.box == "corners" and layout.y_first == self.maker.filtered_y_first)
