"""A trained convolution from whichever file, and how it becomes a layer's weights."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from yoloconv.darknet.layers import Convolutional, Network
from yoloconv.darknet.weights import Floats
from yoloconv.errors import WeightsError
from yoloconv.importing.readers.containers.contents import StoredTensor


@dataclass(frozen=True)
class Convolution:
    name: str
    kernel: StoredTensor  # output, input, height, width
    vectors: dict[str, StoredTensor]  # a bias; or gamma, beta, mean and variance
    index: int | None = None  # Darknet's, where the file has it


def convolutions_of(network: Network, label: object) -> list[Convolutional]:
    for layer in network.layers:
        if layer.blocks and not isinstance(layer, Convolutional):
            raise WeightsError(
                f"{label}: only convolutions are read from such a file, and {network.place(layer)} has other weights.",
                "Save it as .weights with its trainer.",
            )
    return [layer for layer in network.layers if isinstance(layer, Convolutional) and layer.blocks]


def floats(tensor: StoredTensor) -> Floats:
    return np.ascontiguousarray(tensor.read(), np.float32)


def shape_text(shape: Sequence[int]) -> str:
    return (
        "{} filters of {}x{} on {} channels".format(shape[0], *shape[2:], shape[1])
        if len(shape) == 4
        else str(list(shape))
    )
