"""Write a `Graph` as ONNX. Inputs and outputs keep their layout; maps are channels first inside."""

from collections.abc import Sequence
from typing import Any, assert_never

import numpy as np

from yoloconv.contract.description import DESCRIPTION_KEY
from yoloconv.formats.onnx.library import onnx
from yoloconv.graph import ops
from yoloconv.graph.activations import expand
from yoloconv.graph.ops import Graph, Node

_OPSET, _IR_VERSION = 13, 7  # old enough for OpenCV 4, TensorRT 8 and most NPU toolchains
_TO_NCHW, _TO_NHWC = (0, 3, 1, 2), (0, 2, 3, 1)
_FUNCTIONS = {"logistic": "Sigmoid"}


def to_model(graph: Graph) -> Any:
    graph = expand(graph, has_softplus=True)
    producer, _, version = graph.description.producer.partition(" ")
    model = onnx.ModelProto(ir_version=_IR_VERSION, producer_name=producer, producer_version=version)
    model.opset_import.add(version=_OPSET)
    model.metadata_props.add(key=DESCRIPTION_KEY, value=graph.description.to_json())
    model.graph.name = "darknet"
    translator = _Translator(graph, model.graph)
    for node in graph.nodes:
        translator.translate(node)
    nodes = graph.by_name()
    for side, names in ((model.graph.input, [graph.nodes[0].name]), (model.graph.output, graph.outputs)):
        for name in names:
            dtype = onnx.TensorProto.UINT8 if nodes[name].encoding else onnx.TensorProto.FLOAT
            shape = [graph.description.batch or "batch", *nodes[name].shape]
            side.append(onnx.helper.make_tensor_value_info(name, dtype, shape))
    return model


def _axes(node: Node) -> list[int]:
    """Where each of our axes stands in the ONNX tensor."""
    return [2, 3, 1] if len(node.shape) == 3 else list(range(1, len(node.shape) + 1))


class _Translator:
    def __init__(self, graph: Graph, target: Any) -> None:
        self._nodes = graph.by_name()
        self._outputs = graph.outputs
        self._target = target
        self._tensors: dict[str, str] = {}

    def translate(self, node: Node) -> None:
        self._node = node
        self._tensors[node.name] = self._translate([self._tensors[name] for name in node.inputs])
        if not isinstance(node.op, ops.Input | ops.Constant):
            last = self._target.node[-1]
            last.name = last.output[0] = self._tensors[node.name] = node.name

    def _emit(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"{self._node.name}/{op}_{len(self._target.node)}"
        self._target.node.append(onnx.helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def _constant(self, label: str, value: Any, dtype: Any = np.int64) -> str:
        array, name = np.asarray(value, dtype), f"{self._node.name}/{label}"
        tensor = self._target.initializer.add(name=name, dims=array.shape)
        tensor.data_type, tensor.raw_data = onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.tobytes()
        return name

    def _translate(self, names: Sequence[str]) -> str:
        node, emit, constant, axes = self._node, self._emit, self._constant, _axes(self._node)
        match op := node.op:
            case ops.Input() if node.encoding:  # TensorRT takes bytes into nothing but a Cast
                return node.name
            case ops.Input():
                return emit("Transpose", node.name, perm=_TO_NCHW)
            case ops.Constant():
                value = op.value[None] if op.value.ndim else op.value
                return constant("value", value.transpose(_TO_NCHW) if value.ndim == 4 else value, np.float32)
            case ops.Conv():
                kernel, bias = constant("kernel", op.kernel_oihw, np.float32), constant("bias", op.bias, np.float32)
                options = {"kernel_shape": op.kernel_oihw.shape[2:], "dilations": [op.dilation] * 2, "group": op.groups}
                return emit("Conv", *names, kernel, bias, **options, **_window(op))
            case ops.MaxPool():
                return emit("MaxPool", *names, kernel_shape=[op.size] * 2, **_window(op))
            case ops.Pad():
                pads = np.zeros((2, len(axes) + 1))
                pads[:, axes] = np.transpose(op.pads)
                return emit("Pad", *names, constant("pads", pads.ravel()), constant("value", op.value, np.float32))
            case ops.Upsample():
                scales = constant("scales", [1, 1, op.factor, op.factor], np.float32)
                sampling = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
                return emit("Resize", *names, "", scales, **sampling)
            case ops.Leaky():
                return emit("LeakyRelu", *names, alpha=op.slope)
            case ops.Unary("relu6"):
                return emit("Clip", *names, constant("low", 0, np.float32), constant("high", 6, np.float32))
            case ops.Unary() | ops.Binary():
                return emit(_FUNCTIONS.get(op.function, op.function.title()), *names)
            case ops.Concat():
                return emit("Concat", *names, axis=axes[op.axis])
            case ops.Slice():
                producer = self._nodes[node.inputs[0]]
                cut = sorted(
                    (axis for axis, size in enumerate(node.shape) if size != producer.shape[axis]), key=axes.__getitem__
                )
                bounds = {"begin": op.begin, "end": op.end, "axes": axes, "step": op.step}
                return emit("Slice", *names, *(constant(key, np.take(values, cut)) for key, values in bounds.items()))
            case ops.Reshape():
                return self._reshape(names[0])
            case ops.Transpose():
                order = np.zeros(len(axes) + 1, int)
                order[axes] = np.take(axes, op.axes)
                return emit("Transpose", *names, perm=order.tolist())
            case ops.Reduce("sum"):
                return emit("ReduceSum", *names, constant("axes", np.take(axes, op.axes)), keepdims=1)
            case ops.Reduce("mean", (0, 1)):
                return emit("GlobalAveragePool", *names)
            case ops.Reduce():
                return emit(f"Reduce{op.function.title()}", *names, axes=np.take(axes, op.axes).tolist(), keepdims=1)
            case ops.Softmax():
                return emit("Softmax", *names, axis=axes[-1])
            case ops.Convert():
                return emit("Transpose", emit("Cast", *names, to=onnx.TensorProto.FLOAT), perm=_TO_NCHW)
            case ops.Composite() | ops.Lookup() | ops.Suppress() | ops.Result():
                raise ValueError(f"{op} has no ONNX form")
            case _:
                assert_never(op)

    def _reshape(self, x: str) -> str:
        node, producer = self._node, self._nodes[self._node.inputs[0]]
        if len(producer.shape) == 3:
            x = self._emit("Transpose", x, perm=_TO_NHWC)
        if node.shape != producer.shape:
            x = self._emit("Reshape", x, self._constant("shape", [-1, *node.shape]))
        if len(node.shape) == 3 and node.name not in self._outputs:
            x = self._emit("Transpose", x, perm=_TO_NCHW)
        return x


def _window(op: ops.Conv | ops.MaxPool) -> dict[str, Any]:
    return {"strides": op.stride_yx, "pads": np.transpose(op.pads_yx).ravel().tolist()}
