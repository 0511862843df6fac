"""The few lines of Python that load and run a given file. Paths and names go in as literals, never as code."""

from collections.abc import Sequence
from pathlib import Path

from yoloconv.formats.summary import TensorInfo


def python_lines(
    path: Path,
    format: str,
    inputs: Sequence[TensorInfo],
    outputs: Sequence[TensorInfo],
    *,
    signature: str = "serving_default",
    variables: bool = False,
) -> str:
    needed = [tensor for tensor in inputs if not tensor.details.get("optional")]
    values = [(tensor, _example(tensor)) for tensor in needed]
    by_name = "{" + ", ".join(f"{tensor.name!r}: {value}" for tensor, value in values) + "}"
    if format == "tflite":
        lines = [
            "from ai_edge_litert.interpreter import Interpreter",
            f"model = Interpreter({str(path)!r})",
            "model.allocate_tensors()",
            *(
                f"model.set_tensor(model.get_input_details()[{n}]['index'], {value})"
                for n, (_, value) in enumerate(values)
            ),
            "model.invoke()",
            "outputs = [model.get_tensor(output['index']) for output in model.get_output_details()]",
        ]
    elif format == "onnx":
        lines = ["import onnxruntime", f"model = onnxruntime.InferenceSession({str(path)!r})"]
        lines.append(f"outputs = model.run({[tensor.name for tensor in outputs]!r}, {by_name})")
    elif format == "savedmodel":
        folder = path.parent if path.is_file() else path
        lines = ["import tensorflow as tf", f"model = tf.saved_model.load({str(folder)!r})", f"feeds = {by_name}"]
        lines.append(f"outputs = model.signatures[{signature!r}](**{{k: tf.constant(v) for k, v in feeds.items()}})")
    else:
        lines = ["import tensorflow as tf", *_graph_def_lines(path, format)]
        lines += [
            "with tf.Graph().as_default(), tf.compat.v1.Session() as session:",
            "    tf.import_graph_def(graph_def, name='')",
        ]
        if variables:
            lines.append("    # Not frozen: restore its variables from a checkpoint here, or the next line fails.")
        feeds = "{" + ", ".join(f"{_tensor(tensor)!r}: {value}" for tensor, value in values) + "}"
        lines.append(f"    outputs = session.run({[_tensor(tensor) for tensor in outputs]!r}, {feeds})")
    return "\n".join(["import numpy as np", *lines])


def _graph_def_lines(path: Path, format: str) -> list[str]:
    if format == "pbtxt":
        parse = f"graph_def = text_format.Parse(open({str(path)!r}).read(), tf.compat.v1.GraphDef())"
        return ["from google.protobuf import text_format", parse]
    return [f"graph_def = tf.compat.v1.GraphDef.FromString(open({str(path)!r}, 'rb').read())"]


def _tensor(tensor: TensorInfo) -> str:
    return tensor.name if ":" in tensor.name else f"{tensor.name}:0"


def _example(tensor: TensorInfo) -> str:
    if tensor.dtype == "string":
        data = "open('YOUR_FILE', 'rb').read()"
        return f"[{data}]" if tensor.shape else data
    shape = (
        [1, 224, 224, 3]
        if tensor.shape is None
        else [size or (224 if axis else 1) for axis, size in enumerate(tensor.shape)]
    )
    return f"np.zeros({shape}, {tensor.dtype!r})"
