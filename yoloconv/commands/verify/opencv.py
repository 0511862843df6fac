"""OpenCV 4's Darknet reader as a second opinion.

OpenCV reads a cfg differently from Darknet (the last repeated key wins, defaults differ, and some
options are ignored without a word). So it gets a cfg written out in full from the parsed network,
and anything that it would ignore is refused.
"""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from yoloconv.commands.verify.references import Expected
from yoloconv.darknet import layers
from yoloconv.darknet.layers import Layer, Network
from yoloconv.darknet.weights import Weights, write_weights
from yoloconv.errors import UsageError, first_line
from yoloconv.libraries import install_command
from yoloconv.tensors import Array

_ACTIVATIONS = ("linear", "leaky", "relu", "logistic", "tanh", "swish", "mish")


def from_opencv(network: Network, weights: Weights, images: Iterable[Array]) -> Iterator[Expected]:
    reader = getattr(cv2.dnn, "readNetFromDarknet", None)
    if reader is None:
        raise UsageError(
            f"OpenCV {cv2.__version__} has no Darknet reader: version 5 removed it.",
            "Drop --reference opencv to use the built-in reference, or install OpenCV 4:\n  "
            f"{install_command('opencv-python-headless<5')}",
        )
    text = _cfg_text(network)
    try:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "model.weights"
            write_weights(path, network, weights)
            net = reader(np.frombuffer(text.encode(), np.uint8), np.fromfile(path, np.uint8))
        net.enableWinograd(False)  # it is less exact
        return iter([_run(net, network, image) for image in images])
    except cv2.error as cause:
        raise UsageError(f"OpenCV cannot run this network ({first_line(cause)}).", "Drop --reference opencv.") from None


def _run(net: Any, network: Network, image: Array) -> Expected:
    net.setInput(np.ascontiguousarray(image.transpose(2, 0, 1)[None], np.float32) / 255)
    if not network.heads:
        return Expected(image, net.forward().ravel())
    region = network.heads[0].decoding.kind == "region"
    rows = np.concatenate(
        net.forward(["detection_out"] if region else [f"yolo_{head.index}" for head in network.heads])
    )
    rows[:, :4] *= np.tile([network.input_shape.width, network.input_shape.height], 2)
    return Expected(image, rows, multiplied=True, suppressed=region)


def _cfg_text(network: Network) -> str:
    channels, height, width = network.input_shape
    sections = [("net", {"width": width, "height": height, "channels": channels})]
    refused = []
    for layer in network.layers:
        section = _section(layer, network)
        if section is None or getattr(layer, "activation", "linear") not in _ACTIVATIONS:
            refused.append(network.place(layer))
        else:
            sections.append(section)
    if refused:
        raise UsageError(
            "OpenCV refuses or misreads these layers, so it cannot be the reference:\n  " + "\n  ".join(refused),
            "Drop --reference opencv.",
        )
    return "".join(
        f"[{name}]\n" + "".join(f"{key}={value}\n" for key, value in keys.items()) for name, keys in sections
    )


def _section(layer: Layer, network: Network) -> tuple[str, dict[str, Any]] | None:
    keys: dict[str, Any] = {"activation": getattr(layer, "activation", "linear")}
    match layer:
        case layers.Convolutional(dilation=1, antialiasing=0, flipped=False, share_index=None) if (
            len(set(layer.stride_yx)) == 1 and layer.batch_normalize == layer.stores_statistics and layer.shape.channels
        ):
            keys |= {
                "filters": layer.shape.channels,
                "size": layer.size,
                "stride": layer.stride_yx[0],
                "groups": layer.groups,
            }
            return "convolutional", keys | {"padding": layer.padding, "batch_normalize": int(layer.batch_normalize)}
        case layers.Connected(batch_normalize=False):
            return "connected", keys | {"output": layer.shape.channels}
        case layers.Pool(kind="max", antialiasing=0) if len(set(layer.stride_yx)) == 1:
            return "maxpool", {"size": layer.size, "stride": layer.stride_yx[0], "padding": layer.padding}
        case layers.GlobalAverage():
            return "avgpool", {}
        case layers.Shortcut(weights_type="none", input_layers=(_, earlier)) if (
            network.shape_of(earlier)[1:] == layer.shape[1:]
        ):
            return "shortcut", keys | {"from": earlier - layer.index}
        case layers.Product(input_layers=(previous, earlier)) if (
            network.shape_of(previous).channels == layer.shape.channels
        ):
            return layer.origin.section, keys | {"from": earlier - layer.index}
        case layers.Route() if layer.groups == 1 or len(layer.input_layers) == 1:
            return "route", {"layers": _listed(layer.input_layers), "groups": layer.groups, "group_id": layer.group_id}
        case layers.Upsample(scale=1) if layer.stride > 0:
            return "upsample", {"stride": layer.stride}
        case layers.Reorg(mode="yolov2"):
            return "reorg", {"stride": layer.stride}
        case layers.Activation(activation="linear"):
            return "dropout", {}
        case layers.Softmax(groups=1, temperature=1):
            return "softmax", {}
        case layers.Head(decoding=head) if head.kind == "yolo" or (head.kind == "region" and head.softmax):
            # thresh=0 keeps the class values that OpenCV would otherwise zero.
            keys = {
                "classes": head.classes,
                "num": head.boxes_per_cell,
                "anchors": _listed(np.ravel(head.anchors_wh)),
                "thresh": 0,
            }
            if head.kind == "region":
                return "region", keys | {"softmax": 1, "coords": 4, "classfix": -int(head.zero_weak_objectness)}
            keys |= {"mask": _listed(range(head.boxes_per_cell)), "scale_x_y": head.scale_x_y}
            return "yolo", keys | {"new_coords": int(head.new_coords)}
    return None


def _listed(values: Iterable[Any]) -> str:
    return ",".join(map(str, values))
