"""A reader for each kind of section that computes feature maps: its defaults, checks and shape rule."""

from collections.abc import Callable
from typing import Literal

from yoloconv.darknet import layers
from yoloconv.darknet.context import Context
from yoloconv.darknet.layers import Layer, Shape


def _windowed(cx: Context, channels: int, size: int, padding: int, stride_yx: tuple[int, int], blur: int) -> Shape:
    """The output of a sliding window. With antialiasing, the blur after it takes the strides."""
    cx.check_window(size=size, padding=padding // 2, stride=max(stride_yx))
    cx.check_tensor(Shape(cx.input.channels, cx.input.height + padding, cx.input.width + padding))
    spans = (cx.input.height + padding - size, cx.input.width + padding - size)
    if blur:
        cx.check_tensor(Shape(channels, spans[0] + 1, spans[1] + 1))
    height, width = ((span - (blur == 2)) // stride + 1 for span, stride in zip(spans, stride_yx, strict=True))
    return Shape(channels, height, width)


def _stores_statistics(cx: Context, batch_normalize: bool) -> bool:
    if cx.flag("dontloadscales") and batch_normalize:
        cx.warn(
            "dontloadscales=1 leaves the variance at 0, which multiplies by about 316.",
            "Remove that line, unless the training had it.",
            "dontloadscales",
        )
        return False
    return batch_normalize


def _convolutional(cx: Context) -> Layer:
    filters = cx.integer("filters", 1, minimum=0)
    size = cx.integer("size", 1, minimum=1)
    if filters == 0:
        cx.warn(
            "with 0 filters this layer is empty, as in Darknet, and adds nothing to a route.",
            "Set filters, unless the training had it so.",
            "filters",
        )
    groups = max(cx.integer("groups", 1), 1)
    if cx.input.channels % groups or filters % groups:
        raise cx.error(
            f"groups={groups} must divide both the {cx.input.channels} input channels and filters={filters}.",
            "Correct groups or filters.",
            "groups",
        )
    padding = cx.integer("padding", 0, minimum=0)
    if cx.flag("pad"):
        if padding not in (0, size // 2):
            cx.warn(
                f"padding={padding} is overridden by pad, which means {size // 2}.",
                "Remove the one that is not meant.",
                "padding",
            )
        padding = size // 2
    dilation = cx.integer("dilation", 1, minimum=1)
    dilation = dilation if size > 1 else 1
    cx.check_window(dilation=(size - 1) * dilation)
    for key in ("binary", "coordconv"):
        if cx.flag(key):
            cx.warn(
                f"{key} acts only in Darknet's GPU build. The result follows the CPU build, without it.",
                "If it was trained on a GPU, check the result with `yoloconv eval`.",
                key,
            )
    batch_normalize = cx.flag("batch_normalize") | cx.flag("cbn")
    stride_yx = cx.strides_yx()
    blur = cx.integer("antialiasing", 0)
    return layers.Convolutional(
        cx.origin,
        cx.previous,
        _windowed(cx, filters, size, 2 * padding, stride_yx, blur),
        in_channels=cx.input.channels,
        size=size,
        stride_yx=stride_yx,
        padding=padding,
        dilation=dilation,
        groups=groups,
        batch_normalize=batch_normalize,
        stores_statistics=_stores_statistics(cx, batch_normalize),
        activation=cx.activation("logistic"),
        antialiasing=blur,
        flipped=cx.flag("flipped"),
        share_index=_shared_owner(cx, (filters, cx.input.channels // groups, size, size)),
    )


def _shared_owner(cx: Context, kernel_shape: tuple[int, ...]) -> int | None:
    if cx.text("share_index") is None:
        return None
    owner = cx.earlier[cx.resolve("share_index", cx.integer("share_index", 0))]
    if not isinstance(owner, layers.Convolutional) or owner.kernel_shape != kernel_shape:
        raise cx.error(
            f"share_index names {owner.origin}, which is not a convolution with the same filters, size and input "
            "channels.",
            "Correct share_index.",
            "share_index",
        )
    return owner.index if owner.share_index is None else owner.share_index


def _connected(cx: Context) -> Layer:
    shape = Shape(cx.integer("output", 1, minimum=1), 1, 1)
    batch_normalize = cx.flag("batch_normalize")
    stored = _stores_statistics(cx, batch_normalize)
    activation = cx.activation("logistic")
    return layers.Connected(cx.origin, cx.previous, shape, cx.input.size, batch_normalize, stored, activation)


def _pool(cx: Context) -> Layer:
    kind: Literal["max", "average"] = "max" if cx.section.name == "maxpool" else "average"
    stride_yx = cx.strides_yx()
    size = cx.integer("size", cx.integer("stride", 1), minimum=1)
    padding = cx.integer("padding", size - 1, minimum=0)
    blur = cx.integer("antialiasing", 0) if kind == "max" else 0
    if kind == "max":
        channels = cx.integer("out_channels", 1, minimum=1)
        if cx.flag("maxpool_depth"):
            if channels > cx.input.channels:
                raise cx.error(
                    f"out_channels exceeds the {cx.input.channels} input channels.",
                    "Lower out_channels.",
                    "out_channels",
                )
            return layers.ChannelMax(cx.origin, cx.previous, cx.input._replace(channels=channels))
    if padding > 2 * (size - 1):
        raise cx.error(
            f"padding={padding} leaves windows wholly outside the map.", f"Use at most {2 * (size - 1)}.", "padding"
        )
    shape = _windowed(cx, cx.input.channels, size, padding, stride_yx, blur)
    return layers.Pool(cx.origin, cx.previous, shape, kind, size, stride_yx, padding, blur)


def _avgpool(cx: Context) -> Layer:
    for key in ("size", "stride"):
        if cx.text(key) is not None:
            cx.warn(f"{key} is ignored: this layer averages the whole map.", "Did you mean [local_avgpool]?", key)
    return layers.GlobalAverage(cx.origin, cx.previous, Shape(cx.input.channels, 1, 1))


def _shortcut(cx: Context) -> Layer:
    references = cx.references("from")
    kinds: dict[str, Literal["none", "per_feature", "per_channel"]]
    kinds = {"none": "none", "per_feature": "per_feature", "per_layer": "per_feature", "per_channel": "per_channel"}
    norms: dict[str, Literal["none", "relu", "softmax"]]
    norms = {"none": "none", "relu": "relu", "avg_relu": "relu", "softmax": "softmax"}
    kind = cx.text("weights_type") or "none"
    norm = cx.text("weights_normalization") or "none"
    for key, value, known in (("weights_type", kind, kinds), ("weights_normalization", norm, norms)):
        if value not in known:
            raise cx.error(f"{key}={value[:60]!r} is unknown.", f"Use one of {', '.join(known)}.", key)
    if kind != "none" and norm == "none":
        raise cx.error(
            "weights_type has no weights_normalization.", "Add weights_normalization=relu or softmax.", "weights_type"
        )

    resampled = [earlier for earlier in references if cx.shape_of(earlier)[1:] != cx.input[1:]]
    for earlier in resampled:
        _check_resampling(cx, earlier, plain=len(references) == 1 and kind == "none")
    alpha = cx.real("alpha", 1)
    beta = cx.real("beta", 1)
    # Only pjreddie's Darknet loads a shortcut between sizes, and only it reads these factors.
    if not resampled and (alpha, beta) != (1, 1):
        key = "alpha" if alpha != 1 else "beta"
        cx.warn(
            "alpha and beta are ignored, as in AlexeyAB's Darknet. pjreddie's would apply them.",
            "Check which Darknet trained it.",
            key,
        )
        alpha = beta = 1
    activation = cx.activation("linear")
    return layers.Shortcut(
        cx.origin, cx.previous + references, cx.input, activation, kinds[kind], norms[norm], alpha, beta
    )


def _check_resampling(cx: Context, earlier: int, plain: bool) -> None:
    ours = cx.input
    theirs = cx.shape_of(earlier)
    same_ratio = (
        theirs.width // ours.width == theirs.height // ours.height
        and ours.width // theirs.width == ours.height // theirs.height
    )
    if not (plain and same_ratio):
        raise cx.size_error(f"it cannot add layer {earlier} ({theirs}) to the previous layer ({ours}).", "from")
    if theirs.width not in (2 * ours.width, 4 * ours.width):  # the usual step down in a ResNet
        cx.warn(
            f"layer {earlier} ({theirs}) differs in size from the previous layer ({ours}). It is sampled as in "
            "pjreddie's Darknet.",
            "If that is not meant, check `from` and the input size.",
            "from",
        )


def _product(cx: Context) -> Layer:
    earlier = cx.references("from")[0]
    shape = factor = cx.shape_of(earlier)
    if cx.section.name == "scale_channels":
        factor = shape._replace(channels=1) if cx.flag("scale_wh") else Shape(shape.channels, 1, 1)
    if cx.input != factor:
        message = f"to multiply layer {earlier} ({shape}), the previous layer must be {factor}, not {cx.input}."
        if cx.input.channels == factor.channels:
            raise cx.size_error(message, "from")
        raise cx.error(message, "Correct `from`, or the filters before this layer.", "from")
    return layers.Product(cx.origin, (*cx.previous, earlier), shape, cx.activation("linear"))


def _route(cx: Context) -> Layer:
    references = cx.references("layers")
    shapes = [cx.shape_of(earlier) for earlier in references]
    groups = cx.integer("groups", 1, minimum=1)
    group_id = cx.integer("group_id", 0, minimum=0)
    listed = ", ".join(f"layer {earlier} is {shape}" for earlier, shape in zip(references, shapes, strict=True))
    if len({shape[1:] for shape in shapes}) > 1:
        raise cx.size_error(f"the maps to join do not line up: {listed}.", "layers")
    if group_id >= groups:
        raise cx.error(f"group_id={group_id} must be below groups={groups}.", "Count the groups from 0.", "group_id")
    if any(shape.channels % groups for shape in shapes):
        raise cx.error(
            f"groups={groups} must divide the channels of every layer that it joins: {listed}.",
            "Correct groups or layers.",
            "groups",
        )
    shape = shapes[0]._replace(channels=sum(shape.channels for shape in shapes) // groups)
    references = tuple(earlier for earlier in references if cx.shape_of(earlier).channels) or references
    return layers.Route(cx.origin, references, shape, groups, group_id)


def _blocks_of(cx: Context, stride: int, channels: int) -> Shape:
    if cx.input.height % stride or cx.input.width % stride:
        raise cx.size_error(f"its input of {cx.input} does not divide into blocks of {stride}x{stride}.", "stride")
    return Shape(channels, cx.input.height // stride, cx.input.width // stride)


def _upsample(cx: Context) -> Layer:
    channels, height, width = cx.input
    stride = cx.integer("stride", 2)
    if stride == 0:
        raise cx.error("stride is 0.", "Use 2 to double the size.", "stride")
    cx.check_window(stride=abs(stride))
    shape = Shape(channels, height * stride, width * stride) if stride > 0 else _blocks_of(cx, -stride, channels)
    return layers.Upsample(cx.origin, cx.previous, shape, stride, cx.real("scale", 1))


def _reorg(cx: Context) -> Layer:
    channels, height, width = cx.input
    stride = cx.integer("stride", 1, minimum=1)
    reverse = cx.flag("reverse")
    if cx.section.name == "reorg3d":
        shape = _blocks_of(cx, stride, channels * stride**2)
        return layers.Reorg(cx.origin, cx.previous, shape, "space_to_depth", stride)
    if channels % stride**2:
        raise cx.error(
            f"its {channels} input channels must be a multiple of stride squared ({stride**2}).",
            "Correct the stride, or the filters before it.",
            "stride",
        )
    if reverse:
        shape = Shape(channels // stride**2, height * stride, width * stride)
        return layers.Reorg(cx.origin, cx.previous, shape, "depth_to_space", stride)
    return layers.Reorg(cx.origin, cx.previous, _blocks_of(cx, stride, channels * stride**2), "yolov2", stride)


def _implicit(cx: Context) -> Layer:
    cx.allow("mean", "std")
    shape = Shape(cx.integer("filters", 128, minimum=1), cx.integer("atoms", 1, minimum=1), 1)
    return layers.Implicit(cx.origin, (), shape)


def _softmax(cx: Context) -> Layer:
    groups = cx.integer("groups", 1, minimum=1)
    temperature = cx.real("temperature", 1)
    if cx.input.size % groups:
        raise cx.error(f"groups={groups} must divide the {cx.input.size} inputs.", "Correct groups.", "groups")
    if temperature < 1e-6:
        raise cx.error("temperature must be positive.", "Remove it to use 1.", "temperature")
    if cx.flag("spatial"):
        cx.warn(
            "spatial is ignored, as in Darknet's CPU build: the softmax is not per pixel.",
            "If it was trained on a GPU, check the result with `yoloconv eval`.",
            "spatial",
        )
    return layers.Softmax(cx.origin, cx.previous, Shape(cx.input.size, 1, 1), groups, temperature)


def _crop(cx: Context) -> Layer:
    height, width = cx.integer("crop_height", 1, minimum=1), cx.integer("crop_width", 1, minimum=1)
    if height > cx.input.height or width > cx.input.width:
        raise cx.size_error(f"it cannot crop {width}x{height} from {cx.input}.")
    return layers.Crop(cx.origin, cx.previous, Shape(cx.input.channels, height, width), not cx.flag("noadjust"))


def _inactive(cx: Context) -> Layer:
    cx.allow("classes", "temperature")
    return layers.Activation(cx.origin, cx.previous, cx.input, "linear")


LAYER_READERS: dict[str, Callable[[Context], Layer]] = {
    "convolutional": _convolutional,
    "connected": _connected,
    "maxpool": _pool,
    "local_avgpool": _pool,
    "avgpool": _avgpool,
    "shortcut": _shortcut,
    "sam": _product,
    "scale_channels": _product,
    "route": _route,
    "upsample": _upsample,
    "reorg": _reorg,
    "reorg3d": _reorg,
    "implicit": _implicit,
    "softmax": _softmax,
    "crop": _crop,
    "batchnorm": lambda cx: layers.BatchNorm(cx.origin, cx.previous, cx.input),
    "activation": lambda cx: layers.Activation(cx.origin, cx.previous, cx.input, cx.activation("linear")),
    "dropout": _inactive,
    "empty": _inactive,
    "cost": _inactive,
    "contrastive": _inactive,
}
