"""Summarise Darknet's own files."""

from dataclasses import asdict
from pathlib import Path

from yoloconv.choices import Trainer
from yoloconv.contract.tensors import TensorInfo
from yoloconv.darknet import layers
from yoloconv.darknet.diagnosis import fitting_architectures
from yoloconv.darknet.layers import Layer, Network, SizeWH
from yoloconv.darknet.parser import parse
from yoloconv.darknet.sections import read_cfg
from yoloconv.darknet.weights import HEADER_BYTES, read_header
from yoloconv.errors import WeightsError
from yoloconv.formats.summary import Details, LayerEntry, Summary, by_count
from yoloconv.trainers.editing import as_trained
from yoloconv.trainers.ports import port_named


def summarize_cfg(path: Path, size_wh: SizeWH | None, trained_with: Trainer | None = None) -> Summary:
    """Its inputs and outputs are those that an export would have."""
    network = parse(as_trained(read_cfg(path), port_named(trained_with), None, size_wh), size_wh)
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
    inputs = (TensorInfo("inputs", "float32", (None, height, width, channels)),)
    return Summary(
        "cfg", inputs, outputs, by_count(layer.origin.section for layer in network.layers), network.parameters, details
    )


def summarize_weights(path: Path) -> Summary:
    header = read_header(path)
    if header.payload_bytes <= 0 or header.payload_bytes % 4:
        raise WeightsError(
            f"{path}: its {header.file_bytes:,} bytes are not a header and whole floats. It is cut off: copy it again."
        )
    details: Details = {
        "version": ".".join(map(str, header.version)),
        "images_seen": header.images_seen,
        "bytes": header.file_bytes,
        "fits": [{"architecture": fit.architecture, "classes": fit.classes} for fit in fitting_architectures(header)],
    }
    return Summary("weights", parameters=header.payload_bytes // 4, details=details)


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
