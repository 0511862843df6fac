"""The TFLite format."""

from pathlib import Path

from yoloconv import signatures
from yoloconv.choices import Precision
from yoloconv.contract.description import Description
from yoloconv.contract.predictions import Rows
from yoloconv.formats import snippets
from yoloconv.formats.flow import Step
from yoloconv.formats.format import Abilities, ExportFormat, Int8Scheme, Trace
from yoloconv.formats.summary import Summary
from yoloconv.graph.ops import Graph


class TfLite(ExportFormat):
    name = "tflite"
    title = "TFLite model"
    label = "TFLite"
    suffix = ".tflite"
    abilities = Abilities(
        precisions=("float32", "fp16", "int8"),
        input_types=("float32", "uint8", "int8"),
        leaky_as_prelu=True,
        free_batch=False,
        free_size=False,
        int8=Int8Scheme(),
    )

    def recognises(self, start: bytes) -> bool:
        return signatures.is_tflite(start)

    def read_description(self, path: Path) -> Description | None:
        from yoloconv.formats.tflite.reader import read_description

        return read_description(path)

    def summarize(self, path: Path, list_nodes: bool) -> Summary:
        from yoloconv.formats.tflite.summary import summarize

        return summarize(path, list_nodes)

    def precision_of(self, path: Path) -> Precision:
        stored = {tensor["dtype"] for tensor in self.summarize(path, True).details["tensors"] if tensor["constant"]}
        if stored & {"int8", "uint8"}:
            return "int8"
        return "fp16" if "float16" in stored else "float32"

    def steps(self, content: Path | bytes, label: str) -> list[Step]:
        from yoloconv.formats.tflite.flow import steps

        assert isinstance(content, Path)
        return steps(content)

    def to_bytes(self, graph: Graph) -> bytes:
        from yoloconv.formats.tflite.writer import to_flatbuffer

        return bytes(to_flatbuffer(graph))

    def write(self, graph: Graph, path: Path) -> None:
        from yoloconv.formats.tflite.writer import write_tflite

        write_tflite(graph, path)

    def stamped(self, description: Description) -> Description:
        return description.stamped()

    def rows_before_suppression(self, trace: Trace, description: Description) -> Rows:
        from yoloconv.formats.tflite.suppression import read_inputs

        return read_inputs(trace, description)

    def python_lines(self, path: Path, summary: Summary) -> list[str]:
        values = ", ".join(value for _, value in snippets.examples(summary))
        is_free = any(None in (tensor.shape or ()) for tensor in summary.inputs)
        return [
            "from ai_edge_litert.interpreter import Interpreter",
            f"model = Interpreter(model_content=open({str(path)!r}, 'rb').read())",
            f"inputs = dict(zip([port['index'] for port in model.get_input_details()], [{values}]))",
            *(["for index in inputs: model.resize_tensor_input(index, inputs[index].shape)"] if is_free else []),
            "model.allocate_tensors()",
            "for index in inputs: model.set_tensor(index, inputs[index])",
            "model.invoke()",
            "outputs = [model.get_tensor(output['index']) for output in model.get_output_details()]",
        ]
