"""The layers that a graph is folded into, before they have their places in a cfg."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

import numpy as np

from yoloconv.darknet.layers import Shape
from yoloconv.darknet.sections import Dialect
from yoloconv.formats.flow import Affine, Kernel
from yoloconv.importing.readers.graph_convolutions import GraphConvolution
from yoloconv.tensors import Array

_numbers = count()


@dataclass(eq=False)
class Node:
    """A layer, before it has its place in a cfg. The image itself is one without inputs."""

    section: str
    options: Mapping[str, object]
    inputs: tuple["Node", ...]
    shape: Shape
    convolution: GraphConvolution | None = None
    scaling: Affine | None = None  # that the convolution stands for
    number: int = field(default_factory=lambda: next(_numbers))


class End(NamedTuple):
    """A convolution that feeds no other."""

    node: Node
    values_chw: Array  # before its activation
    activation: str  # of its whole map
    scale_x_y: float | None  # by which the graph goes on to stretch the logistic of some of its values


class Folded(NamedTuple):
    image: Node
    ends: list[End]
    dialect: Dialect


def scaled(node: Node, scaling: Affine, name: str) -> Node:
    """A scaling that follows no convolution becomes one of its own, of size 1. `name` is the tensor that it makes."""
    if node.scaling:
        scaling = Affine(scaling.scale * node.scaling.scale, scaling.scale * node.scaling.shift + scaling.shift)
        node = node.inputs[0]
    if np.allclose(scaling.scale, 1, 1e-5) and np.allclose(scaling.shift, 0, atol=1e-5):
        return node
    channels = node.shape.channels
    scale, shift = (np.broadcast_to(np.ravel(part), channels) for part in scaling)
    options = {"filters": channels, "size": 1, "stride": 1}
    kernel_oi = np.diag(scale)  # on the image, so that the order of its channels can be changed
    if node.inputs:
        options["groups"] = channels
        kernel_oi = scale[:, None]
    convolution = GraphConvolution(name, name, Kernel(kernel_oi[..., None, None], shift), (), frozenset())
    return Node("convolutional", options, (node,), node.shape, convolution, Affine(scale, shift))


def with_activation(node: Node, activation: str) -> Node:
    if activation == "linear":
        return node
    return Node("activation", {"activation": activation}, (node,), node.shape)
