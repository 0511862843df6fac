"""Take the layers that a file has, and start the others afresh, as a beginning for training."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from yoloconv.darknet.diagnosis import fitting_classes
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
from yoloconv.errors import WeightsError, warn

_NO_OBJECT = -5  # a logit. Few cells hold an object, and a head that starts out knowing it learns far sooner.
_USUAL_CLASSES = 80


def read_partly(path: Path, cfg: Cfg, network: Network) -> Weights:
    header, size = read_header(path), (network.input_shape.width, network.input_shape.height)
    for classes in filter(None, (network.classes, fitting_classes(cfg, network, header), _USUAL_CLASSES)):
        if not (source := try_parse(with_classes(cfg, network, classes), size)):
            continue
        if header.fitted_to(source):
            return completed(read_weights(path, source), network, path)
        for end in (layer_at(source, reading.payload_bytes) for reading in header.readings):
            if end and end[1] and end[0].index:
                start = replace(source, layers=source.layers[: end[0].index])
                return completed(read_weights(path, start), network, path)
    raise WeightsError(
        f"{describe_mismatch(path, header, network)}\n--partial takes a file that ends between two layers, or one for "
        "this cfg with other classes. This one is cut off, or of another architecture."
    )


def completed(found: Weights, network: Network, label: object) -> Weights:
    """`found` is by layer, and may end early or have other shapes."""
    random, weights, fresh = np.random.default_rng(0), [], []
    for layer in network.layers:
        own = found[layer.index] if layer.index < len(found) else {}
        if all(name in own and own[name].shape == shape for name, shape in layer.blocks.items()):
            weights.append(own)
        else:
            weights.append(_fresh(layer, network, random))
            fresh.append(str(layer.index))
    if fresh:
        warn(f"{label}: these layers start afresh: {', '.join(fresh)}. The result detects nothing until it is trained.")
    else:
        warn(f"{label}: has every layer of {network.path}, so --partial starts none afresh.")
    return tuple(weights)


def _fresh(layer: Layer, network: Network, random: np.random.Generator) -> LayerWeights:
    head = next((head.decoding for head in network.heads if head.input_layers == (layer.index,)), None)
    ones = ("gamma", "variance", "factors", *["value"] * ("mul" in layer.origin.section))
    blocks = {name: np.full(shape, name in ones, np.float32) for name, shape in layer.blocks.items()}
    if "kernel" in blocks:
        spread = math.sqrt(1 / math.prod(blocks["kernel"].shape[1:])) * (0.1 if head else 1)
        blocks["kernel"] = spread * random.standard_normal(blocks["kernel"].shape, np.float32)
    if head and head.kind != "detection" and "bias" in blocks:
        blocks["bias"][head.entries - head.classes - 1 :: head.entries] = _NO_OBJECT
    return with_default_statistics(layer, blocks)
