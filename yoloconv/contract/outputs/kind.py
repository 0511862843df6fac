"""The interface of an output layout: how it is built from the heads, and read back."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from yoloconv.choices import InputType, Precision
from yoloconv.contract.algebra import Algebra, T
from yoloconv.contract.decoding import Decoded, decode_heads
from yoloconv.contract.predictions import Prediction
from yoloconv.contract.suppression import BuiltInSuppression
from yoloconv.darknet.layers import Decoding, Shape
from yoloconv.errors import ModelError
from yoloconv.tensors import Array


class OutputBuilder(Algebra[T], Protocol[T]):
    """The further steps that make sense only in a graph."""

    def output(self, x: T, role: str) -> T:
        """Give the tensor that was made last its public name."""

    def copy(self, x: T, role: str, *, channels_first: bool = False) -> T:
        """An output with the values of an inner map, which keeps its own name."""

    def fractions(self, x: T, input_shape: Shape) -> T:
        """Pairs of x and y in pixels, as fractions of the input."""

    def argmax(self, x: T) -> T:
        """Over the last axis, which stays at size 1. The result is float."""

    def join_batch(self, x: T) -> T:
        """The rows of all the images in one matrix."""

    def detection_output(self, corners: T, scores: T, settings: BuiltInSuppression) -> T:
        """OpenCV's own suppression layer."""

    def suppress(self, boxes: Decoded[T], settings: BuiltInSuppression) -> Sequence[T]:
        """The outputs of `SUPPRESSION_RESULTS`."""


@dataclass(frozen=True)
class OutputKind(ABC):
    input_shape: Shape
    heads: tuple[Decoding, ...]
    suppression: BuiltInSuppression  # for the kinds that have it built in

    integer: ClassVar[bool] = False  # whether an int8 model can give these outputs in integers
    best_only: ClassVar[bool] = False  # whether a box keeps only its best class
    input_role: ClassVar[str] = "inputs"
    made_for_opencv: ClassVar[bool] = False
    needs_opencv: ClassVar[bool] = False

    @property
    @abstractmethod
    def tensors(self) -> dict[str, str]:
        """Each output's role, which is its name unless it is renamed, with its meaning in a line."""

    @abstractmethod
    def make(self, b: OutputBuilder[T], maps: Sequence[T]) -> Sequence[T]:
        """Those outputs, from the input of each head or from a classifier's last map."""

    @abstractmethod
    def read(self, arrays: Mapping[str, Array]) -> Sequence[Prediction]:
        """One image's outputs by role, read back. Outputs that repeat each other give a prediction each."""

    def read_above(self, arrays: Mapping[str, Array], threshold: float) -> Prediction:
        """The first prediction. A kind may spare itself the boxes that cannot score above the threshold."""
        return self.read(arrays)[0]

    @property
    def essential(self) -> tuple[str, ...]:
        """The roles that are enough for one prediction."""
        return tuple(self.tensors)

    def split(self, name: str, array: Array, images: int) -> Array:
        """An output for a whole batch, with one entry for each image."""
        if array.shape[:1] != (images,):
            raise ModelError(
                f"the output {name!r} has shape {list(array.shape)} for a batch of {images}.",
                "Convert the model again.",
            )
        return array

    def default_input_type(self, precision: Precision) -> InputType:
        return "int8" if self.integer and precision == "int8" else "float32"

    @property
    def input_whwh(self) -> Array:
        return np.array([self.input_shape.width, self.input_shape.height] * 2, np.float32)

    def decode(self, b: Algebra[T], maps: Sequence[T]) -> Decoded[T]:
        return decode_heads(b, maps, self.heads, self.input_shape)
