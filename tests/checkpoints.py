"""Save a Darknet model as keras-yolo3 and ultralytics do, without either."""

import io
import pickle
import sys
import types
import zipfile
from collections import OrderedDict
from unittest import mock

import h5py
import numpy as np


def layers_of(model, epsilon):
    """With variances that give the same results under that epsilon."""
    for layer, own in zip(model.network.layers, model.weights, strict=True):
        if own:
            yield (
                layer.index,
                own | ({"variance": own["variance"] + np.float32(1e-5 - epsilon)} if "gamma" in own else {}),
            )


def as_trainable(model, epsilon):
    """The same function, with variances large enough to lose an epsilon and stay positive."""
    for own in (own for own in model.weights if "gamma" in own):
        factor = np.sqrt(np.maximum(4 * epsilon / (own["variance"] + 1e-5), 1), dtype=np.float32)
        own |= {"kernel": own["kernel"] * factor[:, None, None, None], "mean": own["mean"] * factor}
        own["variance"] = (own["variance"] + np.float32(1e-5)) * factor**2 - np.float32(1e-5)
    return layers_of(model, epsilon)


def save_h5(model, path):
    with h5py.File(path, "w") as file:
        norms = 0
        for number, (_, own) in enumerate(as_trainable(model, 1e-3), 1):
            file[f"conv2d_{number}/conv2d_{number}/kernel:0"] = own["kernel"].transpose(2, 3, 1, 0)
            if "gamma" not in own:
                file[f"conv2d_{number}/conv2d_{number}/bias:0"] = own["bias"]
                continue
            name = f"batch_normalization_{(norms := norms + 1)}"
            for theirs, ours in {
                "gamma": "gamma",
                "beta": "bias",
                "moving_mean": "mean",
                "moving_variance": "variance",
            }.items():
                file[f"{name}/{name}/{theirs}:0"] = own[ours]
    return path


def state_dict(model):
    state = OrderedDict()
    for index, own in as_trainable(model, 1e-4):
        names = {"kernel": "Conv2d.weight", "bias": "BatchNorm2d.bias" if "gamma" in own else "Conv2d.bias"}
        names |= {
            "gamma": "BatchNorm2d.weight",
            "mean": "BatchNorm2d.running_mean",
            "variance": "BatchNorm2d.running_var",
        }
        state |= {f"module_list.{index}.{names[key]}": value for key, value in own.items()}
    return state


def save_pt(saved, path):
    """Arrays become tensors."""
    torch, utilities, storages = types.ModuleType("torch"), types.ModuleType("torch._utils"), []
    torch.FloatStorage = type("FloatStorage", (), {"__module__": "torch"})
    utilities._rebuild_tensor_v2 = type("_rebuild_tensor_v2", (), {"__module__": "torch._utils"})

    class Pickler(pickle.Pickler):
        def persistent_id(self, value):
            if isinstance(value, memoryview):
                storages.append(value)
                return "storage", torch.FloatStorage, str(len(storages) - 1), "cpu", value.nbytes // 4

        def reducer_override(self, value):
            if not isinstance(value, np.ndarray):
                return NotImplemented
            value = np.ascontiguousarray(value, "<f4")
            return utilities._rebuild_tensor_v2, (
                value.data,
                0,
                value.shape,
                tuple(s // 4 for s in value.strides),
                False,
            )

    with mock.patch.dict(sys.modules, {"torch": torch, "torch._utils": utilities}):
        Pickler(data := io.BytesIO(), 2).dump(saved)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("archive/data.pkl", data.getvalue())
        for key, storage in enumerate(storages):
            archive.writestr(f"archive/data/{key}", storage.tobytes())
    return path
