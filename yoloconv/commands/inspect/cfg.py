"""Summarise Darknet's own files."""

from contextlib import suppress
from dataclasses import asdict

from yoloconv.commands.inspect.options import InspectOptions
from yoloconv.darknet import layers, pytorch_yolov4
from yoloconv.darknet.layers import Layer, Network
from yoloconv.darknet.weights import HEADER_BYTES
from yoloconv.errors import UsageError, inform
from yoloconv.formats.summary import Details, LayerEntry, Summary, by_count
from yoloconv.importing.companion_files import named_cfg
from yoloconv.importing.loader import read_without_weights
from yoloconv.options.values import size_wh
from yoloconv.quantization.outline import ram_with_raw_heads
from yoloconv.tensors import TensorInfo


def summarize_cfg(options: InspectOptions) -> Summary:
    """Its inputs and outputs are those that an export would have."""
    found = named_cfg(options.file)
    network, recipe = read_without_weights(found, options, size_wh(options.size))
    if not (options.trained_with or found.stock) and pytorch_yolov4.shows_signs(found.cfg, network):
        inform(
            f"{options.file} has silu or scale_x_y=1.05, as PyTorch_YOLOv4's cfgs have. It is shown as Darknet "
            f"reads it: {pytorch_yolov4.OPTION} shows the other reading."
        )
    channels, height, width = network.input_shape
    if network.heads:
        outputs = tuple(
            TensorInfo(name, "float32", (None, network.boxes, 5 + network.classes))
            for name in ("detections", "output_boxes")
        )
    else:
        outputs = (TensorInfo("probabilities", "float32", (None, network.classes)),)
    details: Details = {
        "boxes": network.boxes,
        "classes": network.classes,
        "bflops": network.operations / 1e9,
        "weights_bytes": HEADER_BYTES + 4 * network.parameters,
        "heads": [{"layer": head.index, **asdict(head.decoding), "nms_kind": head.nms_kind} for head in network.heads],
        "layers": [_layer_entry(network, layer) for layer in network.layers],
    }
    details |= {"bytes": details["weights_bytes"], "peak_ram_bytes": None}
    with suppress(UsageError):  # it has no TFLite form, or none in integers alone
        ram = ram_with_raw_heads(network, "float32")
        details |= {"peak_ram_bytes": ram.size_bytes, "peak_ram_at": ram.at}
        ram = ram_with_raw_heads(network, "int8")
        details |= {"int8_peak_ram_bytes": ram.size_bytes, "int8_peak_ram_at": ram.at}
    inputs = (TensorInfo("inputs", "float32", (None, height, width, channels)),)
    return Summary(
        "cfg",
        inputs,
        outputs,
        by_count(layer.origin.section for layer in network.layers),
        network.parameters,
        details,
        recipe=recipe,
    )


def _layer_entry(network: Network, layer: Layer) -> LayerEntry:
    def hwc(shape: layers.Shape) -> list[int]:
        return [shape.height, shape.width, shape.channels]

    return {
        "index": layer.index,
        "line": layer.origin.line,
        "type": layer.origin.section,
        "settings": _settings(layer),
        "sources": list(layer.input_layers),
        "input_shape": hwc(network.shape_of(layer.input_layers[0] if layer.input_layers else layer.index)),
        "shape": hwc(layer.shape),
        "parameters": layer.parameters,
        "bflops": layer.operations / 1e9,
    }


def _settings(layer: Layer) -> str:
    words = []
    if isinstance(layer, layers.Convolutional | layers.Pool):
        words.append(f"{layer.size}x{layer.size}/{'x'.join(map(str, dict.fromkeys(layer.stride_yx[::-1])))}")
    elif isinstance(layer, layers.Upsample | layers.Reorg):
        words.append(f"stride {layer.stride}")
    elif isinstance(layer, layers.Route | layers.Shortcut | layers.Product | layers.Shift):
        words.append(
            "from "
            + ",".join(map(str, layer.input_layers if isinstance(layer, layers.Route) else layer.input_layers[1:]))
        )
    words += [f"{key} {value}" for key in ("groups", "dilation") if (value := getattr(layer, key, 1)) > 1]
    return " ".join([*words, *{getattr(layer, "activation", "linear")} - {"linear"}])
