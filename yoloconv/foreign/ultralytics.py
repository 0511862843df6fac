"""What the exports of Ultralytics' YOLOv5 to YOLO26 say of themselves. The facts are those of its exporter."""

import ast
import json
import math
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from yoloconv.darknet.layers import Shape
from yoloconv.darknet.names import check_names
from yoloconv.errors import ModelError, YoloconvError, first_line
from yoloconv.files import is_file, read_yaml
from yoloconv.foreign.adapter import Adapter
from yoloconv.foreign.conventions import Convention
from yoloconv.foreign.output_layouts import OutputLayout
from yoloconv.foreign.output_tables import OutputColumns, Table
from yoloconv.foreign.trials import Outputs
from yoloconv.formats import wire
from yoloconv.options.values import SizeWH

_MOST_BYTES = 2**21
_ONNX_METADATA = (14,)
_LITERALS = ("names", "stride", "imgsz", "args", "end2end", "kpt_shape")  # in ONNX, where every value is text
_PACKED = ("metadata.json", "temp_meta.txt", "meta.txt")  # in a zip file at the end of a .tflite
_TASKS = ("detect", "segment", "pose")
_USUAL_THRESHOLD = 0.25
_USUAL_SIZE = [640, 640]


@dataclass(frozen=True)
class UltralyticsMetadata:
    names: tuple[str, ...]
    task: str  # empty for YOLOv5, which does not say
    size_wh: SizeWH
    is_end_to_end: bool  # it gives its best boxes, with corners, a score and a class
    least_score: float  # of the NMS that is built in, or 0
    keypoint_values: int

    def adapter_for(self, arrays: Outputs, convention: Convention, shape: Shape, is_tflite: bool) -> Adapter | None:
        """The adapter that the metadata describes, or None if the graph's outputs were changed since."""
        tables = [name for name, x in arrays.items() if x.ndim == 3]
        masks = [x for x in arrays.values() if x.ndim == 4]
        if len(tables) != 1 or len(masks) > (self.task in ("segment", "")):
            return None
        name = tables[0]
        _, first, last = arrays[name].shape
        extras = (masks[0].shape[1], masks[0].shape[3]) if masks else (self.keypoint_values,)
        classes = len(self.names)
        if first - 4 - classes in extras and not self.is_end_to_end:
            port = OutputColumns(name, first, (first, -1), (1, 0))
            table = Table(((port,),), "a column for each box", is_whole=True, picked=tuple(range(4 + classes)))
            output_layout = OutputLayout("decoded", "decoded", "final")
        elif last - 5 - classes in extras and not self.task:
            table = Table(((OutputColumns(name, last),),), is_whole=True, picked=tuple(range(5 + classes)))
            output_layout = OutputLayout("decoded", "decoded", "separate")
        elif last - 6 in extras and self.task:
            table = Table(((OutputColumns(name, last),),), picked=tuple(range(6)), is_suppressed=self.is_end_to_end)
            output_layout = OutputLayout("decoded", "decoded", "best", box="corners")
        else:
            return None
        # The units depend on the format and the release. A built-in suppression may have left only zeros to go by.
        largest = np.abs(table.gather(arrays)[:, :2]).max(initial=0)
        in_fractions = largest < 2 if largest else is_tflite and convention.layout == "nhwc"
        output_layout = replace(output_layout, units="fractions" if in_fractions else "pixels")
        scores = table.gather(arrays)[:, 4]
        is_lower = ((scores > 0) & (scores < self.least_score)).any()  # than the default, which is not recorded
        return Adapter(convention, table, output_layout, shape, classes, 0 if is_lower else self.least_score)

    def left_out(self, arrays: Outputs) -> str:
        if self.keypoint_values:
            return "keypoints"
        return "masks" if any(x.ndim == 4 for x in arrays.values()) else ""


def metadata_of(path: Path, format: str) -> UltralyticsMetadata | None:
    try:
        stored = _stored(path, format)
        if not (isinstance(stored, dict) and "names" in stored and "stride" in stored):
            return None
        _refuse_other_kinds(stored)
        names = stored["names"]
        if isinstance(names, dict):
            names = [name for _, name in sorted(names.items(), key=lambda pair: int(pair[0]))]
        check_names(map(str, names), path, ModelError)
        height, width = stored.get("imgsz", _USUAL_SIZE)
        has_suppression = bool(stored.get("args", {}).get("nms"))
        return UltralyticsMetadata(
            tuple(map(str, names)),
            str(stored.get("task", "")),
            (int(width), int(height)),
            bool(stored.get("end2end")) or has_suppression,
            float(stored["args"].get("conf") or _USUAL_THRESHOLD) if has_suppression else 0,
            math.prod(map(int, stored.get("kpt_shape") or [0])),
        )
    except (YoloconvError, MemoryError):
        raise
    except Exception as cause:  # with damaged bytes, zipfile and zlib raise nearly anything
        raise ModelError(f"its Ultralytics metadata is damaged ({first_line(cause)}).", "Export it again.") from None


def _refuse_other_kinds(stored: Mapping[str, Any]) -> None:
    task = stored.get("task", "detect")
    if task not in _TASKS:
        raise ModelError(
            f"it is for Ultralytics' task {task!r}, and only these give plain boxes: {', '.join(_TASKS)}.",
            "Run it with Ultralytics' own package.",
        )
    if "rtdetr" in f"{stored.get('head')} {stored.get('description')}".lower().replace("-", ""):
        raise ModelError("it is an RT-DETR, and only YOLO models are read.", "Run it with Ultralytics' own package.")


def _stored(path: Path, format: str) -> object:
    if format == "onnx":
        entries = {
            key: wire.find_entry(path, _ONNX_METADATA, key) for key in (*_LITERALS, "task", "head", "description")
        }
        texts = {key: str(value[:_MOST_BYTES], "utf-8") for key, value in entries.items() if value is not None}
        if "stride" not in texts:
            return None
        return {key: ast.literal_eval(text) if key in _LITERALS else text for key, text in texts.items()}
    if format == "tflite" and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            for name in (name for name in _PACKED if name in archive.namelist()):
                with archive.open(name) as packed:
                    text = packed.read(_MOST_BYTES).decode()
                return json.loads(text) if name.endswith(".json") else ast.literal_eval(text)
    folders = {"savedmodel": path if path.is_dir() else path.parent, "pb": path.parent / f"{path.stem}_saved_model"}
    if format in folders and is_file(folders[format] / "metadata.yaml"):
        return read_yaml(folders[format] / "metadata.yaml", ModelError, typed=True)
    return None
