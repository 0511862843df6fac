"""What the programs need to know of a model: its traits, which choose lines, and its constants."""

import importlib.util
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

from yoloconv.commands.example.templates import Code
from yoloconv.contract.description import Description
from yoloconv.darknet.layers import Decoding
from yoloconv.formats.file import ModelFile

_ARENA_MARGIN_BYTES = 1024  # examples/micro/yolo.h states it
_MEASURE = (
    "import sys; from tflite_micro import runtime; "
    "runtime.Interpreter.from_file(sys.argv[1], arena_size=2**30).print_allocations()"
)


def traits_of_head(head: Decoding) -> set[str]:
    flags = ("new_coords", "softmax", "sqrt", "zero_weak_objectness")
    return {head.kind, head.yolo_point, *(flag for flag in flags if getattr(head, flag))}


def traits_of(own: Description, format: str) -> set[str]:
    kind = "yolov8" if own.outputs == "frigate" else own.outputs
    has_rows = kind in ("boxes", "raw", "opencv", "yolov5", "yolov8")
    suppresses = has_rows or kind == "deepstream"
    flags = {
        "onnxruntime": format == "onnx" and not own.output_kind.made_for_opencv,
        "needs_opencv5": kind == "opencv-model" or (kind == "opencv" and own.size_step),
        "to_1": own.input_range == 1 and own.input_type == "float32",
        "batch": (own.batch or 1) > 1,
        "rows": has_rows,
        "suppress": suppresses,
        "distance": suppresses and own.nms_kind != "default",
        "integer_outputs": format == "tflite" and own.precision == "int8" and own.output_kind.integer,
        "by_class": own.default_thresholds.by_class,
        "dont_show": any(name.startswith("dont_show") for name in own.names),
    }
    colours = {1: "gray", 3: "colour", 4: "alpha"}.get(own.channels, "")
    heads = traits_of_head(own.heads[0]) if kind == "raw" else set()
    return {format, kind, own.resize, own.layout, own.input_type, colours, *heads, *(k for k, v in flags.items() if v)}


def constants_of(own: Description, model_name: str) -> dict[str, Any]:
    def in_pixels(head: Decoding) -> list[Any]:
        cell_wh = np.divide((own.width, own.height), head.grid_hw[::-1]) if head.kind == "region" else 1
        return list((np.reshape(head.anchors_wh, (-1, 2)) * cell_wh).tolist())

    thresholds = own.default_thresholds
    grids = [(*head.grid_hw, head.boxes_per_cell) for head in own.heads]
    return {
        **{key: getattr(own, key) for key in ("names", "width", "height", "channels")},
        "model": model_name,
        "classes": len(own.names),
        "batch": own.batch or 1,
        "input": own.node("inputs"),
        "outputs": list(map(own.node, own.output_kind.essential)),
        "threshold": thresholds.default,
        "lowest_threshold": thresholds.lowest,
        "class_thresholds": [thresholds.by_class.get(number, thresholds.default) for number in range(len(own.names))],
        "own_thresholds": list(thresholds.by_class.items()),
        "lowest_possible": own.suppression.score_threshold if own.suppression else min(thresholds.lowest, 0.05),
        "most_objects": own.suppression.max_detections if own.suppression else 0,
        "power": own.beta_nms if own.nms_kind == "diounms" else 0.6,
        "heads": len(own.heads),
        "grids": grids,
        "grid": next(iter(grids), ()),
        "anchors": list(map(in_pixels, own.heads)),
        "most_anchors": max((head.boxes_per_cell for head in own.heads), default=0),
        "scales": [head.scale_x_y for head in own.heads],
    }


def micro_constants(file: ModelFile) -> dict[str, Any]:
    assert isinstance(file.content, Path)
    summary = file.format.summarize(file.content, False)
    data = file.content.read_bytes()
    encodings: list[Any] = [tensor.details["quantization"] for tensor in summary.outputs]
    methods = (op.title().replace("_", "").replace("Padv2", "PadV2") for op in sorted(summary.ops))
    lines = (",".join(map(str, data[start : start + 32])) for start in range(0, len(data), 32))
    measured = _arena_bytes(file.content)
    computed = summary.details["peak_ram_bytes"] or 0
    return {
        "steps": [encoding["scale"] for encoding in encodings],
        "zero_points": [encoding["zero_point"] for encoding in encodings],
        "op_count": len(summary.ops),
        "ops": [Code(f"resolver.Add{method}()") for method in methods],
        "bytes": Code("{\n" + ",\n".join(lines) + "\n}"),
        "arena": measured or computed + _ARENA_MARGIN_BYTES,
        "is_arena_measured": measured is not None,
    }


def _arena_bytes(path: Path) -> int | None:
    """In a process of its own, since TFLite Micro prints the figure from C."""
    if not importlib.util.find_spec("tflite_micro"):
        return None
    done = subprocess.run([sys.executable, "-c", _MEASURE, path], capture_output=True, text=True, errors="replace")
    found = re.search(r"Arena allocation total (\d+) bytes", done.stdout + done.stderr)
    return int(found[1]) + 16 if found else None  # it may have to align its start
