"""Write a `Graph` as a frozen graph or a SavedModel, using only ops that TensorFlow 1 had too."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, assert_never

import numpy as np

from yoloconv.contract.tensors import Array, Dims
from yoloconv.formats.tensorflow.library import GraphDef, SavedModel, tf
from yoloconv.formats.tensorflow.names import DESCRIPTION_ATTRIBUTE
from yoloconv.formats.tensorflow.nodes import make_constant, make_node
from yoloconv.graph import ops
from yoloconv.graph.activations import expand
from yoloconv.graph.ops import Graph, Node

_PRODUCER = 134  # TensorFlow 1.15. Below 22, readers take a placeholder's shape less strictly.
_FUNCTIONS = {
    **{"relu": "Relu", "relu6": "Relu6", "logistic": "Sigmoid", "tanh": "Tanh", "exp": "Exp", "log": "Log"},
    **{"floor": "Floor", "softplus": "Softplus", "add": "AddV2", "sub": "Sub", "mul": "Mul", "div": "RealDiv"},
    **{"max": "Maximum", "min": "Minimum"},
}


def serialized_parts(graph: Graph) -> Iterator[bytes]:
    """Joined protocol buffers read as their merger, so only one layer need be in memory at a time."""
    return (part.SerializeToString(deterministic=True) for part in _parts(graph))


def to_saved_model(graph: Graph) -> bytes:
    """A saved_model.pb. With no variables, it is all that the folder needs."""
    model = SavedModel(saved_model_schema_version=1)
    meta_graph = model.meta_graphs.add()
    meta_graph.meta_info_def.tags.append(tf.saved_model.SERVING)
    for part in _parts(graph):
        meta_graph.graph_def.MergeFrom(part)
    signature = meta_graph.signature_def[tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY]
    signature.method_name = tf.saved_model.PREDICT_METHOD_NAME
    nodes = graph.by_name()
    for side, names in ((signature.inputs, [graph.nodes[0].name]), (signature.outputs, graph.outputs)):
        for name in names:
            side[name].name = f"{name}:0"
            side[name].dtype = _dtype(nodes[name]).as_datatype_enum
            side[name].tensor_shape.CopyFrom(tf.TensorShape([graph.description.batch, *nodes[name].shape]).as_proto())
    return bytes(model.SerializeToString(deterministic=True))


def _parts(graph: Graph) -> Iterator[Any]:
    graph = expand(graph, has_softplus=True)
    nodes = graph.by_name()
    for node in graph.nodes:
        emitter = _Emitter(node, graph)
        emitter.translate([nodes[name] for name in node.inputs])
        yield emitter.part
    yield GraphDef(versions={"producer": _PRODUCER})


def _dtype(node: Node) -> Any:
    return tf.as_dtype(node.dtype)


class _Emitter:
    """The TensorFlow nodes for one of ours. The last of them takes its name."""

    def __init__(self, node: Node, graph: Graph) -> None:
        self.part = GraphDef()
        self._node = node
        self._description = graph.description

    def translate(self, inputs: Sequence[Node]) -> None:
        self._translate(inputs)
        self.part.node[-1].name = self._node.name

    def _name(self, label: str) -> str:
        taken = {node.name for node in self.part.node}
        stem = f"{self._node.name}/{label}"
        return stem if stem not in taken else f"{stem}_{len(taken)}"

    def _emit(self, op: str, *inputs: str, **attributes: Any) -> str:
        if op not in ("Placeholder", "Cast"):
            attributes["T"] = tf.float32
        self.part.node.append(make_node(op, self._name(op), inputs, **attributes))
        return str(self.part.node[-1].name)

    def _constant(self, label: str, value: Any, dtype: Any = np.int32) -> str:
        return str(make_constant(self._name(label), np.asarray(value, dtype), self.part).name)

    def _translate(self, inputs: Sequence[Node]) -> None:
        node, names, emit, constant = self._node, self._node.inputs, self._emit, self._constant
        match op := node.op:
            case ops.Input():
                shape = tf.TensorShape([self._description.batch, *node.shape])
                emit(
                    "Placeholder",
                    dtype=_dtype(node),
                    shape=shape,
                    **{DESCRIPTION_ATTRIBUTE: self._description.to_json()},
                )
            case ops.Constant():
                constant("value", op.value[None] if op.value.ndim else op.value, np.float32)
            case ops.Conv():
                x = self._convolve(names[0], op, inputs[0].shape)
                emit("BiasAdd", x, constant("bias", op.bias, np.float32), data_format="NHWC")
            case ops.MaxPool():
                emit("MaxPool", *names, ksize=[1, op.size, op.size, 1], **_window(op))
            case ops.Pad() if op.value == 0:
                emit("Pad", *names, constant("paddings", [(0, 0), *op.pads]), Tpaddings=tf.int32)
            case ops.Pad():
                paddings = constant("paddings", [(0, 0), *op.pads])
                emit("PadV2", *names, paddings, constant("value", op.value, np.float32), Tpaddings=tf.int32)
            case ops.Upsample():
                # Sampling at cell centres keeps rounding from picking a neighbour at odd factors.
                centred = {"half_pixel_centers": True} if op.factor & (op.factor - 1) else {}
                emit("ResizeNearestNeighbor", *names, constant("size", node.shape[:2]), align_corners=False, **centred)
            case ops.Leaky():
                emit("LeakyRelu", *names, alpha=op.slope)
            case ops.Unary() | ops.Binary():
                emit(_FUNCTIONS[op.function], *names)
            case ops.Concat():
                self._concat(names, op.axis)
            case ops.Slice():
                self._slice(names[0], op)
            case ops.Reshape():
                emit("Reshape", *names, constant("shape", [-1, *node.shape]), Tshape=tf.int32)
            case ops.Transpose():
                emit("Transpose", *names, constant("axes", [0, *np.add(op.axes, 1)]), Tperm=tf.int32)
            case ops.Reduce():
                emit(op.function.title(), *names, constant("axes", np.add(op.axes, 1)), keep_dims=True, Tidx=tf.int32)
            case ops.Softmax():
                emit("Softmax", *names)
            case ops.Convert():
                emit("Cast", *names, SrcT=_dtype(inputs[0]), DstT=tf.float32)
            case ops.Composite() | ops.Lookup() | ops.Suppress() | ops.Result():
                raise ValueError(f"{op} has no TensorFlow form")
            case _:
                assert_never(op)

    def _concat(self, names: Sequence[str], axis: int) -> str:
        return self._emit("ConcatV2", *names, self._constant("axis", axis + 1), N=len(names), Tidx=tf.int32)

    def _slice(self, x: str, op: ops.Slice) -> str:
        begin, end = self._constant("begin", [0, *op.begin]), self._constant("end", [0, *op.end])
        step = self._constant("step", [1, *op.step])
        masks = {"begin_mask": 1, "end_mask": 1, "ellipsis_mask": 0, "new_axis_mask": 0, "shrink_axis_mask": 0}
        return self._emit("StridedSlice", x, begin, end, step, Index=tf.int32, **masks)

    def _convolve(self, x: str, op: ops.Conv, shape: Dims) -> str:
        if op.depthwise:
            return self._depthwise(x, op, shape)
        if op.groups == 1:
            kernel = self._constant("kernel", _to_hwio(op.kernel_oihw), np.float32)
            return self._emit("Conv2D", x, kernel, dilations=[1, op.dilation, op.dilation, 1], **_window(op))
        # Grouped Conv2D is missing from older releases and from the fused CPU kernels.
        depth, parts = op.kernel_oihw.shape[1], []
        for group, kernel_oihw in enumerate(np.split(op.kernel_oihw, op.groups)):
            part = self._slice(x, ops.Slice((0, 0, group * depth), (*shape[:2], (group + 1) * depth), (1, 1, 1)))
            parts.append(self._convolve(part, replace(op, kernel_oihw=kernel_oihw, groups=1), shape))
        return self._concat(parts, axis=2)

    def _depthwise(self, x: str, op: ops.Conv, shape: Dims) -> str:
        """On the CPU this op ignores dilations and refuses unequal strides, so both are spelt out."""
        filters, _, rows, columns = op.kernel_oihw.shape
        spread = np.zeros(((rows - 1) * op.dilation + 1, (columns - 1) * op.dilation + 1, filters), np.float32)
        spread[:: op.dilation, :: op.dilation] = op.kernel_oihw[:, 0].transpose(1, 2, 0)
        kernel = self._constant("kernel", spread.reshape(*spread.shape[:2], op.groups, -1), np.float32)
        if op.stride_yx[0] == op.stride_yx[1]:
            return self._emit("DepthwiseConv2dNative", x, kernel, **_window(op))
        x = self._emit("Pad", x, self._constant("paddings", [(0, 0), *op.pads_yx, (0, 0)]), Tpaddings=tf.int32)
        x = self._emit(
            "DepthwiseConv2dNative", x, kernel, **_window(replace(op, stride_yx=(1, 1), pads_yx=ops.NO_PADS))
        )
        end = [(count - 1) * stride + 1 for count, stride in zip(self._node.shape[:2], op.stride_yx, strict=True)]
        return self._slice(x, ops.Slice((0, 0, 0), (*end, filters), (*op.stride_yx, 1)))


def _window(op: ops.Conv | ops.MaxPool) -> dict[str, Any]:
    padding = "VALID" if op.pads_yx == ops.NO_PADS else "SAME"
    return {"strides": [1, *op.stride_yx, 1], "padding": padding, "data_format": "NHWC"}


def _to_hwio(kernel_oihw: Array) -> Array:
    """In bands of filters that fit the cache, which is several times quicker than one transposition."""
    out = np.empty([kernel_oihw.shape[axis] for axis in (2, 3, 1, 0)], np.float32)
    for start in range(0, len(kernel_oihw), 32):
        out[..., start : start + 32] = kernel_oihw[start : start + 32].transpose(2, 3, 1, 0)
    return out
