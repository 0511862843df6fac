"""The layers of a network. Each knows its cfg line, its inputs, and the shapes of its output and parameters."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from yoloconv.choices import NmsKind, Trainer

BETA_NMS = 0.6  # Darknet's default
BATCH_NORM_EPSILON = 1e-5  # that of AlexeyAB's `normalize_cpu`, and of both forks' GPU kernels
INPUT = -1  # the `input_layers` entry for the network's input, which has no index in Darknet

Blocks = dict[str, tuple[int, ...]]
HeadKind = Literal["yolo", "gaussian_yolo", "region", "detection"]


class Shape(NamedTuple):
    channels: int
    height: int
    width: int

    @property
    def size(self) -> int:
        return self.channels * self.height * self.width

    @property
    def size_wh(self) -> tuple[int, int]:
        return self.width, self.height

    def __str__(self) -> str:
        return f"{self.width}x{self.height}x{self.channels}"  # the order that Darknet prints


@dataclass(frozen=True)
class Origin:
    """Where a layer stands in its cfg."""

    index: int
    line: int
    section: str

    def __str__(self) -> str:
        return f"layer {self.index} [{self.section}]"


@dataclass(frozen=True)
class _Layer:
    origin: Origin
    input_layers: tuple[int, ...]
    shape: Shape

    @property
    def index(self) -> int:
        return self.origin.index

    @property
    def blocks(self) -> Blocks:
        """The shapes of the layer's parameters, in the order of the weights file."""
        return {}

    @property
    def parameters(self) -> int:
        return sum(math.prod(shape) for shape in self.blocks.values())

    @property
    def operations(self) -> int:
        """Floating-point operations, counted as in Darknet's BFLOPs column."""
        return 0


def _statistics(count: int, stored: bool) -> Blocks:
    return {"gamma": (count,), "mean": (count,), "variance": (count,)} if stored else {}


@dataclass(frozen=True)
class Convolutional(_Layer):
    in_channels: int
    size: int
    stride_yx: tuple[int, int]
    padding: int  # on each side, before dilation
    dilation: int
    groups: int
    batch_normalize: bool
    stores_statistics: bool
    activation: str
    antialiasing: int
    flipped: bool
    share_index: int | None
    epsilon: float = BATCH_NORM_EPSILON
    same_padding: bool = False  # as little border as it needs, with the larger half at the bottom and the right

    def borders(self, input_hw: tuple[int, ...]) -> list[tuple[int, int]]:
        """Before and after each axis."""
        border = self.padding * self.dilation
        if not self.same_padding:
            return [(border, border)] * 2
        totals = (
            max(2 * border - (side - 1) % stride, 0) for side, stride in zip(input_hw, self.stride_yx, strict=True)
        )
        return [(total // 2, total - total // 2) for total in totals]

    @property
    def kernel_shape(self) -> tuple[int, int, int, int]:
        return (self.shape.channels, self.in_channels // self.groups, self.size, self.size)

    @property
    def blocks(self) -> Blocks:
        if self.share_index is not None or self.shape.channels == 0:
            return {}
        filters = self.shape.channels
        return {"bias": (filters,), **_statistics(filters, self.stores_statistics), "kernel": self.kernel_shape}

    @property
    def operations(self) -> int:
        positions = self.shape.height * self.shape.width
        if self.antialiasing:
            positions *= math.prod(self.stride_yx)
        return 2 * math.prod(self.kernel_shape) * positions


@dataclass(frozen=True)
class Connected(_Layer):
    in_values: int
    batch_normalize: bool
    stores_statistics: bool
    activation: str

    @property
    def blocks(self) -> Blocks:
        outputs = self.shape.channels
        return {"bias": (outputs,), "kernel": (outputs, self.in_values), **_statistics(outputs, self.stores_statistics)}

    @property
    def operations(self) -> int:
        return 2 * self.in_values * self.shape.channels


@dataclass(frozen=True)
class BatchNorm(_Layer):
    @property
    def blocks(self) -> Blocks:
        return {"bias": (self.shape.channels,), **_statistics(self.shape.channels, stored=True)}


@dataclass(frozen=True)
class Pool(_Layer):
    kind: Literal["max", "average"]
    size: int
    stride_yx: tuple[int, int]
    padding: int  # the total over both sides
    antialiasing: int
    zero_border: bool = False  # the border counts as zeros, where Darknet leaves it out

    @property
    def operations(self) -> int:
        return self.size**2 * self.shape.size


@dataclass(frozen=True)
class ChannelMax(_Layer):
    """[maxpool] with maxpool_depth=1."""


@dataclass(frozen=True)
class GlobalAverage(_Layer):
    """[avgpool]."""


@dataclass(frozen=True)
class Shortcut(_Layer):
    """`input_layers[0]` is the previous layer."""

    activation: str
    weights_type: Literal["none", "per_feature", "per_channel"]
    normalization: Literal["none", "relu", "softmax"]
    alpha: float
    beta: float

    @property
    def blocks(self) -> Blocks:
        if self.weights_type == "none":
            return {}
        return {"factors": (len(self.input_layers), self.shape.channels if self.weights_type == "per_channel" else 1)}

    @property
    def operations(self) -> int:
        return self.shape.size * (len(self.input_layers) - 1)


@dataclass(frozen=True)
class Product(_Layer):
    """[sam] and [scale_channels]: `input_layers[1]` times the previous layer, broadcast."""

    activation: str


@dataclass(frozen=True)
class Shift(_Layer):
    """[shift_channels]: the previous layer plus `input_layers[1]`, which has one value for each channel."""


@dataclass(frozen=True)
class Route(_Layer):
    groups: int
    group_id: int


@dataclass(frozen=True)
class Upsample(_Layer):
    stride: int  # negative: sums of blocks
    scale: float
    bilinear: bool = False  # with half-pixel centres, where Darknet repeats values


@dataclass(frozen=True)
class Reorg(_Layer):
    mode: Literal["yolov2", "space_to_depth", "depth_to_space", "columns_first"]
    stride: int


@dataclass(frozen=True)
class Implicit(_Layer):
    @property
    def blocks(self) -> Blocks:
        return {"value": self.shape}


@dataclass(frozen=True)
class Activation(_Layer):
    """[activation], and with "linear" the sections that compute nothing at inference."""

    activation: str


@dataclass(frozen=True)
class Softmax(_Layer):
    groups: int
    temperature: float


@dataclass(frozen=True)
class Crop(_Layer):
    adjust: bool


@dataclass(frozen=True)
class Decoding:
    """All that is needed to turn a head's input into box rows."""

    kind: HeadKind
    classes: int
    grid_hw: tuple[int, int]
    boxes_per_cell: int
    anchors_wh: tuple[tuple[float, float], ...] = ()  # per slot; pixels, but grid cells for "region"
    scale_x_y: float = 1.0
    new_coords: bool = False
    softmax: bool = False
    sqrt: bool = False
    yolo_point: str = "center"
    zero_weak_objectness: bool = False  # classfix=-1

    @property
    def rows(self) -> int:
        return self.grid_hw[0] * self.grid_hw[1] * self.boxes_per_cell

    @property
    def entries(self) -> int:
        """Values per box in the head's input."""
        return self.classes + (9 if self.kind == "gaussian_yolo" else 5)

    @property
    def input_channels(self) -> int:
        if self.kind == "detection":
            return self.grid_hw[0] * self.grid_hw[1] * (self.classes + 5 * self.boxes_per_cell)
        return self.boxes_per_cell * self.entries

    @property
    def map_hwc(self) -> tuple[int, int, int]:
        """The shape of the head's input in an export. YOLOv1's is one flat vector."""
        return *((1, 1) if self.kind == "detection" else self.grid_hw), self.input_channels


@dataclass(frozen=True)
class Head(_Layer):
    decoding: Decoding
    nms_kind: NmsKind = "default"
    beta_nms: float = BETA_NMS
    logistic_first: bool = False  # of all its input, which a cfg for Darknet leaves to the layer before


Layer = (
    Convolutional
    | Connected
    | BatchNorm
    | Pool
    | ChannelMax
    | GlobalAverage
    | Shortcut
    | Product
    | Shift
    | Route
    | Upsample
    | Reorg
    | Implicit
    | Activation
    | Softmax
    | Crop
    | Head
)


@dataclass(frozen=True)
class Network:
    path: str
    input_shape: Shape
    letter_box: bool
    layers: tuple[Layer, ...]
    trained_with: Trainer | None = None

    @property
    def heads(self) -> tuple[Head, ...]:
        return tuple(layer for layer in self.layers if isinstance(layer, Head))

    @property
    def classes(self) -> int:
        heads = self.heads
        return heads[0].decoding.classes if heads else self.layers[-1].shape.size

    @property
    def boxes(self) -> int:
        return sum(head.decoding.rows for head in self.heads)

    @property
    def parameters(self) -> int:
        return sum(layer.parameters for layer in self.layers)

    @property
    def operations(self) -> int:
        return sum(layer.operations for layer in self.layers)

    @property
    def live_layers(self) -> tuple[Layer, ...]:
        """The layers that the result depends on. The others serve training only."""
        needed = {layer.index for layer in self.heads or self.layers[-1:]}
        for layer in reversed(self.layers):
            if layer.index in needed:
                needed.update(layer.input_layers)
        return tuple(layer for layer in self.layers if layer.index in needed)

    def inputs_of(self, index: int) -> tuple[int, ...]:
        return () if index == INPUT else self.layers[index].input_layers

    def shape_of(self, index: int) -> Shape:
        return self.input_shape if index == INPUT else self.layers[index].shape

    def place(self, layer: Layer) -> str:
        return f"{self.path}:{layer.origin.line}: {layer.origin}"
