"""Build a `Graph` as a functional Keras model, of built-in layers and ops only."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, assert_never

import numpy as np

from yoloconv.errors import UsageError
from yoloconv.formats.keras.library import keras
from yoloconv.graph import ops
from yoloconv.graph.activations import expand
from yoloconv.graph.ops import Graph, Node
from yoloconv.tensors import Array

UNLEARNED = "darknet_other_values"
_ACTIVATIONS = {"mish": "mish", "swish": "silu", "logistic": "sigmoid", "exp": "exponential"}
_BINARY = {"sub": "subtract", "mul": "multiply", "div": "divide", "max": "maximum", "min": "minimum"}


def layer_name(node: str) -> str:
    """Keras allows no slash."""
    return node.replace("/", "_")


def batch_norm_name(scope: str) -> str:
    return f"{scope}_bn"


def to_model(graph: Graph) -> Any:
    graph = expand(graph, has_softplus=True, keep=_ACTIVATIONS)
    translator = _Translator(graph)
    for node in graph.nodes:
        translator.translate(node)
    outputs = [translator.tensors[name] for name in graph.outputs]
    try:
        return keras.Model(translator.input, outputs if len(outputs) > 1 else outputs[0], name="darknet")
    except ValueError as cause:  # only Keras knows the names that it gave to its ops
        taken = [new for new in graph.description.renamed.values() if f'"{new}"' in str(cause)]
        if taken:
            raise UsageError(
                f"the name {taken[0]!r} is taken by a layer of the Keras model.", "Choose another name."
            ) from None
        raise


class _Translator:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        first = graph.nodes[0]
        self.input = keras.Input(first.shape, graph.description.batch, first.dtype, name=first.name)
        self.tensors: dict[str, Any] = {}
        self._shared: dict[object, Any] = {}
        self._last_layer: tuple[str, Any] = (first.name, self.input)

    def translate(self, node: Node) -> None:
        name = layer_name(node.name)
        x = self._translate(node, name, [self.tensors[earlier] for earlier in node.inputs])
        public = node.name in self._graph.outputs or node.name.endswith("/output")
        if public and (self._last_layer[0] != name or self._last_layer[1] is not x):  # an op has no name
            x = keras.layers.Identity(name=name)(x)
        self.tensors[node.name] = x

    def _call(self, layer: Any, x: Any) -> Any:
        self._last_layer = layer.name, layer(x)
        return self._last_layer[1]

    def _translate(self, node: Node, name: str, inputs: Sequence[Any]) -> Any:
        layers = keras.layers
        call = self._call
        x = inputs[0] if inputs else None
        op = node.op
        match op:
            case ops.Input():
                return self._carrying_unlearned(self.input)
            case ops.Constant():
                return op.value if op.value.ndim else float(op.value)
            case ops.Conv():
                return self._learned(node, op, op.learned, x) if op.learned else _fixed(op, x)
            case ops.MaxPool():
                return call(layers.MaxPooling2D(op.size, op.stride_yx, _padding(op), name=name), x)
            case ops.Pad(pads=(_, _, (0, 0)), value=0):
                return call(layers.ZeroPadding2D(op.pads[:2], name=name), x)
            case ops.Pad():
                return keras.ops.pad(x, ((0, 0), *op.pads), constant_values=op.value)
            case ops.Upsample():
                return call(layers.UpSampling2D(op.factor, name=name), x)
            case ops.Leaky():
                return call(layers.LeakyReLU(op.slope, name=name), x)
            case ops.Unary("log" | "floor"):
                return getattr(keras.ops, op.function)(x)
            case ops.Unary(function) | ops.Composite(function):
                return call(layers.Activation(_ACTIVATIONS.get(function, function), name=name), x)
            case ops.Binary("add") if all(map(keras.backend.is_keras_tensor, inputs)):
                return call(layers.Add(name=name), list(inputs))
            case ops.Binary():
                return getattr(keras.ops, _BINARY.get(op.function, op.function))(*inputs)
            case ops.Concat():
                return call(layers.Concatenate(op.axis + 1, name=name), list(inputs))
            case ops.Slice():
                return inputs[0][(slice(None), *map(slice, op.begin, op.end, op.step))]
            case ops.Reshape():
                return x if inputs[0].shape[1:] == node.shape else call(layers.Reshape(node.shape, name=name), x)
            case ops.Transpose():
                return call(layers.Permute([axis + 1 for axis in op.axes], name=name), x)
            case ops.Reduce():
                return getattr(keras.ops, op.function)(x, [axis + 1 for axis in op.axes], keepdims=True)
            case ops.Softmax():
                return call(layers.Softmax(name=name), x)
            case ops.Convert():
                return keras.ops.cast(x, "float32")
            case ops.Lookup() | ops.Suppress() | ops.Result() | ops.DecodeImages() | ops.DetectionOutput():
                raise ValueError(f"{op} has no Keras form")
            case ops.ArgMax() | ops.JoinBatch() | ops.Size() | ops.Cells() | ops.PerCell():
                raise ValueError(f"{op} has no Keras form")
            case _:
                assert_never(op)

    def _learned(self, node: Node, op: ops.Conv, learned: ops.Learned, x: Any) -> Any:
        scope = node.name.partition("/")[0]
        blocks = learned.blocks
        layers = keras.layers
        if learned.gain != 1:
            x = layers.Rescaling(learned.gain, name=f"{scope}_rescale")(x)
        if "value" in blocks:  # the gain of 0 has silenced the kernel
            return self._layer(
                scope, layers.Dense(len(op.bias), name=scope), x, [op.kernel_oihw[:, :, 0, 0].T, op.bias]
            )
        if "kernel" in blocks:
            x = self._convolution(scope, op, learned, x)
        if "gamma" not in blocks:
            return x
        norm = layers.BatchNormalization(
            epsilon=learned.epsilon, trainable=learned.stores_statistics, name=batch_norm_name(scope)
        )
        return self._layer(learned.owner, norm, x, [blocks[key] for key in ("gamma", "bias", "mean", "variance")])

    def _convolution(self, scope: str, op: ops.Conv, learned: ops.Learned, x: Any) -> Any:
        kernel_hwio: Array = learned.blocks["kernel"].reshape(op.shape_oihw).transpose(2, 3, 1, 0)
        rows, columns, _, filters = kernel_hwio.shape
        bias = [] if "gamma" in learned.blocks else [learned.blocks["bias"]]
        x, strides, padding = _window(op, x)
        options = {"strides": strides, "padding": padding, "dilation_rate": op.dilation, "use_bias": bool(bias)}
        if op.depthwise:
            kernel_hwio = kernel_hwio.reshape(rows, columns, op.groups, -1)
            layer = keras.layers.DepthwiseConv2D(
                (rows, columns), depth_multiplier=filters // op.groups, name=scope, **options
            )
        else:
            layer = keras.layers.Conv2D(filters, (rows, columns), groups=op.groups, name=scope, **options)
        key = learned.owner, op.groups, *options.values()
        return _skipping(op, strides, self._layer(key, layer, x, [kernel_hwio, *bias]))

    def _layer(self, key: object, layer: Any, x: Any, values: Sequence[Array]) -> Any:
        """Darknet layers that share their weights become one Keras layer, where their settings allow it."""
        layer = self._shared.setdefault(key, layer)
        x = layer(x)
        layer.set_weights(values)
        return x

    def _carrying_unlearned(self, x: Any) -> Any:
        """Keras saves only connected layers. So these values hang on a branch that is never chosen."""
        if not self._graph.unlearned:
            return x
        values = np.concatenate([block.ravel() for block in self._graph.unlearned])
        layer = keras.layers.Dense(len(values), use_bias=False, trainable=False, name=UNLEARNED)
        unused = self._layer(UNLEARNED, layer, keras.ops.cast(x[:, :1, :1, :1], "float32"), [values[None]])
        return keras.ops.where(np.array(False), keras.ops.cast(unused[:, :, :, :1], x.dtype), x)


def _fixed(op: ops.Conv, x: Any) -> Any:
    """These are all depthwise."""
    if op.shape_oihw[2:] == (1, 1) and op.stride_yx == (1, 1):
        return keras.ops.add(keras.ops.multiply(x, op.kernel_oihw.ravel()), op.bias)
    x, strides, padding = _window(op, x)
    x = keras.ops.depthwise_conv(x, op.kernel_oihw.transpose(2, 3, 0, 1), strides[0], padding)
    return _skipping(op, strides, keras.ops.add(x, op.bias) if op.bias.any() else x)


def _padding(op: ops.Conv | ops.MaxPool) -> str:
    return "valid" if op.pads_yx == ops.NO_PADS else "same"


def _window(op: ops.Conv, x: Any) -> tuple[Any, tuple[int, int], str]:
    """Keras has no strides with dilation, and no unequal ones by channel. Those run at stride 1, and then skip."""
    if (op.dilation > 1 and op.stride_yx != (1, 1)) or (
        len(set(op.stride_yx)) > 1 and (op.depthwise or not op.learned)
    ):
        return keras.ops.pad(x, ((0, 0), *op.pads_yx, (0, 0))), (1, 1), "valid"
    return x, op.stride_yx, _padding(op)


def _skipping(op: ops.Conv, strides: tuple[int, int], x: Any) -> Any:
    return x if strides == op.stride_yx else x[:, :: op.stride_yx[0], :: op.stride_yx[1], :]
