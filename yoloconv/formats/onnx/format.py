"""The ONNX format."""

from pathlib import Path

from yoloconv import signatures
from yoloconv.choices import Precision
from yoloconv.contract.description import DESCRIPTION_KEY, Description
from yoloconv.errors import ModelError, as_damage
from yoloconv.formats import snippets, wire
from yoloconv.formats.flow import Step
from yoloconv.formats.format import Abilities, ExportFormat, Int8Scheme
from yoloconv.formats.onnx import programs
from yoloconv.formats.summary import Summary
from yoloconv.graph.ops import Graph

_METADATA_PROPS = 14  # the field of ModelProto


class Onnx(ExportFormat):
    name = "onnx"
    title = "ONNX model"
    label = "ONNX"
    suffix = ".onnx"
    abilities = Abilities(
        precisions=("float32", "fp16", "int8"),
        for_programs=True,
        # TensorRT takes no zero point but 0. On x86 without VNNI, ONNX Runtime and OpenVINO add the
        # products of two neighbouring channels in 16 bits, which a larger pair of weights can overflow.
        int8=Int8Scheme(symmetric=True, largest_pair=128, integer_interface=False),
    )

    def recognises(self, start: bytes) -> bool:
        return signatures.is_onnx(start)

    def read_description(self, path: Path) -> Description | None:
        stored = wire.find_entry(path, (_METADATA_PROPS,), DESCRIPTION_KEY)
        return None if stored is None else Description.from_json(bytes(stored), path)

    def summarize(self, path: Path, list_nodes: bool) -> Summary:
        from yoloconv.formats.onnx.summary import summarize

        return summarize(path, list_nodes)

    def precision_of(self, path: Path) -> Precision:
        from yoloconv.formats.onnx.summary import stored_types

        with as_damage(path, self.title, ModelError):
            stored = stored_types(path)
        if stored & {"INT8", "UINT8"}:
            return "int8"
        return "fp16" if "FLOAT16" in stored else "float32"

    def steps(self, content: Path | bytes, label: str) -> list[Step]:
        from yoloconv.formats.onnx.flow import steps

        return list(steps(content, label))

    def other_files(self, path: Path) -> list[Path]:
        from yoloconv.formats.onnx.reader import external_files

        return external_files(path)

    def contents(self, path: Path) -> bytes:
        if not self.other_files(path):
            return path.read_bytes()
        from yoloconv.formats.onnx.library import onnx

        return bytes(onnx.load(path, format="protobuf").SerializeToString())

    def to_bytes(self, graph: Graph) -> bytes:
        from yoloconv.formats.onnx.writer import to_bytes

        return to_bytes(graph)

    def companions(self, path: Path, description: Description) -> dict[Path, bytes]:
        return programs.label_files(path, description)

    def instructions(self, path: Path, description: Description) -> str:
        return programs.instructions(path, description)

    def python_lines(self, path: Path, summary: Summary) -> list[str]:
        if summary.description and summary.description.output_kind.made_for_opencv:
            return programs.opencv_lines(path, summary.description)
        return [
            "import os",
            "os.environ['ORT_DISABLE_TELEMETRY'] = '1'  # or it reports its use to Microsoft",
            "import onnxruntime",
            f"model = onnxruntime.InferenceSession({str(path)!r})",
            f"outputs = model.run({[tensor.name for tensor in summary.outputs]!r}, {snippets.feeds(summary)})",
        ]
