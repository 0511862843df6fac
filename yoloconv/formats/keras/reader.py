"""Load a Keras model, and take Darknet's weights out of one."""

from __future__ import annotations

import json
import math
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from packaging.version import Version

from yoloconv.darknet import layers
from yoloconv.darknet.layers import Layer, Network
from yoloconv.darknet.weights import LayerWeights, Weights, check_block, with_default_statistics
from yoloconv.errors import ModelError, WeightsError, first_line
from yoloconv.formats.keras.library import keras
from yoloconv.formats.keras.writer import UNLEARNED, batch_norm_name
from yoloconv.formats.summary import Details, Summary, by_count
from yoloconv.graph.lower import scope_of, unlearned_layers
from yoloconv.libraries import install_command
from yoloconv.tensors import Array, TensorInfo

REMEDY = "Give the cfg that it was made from, and train it without changing its layers."


def load(content: Path | bytes, label: object) -> Any:
    """In safe mode, so that the file runs no code."""
    if isinstance(content, bytes) or content.suffix != ".keras":
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, "model.keras")
            copy.write_bytes(content if isinstance(content, bytes) else content.read_bytes())
            return load(copy, label)
    try:
        model = keras.saving.load_model(content, compile=False)
        _ = model.inputs, model.outputs
    except Exception as cause:  # a damaged or foreign archive can raise nearly anything
        _refuse_later_version(content, label)
        raise ModelError(
            f"{label}: Keras cannot load this as a functional model ({first_line(cause)}).",
            "Save it with built-in layers only, and no Lambda.",
        ) from None
    return model


def _refuse_later_version(path: Path, label: object) -> None:
    """Keras refuses the settings that a later version has added to a layer."""
    saved = installed = Version(keras.__version__)
    with suppress(Exception), zipfile.ZipFile(path) as archive:  # the caller reports a damaged one
        saved = Version(json.loads(archive.read("metadata.json"))["keras_version"])
    if saved > installed:
        raise ModelError(
            f"{label} was saved by Keras {saved}, and Keras {installed} cannot load it.",
            f"Upgrade it:\n  {install_command('--upgrade', 'keras')}",
        ) from None


def ports(model: Any) -> tuple[list[TensorInfo], list[TensorInfo]]:
    names = list(getattr(model, "output_names", ()))
    if len(set(names)) != len(model.outputs):
        names = [f"output_{number}" for number in range(len(model.outputs))]
    return (
        [TensorInfo(x.name, x.dtype, tuple(x.shape)) for x in model.inputs],
        [TensorInfo(name, x.dtype, tuple(x.shape)) for name, x in zip(names, model.outputs, strict=True)],
    )


def summarize(path: Path, list_nodes: bool) -> Summary:
    model = load(path, path)
    operations = getattr(model, "operations", model.layers)
    details: Details = {"node_count": len(operations)}
    if list_nodes:
        details["nodes"] = [{"name": each.name, "op": type(each).__name__, "inputs": []} for each in operations]
    inputs, outputs = map(tuple, ports(model))
    counts = by_count(type(each).__name__ for each in operations)
    return Summary("keras", inputs, outputs, counts, model.count_params(), details)


def export_within(model: Any) -> Any:
    """For training, an export is often wrapped in a larger model."""
    inner = [layer for layer in model.layers if isinstance(layer, keras.Model) and layer.weights]
    return export_within(inner[0]) if len(inner) == 1 and len(inner[0].weights) == len(model.weights) else model


def weights_of(model: Any, network: Network, path: Path) -> Weights:
    """By the layers' names. That the model computes the network with them is for the caller to check."""
    waiting = {layer.name: layer for layer in model.layers if layer.weights}
    found = _unlearned(waiting.pop(UNLEARNED, None), network, path)
    for layer in network.live_layers:
        shared = getattr(layer, "share_index", None)
        owner = layer if shared is None else network.layers[shared]
        if not owner.blocks or isinstance(layer, layers.Shortcut):
            continue
        where = f"{path}: {layer.origin} (line {layer.origin.line} of the cfg)"
        own = found.setdefault(owner.index, {})
        for name, block in _blocks(waiting, layer, where):
            if name not in owner.blocks:  # the fixed statistics of dontloadscales
                continue
            check_block(block, name, where)
            if not np.array_equal(own.setdefault(name, block), block):
                raise WeightsError(
                    f"{where} shares its weights in Darknet, but they were trained apart.", "Freeze both."
                )
        if missing := [name for name in owner.blocks if name not in own]:
            name = scope_of(layer) if missing[-1] in ("kernel", "value") else batch_norm_name(scope_of(layer))
            raise WeightsError(
                f"{where} does not fit: the Keras model has no layer {name!r} with its {missing[-1]}.", REMEDY
            )
    if waiting:
        name = next(iter(waiting))
        raise WeightsError(f"{path}: its layer {name!r} has weights for which {network.path} has no place.", REMEDY)
    return tuple(with_default_statistics(layer, found.get(layer.index, {})) for layer in network.layers)


def _blocks(waiting: dict[str, Any], layer: Layer, where: str) -> Iterator[tuple[str, Array]]:
    """Takes the layer's Keras layers out of `waiting`."""
    filters = layer.shape.channels
    scope = scope_of(layer)
    shapes = {"kernel": getattr(layer, "kernel_shape", None), **layer.blocks}
    parts = [waiting.pop(name) for name in (scope, batch_norm_name(scope)) if name in waiting]
    for weight in (weight for part in parts for weight in part.weights):
        name = {"beta": "bias", "moving_mean": "mean", "moving_variance": "variance"}.get(weight.name, weight.name)
        block = np.asarray(weight.numpy(), np.float32)
        shape = shapes.get(name) or (filters,)
        if isinstance(layer, layers.Implicit):
            if name != "bias":
                continue
            name = "value"
            shape = layer.shape
        if block.size != math.prod(shape):
            raise WeightsError(
                f"{where} does not fit: it needs {math.prod(shape):,} values in its {name}, and the Keras layer "
                f"{scope!r} has {list(block.shape)}.",
                REMEDY,
            )
        if name == "value":
            block = block.reshape(*layer.shape[1:], filters).transpose(2, 0, 1)
        elif block.ndim == 4:
            block = block.reshape(*block.shape[:2], -1, filters).transpose(3, 2, 0, 1)
        yield name, np.ascontiguousarray(block).reshape(shape)


def _unlearned(carrier: Any, network: Network, path: Path) -> dict[int, LayerWeights]:
    wanted = unlearned_layers(network)
    found = dict[int, LayerWeights]()
    values = carrier.get_weights()[0].ravel() if carrier else np.zeros(0)
    if wanted and len(values) != sum(layer.parameters for layer in wanted):
        raise WeightsError(f"{path} does not hold the values of {network.place(wanted[0])}.", REMEDY)
    for layer in wanted:
        for name, shape in layer.blocks.items():
            block, values = np.split(values, [math.prod(shape)])
            found.setdefault(layer.index, {})[name] = block.reshape(shape)
    return found
