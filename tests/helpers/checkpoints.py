"""Save a Darknet model as the ports do, without them."""

import io
import json
import pickle
import sys
import types
import zipfile
from collections import OrderedDict
from unittest import mock

import h5py
import numpy as np

DEVICE = object()  # it is saved as torch.device("cpu")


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
    """As keras-yolo3 does."""
    numbers = range(1, 200)
    kernels = [f"conv2d_{number}/kernel" for number in numbers]
    return save_named_h5(variables(model, 1e-3, kernels, [f"batch_normalization_{number}" for number in numbers]), path)


def state_dict(model, epsilon=1e-4, conv="module_list.{0}.Conv2d", norm="module_list.{0}.BatchNorm2d"):
    """`conv` and `norm` are formats of the layer's index, or lists with a name for each convolution."""
    state = OrderedDict()
    for number, (index, own) in enumerate(as_trainable(model, epsilon)):
        conv_name = conv[number] if isinstance(conv, list) else conv.format(index)
        norm_name = norm[number] if isinstance(norm, list) else norm.format(index)
        state[f"{conv_name}.weight"] = own["kernel"]
        if "gamma" not in own:
            state[f"{conv_name}.bias"] = own["bias"]
            continue
        for theirs, ours in {
            "weight": "gamma",
            "bias": "bias",
            "running_mean": "mean",
            "running_var": "variance",
        }.items():
            state[f"{norm_name}.{theirs}"] = own[ours]
    return state


def variables(model, epsilon, kernels, norms, bias="bias"):
    """In TensorFlow's names and layout. There is a kernel's name for each convolution, and a scope for each norm."""
    named = {}
    norms = iter(norms)
    for kernel, (_, own) in zip(kernels, as_trainable(model, epsilon), strict=False):
        named[kernel] = own["kernel"].transpose(2, 3, 1, 0)
        if "gamma" not in own:
            named[f"{kernel.rpartition('/')[0]}/{bias}"] = own["bias"]
            continue
        scope = next(norms)
        for theirs, ours in {
            "gamma": "gamma",
            "beta": "bias",
            "moving_mean": "mean",
            "moving_variance": "variance",
        }.items():
            named[f"{scope}/{theirs}"] = own[ours]
    return named


def keras_variables(model):
    """Keras numbers its layers from the second on."""
    suffixes = ["", *(f"_{number}" for number in range(1, 200))]
    return variables(
        model, 1e-3, [f"conv2d{each}/kernel" for each in suffixes], [f"batch_normalization{each}" for each in suffixes]
    )


def save_tf1(named, prefix):
    import tensorflow as tf

    prefix.parent.mkdir(exist_ok=True)
    tf.raw_ops.SaveV2(
        prefix=str(prefix), tensor_names=list(named), shape_and_slices=[""] * len(named), tensors=list(named.values())
    )
    return prefix


def save_tf2(named, prefix, nested=False, **others):
    """An object graph, whose keys do not hold the names."""
    import tensorflow as tf

    layers = tf.train.Checkpoint()
    for number, (name, value) in enumerate(reversed(named.items())):
        setattr(layers, f"layer_with_weights-{number}", tf.train.Checkpoint(value=tf.Variable(value, name=name)))
    root = tf.train.Checkpoint(**{"layer_with_weights-0" if nested else "model": layers}, **others)
    root.write(str(prefix))
    return prefix


def save_named_h5(named, path):
    with h5py.File(path, "w") as file:
        for name, value in named.items():
            file[f"{name.partition('/')[0]}/{name}:0"] = value
    return path


def save_safetensors(state, path):
    header = {}
    data = b""
    for name, value in state.items():
        own = np.ascontiguousarray(value, "<f4").tobytes()
        header[name] = {"dtype": "F32", "shape": value.shape, "data_offsets": [len(data), len(data) + len(own)]}
        data += own
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)
    return path


def save_pt(saved, path):
    """Arrays become tensors."""
    torch, utilities, storages = types.ModuleType("torch"), types.ModuleType("torch._utils"), []
    torch.FloatStorage = type("FloatStorage", (), {"__module__": "torch"})
    torch.device = type("device", (), {"__module__": "torch"})
    utilities._rebuild_tensor_v2 = type("_rebuild_tensor_v2", (), {"__module__": "torch._utils"})

    class Pickler(pickle.Pickler):
        def persistent_id(self, value):
            if isinstance(value, memoryview):
                storages.append(value)
                return "storage", torch.FloatStorage, str(len(storages) - 1), "cpu", value.nbytes // 4

        def reducer_override(self, value):
            if value is DEVICE:
                return torch.device, ("cpu",)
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
