"""Keras's .h5 files, of weights or of a whole model."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from yoloconv.errors import WeightsError, missing_package
from yoloconv.trainers.containers.tensors import Contents, Tensor


@contextmanager
def opened(path: Path) -> Iterator[Contents]:
    try:
        import h5py
    except ImportError as cause:
        raise missing_package("h5py", "Reading a Keras .h5 file", cause) from None
    tensors: dict[str, Tensor] = {}

    def take(name: str, entry: Any) -> None:
        if isinstance(entry, h5py.Dataset):
            if entry.external or entry.is_virtual:
                raise WeightsError(f"{path}: keeps {name!r} in another file, which Keras never does. Save it again.")
            tensors[name if _short(name) in tensors else _short(name)] = Tensor(
                tuple(entry.shape or ()), lambda: entry[()]
            )

    with h5py.File(path, "r", locking=False) as file:
        is_whole = isinstance(file.get("model_weights", getlink=True), h5py.HardLink)
        (root := file["model_weights"] if is_whole else file).visititems(take)
        layers = list(_layers(json.loads(file.attrs.get("model_config", "{}"))))
        yield Contents(tensors, True, "nested" if "yolo_darknet" in list(root) else "h5", _settings(layers, path))


def _short(name: str) -> str:
    """A layer's group holds another of its name, which TensorFlow may have numbered again. Sub-models add more."""
    parts = name.removesuffix(":0").split("/")
    is_renumbered = len(parts) == 3 and re.fullmatch(re.escape(parts[0]) + r"_[0-9]+", parts[1])
    return "/".join(parts[::2] if is_renumbered else parts[-2:])


def _layers(entry: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    config = entry.get("config", {})
    yield entry.get("class_name", ""), config
    for inner in config.get("layers", ()):
        yield from _layers(inner)


def _settings(layers: list[tuple[str, dict[str, Any]]], path: Path) -> dict[str, Any]:
    """A whole model says what a fork of the port has changed. A Lambda's code is never looked at."""
    for kind, config in layers:
        slope = config.get("alpha", config.get("negative_slope", 0.1))
        if kind == "LeakyReLU" and abs(slope - 0.1) > 1e-6:
            raise WeightsError(
                f"{path}: its layer {config['name']!r} has a slope of {slope:g}, and a cfg knows only 0.1. Export it "
                "with Keras."
            )
    epsilons = {float(config["epsilon"]) for kind, config in layers if kind == "BatchNormalization"}
    if len(epsilons) > 1:
        raise WeightsError(
            f"{path}: its batch norms have several epsilons, as no known port's do. Export it with Keras."
        )
    ways = {config.get("interpolation", "nearest") for kind, config in layers if kind == "UpSampling2D"}
    return ({"epsilon": epsilons.pop()} if epsilons else {}) | ({"bilinear": "bilinear" in ways} if ways else {})
