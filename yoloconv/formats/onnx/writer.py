"""Write a `Graph` as ONNX. Inputs and outputs keep their layout; maps are channels first inside."""

import io
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import IO, Any, assert_never

import numpy as np

from yoloconv.contract.description import DESCRIPTION_KEY
from yoloconv.formats.onnx import programs, winograd
from yoloconv.formats.onnx.emitter import Emitter
from yoloconv.formats.onnx.messages import DTYPES, ModelProto
from yoloconv.formats.onnx.suppression import detection_output, non_max_suppression
from yoloconv.graph import ops
from yoloconv.graph.activations import expand
from yoloconv.graph.builder import SUPPRESSION_INPUTS
from yoloconv.graph.interface import PIXELS
from yoloconv.graph.ops import Encoding, Graph, Node
from yoloconv.graph.suppression import corner_inputs
from yoloconv.tensors import Array

_OPSET = 13
_IR_VERSION = 7  # old enough for OpenCV 4, TensorRT 8 and most NPU toolchains
_TO_NCHW = (0, 3, 1, 2)
_TO_NHWC = (0, 2, 3, 1)
_FUNCTIONS = {"logistic": "Sigmoid"}
_NEARLY_ZERO = float(np.finfo(np.float32).tiny)


def to_bytes(graph: Graph) -> bytes:
    """Winograd's kernels are large, and no other tool sees them, so they are never all in one message."""
    if not any(isinstance(node.op, ops.Conv) and node.op.winograd_tile for node in graph.nodes):
        return bytes(to_model(graph).SerializeToString())
    spill = io.BytesIO()
    spill.write(to_model(graph, spill).SerializeToString())
    return spill.getvalue()


def to_model(graph: Graph, spill: IO[bytes] | None = None) -> Any:
    graph = _without_pads(_spelt_out(graph))
    graph = _with_borders_kept(graph)
    graph = _with_whole_constants(graph)
    description = graph.description
    producer, _, version = description.producer.partition(" ")
    model = ModelProto(ir_version=_IR_VERSION, producer_name=producer, producer_version=version)
    model.opset_import.add(version=_OPSET)
    for key, value in {DESCRIPTION_KEY: description.to_json(), **programs.metadata(description)}.items():
        model.metadata_props.add(key=key, value=value)
    model.graph.name = "darknet"
    translator = _Translator(graph, Emitter(model.graph, spill))
    for node in graph.nodes:
        translator.translate(node)
    if description.outputs == "opencv":
        # Many programs fetch `getLayerNames()[i - 1]`, which in OpenCV 5 is the node before the last.
        model.graph.node[-2].name = graph.outputs[0]
        model.graph.node[-1].name = ""
    first = graph.nodes[0]
    nodes = graph.by_name()
    for side, node in ((model.graph.input, first), *((model.graph.output, nodes[name]) for name in graph.outputs)):
        tensor = side.add(name=node.name).type.tensor_type
        tensor.elem_type = DTYPES["uint8" if node.encoding else "float32"]
        for size in _named_shape(node, description.batch):
            tensor.shape.dim.add(**{"dim_param" if isinstance(size, str) else "dim_value": size})
    return model


def _named_shape(node: Node, batch: int | None) -> list[int | str]:
    """Free sizes need names, and equal names promise equal sizes."""
    if isinstance(node.op, ops.Input):
        labels = iter(["batch", "height", "width"] if batch is None else ["height", "width"])
    elif batch is None and not isinstance(node.op, ops.JoinBatch):
        labels = iter(["batch", f"{node.name}_rows", f"{node.name}_columns"])
    else:
        labels = iter([f"{node.name}_rows", f"{node.name}_columns"])
    return [size or next(labels) for size in node.full_shape(batch)]


def _spelt_out(graph: Graph) -> Graph:
    """Engines make their own tables for int8 activations, so those go back to the functions that they stand for."""
    nodes = graph.by_name()
    plain = (replace(node, op=node.op.function) if isinstance(node.op, ops.Lookup) else node for node in graph.nodes)
    graph = expand(replace(graph, nodes=tuple(plain)), has_softplus=True)
    return replace(
        graph, nodes=tuple(replace(node, encoding=nodes.get(node.name, node).encoding) for node in graph.nodes)
    )


def _without_pads(graph: Graph) -> Graph:
    """A window takes any border as an attribute. Separate Pad nodes stop some NPU toolchains."""
    nodes = graph.by_name()

    def absorb(node: Node) -> Node:
        op = node.op
        if not isinstance(op, ops.Conv | ops.MaxPool):
            return node
        pad = nodes[node.inputs[0]].op
        if not isinstance(pad, ops.Pad):
            return node
        if (
            pad.pads[2] != (0, 0)
            or pad.value != (0 if isinstance(op, ops.Conv) else ops.LOWEST)
            or op.pads_yx != ops.NO_PADS
        ):
            return node
        inner = nodes[nodes[node.inputs[0]].inputs[0]]
        pads = []
        for axis, (before, after) in enumerate(pad.pads[:2]):
            span = op.size if isinstance(op, ops.MaxPool) else (op.shape_oihw[2 + axis] - 1) * op.dilation + 1
            even = (inner.shape[axis] + 2 * before - span) // op.stride_yx[axis] + 1 == node.shape[axis]
            pads.append((before, before if even and before > after else after))  # the usual form, where it is the same
        return replace(node, op=replace(op, pads_yx=tuple(pads)), inputs=(inner.name,))

    graph = replace(graph, nodes=tuple(map(absorb, graph.nodes)))
    readers = graph.readers()
    return replace(graph, nodes=tuple(n for n in graph.nodes if readers[n.name] or not isinstance(n.op, ops.Pad)))


def _with_whole_constants(graph: Graph) -> Graph:
    """OpenCV 4.6, which Debian 12 ships, cannot spread one row of constants over all the boxes."""
    readers = graph.readers()

    def whole(node: Node) -> Node:
        if not (isinstance(node.op, ops.Constant) and node.op.value.ndim == 2 and len(readers[node.name]) == 1):
            return node
        (reader,) = readers[node.name]
        if not isinstance(reader.op, ops.Binary) or reader.free_axes:
            return node
        return replace(node, op=ops.Constant(np.broadcast_to(node.op.value, reader.shape)), shape=reader.shape)

    return replace(graph, nodes=tuple(map(whole, graph.nodes)))


def _axes(node: Node) -> list[int]:
    """Where each of our axes stands in the ONNX tensor."""
    return [2, 3, 1] if len(node.shape) == 3 else list(range(1, len(node.shape) + 1))


def _with_borders_kept(graph: Graph) -> Graph:
    """ONNX Runtime before 1.32 merges a border of zeros into the MaxPool after it, which then ignores the border."""
    pooled = {node.inputs[0] for node in graph.nodes if isinstance(node.op, ops.MaxPool)}

    def keep(node: Node) -> Node:
        if node.name in pooled and isinstance(node.op, ops.Pad) and node.op.value == 0:
            return replace(node, op=replace(node.op, value=_NEARLY_ZERO))
        return node

    return replace(graph, nodes=tuple(map(keep, graph.nodes)))


class _Translator:
    """Every tensor that it hands on is float. One that is int8 has been through a pair of rounding nodes.

    On x86, ONNX Runtime uses its integer kernels only where such a pair has a single reader. So a
    tensor with several stays in float, and each reader rounds it, as TensorRT's own tools do.
    """

    def __init__(self, graph: Graph, emit: Emitter) -> None:
        self._graph = graph
        self._nodes = graph.by_name()
        self._emit = emit
        self._tensors: dict[str, str] = {}
        self._results: list[str] = []
        self._reads = Counter(name for node in graph.nodes for name in node.inputs)
        self._pairs = Counter[str]()

    def translate(self, node: Node) -> None:
        emit = self._emit
        before = len(self._emit.target.node)
        emit.scope = node.name
        x = self._translate(node, [self._read(name) for name in node.inputs])
        if isinstance(node.op, ops.Input | ops.Constant | ops.Suppress):
            self._tensors[node.name] = x
            return
        if scale := _scale(node):
            # An integer convolution needs its own pair. OpenVINO 2026 gets one wrong that reads a Concat directly.
            shared = self._reads[node.name] != 1
            if isinstance(node.op, ops.Concat) or (shared and isinstance(node.op, ops.Conv)):
                x = unchanged(emit, rounded(emit, x, scale))
            x = x if shared else rounded(emit, x, scale)
        if len(emit.target.node) == before and node.name in (*self._graph.outputs, *SUPPRESSION_INPUTS):
            x = emit("Identity", x)
        self._tensors[node.name] = emit.name_last(node.name) if len(emit.target.node) > before else x

    def _read(self, name: str) -> str:
        node = self._nodes[name]
        if not (scale := _scale(node)) or self._reads[name] == 1 or isinstance(node.op, ops.Constant):
            return self._tensors[name]
        self._pairs[name] += 1
        return rounded(self._emit, self._tensors[name], scale, self._pairs[name] % 4)

    def _translate(self, node: Node, names: Sequence[str]) -> str:
        emit = self._emit
        constant = self._emit.constant
        axes = _axes(node)
        op = node.op
        match op:
            case ops.Input():
                x = emit.to_float(node.name) if node.encoding else node.name  # TensorRT takes bytes into nothing else
                return x if self._graph.description.layout == "nchw" else emit("Transpose", x, perm=_TO_NCHW)
            case ops.Constant():
                value = op.value[None] if op.value.ndim else op.value
                value = value.transpose(_TO_NCHW) if value.ndim == 4 else value
                if node.encoding:
                    return stored(emit, node.encoding.encode(value), node.encoding.scale)
                return constant("value", value, np.float32)
            case ops.Conv() if op.winograd_tile:
                return winograd.convolve(emit, names[0], op, node.shape[:2])
            case ops.Conv():
                return self._conv(node, op, names[0])
            case ops.MaxPool():
                return emit("MaxPool", *names, kernel_shape=[op.size] * 2, strides=op.stride_yx, pads=_pads(op))
            case ops.Pad():
                pads = np.zeros((2, len(axes) + 1))
                pads[:, axes] = np.transpose(op.pads)
                widths = constant("pads", pads.ravel())
                fill = constant("value", op.value, np.float32)
                return emit("Pad", *names, widths, fill, mode="constant")  # pnnx needs the default written out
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
                whole = self._nodes[node.inputs[0]].shape
                cut = sorted(
                    (axis for axis, size in enumerate(node.shape) if size != whole[axis]), key=axes.__getitem__
                )
                bounds = {"begin": op.begin, "end": op.end, "axes": axes, "step": op.step}
                return emit("Slice", *names, *(constant(key, np.take(values, cut)) for key, values in bounds.items()))
            case ops.Reshape():
                return self._reshape(node, op, names[0])
            case ops.Transpose() if node.name == PIXELS or (len(axes) == 3 and node.name in self._graph.outputs):
                return names[0]  # the file has it channels first, as it is inside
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
                return names[0]
            case ops.Suppress():
                return self._suppress(node, op)
            case ops.Result():
                return self._results[op.position]
            case ops.DetectionOutput():
                return detection_output(emit, names[0], names[1], self._nodes[node.inputs[1]].shape, op.settings)
            case ops.ArgMax():
                return emit.to_float(emit("ArgMax", *names, axis=axes[-1], keepdims=1))
            case ops.JoinBatch():
                return emit("Reshape", *names, constant("shape", [-1, *node.shape[1:]]))
            case ops.Size():
                return emit("Reshape", emit.to_float(emit.sizes(names[0], 3, 2)), constant("shape", [1, 1, 2]))
            case ops.Cells() | ops.PerCell():
                return self._for_each_cell(op, names[0])
            case ops.Composite() | ops.Lookup() | ops.DecodeImages():
                raise ValueError(f"{op} has no ONNX form")
            case _:
                assert_never(op)

    def _conv(self, node: Node, op: ops.Conv, x: str) -> str:
        incoming = self._nodes[node.inputs[0]].encoding
        pads = _pads(op)
        if incoming and incoming.zero_point:
            x = centred(self._emit, x, pads, incoming)
            pads = [0] * 4
        options = {"kernel_shape": op.shape_oihw[2:], "dilations": [op.dilation] * 2, "group": op.groups}
        return self._emit("Conv", x, *weights(self._emit, op, incoming), **options, strides=op.stride_yx, pads=pads)

    def _reshape(self, node: Node, op: ops.Reshape, x: str) -> str:
        emit = self._emit
        producer = self._nodes[node.inputs[0]]
        if len(producer.shape) == 3:
            x = emit("Transpose", x, perm=_TO_NHWC)
        if op.free_shape:
            x = emit("Reshape", x, self._free_shape(op.free_shape))
        elif node.shape != producer.shape:
            # OpenCV ignores the input's declared size, and with -1 would take a larger image for several.
            batch = 0 if self._graph.description.output_kind.made_for_opencv else -1
            x = emit("Reshape", x, emit.constant("shape", [batch, *node.shape]))
        if len(node.shape) == 3 and node.name not in self._graph.outputs:
            x = emit("Transpose", x, perm=_TO_NCHW)
        return x

    def _free_shape(self, shape: Sequence[int | ops.Side]) -> str:
        """A size of 0 keeps the batch as it is."""
        emit = self._emit
        if all(isinstance(size, int) for size in shape):
            return emit.constant("shape", [0, *shape])

        def vector(size: int | ops.Side) -> str:
            if isinstance(size, int):
                return emit.constant("size", [size])
            side = emit("Mul", emit.sizes(self._tensors[size.map], 2 + size.axis), vector(size.factor.numerator))
            return emit("Div", side, vector(size.factor.denominator))

        return emit("Concat", *map(vector, (0, *shape)), axis=0)

    def _for_each_cell(self, op: ops.Cells | ops.PerCell, x: str) -> str:
        emit = self._emit
        repeats = emit.constant("repeats", op.repeats if isinstance(op, ops.Cells) else len(op.rows))
        height, width = (emit("Gather", emit("Shape", x), emit.constant("axis", axis)) for axis in (2, 3))
        count = emit("Mul", emit("Mul", height, width), repeats)
        rows = emit("Range", emit.constant("start", 0), count, emit.constant("step", 1))
        if isinstance(op, ops.PerCell):
            return emit("Gather", emit.constant("rows", op.rows[None], np.float32), emit("Mod", rows, repeats), axis=1)
        cells = emit("Reshape", emit("Div", rows, repeats), emit.constant("shape", [1, -1, 1]))
        return emit.to_float(emit("Concat", emit("Mod", cells, width), emit("Div", cells, width), axis=2))

    def _suppress(self, node: Node, op: ops.Suppress) -> str:
        steps, inputs = corner_inputs(self._graph, node)
        for step in steps:
            self._nodes[step.name] = step
            self.translate(step)
        self._emit.scope = node.name
        self._results = non_max_suppression(self._emit, inputs[0], inputs[1], op.settings)
        return ""


def _scale(node: Node) -> float | None:
    """Of an int8 tensor other than the pixels, which their readers round."""
    return (
        node.encoding.scale
        if node.encoding and (node.encoding.dtype, node.encoding.zero_point) == ("int8", 0)
        else None
    )


def _pads(op: ops.Conv | ops.MaxPool) -> list[int]:
    return list(np.transpose(op.pads_yx).ravel().tolist())


def rounded(emit: Emitter, x: str, scale: float, copy: int = 0) -> str:
    """`copy` numbers the pairs on one tensor. It goes into the unused axis, or ONNX Runtime would merge them."""
    encoding = emit.constant("scale", scale, np.float32), emit.constant("zero_point", 0, np.int8)
    return emit("DequantizeLinear", emit("QuantizeLinear", x, *encoding, axis=copy), *encoding)


def unchanged(emit: Emitter, x: str) -> str:
    """A float node that no optimizer removes, to stand between a DequantizeLinear and its readers."""
    return emit("LeakyRelu", x, alpha=1.0)


def stored(emit: Emitter, values: Array, scales: Array | float) -> str:
    """A constant that is int8 already, with one scale or with one for each filter."""
    encoding = emit.constant("scales", scales, np.float32), emit.constant("zero_points", np.zeros_like(scales), np.int8)
    return emit("DequantizeLinear", emit.constant("int8", values, np.int8), *encoding, axis=0)


def centred(emit: Emitter, x: str, pads: list[int], encoding: Encoding) -> str:
    """TensorRT takes no zero point but 0, which would leave the pixels 7 bits. So they are shifted in float.

    Their border is black, and no longer zero, so it has to come first.
    """
    if any(pads):
        x = emit("Pad", x, emit.constant("pads", [0, 0, *pads[:2], 0, 0, *pads[2:]]))
    return rounded(
        emit, emit("Add", x, emit.constant("shift", encoding.zero_point * encoding.scale, np.float32)), encoding.scale
    )


def weights(emit: Emitter, op: ops.Conv, incoming: Encoding | None) -> tuple[str, str]:
    """The kernel and the bias. The bias is float, as TensorRT requires, and undoes the shift of `centred`."""
    if op.kernel_scales is not None and incoming:
        steps = op.bias - incoming.zero_point * op.kernel_oihw.sum(axis=(1, 2, 3), dtype=np.int64)
        bias = steps * op.kernel_scales.astype(np.float64) * incoming.scale
        return stored(emit, op.kernel_oihw, op.kernel_scales), emit.constant("bias", bias, np.float32)
    kernel = emit.constant("kernel", op.kernel_oihw, np.float16 if op.half else np.float32)
    return emit.to_float(kernel) if op.half else kernel, emit.constant("bias", op.bias, np.float32)
