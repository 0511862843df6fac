"""A trained convolution from whichever file, and how it becomes a layer's weights."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from yoloconv import bundled
from yoloconv.darknet.layers import Convolutional, Network
from yoloconv.darknet.parser import try_parse, with_classes
from yoloconv.darknet.sections import Cfg, read_cfg
from yoloconv.darknet.weights import Floats, Weights
from yoloconv.errors import WeightsError
from yoloconv.trainers.containers.tensors import Tensor

_SURE_LOGIT = 30


@dataclass(frozen=True)
class Convolution:
    name: str
    kernel: Tensor  # output, input, height, width
    vectors: dict[str, Tensor]  # a bias; or gamma, beta, mean and variance
    index: int | None = None  # Darknet's, where the file has it


def convolutions_of(network: Network, label: object) -> list[Convolutional]:
    for layer in network.layers:
        if layer.blocks and not isinstance(layer, Convolutional):
            raise WeightsError(
                f"{label}: only convolutions are read from such a file, and {network.place(layer)} has other weights. "
                "Save it as .weights with its trainer."
            )
    return [layer for layer in network.layers if isinstance(layer, Convolutional) and layer.blocks]


def stock_cfgs(channels: int, head_filters: int) -> Iterator[tuple[str, Cfg, Network]]:
    """Each bundled architecture, for as many classes as a head of three anchors has then."""
    for name in bundled.ARCHITECTURES:
        cfg = read_cfg(bundled.bundled_cfg(name))
        cfg = replace(
            cfg, net=cfg.net.with_value("channels", channels).with_value("width", 416).with_value("height", 416)
        )
        cfg = with_classes(cfg, network, max(head_filters // 3 - 5, 1)) if (network := try_parse(cfg)) else cfg
        if network := try_parse(cfg):
            yield name, cfg, network


def floats(tensor: Tensor) -> Floats:
    return np.ascontiguousarray(tensor.read(), np.float32)


def shape_text(shape: Sequence[int]) -> str:
    return (
        "{} filters of {}x{} on {} channels".format(shape[0], *shape[2:], shape[1])
        if len(shape) == 4
        else str(list(shape))
    )


def with_sure_class(network: Network, weights: Weights) -> Weights:
    """For a port that ignores the output of a single class, and so never trains it."""
    changed = list(weights)
    for head in network.heads:
        own = changed[head.index - 1] = {name: block.copy() for name, block in weights[head.index - 1].items()}
        own["kernel"][5::6], own["bias"][5::6] = 0, _SURE_LOGIT
    return tuple(changed)
