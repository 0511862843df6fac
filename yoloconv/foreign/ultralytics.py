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
import yaml

from yoloconv.darknet.layers import Shape
from yoloconv.darknet.names import check_names
from yoloconv.errors import ModelError, first_line
from yoloconv.files import is_file, read_text
from yoloconv.foreign.adapter import Fit
from yoloconv.foreign.conventions import Convention
from yoloconv.foreign.endings import Ending
from yoloconv.foreign.tables import OutputColumns, Table
from yoloconv.foreign.trials import Outputs
from yoloconv.formats import wire
from yoloconv.options.values import SizeWH

_MOST_BYTES = 2**21
_ONNX_METADATA = (14,)
_LITERALS = ("names", "stride", "imgsz", "args", "end2end", "kpt_shape")  # in ONNX, where every value is text
_PACKED = ("metadata.json", "temp_meta.txt", "meta.txt")  # in a zip file at the end of a .tflite
_TASKS = ("detect", "segment", "pose")
_USUAL_SIZE = [640, 640]


@dataclass(frozen=True)
class UltralyticsMetadata:
    names: tuple[str, ...]
    task: str  # empty for YOLOv5, which does not say
    size_wh: SizeWH
    is_end_to_end: bool  # it gives its best boxes, with corners, a score and a class
    has_suppression: bool
    keypoint_values: int

    def fit(self, arrays: Outputs, way: Convention, shape: Shape, is_tflite: bool) -> Fit | None:
        """None where somebody has changed the graph's end since."""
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
            ending = Ending("decoded", "decoded", "final")
        elif last - 5 - classes in extras and not self.task:
            table = Table(((OutputColumns(name, last),),), is_whole=True, picked=tuple(range(5 + classes)))
            ending = Ending("decoded", "decoded", "separate")
        elif last - 6 in extras and self.task:
            table = Table(((OutputColumns(name, last),),), picked=tuple(range(6)), is_suppressed=self.has_suppression)
            ending = Ending("decoded", "decoded", "best", box="corners")
        else:
            return None
        # The units depend on the format and the release. A built-in suppression may have left only zeros to go by.
        largest = np.abs(table.gather(arrays)[:, :2]).max(initial=0)
        in_fractions = largest < 2 if largest else is_tflite and way.layout == "nhwc"
        ending = replace(ending, units="fractions" if in_fractions else "pixels")
        return Fit(way, table, ending, shape, classes)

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
            has_suppression,
            math.prod(map(int, stored.get("kpt_shape") or [0])),
        )
    except (
        ValueError,
        SyntaxError,
        TypeError,
        AttributeError,
        RecursionError,
        zipfile.BadZipFile,
        yaml.YAMLError,
    ) as e:
        raise ModelError(f"its Ultralytics metadata is damaged ({first_line(e)}). Export it again.") from None


def _refuse_other_kinds(stored: Mapping[str, Any]) -> None:
    task = stored.get("task", "detect")
    if task not in _TASKS:
        raise ModelError(f"is for Ultralytics' task {task!r}, and only these give plain boxes: {', '.join(_TASKS)}.")
    if "rtdetr" in f"{stored.get('head')} {stored.get('description')}".lower().replace("-", ""):
        raise ModelError("is an RT-DETR, and only YOLO models are read. Run it with Ultralytics' own package.")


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
        return yaml.safe_load(read_text(folders[format] / "metadata.yaml", ModelError, _MOST_BYTES))
    return None
