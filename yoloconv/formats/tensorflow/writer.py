"""Write a `Graph` as a frozen graph or a SavedModel, using only ops that TensorFlow 1.15 had too."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, assert_never

import numpy as np

from yoloconv.formats.tensorflow.emitter import FLOAT, INT, Emitter, Shape, Type, set_shape
from yoloconv.formats.tensorflow.image_decoder import decode_images, in_image
from yoloconv.formats.tensorflow.messages import DTYPES, GraphDef, SavedModel
from yoloconv.formats.tensorflow.names import DESCRIPTION_ATTRIBUTE, SIGNATURE
from yoloconv.formats.tensorflow.seal import Seal
from yoloconv.formats.wire import Piece, field
from yoloconv.graph import ops
from yoloconv.graph.activations import expand
from yoloconv.graph.ops import Graph, Node
from yoloconv.graph.suppression import corner_inputs
from yoloconv.tensors import Array

_PRODUCER = 134  # TensorFlow 1.15. Below 22, readers take a placeholder's shape less strictly.
_FUNCTIONS = {
    **{"relu": "Relu", "relu6": "Relu6", "logistic": "Sigmoid", "tanh": "Tanh", "exp": "Exp", "log": "Log"},
    **{"floor": "Floor", "softplus": "Softplus", "add": "AddV2", "sub": "Sub", "mul": "Mul", "div": "RealDiv"},
    **{"max": "Maximum", "min": "Minimum"},
}


def saved_model_parts(graph: Graph) -> list[Piece]:
    """A saved_model.pb. With no variables, it is all that the folder needs."""
    meta_graph = SavedModel().meta_graphs.add()
    meta_graph.meta_info_def.tags.append("serve")
    signature = meta_graph.signature_def[SIGNATURE]
    signature.method_name = "tensorflow/serving/predict"
    nodes = graph.by_name()
    for side, names in ((signature.inputs, [graph.nodes[0].name]), (signature.outputs, graph.outputs)):
        for name in names:
            side[name].name = f"{name}:0"
            side[name].dtype = DTYPES[nodes[name].dtype]
            set_shape(side[name].tensor_shape, nodes[name].full_shape(graph.description.batch))
    inner = field(2, meta_graph.SerializeToString(deterministic=True), *field(2, *serialized_parts(graph)))
    return [SavedModel(saved_model_schema_version=1).SerializeToString(), *inner]


def serialized_parts(graph: Graph) -> Iterator[Piece]:
    """Joined protocol buffers read as their merger, so only one layer need be in memory at a time."""
    graph = expand(graph, has_softplus=True)
    nodes = graph.by_name()
    seal = Seal()
    for node in graph.nodes:
        steps = [node]
        if isinstance(node.op, ops.Suppress):
            before, inputs = corner_inputs(graph, node)
            steps = [*before, replace(node, inputs=inputs)]
            nodes |= {step.name: step for step in before}
        for step in steps:
            emit = _translate(step, [nodes[name] for name in step.inputs], graph)
            emit.name_last(step.name)  # the last of them takes the name of ours
            seal.add(emit.part.node)
            if step.name == graph.nodes[-1].name:
                shapes = {name: nodes[name].full_shape(graph.description.batch) for name in graph.outputs}
                seal.put_on(emit.part.node[-1], shapes)
            yield from emit.serialized()
    yield GraphDef(versions={"producer": _PRODUCER}).SerializeToString()


def _type(node: Node) -> Type:
    return Type(DTYPES[node.dtype])


def _translate(node: Node, inputs: Sequence[Node], graph: Graph) -> Emitter:
    emit = Emitter(node.name)
    names = node.inputs
    description = graph.description
    constant = emit.constant
    op = node.op
    match op:
        case ops.Input():
            attributes = {
                "shape": Shape(node.full_shape(description.batch)),
                DESCRIPTION_ATTRIBUTE: description.to_json(),
            }
            emit("Placeholder", T=None, dtype=_type(node), **attributes)
        case ops.Constant():
            constant("value", op.value[None] if op.value.ndim else op.value, np.float32)
        case ops.Conv():
            emit("BiasAdd", _convolve(emit, names[0], op), constant("bias", op.bias, np.float32), data_format="NHWC")
        case ops.MaxPool():
            emit("MaxPool", *names, ksize=[1, op.size, op.size, 1], **_window(op))
        case ops.Pad() if op.value == 0:
            emit("Pad", *names, constant("paddings", [(0, 0), *op.pads]))
        case ops.Pad():
            emit("PadV2", *names, constant("paddings", [(0, 0), *op.pads]), op.value)
        case ops.Upsample():
            # Sampling at cell centres keeps rounding from picking a neighbour at odd factors.
            centred = {"half_pixel_centers": True} if op.factor & (op.factor - 1) else {}
            size = (
                emit("Mul", emit.sizes(names[0], [1, 2]), op.factor, T=INT)
                if node.free_axes
                else constant("size", node.shape[:2])
            )
            emit("ResizeNearestNeighbor", *names, size, T=FLOAT, align_corners=False, **centred)
        case ops.Leaky():
            emit("LeakyRelu", *names, alpha=op.slope)
        case ops.Unary() | ops.Binary():
            emit(_FUNCTIONS[op.function], *names)
        case ops.Concat():
            emit.concat(names, op.axis + 1)
        case ops.Slice():
            _slice(emit, names[0], op)
        case ops.Reshape(None) if node.free_axes:  # a copy
            emit("Identity", *names)
        case ops.Reshape():
            emit.reshape(names[0], _free_shape(emit, names[0], op.free_shape) if op.free_shape else [-1, *node.shape])
        case ops.Transpose():
            emit("Transpose", *names, constant("axes", [0, *np.add(op.axes, 1)]), T=_type(node))
        case ops.Reduce():
            emit(op.function.title(), *names, constant("axes", np.add(op.axes, 1)), keep_dims=True)
        case ops.Softmax():
            emit("Softmax", *names)
        case ops.Convert():
            emit.cast(names[0], _type(inputs[0]))
        case ops.Suppress():
            _suppress(emit, names[0], names[1], op)
        case ops.Result(0) if description.input_type == "encoded":
            filled = emit("ExpandDims", emit("Sign", f"{names[0]}:1"), constant("axis", 2), Tdim=INT)
            emit("Mul", in_image(emit, names[0], description), filled)
        case ops.Result(3):
            emit.cast(f"{names[0]}:3", INT)
        case ops.Result():
            emit("Identity", f"{names[0]}:{(0, 2, 1)[op.position]}")  # the op has the scores before the classes
        case ops.DecodeImages():
            return decode_images(node.name, names[0], description)
        case ops.Size():
            emit.reshape(emit.cast(emit.sizes(names[0], [2, 1]), INT), [1, 1, 2])
        case ops.Cells() | ops.PerCell():
            _for_each_cell(emit, names[0], op)
        case ops.Composite() | ops.Lookup() | ops.DetectionOutput() | ops.ArgMax() | ops.JoinBatch():
            raise ValueError(f"{op} has no TensorFlow form")
        case _:
            assert_never(op)
    return emit


def _slice(emit: Emitter, x: str, op: ops.Slice) -> str:
    return emit.strided_slice(x, [0, *op.begin], [0, *op.end], [1, *op.step], whole=1)


def _free_shape(emit: Emitter, x: str, shape: Sequence[int | ops.Side]) -> str:
    def scalar(size: int | ops.Side) -> Any:
        if isinstance(size, int):
            return size
        side = emit("Mul", emit.sizes(size.map, 1 + size.axis), size.factor.numerator, T=INT)
        return emit("FloorDiv", side, size.factor.denominator, T=INT)

    return emit("Pack", emit.sizes(x, 0), *map(scalar, shape), T=INT, N=1 + len(shape))


def _for_each_cell(emit: Emitter, x: str, op: ops.Cells | ops.PerCell) -> str:
    repeats = op.repeats if isinstance(op, ops.Cells) else len(op.rows)
    width = emit.sizes(x, 2)
    rows = emit.count_to(emit("Mul", emit("Mul", emit.sizes(x, 1), width, T=INT), repeats, T=INT))
    if isinstance(op, ops.PerCell):
        return emit.gather(emit.constant("rows", op.rows[None], np.float32), emit("FloorMod", rows, repeats, T=INT), 1)
    cells = emit.reshape(emit("FloorDiv", rows, repeats, T=INT), [1, -1, 1], INT)
    return emit.cast(emit.concat([emit(name, cells, width, T=INT) for name in ("FloorMod", "FloorDiv")], 2, INT), INT)


def _suppress(emit: Emitter, corners: str, scores: str, op: ops.Suppress) -> str:
    boxes = emit("ExpandDims", emit.gather(corners, [1, 0, 3, 2], 2), emit.constant("axis", 2), Tdim=INT)
    most = op.settings.max_detections
    limits = (op.settings.iou_threshold, op.settings.score_threshold)
    floats = [emit.constant("limit", limit, np.float32) for limit in limits]
    return emit("CombinedNonMaxSuppression", boxes, scores, most, most, *floats, T=None, clip_boxes=False)


def _convolve(emit: Emitter, x: str, op: ops.Conv) -> str:
    if op.depthwise:
        return _depthwise(emit, x, op)
    if op.groups == 1:
        kernel = emit.constant("kernel", _to_hwio(op.kernel_oihw), np.float32)
        return emit("Conv2D", x, kernel, dilations=[1, op.dilation, op.dilation, 1], **_window(op))
    # Grouped Conv2D is missing from older releases and from the fused CPU kernels.
    depth = op.shape_oihw[1]
    parts = []
    for group, kernel_oihw in enumerate(np.split(op.kernel_oihw, op.groups)):
        part = emit.strided_slice(x, [0, 0, 0, group * depth], [0, 0, 0, (group + 1) * depth], [1] * 4, whole=7)
        parts.append(_convolve(emit, part, op.with_kernel(kernel_oihw, groups=1)))
    return emit.concat(parts, axis=3)


def _depthwise(emit: Emitter, x: str, op: ops.Conv) -> str:
    """On the CPU this op ignores dilations and refuses unequal strides, so both are spelt out."""
    filters, _, rows, columns = op.shape_oihw
    spread = np.zeros(((rows - 1) * op.dilation + 1, (columns - 1) * op.dilation + 1, filters), np.float32)
    spread[:: op.dilation, :: op.dilation] = op.kernel_oihw[:, 0].transpose(1, 2, 0)
    kernel = emit.constant("kernel", spread.reshape(*spread.shape[:2], op.groups, -1), np.float32)
    if op.stride_yx[0] == op.stride_yx[1]:
        return emit("DepthwiseConv2dNative", x, kernel, **_window(op))
    x = emit("Pad", x, emit.constant("paddings", [(0, 0), *op.pads_yx, (0, 0)]))
    x = emit("DepthwiseConv2dNative", x, kernel, **_window(replace(op, stride_yx=(1, 1), pads_yx=ops.NO_PADS)))
    return emit.strided_slice(x, [0] * 4, [0] * 4, [1, *op.stride_yx, 1], whole=15)


def _window(op: ops.Conv | ops.MaxPool) -> dict[str, Any]:
    padding = "VALID" if op.pads_yx == ops.NO_PADS else "SAME"
    return {"strides": [1, *op.stride_yx, 1], "padding": padding, "data_format": "NHWC"}


def _to_hwio(kernel_oihw: Array) -> Array:
    """In bands of filters that fit the cache, which is several times quicker than one transposition."""
    out = np.empty([kernel_oihw.shape[axis] for axis in (2, 3, 1, 0)], np.float32)
    for start in range(0, len(kernel_oihw), 32):
        out[..., start : start + 32] = kernel_oihw[start : start + 32].transpose(2, 3, 1, 0)
    return out
