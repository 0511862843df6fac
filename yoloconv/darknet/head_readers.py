"""A reader for each kind of detection head."""

from collections.abc import Callable
from dataclasses import replace
from typing import cast, get_args

from yoloconv.choices import NmsKind
from yoloconv.darknet import limits
from yoloconv.darknet.context import Context
from yoloconv.darknet.layers import BETA_NMS, Connected, Convolutional, Decoding, Head, Layer, Network


def _anchor_pairs(cx: Context, num: int) -> list[tuple[float, float]]:
    if 2 * num > limits.LIST_ITEMS:
        raise cx.error(
            f"num={num} is over the limit of {limits.LIST_ITEMS // 2} anchors.",
            "Set num to the number of anchors.",
            "num",
        )
    values = cx.reals("anchors", ends_at_comment=cx.section.name == "yolo")
    if len(values) < 2 * num:
        cx.warn(
            f"there are too few anchors: {len(values)} values, where num={num} needs {2 * num}. As in Darknet, the "
            "missing ones are 0.5.",
            "Check num, or add the anchors that the model was trained with.",
            "anchors",
        )
    elif any(values[2 * num :]):
        cx.warn(
            f"anchors has {len(values)} values, but num={num} uses only the first {2 * num}.",
            "Check num against the cfg of the training.",
            "anchors",
        )
    values = (values + [0.5] * (2 * num))[: 2 * num]
    return list(zip(values[::2], values[1::2], strict=True))


def _yolo(cx: Context) -> Layer:
    head = read_yolo(cx)
    if head.decoding.kind == "yolo":
        _check_logistic(cx, head.decoding.new_coords)
    return head


def read_yolo(cx: Context) -> Head:
    num = cx.integer("num", 1, minimum=1)
    pairs = _anchor_pairs(cx, num)
    mask = cx.integers("mask", ends_at_comment=True) or range(num)
    decoding = Decoding(
        "yolo",
        cx.integer("classes", 20, minimum=1),
        (cx.input.height, cx.input.width),
        len(mask),
        tuple(pairs[slot] for slot in mask),
        scale_x_y=cx.real("scale_x_y", 1),
    )
    if cx.section.name == "yolo":
        decoding = replace(decoding, new_coords=cx.flag("new_coords"))
    else:
        point = cx.choice("yolo_point", ("center", "left_top", "right_bottom"), "center", fallback="center")
        decoding = replace(decoding, kind="gaussian_yolo", yolo_point=point)
    kind = cx.choice("nms_kind", (*get_args(NmsKind), "cornersnms"), "default", fallback="default")
    kind = "default" if kind == "cornersnms" else kind
    return Head(cx.origin, cx.previous, cx.input, decoding, cast(NmsKind, kind), cx.real("beta_nms", BETA_NMS))


def _check_logistic(cx: Context, new_coords: bool) -> None:
    before = cx.earlier[-1] if cx.earlier else None
    if isinstance(before, Convolutional) and new_coords != (before.activation == "logistic"):
        wanted = "logistic" if new_coords else "linear"
        cx.warn(
            f"with new_coords={new_coords:d}, the convolution on line {before.origin.line} should have "
            f"activation={wanted}, not {before.activation}. It is converted as written.",
            "Check both lines against the cfg of the training.",
            "new_coords",
        )


def _check_coords(cx: Context, default: int) -> None:
    if cx.integer("coords", default) != 4:
        raise cx.error("a box has four coordinates, and coords says otherwise.", "Set coords=4.", "coords")


def _region(cx: Context) -> Layer:
    _check_coords(cx, default=4)
    num = cx.integer("num", 1, minimum=1)
    softmax = cx.flag("softmax")
    if not softmax:
        cx.warn(
            "without softmax=1 the class values stay raw, as in AlexeyAB's Darknet. pjreddie's applies a logistic.",
            "Check which Darknet trained it.",
            "softmax",
        )
    decoding = Decoding(
        "region",
        cx.integer("classes", 20, minimum=1),
        (cx.input.height, cx.input.width),
        num,
        tuple(_anchor_pairs(cx, num)),
        softmax=softmax,
        zero_weak_objectness=cx.integer("classfix", 0) == -1,
    )
    return Head(cx.origin, cx.previous, cx.input, decoding)


def _detection(cx: Context) -> Layer:
    _check_coords(cx, default=1)
    side = cx.integer("side", 7, minimum=1)
    decoding = Decoding(
        "detection",
        cx.integer("classes", 1, minimum=1),
        (side, side),
        cx.integer("num", 1, minimum=1),
        softmax=cx.flag("softmax"),
        sqrt=cx.flag("sqrt"),
    )
    return Head(cx.origin, cx.previous, cx.input, decoding)


HEAD_READERS: dict[str, Callable[[Context], Layer]] = {
    "yolo": _yolo,
    "gaussian_yolo": _yolo,
    "region": _region,
    "detection": _detection,
}


def head_faults(network: Network) -> list[str]:
    """Every head that does not fit its input or the other heads, since people edit them together."""
    faults = []
    first = network.heads[:1]
    for head in network.heads:
        if fault := _misfit(network, head):
            faults.append(f"{network.place(head)}: {fault}")
        elif head.decoding.classes != first[0].decoding.classes:
            faults.append(
                f"{network.place(head)} has classes={head.decoding.classes}, but {first[0].origin} has "
                f"{first[0].decoding.classes}. Give every head the same classes."
            )
    return faults


def _misfit(network: Network, head: Head) -> str | None:
    decoding = head.decoding
    flat = decoding.kind == "detection"
    found = head.shape.size if flat else head.shape.channels
    needed = decoding.input_channels
    if found == needed:
        return None
    slots = decoding.boxes_per_cell
    extra = decoding.entries - decoding.classes
    if flat:
        fault = f"side, num and classes={decoding.classes} need {needed} inputs, but it gets {found}."
    else:
        fault = (
            f"classes={decoding.classes} with {slots} anchors needs ({decoding.classes} + {extra}) x {slots} = "
            f"{needed} channels, but it gets {found}."
        )
    before = network.layers[head.index - 1] if head.index else None
    if isinstance(before, Convolutional | Connected):
        key = "filters" if isinstance(before, Convolutional) else "output"
        fault += f" Set {key}={needed} in the [{before.origin.section}] on line {before.origin.line}."
    if not flat and found % slots == 0 and found // slots > extra:
        fault += f" If the weights were trained with {found}, set classes={found // slots - extra} instead."
    return fault
