"""Make TensorFlow nodes directly as protocol buffers, which is far quicker than through a `tf.Graph`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from yoloconv.contract.tensors import Array
from yoloconv.formats.tensorflow.library import NodeDef, tf


def make_node(op: str, name: str, inputs: Sequence[str], **attributes: Any) -> Any:
    node = NodeDef(name=name, op=op, input=inputs)
    for key, value in attributes.items():
        attribute = node.attr[key]
        if isinstance(value, tf.DType):
            attribute.type = value.as_datatype_enum
        elif isinstance(value, tf.TensorShape):
            attribute.shape.CopyFrom(value.as_proto())
        elif isinstance(value, str):
            attribute.s = value.encode()
        elif isinstance(value, bool):
            attribute.b = value
        elif isinstance(value, int):
            attribute.i = value
        elif isinstance(value, float):
            attribute.f = value
        else:
            attribute.list.i.extend(value)
    return node


def make_constant(name: str, value: Array, into: Any = None) -> Any:
    """With `into`, the node is built inside that GraphDef, which spares a slow copy of its data."""
    dtype = tf.as_dtype(value.dtype)
    node = make_node("Const", name, [], dtype=dtype)
    if into is not None:
        into.node.append(node)
        node = into.node[-1]
    tensor = node.attr["value"].tensor
    if value.ndim == 0 or value.size == 0 or value.dtype.kind not in "fiu":
        tensor.CopyFrom(tf.make_tensor_proto(value))
    else:
        tensor.dtype = dtype.as_datatype_enum
        tensor.tensor_shape.CopyFrom(tf.TensorShape(value.shape).as_proto())
        tensor.tensor_content = np.ascontiguousarray(value).tobytes()
    return node
