"""What each Keras layer and TensorFlow op computes, in NumPy. Maps are channels first."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from yoloconv.darknet import limits
from yoloconv.formats.elementwise import elementwise
from yoloconv.formats.flow import Affine, Kernel, Norm, Step, Window, arithmetic
from yoloconv.importing.readers.convolutions import floats
from yoloconv.importing.readers.keras.calls import Call, Operand
from yoloconv.reference.activations import ACTIVATIONS, logistic
from yoloconv.reference.windows import convolve, pool
from yoloconv.tensors import Array

Function = Callable[..., Array]


@dataclass(frozen=True)
class Operation:
    step: Step  # with one output
    call: Call
    run: Function | None  # None for what is not followed
    is_activation: bool = False


def operations_of(call: Call, keras_version: str) -> list[Operation]:
    """A layer with an activation or with several outputs is several operations."""
    kind = call.kind.lower().rpartition(".")[2].replace("_", "")
    if call.settings.get("data_format") in ("channels_first", "NCHW"):
        return [_unknown(call)]
    if "batchnorm" in kind and "moving_variance" in call.weights:
        return [_batch_norm(call)]
    if "kernel_size" in call.settings and "conv2d" in kind and "transpose" not in kind and call.weights:
        return list(_convolutions(call))
    if kind == "dense" and "kernel" in call.weights:
        return list(_convolutions(replace(call, settings=call.settings | {"strides": 1, "padding": "valid"})))
    if kind == "normalization" and np.ravel(call.settings["axis"]).tolist() in ([-1], [3]):
        return [_normalization(call)]
    if call.weights:
        return [_unknown(call)]
    if kind == "outputs":
        return [_operation(call, _same, Affine(), [name], number) for number, name in enumerate(call.inputs)]
    if kind == "split":
        return _split(call)
    if kind in _RESIZING:
        return [_operation(call, _resize(call, kind, keras_version), inputs=call.inputs[:1])]
    if kind in _ARITHMETIC:
        return [_arithmetic(call, _ARITHMETIC[kind])]
    if kind in _PASSING:
        return [_operation(call, _same, Affine())]
    if kind == "rescaling":
        return [_affine(call, Affine(np.ravel(call.settings["scale"]), np.ravel(call.settings.get("offset", 0))))]
    if activation := _activation(kind, call.settings):
        return [_activating(call, activation)]
    if kind in _POOLS:
        return [_pool(call, _POOLS[kind])]
    if kind in _OTHERS:
        return [_operation(call, _OTHERS[kind](call))]
    operands = [None if isinstance(operand, Operand) else operand for operand in call.operands]
    if kind in _PLAIN_OPS and (function := elementwise(kind, operands, len(call.inputs))):
        return [_with_step(_operation(call, function), function=function)]
    return [_unknown(call)]


def _operation(
    call: Call,
    run: Function | None,
    effect: Kernel | Affine | Norm | None = None,
    inputs: Sequence[str] | None = None,
    number: int = 0,
) -> Operation:
    step = Step(call.kind, tuple(call.inputs if inputs is None else inputs), (call.output(number),), effect)
    if isinstance(effect, Affine):
        step = step._replace(function=_uniform(effect))
    return Operation(step, call, run)


def _uniform(effect: Affine) -> Function | None:
    scale = elementwise("mul", [None, effect.scale], 1)
    shift = elementwise("add", [None, effect.shift], 1)
    return (lambda x: shift(scale(x))) if scale and shift else None


def _activating(call: Call, function: Function | None) -> Operation:
    return replace(_with_step(_operation(call, function), function=function), is_activation=True)


def _with_step(operation: Operation, **fields: Any) -> Operation:
    return replace(operation, step=operation.step._replace(**fields))


def _unknown(call: Call) -> Operation:
    return Operation(Step(call.kind, call.inputs, (call.name,), None, bool(call.weights)), call, None)


def _same(x: Array) -> Array:
    return x


def _by_channel(values: Array | float) -> Array:
    return np.asarray(values, np.float32).reshape(-1, 1, 1)


def _affine(call: Call, effect: Affine) -> Operation:
    return _operation(call, lambda x: x * _by_channel(effect.scale) + _by_channel(effect.shift), effect)


def _pair(value: Any) -> tuple[int, int]:
    """A pair for y and x, from one number, two, or TensorFlow's four."""
    values = np.ravel(value).astype(int).tolist()
    if len(values) == 4:
        return values[1], values[2]
    return values[0], values[-1]


def _padded(x: Array, padding: str, size: int, strides: tuple[int, int], value: float) -> Array:
    """TensorFlow's SAME puts the larger half of the border at the bottom and the right."""
    if padding.lower() != "same":
        return x
    borders = [(0, 0)]
    for length, stride in zip(x.shape[1:], strides, strict=True):
        total = max((math.ceil(length / stride) - 1) * stride + size - length, 0)
        borders.append((total // 2, total - total // 2))
    return np.pad(x, borders, constant_values=value)


def _convolutions(call: Call) -> Iterator[Operation]:
    """A separable one is a depthwise one, and then a plain one."""
    values = {name: floats(tensor) for name, tensor in call.weights.items()}
    bias = values.pop("bias", None)
    is_depthwise = "depth_multiplier" in call.settings
    first = values.pop("depthwise_kernel") if "depthwise_kernel" in values else values.pop("kernel")
    if first.ndim == 2:  # of a Dense layer
        first = first[None, None]
    kernels_hwio = [first.reshape(*first.shape[:2], 1, -1) if is_depthwise else first]
    if "pointwise_kernel" in values:
        kernels_hwio.append(values.pop("pointwise_kernel"))
    dilation_y, dilation_x = _pair(call.settings.get("dilation_rate", 1))
    if values or dilation_y != dilation_x:
        yield _unknown(call)
        return
    operations = []
    strides = _pair(call.settings["strides"])
    for hwio in kernels_hwio:
        kernel = Kernel(np.ascontiguousarray(hwio.transpose(3, 2, 0, 1)), bias if hwio is kernels_hwio[-1] else None)
        run = partial(_convolved, kernel=kernel, strides=strides, padding=call.settings["padding"], dilation=dilation_y)
        window = Window(hwio.shape[:2], strides, (dilation_y, dilation_x))
        operations.append(_with_step(_operation(call, run, kernel), window=window))
        strides = 1, 1
    if call.settings.get("activation") not in (None, "linear"):
        operations.append(_activating(call, _activation("activation", call.settings)))
    inputs = call.inputs
    for number, operation in enumerate(operations, 1):
        outputs = (call.name,) if number == len(operations) else (f"{call.name} (part {number})",)
        yield _with_step(operation, inputs=inputs, outputs=outputs)
        inputs = outputs


def _convolved(x: Array, kernel: Kernel, strides: tuple[int, int], padding: str, dilation: int) -> Array:
    span = (kernel.oihw.shape[2] - 1) * dilation + 1
    result = convolve(_padded(x, padding, span, strides, 0), kernel.oihw, strides, 0, dilation)
    return result if kernel.bias is None else result + _by_channel(kernel.bias)


def _batch_norm(call: Call) -> Operation:
    values = {name: floats(tensor) for name, tensor in call.weights.items()}
    mean = values.pop("moving_mean")
    variance = values.pop("moving_variance")
    gamma = values.pop("gamma", np.ones_like(mean))
    beta = values.pop("beta", np.zeros_like(mean))
    if values or np.ravel(call.settings["axis"]).tolist() not in ([-1], [3]):
        return _unknown(call)
    norm = Norm(gamma, beta, mean, variance, float(call.settings["epsilon"]))
    with np.errstate(all="ignore"):
        scale = gamma / np.sqrt(variance + np.float32(norm.epsilon))
    return _operation(call, lambda x: (x - _by_channel(mean)) * _by_channel(scale) + _by_channel(beta), norm)


def _normalization(call: Call) -> Operation:
    """Its statistics are weights if it learnt them, and settings if it was given them."""
    values = call.settings | {name: floats(tensor) for name, tensor in call.weights.items()}
    if values.get("invert"):
        return _unknown(call)
    scale = 1 / np.maximum(np.sqrt(np.ravel(values["variance"])), 1e-7)
    return _affine(call, Affine(scale, -scale * np.ravel(values["mean"])))


def _activation(kind: str, settings: Mapping[str, Any]) -> Function | None:
    if kind == "activation":
        named = settings["activation"]
        if isinstance(named, dict):  # a layer, or a registered function
            inner = named.get("config")
            if isinstance(inner, dict):
                return _activation(str(named["class_name"]).lower(), inner)
            named = inner
        return _activation(str(named).lower().rpartition(">")[2].replace("_", ""), {})
    if kind in ("relu", "leakyrelu"):
        slope = settings.get("alpha", settings.get("negative_slope", 0.2 if kind == "leakyrelu" else 0))
        top = settings.get("max_value")
        if settings.get("threshold"):
            return None
        return lambda x: np.minimum(np.where(x > 0, x, np.float32(slope) * x), np.inf if top is None else top)
    return None if kind == "elu" and settings.get("alpha", 1) != 1 else _FUNCTIONS.get(kind)


def _arithmetic(call: Call, function: str) -> Operation:
    constants = [None if isinstance(operand, Operand) else np.asarray(operand, np.float32) for operand in call.operands]
    if len(call.inputs) == len(call.operands):

        def combined(*maps: Array) -> Array:
            return reduce(_UFUNCS[function], maps)

        return _with_step(_operation(call, combined), function=combined)
    effect = arithmetic(function, *constants) if len(constants) == 2 and len(call.inputs) == 1 else None
    return _affine(call, effect) if effect else _unknown(call)


def _is_channel_axis(axis: Any) -> bool:
    return axis in (-1, 3)


def _concatenate(call: Call) -> Function | None:
    constants = [operand for operand in call.operands if not isinstance(operand, Operand)]
    axis = constants[0] if constants else call.settings.get("axis")
    return (lambda *maps: np.concatenate(maps)) if _is_channel_axis(axis) else None


def _split(call: Call) -> list[Operation]:
    count = call.settings.get("num_or_size_splits", call.settings.get("num_split"))
    if not str(count).isdecimal():  # parts of several sizes
        return [_unknown(call)]
    axis = call.settings.get("axis", call.operands[0])

    def part(number: int) -> Function | None:
        return (lambda x: np.split(x, int(str(count)))[number]) if _is_channel_axis(axis) else None

    return [_operation(call, part(number), number=number) for number in range(min(int(str(count)), limits.LIST_ITEMS))]


def _slice(call: Call) -> Function | None:
    """Of a map, and of every image in the batch."""
    spec = call.settings.get("slice_spec") or call.operands[-1]
    if not (isinstance(spec, list) and spec and all(isinstance(part, dict) for part in spec)):
        return None
    if spec[0].get("class_name") == "__ellipsis__":
        spec = [{}] * (5 - len(spec)) + spec[1:]
    bounds = [[part.get("config", part).get(key) for key in ("start", "stop", "step")] for part in spec]
    if len(bounds) != 4 or any(bounds[0]) or not all(isinstance(each, int | None) for axis in bounds for each in axis):
        return None
    _, rows, columns, channels = (slice(*axis) for axis in bounds)
    return lambda x: x[channels, rows, columns]


def _pad(call: Call) -> Function | None:
    widths = call.settings.get("pad_width") or call.settings.get("paddings") or call.operands[-1]
    if np.shape(widths) != (4, 2) or str(call.settings.get("mode", "constant")).lower() != "constant":
        return None
    _, rows, columns, channels = widths
    return partial(
        np.pad, pad_width=(channels, rows, columns), constant_values=call.settings.get("constant_values") or 0
    )


def _mean(call: Call) -> Function | None:
    return _global_average if list(np.ravel(call.settings.get("axis", call.operands[-1]))) == [1, 2] else None


def _zero_padding(call: Call) -> Function:
    return lambda x: np.pad(x, [(0, 0), *np.broadcast_to(call.settings["padding"], (2, 2)).tolist()])


def _pool(call: Call, kind: str) -> Operation:
    height, width = _pair(call.settings.get("pool_size", call.settings.get("ksize")))
    strides = _pair(call.settings.get("strides") or (height, width))
    if height != width:
        return _unknown(call)

    def pooled(x: Array, outside: float) -> Array:
        return pool(_padded(x, call.settings["padding"], height, strides, outside), kind, height, strides, 0)

    def run(x: Array) -> Array:
        """Cells outside the map count for nothing."""
        return pooled(x, -np.inf) if kind == "max" else pooled(x, 0) / pooled(np.ones_like(x[:1]), 0)

    return _with_step(_operation(call, run), window=Window((height, width), strides))


def _global_average(x: Array) -> Array:
    return np.asarray(x.mean(axis=(1, 2), keepdims=True))


def _reshape(call: Call) -> Function:
    shape = call.settings["target_shape"]
    shape = shape["items"] if isinstance(shape, dict) else shape
    return lambda x: _as_kept(_channels_last(x).reshape(shape))


def _permute(call: Call) -> Function:
    axes = call.settings["dims"]
    axes = axes["items"] if isinstance(axes, dict) else axes
    return lambda x: _as_kept(_channels_last(x).transpose([axis - 1 for axis in axes]))


def _channels_last(x: Array) -> Array:
    return x.transpose(1, 2, 0) if x.ndim == 3 else x


def _as_kept(x: Array) -> Array:
    """A map is kept with its channels first, and a vector as a map of one cell."""
    if x.ndim == 1:
        return x[:, None, None]
    return x.transpose(2, 0, 1) if x.ndim == 3 else x


def _space_to_depth(call: Call) -> Function:
    side = int(call.settings.get("block_size") or call.operands[-1])
    return lambda x: np.concatenate([x[:, row::side, column::side] for row, column in np.ndindex(side, side)])


def _resize(call: Call, kind: str, keras_version: str) -> Function | None:
    """By a whole factor. A size that the graph works out is taken as the double: no other would fit the next layer."""
    settings = call.settings
    method = str(settings.get("interpolation") or settings.get("method") or "bilinear")
    has_half_pixels = True
    if kind == "upsampling2d":
        method = settings.get("interpolation", "nearest")
        has_half_pixels = not re.fullmatch(r"2\.[0-3]\.\d+", keras_version)  # on TensorFlow 1, it has none
    elif kind != "resizing" and call.kind != "tf.image.resize":
        method = "nearest" if "nearest" in kind else method
        has_half_pixels = bool(settings.get("half_pixel_centers"))
    is_followed = method == "nearest" or (method == "bilinear" and has_half_pixels)
    if not is_followed or settings.get("align_corners") or settings.get("crop_to_aspect_ratio"):
        return None

    def resized(x: Array) -> Array:
        factors = _pair(settings["size"]) if kind == "upsampling2d" else _factors(call, x)
        if method == "nearest":
            return x.repeat(factors[0], axis=1).repeat(factors[1], axis=2)
        for axis, factor in enumerate(factors, 1):
            places = ((np.arange(x.shape[axis] * factor) + 0.5) / factor - 0.5).clip(0, x.shape[axis] - 1)
            before = x.take(np.floor(places).astype(int), axis)
            after = x.take(np.ceil(places).astype(int), axis)
            shares = (places % 1).astype(np.float32)
            x = before + (after - before) * (shares[:, None] if axis == 1 else shares)
        return x

    return resized


def _factors(call: Call, x: Array) -> tuple[int, int]:
    size = call.settings.get("size", call.operands[-1])
    if "height" in call.settings:
        size = [call.settings["height"], call.settings["width"]]
    if not (isinstance(size, list) and all(isinstance(side, int) for side in size)):
        return 2, 2
    return size[0] // x.shape[1], size[1] // x.shape[2]


_FUNCTIONS: dict[str, Function] = {
    **{name: ACTIVATIONS[name] for name in ("linear", "relu6", "tanh", "swish", "mish", "selu", "elu")},
    "silu": ACTIVATIONS["swish"],
    "sigmoid": logistic,
    "softplus": lambda x: np.logaddexp(x, 0),
    **dict.fromkeys(("exp", "exponential"), np.exp),
    "log": np.log,
}
_UFUNCS: dict[str, Function] = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide}
_ARITHMETIC = {
    **dict.fromkeys(("add", "addv2"), "add"),
    **dict.fromkeys(("subtract", "sub"), "sub"),
    **dict.fromkeys(("multiply", "mul"), "mul"),
    **dict.fromkeys(("truediv", "truedivide", "divide", "realdiv"), "div"),
}
_PLAIN_OPS = ("maximum", "minimum", "floor", "abs", "square", "negative", "log1p")  # which have no settings
_PASSING = ("inputlayer", "identity", "dropout", "spatialdropout2d", "gaussiannoise", "gaussiandropout")
_RESIZING = ("upsampling2d", "resizing", "resize", "resizebilinear", "resizenearestneighbor")
_POOLS = dict.fromkeys(("maxpooling2d", "maxpool2d", "maxpool"), "max") | {"averagepooling2d": "average"}
_OTHERS: dict[str, Callable[[Call], Function | None]] = {
    **dict.fromkeys(("concatenate", "concat", "concatv2"), _concatenate),
    "globalaveragepooling2d": lambda call: _global_average,
    **dict.fromkeys(("mean", "reducemean"), _mean),
    "reshape": lambda call: _reshape(call) if "target_shape" in call.settings else None,
    "permute": _permute,
    "pad": _pad,
    "spacetodepth": _space_to_depth,
    "zeropadding2d": _zero_padding,
    "getitem": _slice,
}
