"""Find everything in a cfg that yoloconv refuses, so that one error can list it all."""

import difflib
from collections.abc import Iterator

from yoloconv.darknet import pytorch_yolov4
from yoloconv.darknet.head_readers import HEAD_READERS
from yoloconv.darknet.layer_readers import LAYER_READERS
from yoloconv.darknet.options import SectionOptions
from yoloconv.darknet.sections import Cfg
from yoloconv.errors import Message

_RECURRENT = "recurrent layers keep state between frames, which a frozen graph cannot"
_PJREDDIE = "this layer exists only in pjreddie's Darknet and is not supported"
_SECTIONS = {
    **dict.fromkeys(("rnn", "gru", "lstm", "crnn", "conv_lstm", "history"), _RECURRENT),
    **dict.fromkeys(("deconvolutional", "l2norm", "logistic", "iseg"), _PJREDDIE),
    "local": "locally connected layers are not supported",
    "normalization": "local response normalisation is not supported",
    "net": "a second [net] section; were two files joined?",
}
REFUSED_FLAGS = {
    "xnor": "binary (xnor) convolutions are not supported",
    "dontload": "dontload leaves the layer with random weights; remove it if the file holds this layer",
    "numload": "numload leaves part of the layer with random weights",
    "background": "background changes the layout of a region head and is not supported",
}
_CONVOLUTION_ONLY = (
    "hard_mish",
    "normalize_channels",
    "normalize_channels_softmax",
    "normalize_channels_softmax_maxval",
)


def find_unsupported(cfg: Cfg) -> tuple[list[str], list[Message]]:
    """The refusals, and warnings about the values that they rest on: a misread number can cause one."""
    readers = [SectionOptions(cfg.path, section, index) for index, section in enumerate(cfg.layers)]
    refusals = [
        f"{options.place(key)}: {reason}"
        for index, options in enumerate(readers)
        for key, reason in (
            pytorch_yolov4.refusals(options)
            if cfg.trained_with == pytorch_yolov4.NAME
            else _reasons(options, index, readers)
        )
    ]
    return refusals, [warning for options in readers for warning in options.warnings]


def _reasons(options: SectionOptions, index: int, readers: list[SectionOptions]) -> Iterator[tuple[str | None, str]]:
    name = options.section.name
    if name in _SECTIONS:
        yield None, _SECTIONS[name]
    elif name in pytorch_yolov4.READERS and name not in LAYER_READERS | HEAD_READERS:
        yield None, f"Darknet has no such section, but YOLOR and its kin do; add {pytorch_yolov4.OPTION}"
    elif name not in LAYER_READERS and name not in HEAD_READERS:
        close = difflib.get_close_matches(name, [*LAYER_READERS, *HEAD_READERS], 1)
        yield None, "Darknet has no such section" + (f"; did you mean [{close[0]}]?" if close else "")
    for key, reason in REFUSED_FLAGS.items():
        if options.flag(key):
            yield key, reason
    if options.text("tree"):
        yield "tree", "class trees (tree=, as in YOLO9000) are not supported"
    activation = options.text("activation")
    if name in ("connected", "activation", "sam", "scale_channels", "shortcut") and (
        activation in _CONVOLUTION_ONLY or (activation in ("swish", "mish") and name != "shortcut")
    ):
        yield "activation", f"Darknet outputs only zeros for {activation} in this kind of layer"
    if name == "convolutional":
        yield from _convolution_defects(options)
    if name == "reorg3d" and options.flag("reverse"):
        yield "reverse", "reverse=1 is ill-defined here; [reorg] with reverse=1 is the inverse of [reorg3d]"
    if name == "maxpool" and options.flag("maxpool_depth") and options.flag("antialiasing"):
        yield "antialiasing", "antialiasing together with maxpool_depth is not supported"
    if name in ("yolo", "gaussian_yolo"):
        num = options.integer("num", 1)
        for slot in options.integers("mask", ends_at_comment=True):
            if not 0 <= slot < num:
                yield "mask", f"mask names anchor {slot}, past the num={num} anchors (they count from 0); fix either"
    if name in ("route", "shortcut"):
        key = "layers" if name == "route" else "from"
        for value in options.integers(key):
            earlier = value + index if value < 0 else value
            if 0 <= earlier < index and _is_strided_blur(readers[earlier]):
                yield key, f"it names the antialiased layer {earlier}, whose shape Darknet takes from before the blur"


def _is_strided_blur(options: SectionOptions) -> bool:
    blur = options.integer("antialiasing", 0)
    strided = any(options.integer(key, 1) > 1 for key in ("stride", "stride_x", "stride_y"))
    return options.section.name in ("convolutional", "maxpool") and (blur == 2 or (blur != 0 and strided))


def _convolution_defects(options: SectionOptions) -> Iterator[tuple[str, str]]:
    size = options.integer("size", 1)
    stride = options.integer("stride", 1)
    padding = size // 2 if options.flag("pad") else options.integer("padding", 0)
    stride_x = options.integer("stride_x", stride)
    stride_y = options.integer("stride_y", stride)
    if options.flag("antialiasing"):
        stride_x = stride_y = 1
    if size == 1 and stride_x == 1 and (padding > 0 or stride_y > 1):
        yield "size", "Darknet scrambles a size=1 convolution that has padding, or stride_y without stride_x"
    if size > 1 and options.integer("dilation", 1) > 1 and 2 * padding != size - 1:
        yield "dilation", "Darknet scrambles a dilated convolution unless its size is odd and pad=1"
