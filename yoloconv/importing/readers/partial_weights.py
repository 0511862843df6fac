"""Take the layers that a file has, and start the others afresh, as a beginning for training."""

import math
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType

import numpy as np

from yoloconv.contract.description import PARTIAL
from yoloconv.contract.recipe import Recipe
from yoloconv.darknet.layers import Layer, Network
from yoloconv.darknet.parser import try_parse, with_classes
from yoloconv.darknet.sections import Cfg
from yoloconv.darknet.weights import (
    LayerWeights,
    Weights,
    describe_mismatch,
    layer_at,
    read_header,
    read_weights,
    with_default_statistics,
)
from yoloconv.errors import WeightsError, inform, warn
from yoloconv.importing.readers.darknet_weights import fitting_classes
from yoloconv.importing.readers.weights_reader import WeightsReader
from yoloconv.importing.recipe.ports import DARKNET
from yoloconv.options.weights import ImportOptions

_NO_OBJECT = -5  # a logit. Few cells hold an object, and a head that starts out knowing it learns far sooner.
_USUAL_CLASSES = 80


class PartialWeights(WeightsReader):
    ports = (DARKNET,)
    sources = MappingProxyType({PARTIAL: "yes"})

    def __init__(self, path: Path) -> None:
        self.path = path
        self.files = [path]
        self._header = read_header(path)

    def read(self, cfg: Cfg, network: Network, options: ImportOptions) -> tuple[Weights, Recipe]:
        return completed(read_weights(self.path, self._source(cfg, network)), network, self.path), Recipe()

    def _source(self, cfg: Cfg, network: Network) -> Network:
        """The network that the file holds: this one with other classes, or its first layers."""
        header = self._header
        for classes in filter(None, (network.classes, fitting_classes(cfg, network, header), _USUAL_CLASSES)):
            source = try_parse(with_classes(cfg, network, classes), network.input_shape.size_wh)
            if source is None:
                continue
            if header.fitted_to(source):
                return source
            for prediction in header.predictions:
                end = layer_at(source, prediction.payload_bytes)
                if end and end[1] and end[0].index:
                    return replace(source, layers=source.layers[: end[0].index])
        raise WeightsError(
            f"{describe_mismatch(self.path, header, network)} It is cut off, or of another architecture.",
            "Give --partial a file that ends between two layers, or one for this cfg with other classes.",
        )


def completed(found: Weights, network: Network, label: object) -> Weights:
    """`found` is by layer, and may end early or have other shapes."""
    random = np.random.default_rng(0)
    weights = []
    fresh = []
    for layer in network.layers:
        own = found[layer.index] if layer.index < len(found) else {}
        if all(name in own and own[name].shape == shape for name, shape in layer.blocks.items()):
            weights.append(own)
        else:
            weights.append(_fresh(layer, network, random))
            fresh.append(str(layer.index))
    if fresh:
        inform(
            f"{label}: these layers start afresh: {', '.join(fresh)}. The result detects nothing until it is trained."
        )
    else:
        warn(f"{label} has every layer of {network.path}, so --partial starts none afresh.", "Drop --partial.")
    return tuple(weights)


def _fresh(layer: Layer, network: Network, random: np.random.Generator) -> LayerWeights:
    head = next((head.decoding for head in network.heads if head.input_layers == (layer.index,)), None)
    ones = {"gamma", "variance", "factors"}
    if "mul" in layer.origin.section:
        ones.add("value")
    blocks = {name: np.full(shape, name in ones, np.float32) for name, shape in layer.blocks.items()}
    if "kernel" in blocks:
        spread = math.sqrt(1 / math.prod(blocks["kernel"].shape[1:])) * (0.1 if head else 1)
        blocks["kernel"] = spread * random.standard_normal(blocks["kernel"].shape, np.float32)
    if head and head.kind != "detection" and "bias" in blocks:
        blocks["bias"][head.entries - head.classes - 1 :: head.entries] = _NO_OBJECT
    return with_default_statistics(layer, blocks)
