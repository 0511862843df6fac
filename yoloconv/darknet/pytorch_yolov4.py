"""A cfg as WongKinYiu's PyTorch_YOLOv4, ScaledYOLOv4 and YOLOR read it, in their models/models.py."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from yoloconv.darknet import layers
from yoloconv.darknet.context import Context
from yoloconv.darknet.head_readers import read_yolo
from yoloconv.darknet.layer_readers import LAYER_READERS
from yoloconv.darknet.layers import Layer, Network, Shape
from yoloconv.darknet.options import SectionOptions
from yoloconv.darknet.sections import Cfg, Section
from yoloconv.errors import Message

NAME = "pytorch-yolov4"
OPTION = f"--trained-with {NAME}"
_ACTIVATIONS = {"silu": "swish", **{name: name for name in ("leaky", "swish", "mish", "logistic", "linear")}}
_UNREAD = {
    "convolutional": ("dilation", "padding", "antialiasing", "share_index", "flipped", "dontloadscales", "cbn"),
    "maxpool": ("padding", "antialiasing", "maxpool_depth", "stride_x", "stride_y"),
    "local_avgpool": ("padding", "stride_x", "stride_y"),
    "route": ("groups", "group_id"),
    "upsample": ("scale",),
    "scale_channels": ("scale_wh",),
}


def refusals(options: SectionOptions) -> Iterator[tuple[str | None, str]]:
    name = options.section.name
    if name not in READERS:
        yield None, f"this section is not supported with {OPTION}"
    for key in _UNREAD.get(name, ()):
        if options.text(key) is not None:
            yield key, f"those trainers do not read {key}; use the cfg of the training, or drop {OPTION}"
    if name == "shortcut" and options.text("weights_type") is not None:
        yield "weights_type", "those trainers do not save the weights of a shortcut"


def rewritten(cfg: Cfg, notes: list[Message]) -> Cfg:
    """With each activation as the trainers apply it, in Darknet's words."""

    def rewrite(index: int, section: Section) -> Section:
        options = SectionOptions(cfg.path, section, index)
        written = options.text("activation") or "linear"
        applied = _ACTIVATIONS.get(written, "linear") if section.name == "convolutional" else "linear"
        if applied == "linear" and written != "linear":
            problem = f"{options.place('activation')}: the trainer ignores activation={written[:60]} here."
            notes.append(Message(problem, "Check that this trainer is the one that was used."))
        has_one = section.name == "convolutional" or written != "linear"
        return section.with_value("activation", applied) if has_one else section

    return replace(cfg, layers=tuple(rewrite(*pair) for pair in enumerate(cfg.layers)))


def looks_trained_with_it(network: Network) -> bool:
    """Its heads all carry scale_x_y=1.05, which it never reads. So do yolov4-tiny's, but with the coarsest first."""
    heads = [head.decoding for head in network.heads]
    if not heads or any((head.scale_x_y, head.new_coords) != (1.05, False) for head in heads):
        return False
    before = [getattr(network.layers[head.index - 2], "activation", "") for head in network.heads]
    return set(before) == {"mish"} or (len(heads) > 1 and heads[0].grid_hw > heads[-1].grid_hw)


def shows_signs(cfg: Cfg, network: Network) -> bool:
    """Of those trainers: their cfgs' heads, or an activation that only they know."""
    activations = (
        SectionOptions(cfg.path, section, index).text("activation") for index, section in enumerate(cfg.layers)
    )
    return "silu" in activations or looks_trained_with_it(network)


def _pool(cx: Context) -> Layer:
    layer = LAYER_READERS[cx.section.name](cx)
    assert isinstance(layer, layers.Pool)
    size = layer.size
    stride = layer.stride_yx[0]
    keeps_size = (size, stride) == (2, 1)
    padding = 1 if keeps_size else (size - 1) // 2 * 2
    height, width = ((side + padding - size) // stride + 1 for side in cx.input[1:])
    zero_border = keeps_size or layer.kind == "average"
    return replace(layer, shape=Shape(cx.input.channels, height, width), padding=padding, zero_border=zero_border)


def _left_halves(cx: Context) -> Layer:
    layer = LAYER_READERS["route"](cx)
    assert isinstance(layer, layers.Route)
    if any(cx.shape_of(earlier).channels % 2 for earlier in layer.input_layers):
        raise cx.error("it cannot take half of an odd number of channels.", "Correct the filters before it.", "layers")
    return replace(layer, shape=layer.shape._replace(channels=layer.shape.channels // 2), groups=2, group_id=0)


def _reorg(cx: Context) -> Layer:
    cx.allow("stride")
    channels, height, width = cx.input
    if height % 2 or width % 2:
        raise cx.size_error(f"its input of {cx.input} does not divide into blocks of 2x2.")
    return layers.Reorg(cx.origin, cx.previous, Shape(4 * channels, height // 2, width // 2), "columns_first", 2)


def _implicit(cx: Context) -> Layer:
    atoms = cx.integer("atoms", 1, minimum=1) if cx.section.name.endswith("_2d") else 1
    return layers.Implicit(cx.origin, (), Shape(cx.integer("filters", 0, minimum=1) * atoms, 1, 1))


def _by_channel(cx: Context) -> Layer:
    earlier = cx.references("from")[0]
    wanted = Shape(cx.input.channels, 1, 1)
    if cx.shape_of(earlier) != wanted:
        raise cx.error(f"layer {earlier} must be {wanted}, not {cx.shape_of(earlier)}.", "Set its filters.", "from")
    if cx.section.name.startswith("shift"):
        return layers.Shift(cx.origin, (*cx.previous, earlier), cx.input)
    return layers.Product(cx.origin, (*cx.previous, earlier), cx.input, "linear")


def _nothing(cx: Context) -> Layer:
    cx.allow("stride")
    return layers.Activation(cx.origin, cx.previous, cx.input, "linear")


def _yolo(cx: Context) -> Layer:
    """A cfg that was adapted for Darknet has the logistic in the layer before, and says new_coords."""
    head = read_yolo(cx)
    before = getattr(cx.earlier[-1], "activation", "") if cx.earlier else ""
    adapted = head.decoding.new_coords and before == "logistic"
    decoding = replace(head.decoding, new_coords=True, scale_x_y=2.0)
    return replace(head, decoding=decoding, nms_kind="default", logistic_first=not adapted)


_AS_IN_DARKNET = (
    "convolutional",
    "route",
    "shortcut",
    "upsample",
    "sam",
    "scale_channels",
    "avgpool",
    "dropout",
    "empty",
)
READERS: dict[str, Callable[[Context], Layer]] = {
    **{name: LAYER_READERS[name] for name in _AS_IN_DARKNET},
    **dict.fromkeys(("route2", "route3"), LAYER_READERS["route"]),
    **{f"implicit_{use}{ending}": _implicit for use in ("add", "mul") for ending in ("", "_2d")},
    **{f"{use}_channels{ending}": _by_channel for use in ("shift", "control") for ending in ("", "_2d")},
    "maxpool": _pool,
    "local_avgpool": _pool,
    "route_lhalf": _left_halves,
    "reorg": _reorg,
    "reorg3d": _nothing,
    "yolo": _yolo,
}
