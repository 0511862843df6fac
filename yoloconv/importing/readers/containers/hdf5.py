"""Keras's .h5 files, of weights or of a whole model."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from yoloconv.errors import WeightsError
from yoloconv.importing.readers.containers import contents
from yoloconv.importing.readers.containers.contents import Contents, KerasModel, StoredTensor
from yoloconv.libraries import library_errors

_KERAS_3_WEIGHT = re.compile(r"(^|/)vars/\d+$")


@contextmanager
def opened(path: Path) -> Iterator[Contents]:
    with library_errors("Reading a Keras .h5 file"):
        import h5py
    by_path: dict[str, StoredTensor] = {}

    entries = count()

    def take(name: str, entry: Any) -> None:
        if next(entries) > contents.MOST_ENTRIES or name.count("/") > contents.DEEPEST_GROUP:
            raise ValueError("it has more groups than a model does")
        if isinstance(entry, h5py.Dataset):
            if entry.external or entry.is_virtual:
                raise WeightsError(f"{path} keeps {name!r} in another file, which Keras never does.", "Save it again.")
            by_path[name] = StoredTensor(tuple(entry.shape or ()), partial(_values, entry), entry.dtype.kind in "iu")

    with h5py.File(path, "r", locking=False) as file:
        is_whole = isinstance(file.get("model_weights", getlink=True), h5py.HardLink)
        root = file["model_weights"] if is_whole else file
        root.visititems(take)
        if any(_KERAS_3_WEIGHT.search(name) for name in by_path):
            raise WeightsError(
                f"{path} is a .weights.h5 of Keras 3, which lists its layers by depth and not by how they are "
                "connected.",
                'Load it into its model, save that with model.save("whole.h5"), and give that file.',
            )
        tensors: dict[str, StoredTensor] = {}
        for name, tensor in by_path.items():
            tensors[name if _short(name) in tensors else _short(name)] = tensor
        signs = frozenset({"h5", "nested"} if "yolo_darknet" in list(root) else {"h5"})
        model = _whole_model(file, by_path) if is_whole and "model_config" in file.attrs else None
        yield Contents(tensors, True, signs, whole_model=model)


def _values(entry: Any) -> NDArray[Any]:
    """Its shape is a layer's. Its type, its chunks and what they unpack to could still be of any size."""
    most_bytes = 2**16 + 16 * entry.size
    if entry.dtype.kind not in "fiu" or max(math.prod(entry.chunks or ()), entry.id.get_storage_size()) > most_bytes:
        raise ValueError(f"{entry.name[:80]!r} is not stored as plain numbers")
    return np.asarray(entry[()])


def _whole_model(file: Any, by_path: dict[str, StoredTensor]) -> KerasModel:
    config = json.loads(file.attrs["model_config"])
    groups = {_text(name) for name in file["model_weights"].attrs.get("layer_names", ())}
    weights: dict[str, dict[str, StoredTensor]] = {}
    for name, tensor in by_path.items():
        parts = name.removesuffix(":0").split("/")
        # A layer's name may hold slashes.
        depth = next((end for end in range(len(parts) - 1, 0, -1) if "/".join(parts[:end]) in groups), 1)
        weights.setdefault("/".join(parts[:depth]), {})["/".join(parts[depth:])] = tensor
    return KerasModel(config, _text(file.attrs.get("keras_version", "")), weights)


def _text(attribute: object) -> str:
    return attribute.decode() if isinstance(attribute, bytes) else str(attribute)


def _short(name: str) -> str:
    """A layer's group holds another of its name, which TensorFlow may have numbered again. Sub-models add more."""
    parts = name.removesuffix(":0").split("/")
    is_renumbered = len(parts) == 3 and re.fullmatch(re.escape(parts[0]) + r"_[0-9]+", parts[1])
    return "/".join(parts[::2] if is_renumbered else parts[-2:])
