"""Build a `Network` from the sections of a cfg."""

import math
import re
from dataclasses import replace

from yoloconv.darknet import limits, pytorch_yolov4
from yoloconv.darknet.context import Context, SizeError
from yoloconv.darknet.head_readers import HEAD_READERS, head_faults
from yoloconv.darknet.layer_readers import LAYER_READERS
from yoloconv.darknet.layers import Connected, Convolutional, Layer, Network, Pool, Shape, Softmax, Upsample
from yoloconv.darknet.options import SectionOptions
from yoloconv.darknet.sections import Cfg, Dialect
from yoloconv.darknet.support import REFUSED_FLAGS, find_unsupported
from yoloconv.errors import CfgError, Message, UnsupportedError, inform, warn
from yoloconv.options.values import SizeWH

_READERS = LAYER_READERS | HEAD_READERS
_MOST_WARNINGS = 40


def parse(cfg: Cfg, size_wh: SizeWH | None = None) -> Network:
    """The network of a cfg, at `size_wh` if given. Warns about lines that look unintended."""
    notes = list(cfg.warnings)
    try:
        return _parse(cfg, size_wh, notes)
    except SizeError as error:
        sizes, advice = _size_advice(cfg, size_wh) or (" No nearby input size cures that.", error.help)
        raise CfgError(f"{error.problem}{sizes}", advice) from None
    finally:  # also before an error, which a misspelt key often explains
        notes = _merged(notes)
        for note in notes[:_MOST_WARNINGS]:
            warn(*note)
        if len(notes) > _MOST_WARNINGS:
            inform(f"{cfg.path}: {len(notes) - _MOST_WARNINGS} more warnings are not shown.")


def _merged(notes: list[Message]) -> list[Message]:
    """Those that differ only in their place become one, so that forty of a kind cannot hide another."""
    alike: dict[str, list[tuple[Message, str]]] = {}
    for note in dict.fromkeys(notes):
        placed = re.fullmatch(r".*?:(\d+): layer \d+ \[.*?\]: (.*)", note.problem, re.DOTALL)
        alike.setdefault(placed[2] if placed else note.problem, []).append((note, placed[1] if placed else ""))
    merged = []
    for (first, _), *others in alike.values():
        lines = ", ".join(line for _, line in others[:8]) + (", ..." if len(others) > 8 else "")
        more = f" The same holds for {len(others)} more (line {lines})." if others else ""
        merged.append(Message(first.problem + more, first.help))
    return merged


def try_parse(cfg: Cfg, size_wh: SizeWH | None = None) -> Network | None:
    """For trying out variations of a cfg: no warnings, and None in place of an error."""
    try:
        return _parse(cfg, size_wh, [])
    except CfgError:
        return None


def parse_again(cfg: Cfg, size_wh: SizeWH | None = None) -> Network:
    """For a cfg whose warnings have been given already."""
    return try_parse(cfg, size_wh) or parse(cfg, size_wh)


def with_classes(cfg: Cfg, network: Network, classes: int) -> Cfg:
    """The cfg as its author would edit it to train another number of classes."""
    sections = list(cfg.layers)
    widths = {head.index: replace(head.decoding, classes=classes).input_channels for head in network.heads}
    for index in widths:
        sections[index] = sections[index].with_value("classes", classes)
    for end, width in (widths or {len(sections): classes}).items():
        for layer in reversed(network.layers[:end]):
            if isinstance(layer, Convolutional | Connected):
                key = "filters" if isinstance(layer, Convolutional) else "output"
                sections[layer.index] = sections[layer.index].with_value(key, width)
                break
    return replace(cfg, layers=tuple(sections))


def _parse(cfg: Cfg, size_wh: SizeWH | None, notes: list[Message]) -> Network:
    unsupported, misread = find_unsupported(cfg)
    if unsupported:
        notes += misread
        raise UnsupportedError(
            f"{cfg.path} cannot be converted:\n  " + "\n  ".join(unsupported),
            "Correct those lines if they are slips. A network that needs them runs only in its own trainer.",
        )
    readers = pytorch_yolov4.READERS if cfg.trained_with == pytorch_yolov4.NAME else _READERS
    cfg = pytorch_yolov4.rewritten(cfg, notes) if cfg.trained_with == pytorch_yolov4.NAME else cfg
    net = SectionOptions(cfg.path, cfg.net, None)
    net.allow("width", "height", "channels", "letter_box")
    net.note_ignored_lines()
    try:
        input_shape = _input_shape(net, size_wh)
        letter_box = net.flag("letter_box")
    finally:
        notes += net.warnings
    layers: list[Layer] = []
    for section in cfg.layers:
        cx = Context(cfg.path, section, layers, input_shape)
        cx.allow(*REFUSED_FLAGS)
        try:
            layer = _in_dialect(readers[section.name](cx), cfg.dialect)
            cx.note_ignored_lines()
            cx.check_tensor(layer.shape)
        finally:
            notes += cx.warnings
        layers.append(layer)
    network = Network(
        cfg.path, input_shape, letter_box, tuple(layers), None if cfg.trained_with == "darknet" else cfg.trained_with
    )
    _check_whole(network)
    if not network.heads and not any(isinstance(layer, Softmax) for layer in layers):
        problem = "has no detection head and no [softmax], so its last layer is taken as a classifier's result."
        notes.append(Message(f"{cfg.path} {problem}", "Check whether the file is cut off."))
    return network


def _in_dialect(layer: Layer, dialect: Dialect) -> Layer:
    match layer:
        case Convolutional():
            keeps_size = 2 * layer.padding == layer.size - 1 > 0 and not layer.antialiasing
            is_same = dialect.same_padding and keeps_size and layer.stride_yx != (1, 1)
            return replace(layer, epsilon=dialect.epsilon, same_padding=is_same)
        case Pool(size=2, stride_yx=(1, 1)) if dialect.zero_border:
            return replace(layer, zero_border=True)
        case Upsample(stride=2) if dialect.bilinear:
            return replace(layer, bilinear=True)
    return layer


def _input_shape(net: SectionOptions, size_wh: SizeWH | None) -> Shape:
    width, height = size_wh or (net.integer("width", 0, minimum=1), net.integer("height", 0, minimum=1))
    shape = Shape(net.integer("channels", 0, minimum=1), height, width)
    if min(shape) < 1 or max(width, height) > limits.INPUT_SIDE or shape.size > limits.TENSOR_VALUES:
        raise net.error(
            f"an input of {shape} is outside the limits of 1 to {limits.INPUT_SIDE:,} pixels a side and "
            f"{limits.TENSOR_VALUES:,} values.",
            "Use another size.",
        )
    return shape


def _check_whole(network: Network) -> None:
    for layer in network.live_layers:
        if layer.shape.channels == 0:
            raise CfgError(f"{network.place(layer)} has no output channels.", "Set filters to at least 1.")
    if faults := head_faults(network):
        raise CfgError(
            "\n".join(faults), "Check classes, mask and the filters before each head against the cfg of the training."
        )
    heads = {head.index for head in network.heads}
    if readers := [layer for layer in network.live_layers if heads.intersection(layer.input_layers)]:
        raise UnsupportedError(
            "\n".join(
                f"{network.place(layer)} reads the output of a detection head, which is not supported."
                for layer in readers
            ),
            "Follow a head with a [route] back into the network.",
        )
    shared = sum(4 * network.layers[owner].parameters for owner in _shared_owners(network))
    for found, limit, unit in (
        (4 * network.parameters + shared, limits.MODEL_BYTES, "bytes of weights (a model file holds 2 GB)"),
        (sum(layer.shape.size for layer in network.layers), limits.ALL_TENSOR_VALUES, "values in all its tensors"),
        (network.operations, limits.OPERATIONS, "operations an image"),
    ):
        if found > limit:
            raise CfgError(
                f"{network.path}: the network has {found:,} {unit}, over the limit of {limit:,}.",
                "Use a smaller input size, or look for a mistyped filters, size or output.",
            )


def _shared_owners(network: Network) -> list[int]:
    """An export stores a shared kernel once for each layer that uses it."""
    convolutions = (layer for layer in network.layers if isinstance(layer, Convolutional))
    return [layer.share_index for layer in convolutions if layer.share_index is not None]


def _size_advice(cfg: Cfg, size_wh: SizeWH | None) -> Message | None:
    """The nearest sizes that work, from the multiples of ever larger strides."""
    _, height, width = _input_shape(SectionOptions(cfg.path, cfg.net, None), size_wh)
    for step in (2, 4, 8, 16, 32, 64, 128, 256):
        widths, heights = ({side // step * step, math.ceil(side / step) * step} - {0} for side in (width, height))
        sizes = sorted((w, h) for w in widths for h in heights if width != height or w == h)
        if all(try_parse(cfg, size) for size in sizes):
            listed = " and ".join(f"{w}x{h}" for w, h in sizes)
            return Message(
                f" This network does not work at {width}x{height}; the nearest sizes that do are {listed}.",
                f"Use --size {sizes[-1][0]}x{sizes[-1][1]}, or change width and height in [net].",
            )
    return None
