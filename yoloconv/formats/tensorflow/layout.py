"""Let a graph that was made for a GPU run on a CPU, where TensorFlow's layers take only channels last."""

from typing import Any

from yoloconv.formats.tensorflow.library import tf

_PER_AXIS = ("strides", "ksize", "dilations")


def to_channels_last(graph_def: Any) -> None:
    """Each channels-first layer goes between two transpositions, of which the second takes its name."""
    layers = [node for node in graph_def.node if "data_format" in node.attr and node.attr["data_format"].s == b"NCHW"]
    for node in layers:
        name = node.name
        dtype = node.attr["T"].type
        node.name = f"{name}/channels_last"
        node.attr["data_format"].s = b"NHWC"
        for values in (node.attr[key].list.i for key in _PER_AXIS if key in node.attr):
            values[:] = [values[axis] for axis in (0, 2, 3, 1)]
        if "_output_shapes" in node.attr:
            del node.attr["_output_shapes"]
        for label, source, axes in ((f"{name}/moved", node.input[0], (0, 2, 3, 1)), (name, node.name, (0, 3, 1, 2))):
            order = graph_def.node.add(name=f"{label}/axes", op="Const")
            order.attr["dtype"].type = tf.int32.as_datatype_enum
            order.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(axes, tf.int32))
            graph_def.node.add(name=label, op="Transpose", input=[source, order.name]).attr["T"].type = dtype
        node.input[0] = f"{name}/moved"
