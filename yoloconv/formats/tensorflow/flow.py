"""The steps of a TensorFlow graph."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from yoloconv.errors import ModelError, first_line
from yoloconv.formats.elementwise import elementwise, is_elementwise
from yoloconv.formats.flow import Affine, Kernel, Norm, Step, Window, arithmetic, check_node_count, matrix_kernel
from yoloconv.formats.tensorflow import reader
from yoloconv.formats.tensorflow.library import tf
from yoloconv.formats.tensorflow.names import SIGNATURE

_ARITHMETIC = {"Add": "add", "AddV2": "add", "BiasAdd": "add", "Sub": "sub", "Mul": "mul", "RealDiv": "div"}
_KERNELS = ("Conv2D", "DepthwiseConv2dNative")
_NORMS = ("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")


def frozen(folder: Path, label: str) -> bytes:
    """A SavedModel as one graph, with its functions spelt out and its variables as constants."""
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    try:
        model = tf.saved_model.load(str(folder))
        signatures = model.signatures
        function = convert_variables_to_constants_v2(signatures.get(SIGNATURE) or next(iter(signatures.values())))
        del model  # only now, since it owns the variables
    except (*reader.TENSORFLOW_ERRORS, OSError, StopIteration, AssertionError) as cause:
        raise ModelError(
            f"{label}: TensorFlow cannot freeze this SavedModel ({first_line(cause)}).", "Give its variables folder."
        ) from None
    return bytes(function.graph.as_graph_def().SerializeToString())


def steps(graph_def: Any, label: str) -> Iterator[Step]:
    check_node_count(len(graph_def.node), label)
    graph = reader.import_graph(graph_def, label, disposable=True)
    varying = {
        op.outputs[0].name
        for op in graph.get_operations()
        if op.type == "Placeholder" and op.outputs[0].dtype != tf.bool
    }
    waiting = list(varying)
    ops = {}
    while waiting:
        for op in graph.get_tensor_by_name(waiting.pop()).consumers():
            if op.name not in ops and op.type not in ("Shape", "ShapeN", "Size"):
                ops[op.name] = op
                waiting += [x.name for x in op.outputs]
                varying.update(x.name for x in op.outputs)
    weighted = (op for op in ops.values() if op.type in (*_KERNELS, *_NORMS, "MatMul") or is_elementwise(op.type))
    constants = {x.name for op in weighted for x in op.inputs if x.name not in varying and _is_fixed(x.op)}
    try:
        with reader.open_session(graph, optimize=False, gpu=False) as session:
            known = session.run({name: name for name in constants})
    except reader.TENSORFLOW_ERRORS as cause:
        raise ModelError(
            f"{label}: its weights cannot be read: {reader.gist(cause)}.", "Freeze the graph with its checkpoint first."
        ) from None
    for op in ops.values():
        inputs = tuple(x.name for x in op.inputs if x.name in varying)
        outputs = tuple(x.name for x in op.outputs)
        if op.type == "IdentityN":  # Keras puts one around swish, for its gradient
            pairs = ((x.name, name) for x, name in zip(op.inputs, outputs, strict=True) if x.name in varying)
            yield from (Step(op.type, (x,), (name,), function=elementwise("identity", [None], 1)) for x, name in pairs)
            continue
        values = [known.get(x.name) for x in op.inputs]
        effect = _effect(op, values)
        operands = [*values, op.get_attr("alpha")] if op.type == "LeakyRelu" else values
        is_reduction = "keep_dims" in op.node_def.attr or "Tidx" in op.node_def.attr  # TensorFlow's Sum, Max and Min
        function = None if is_reduction else elementwise(op.type, operands, len(inputs))
        has_other_weights = op.type in ("MatMul", "Conv2DBackpropInput") and not effect
        yield Step(op.type, inputs, outputs, effect, has_other_weights, function, _window(op, effect))


def _window(op: Any, effect: Kernel | Affine | Norm | None) -> Window | None:
    attributes = op.node_def.attr
    if "strides" not in attributes or not ("ksize" in attributes or isinstance(effect, Kernel)):
        return None
    sides = slice(2, 4) if op.get_attr("data_format") == b"NCHW" else slice(1, 3)
    stride_yx = tuple(op.get_attr("strides")[sides])
    if isinstance(effect, Kernel):
        return Window(effect.oihw.shape[2:], stride_yx, tuple(op.get_attr("dilations")[sides]))
    return Window(tuple(op.get_attr("ksize")[sides]), stride_yx)


def _is_fixed(op: Any, depth: int = 12) -> bool:
    """Whether it follows from constants within a few steps, as a batch norm's factors do."""
    if op.type == "Const":  # one inside a loop waits for that loop
        return not any(other.type == "Identity" for other in op.control_inputs)
    if op.type == "Enter":
        return False
    return depth > 0 and len(op.inputs) > 0 and all(_is_fixed(x.op, depth - 1) for x in op.inputs)


def _effect(op: Any, values: list[Any]) -> Kernel | Affine | Norm | None:
    if op.type in _KERNELS and values[1] is not None:
        hwio = values[1] if op.type == "Conv2D" else values[1].reshape(*values[1].shape[:2], 1, -1)
        return Kernel(hwio.transpose(3, 2, 0, 1))
    if op.type == "MatMul" and values[1] is not None and not op.get_attr("transpose_a"):
        return matrix_kernel(values[1] if op.get_attr("transpose_b") else values[1].T)
    if op.type in _NORMS and all(value is not None and value.size for value in values[1:]):
        return Norm(values[1], values[2], values[3], values[4], op.get_attr("epsilon"))
    if op.type in _ARITHMETIC:
        return arithmetic(_ARITHMETIC[op.type], *values)
    return Affine() if op.type == "Identity" else None
