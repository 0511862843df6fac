"""What a section's reader sees: its options and the layers before it."""

from collections.abc import Sequence

from yoloconv.darknet import limits
from yoloconv.darknet.layers import INPUT, Layer, Origin, Shape
from yoloconv.darknet.options import SectionOptions
from yoloconv.darknet.sections import Section
from yoloconv.errors import CfgError

ACTIVATIONS = (
    *("linear", "leaky", "revleaky", "relie", "relu", "relu6", "logistic", "loggy", "tanh", "swish", "mish"),
    *("hard_mish", "gelu", "elu", "selu", "ramp", "hardtan", "lhtan", "plse", "stair"),
    *("normalize_channels", "normalize_channels_softmax", "normalize_channels_softmax_maxval"),
)


class SizeError(CfgError):
    """A fault that another input size may cure."""


class Context(SectionOptions):
    def __init__(self, path: str, section: Section, earlier: Sequence[Layer], input_shape: Shape) -> None:
        index = len(earlier)
        super().__init__(path, section, index)
        self.origin = Origin(index, section.line, section.name)
        self.earlier = earlier
        self.previous = (index - 1,)
        self._input_shape = input_shape
        self.input = self.shape_of(index - 1)

    def shape_of(self, index: int) -> Shape:
        return self._input_shape if index == INPUT else self.earlier[index].shape

    def resolve(self, key: str, value: int) -> int:
        index = value + self.origin.index if value < 0 else value
        if not 0 <= index < self.origin.index:
            raise self.error(
                f"{key}={value} means layer {index}, which is not an earlier layer.",
                "Check whether a section was added or removed above. Layers count from 0 after [net].",
                key,
            )
        return index

    def references(self, key: str) -> tuple[int, ...]:
        values = self.integers(key)
        if not values:
            raise self.error(f"{key} is missing.", f"Name the layer to read, as in {key}=-3.")
        return tuple(self.resolve(key, value) for value in values)

    def activation(self, default: str) -> str:
        if default != "linear" and self.text("activation") is None:
            self.warn(f"it has no activation, which in Darknet means {default}.", "Write the one that is meant.")
        return self.choice("activation", ACTIVATIONS, default, fallback="relu")

    def strides_yx(self) -> tuple[int, int]:
        stride = self.integer("stride", 1, minimum=1)
        return self.integer("stride_y", stride, minimum=1), self.integer("stride_x", stride, minimum=1)

    def size_error(self, problem: str, key: str | None = None) -> SizeError:
        return SizeError(f"{self.place(key)}: {problem}", "Check this layer's options and the strides before it.")

    def check_window(self, **sides: int) -> None:
        for name, side in sides.items():
            if side > limits.WINDOW_SIDE:
                raise self.error(
                    f"{name} comes to {side:,} cells, over the limit of {limits.WINDOW_SIDE}.",
                    "Check it for a typing error.",
                    name,
                )

    def check_tensor(self, shape: Shape) -> None:
        if min(shape.height, shape.width) < 1:
            raise self.size_error(f"its input of {self.input} is too small to give any output.")
        if shape.size > limits.TENSOR_VALUES:
            raise self.error(
                f"a tensor of {shape} has {shape.size:,} values, over the limit of {limits.TENSOR_VALUES:,}.",
                "Use a smaller input size, or check this layer's options.",
            )
