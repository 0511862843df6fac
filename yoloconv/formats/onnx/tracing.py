"""Change a model's ports: make its inner tensors into outputs, or give its input a batch axis."""

from collections.abc import Collection, Mapping
from pathlib import Path

from yoloconv.formats.onnx.library import onnx
from yoloconv.tensors import Array

_FLOAT = onnx.TensorProto.FLOAT


def with_outputs(content: Path | bytes, names: Collection[str] | None, shaped: bool = False) -> tuple[bytes, list[str]]:
    """A model that gives those of the named tensors that exist, or all, in place of its own outputs.

    `shaped` declares their types and shapes, which OpenCV 4 needs.
    """
    model = _loaded(content)
    graph = model.graph
    outputs = {output.name for output in model.graph.output}
    if graph.node[-1].op_type == "DetectionOutput":  # only OpenCV knows it, and only as the last node
        del graph.node[-1]
    made = [name for node in graph.node for name in node.output if name and name not in outputs]
    wanted = [name for name in made if names is None or name in names]
    del graph.output[:]
    known = {info.name: info for info in onnx.shape_inference.infer_shapes(model).graph.value_info} if shaped else {}
    if shaped:
        wanted = [name for name in wanted if name in known and known[name].type.tensor_type.elem_type == _FLOAT]
    graph.output.extend(known.get(name) or onnx.ValueInfoProto(name=name) for name in wanted)
    for number, node in reversed(list(enumerate(graph.node))):
        if node.op_type == "DequantizeLinear" and (name := node.output[0]) in wanted:
            node.output[0] = f"{name}/traced"  # a second reader would turn its convolution to float
            graph.node.insert(number + 1, onnx.helper.make_node("LeakyRelu", node.output, [name], alpha=1.0))
    return bytes(model.SerializeToString()), wanted


def with_batch_axis(content: Path | bytes, name: str) -> Path | bytes:
    """ONNX's convolution needs one. So an input that goes straight into one is only declared without it."""
    model = _loaded(content)
    graph = model.graph
    if not any(node.op_type == "Conv" and node.input[0] == name for node in graph.node):
        return content
    del graph.value_info[:]
    for port in graph.output:
        port.type.tensor_type.ClearField("shape")
    port = next(port for port in graph.input if port.name == name)
    port.type.tensor_type.shape.dim.insert(0, onnx.TensorShapeProto.Dimension(dim_value=1))
    return bytes(model.SerializeToString())


def _loaded(content: Path | bytes) -> onnx.ModelProto:
    return onnx.load(content, format="protobuf") if isinstance(content, Path) else onnx.load_from_string(content)


def channels_last(arrays: Mapping[str, Array], names: Collection[str] | None) -> dict[str, Array]:
    """As `Runner.trace` gives them."""
    maps = {name: array.transpose(0, 2, 3, 1) for name, array in arrays.items() if array.ndim == 4}
    return maps if names is None else {**arrays, **maps}
