"""Make single nodes in TensorFlow's own message classes, for rewriting other tools' graphs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from yoloconv.formats.tensorflow.emitter import Shape, Type, set_attributes
from yoloconv.formats.tensorflow.library import NodeDef, tf
from yoloconv.tensors import Array


def make_node(op: str, name: str, inputs: Sequence[str], **attributes: Any) -> Any:
    node = NodeDef(name=name, op=op, input=inputs)
    set_attributes(node, {key: _plain(value) for key, value in attributes.items()})
    return node


def _plain(value: Any) -> Any:
    if isinstance(value, tf.TensorShape):
        return Shape(None if value.rank is None else value.as_list())
    return Type(value.as_datatype_enum) if isinstance(value, tf.DType) else value


def make_constant(name: str, value: Array) -> Any:
    dtype = tf.as_dtype(value.dtype)
    node = make_node("Const", name, [], dtype=dtype)
    tensor = node.attr["value"].tensor
    if value.ndim == 0 or value.size == 0 or value.dtype.kind not in "fiu":
        tensor.CopyFrom(tf.make_tensor_proto(value))
    else:
        tensor.dtype = dtype.as_datatype_enum
        tensor.tensor_shape.CopyFrom(tf.TensorShape(value.shape).as_proto())
        tensor.tensor_content = np.ascontiguousarray(value).tobytes()
    return node
