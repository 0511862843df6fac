"""What each program of `--for` needs besides the tensors: metadata, a label file, and its lines or configuration."""

import json
from pathlib import Path

from yoloconv.choices import IOU_THRESHOLD, THRESHOLD
from yoloconv.contract.description import Description

_FRIGATE_LABELS_SHOWN = 10


def metadata(description: Description) -> dict[str, str]:
    """Programs for YOLOv5 and v8 evaluate these as Python, so the names go in as literals."""
    if description.outputs not in ("yolov5", "yolov8", "frigate"):
        return {}
    strides = (description.width // head.grid_hw[1] for head in description.heads)
    return {
        "task": "detect",
        "stride": str(description.size_step or max(strides)),
        "batch": str(description.batch or 1),
        "imgsz": str([description.height, description.width]),
        "channels": str(description.channels),
        "names": repr(dict(enumerate(description.names))),
    }


def label_files(path: Path, description: Description) -> dict[Path, bytes]:
    if description.outputs not in ("frigate", "deepstream"):
        return {}
    # Frigate takes a leading number for the class's, so each line gets one. DeepStream splits lines at semicolons.
    frigate = description.outputs == "frigate"
    names = (name or f"class_{number}" for number, name in enumerate(description.names))
    lines = (f"{number} {name}\n" if frigate else f"{name.replace(';', ',')}\n" for number, name in enumerate(names))
    return {_labels(path): "".join(lines).encode()}


def opencv_lines(path: Path, description: Description) -> list[str]:
    size, swap = (description.width, description.height), description.channels == 3
    lines = ["import cv2", f"image = np.zeros((480, 640, {description.channels}), 'uint8')  # as from cv2.imread"]
    if description.resize == "letterbox":
        lines.append(f"# This model expects letterboxed pictures: pad yours to {size[0]}:{size[1]} first.")
    if settings := description.suppression:
        return [
            *lines,
            f"model = cv2.dnn_DetectionModel({str(path)!r})  # OpenCV 5, with no cfg",
            f"model.setInputParams(1 / 255, {size}, swapRB={swap})",
            f"# Built in: scores above {settings.score_threshold:g}, suppression at IoU {settings.iou_threshold:g}.",
            f"outputs = class_ids, scores, boxes = model.detect(image, {max(THRESHOLD, settings.score_threshold):g})",
        ]
    return [
        *lines,
        f"net = cv2.dnn.readNet({str(path)!r})  # with no cfg",
        f"net.setInput(cv2.dnn.blobFromImage(image, 1 / 255, {size}, swapRB={swap}))",
        "outputs = net.forward(net.getUnconnectedOutLayersNames())",
    ]


def instructions(path: Path, description: Description) -> str:
    match description.outputs:
        case "frigate":
            return _frigate(path, description)
        case "deepstream":
            return _deepstream(path, description)
        case "yolov5" | "yolov8":
            return _anylabeling(path, description)
        case _:
            return ""


def _labels(path: Path) -> Path:
    return path.with_name(f"{path.name}.labels.txt")


def _quoted(value: object) -> str:
    """JSON is valid YAML, and keeps a name such as "no" or "1" text."""
    return json.dumps(value, ensure_ascii=False)


def _frigate(path: Path, description: Description) -> str:
    shown = description.names[:_FRIGATE_LABELS_SHOWN]
    more = "  # and any others of the label file" if len(shown) < len(description.names) else ""
    return f"""\
# Frigate's config.yml. Copy both files to /config/model_cache.
detectors:
  onnx:
    type: onnx
model:
  model_type: yolo-generic
  width: {description.width}
  height: {description.height}
  input_tensor: nchw
  input_dtype: float
  input_pixel_format: rgb
  path: {_quoted(f"/config/model_cache/{path.name}")}
  labelmap_path: {_quoted(f"/config/model_cache/{_labels(path).name}")}
objects:
  track: {_quoted(shown)}{more}"""


def _deepstream(path: Path, description: Description) -> str:
    letterbox = int(description.resize == "letterbox")
    return f"""\
# nvinfer's configuration, for the folder of DeepStream-Yolo. Copy both files there.
[property]
gie-unique-id=1
onnx-file={path.name}
labelfile-path={_labels(path).name}
num-detected-classes={len(description.names)}
infer-dims={description.channels};{description.height};{description.width}
batch-size={description.batch or 1}
net-scale-factor={1 / 255!r}
model-color-format={0 if description.channels == 3 else 2}
maintain-aspect-ratio={letterbox}
symmetric-padding={letterbox}
network-mode={ {"float32": 0, "int8": 1, "fp16": 2}[description.precision] }
network-type=0
cluster-mode=2
parse-bbox-func-name=NvDsInferParseYolo
custom-lib-path=nvdsinfer_custom_impl_Yolo/libnvdsinfer_custom_impl_Yolo.so
[class-attrs-all]
pre-cluster-threshold={THRESHOLD}
nms-iou-threshold={IOU_THRESHOLD}"""


def _anylabeling(path: Path, description: Description) -> str:
    fitting = "which this model expects" if description.resize == "letterbox" else "but this model expects it stretched"
    return f"""\
# A custom model for X-AnyLabeling. Other programs find the size and the classes in the file.
# Most of them letterbox the picture to {description.width}x{description.height}, {fitting}.
type: {description.outputs}
name: {_quoted(path.stem)}
display_name: {_quoted(path.stem)}
model_path: {_quoted(str(path.absolute()))}
confidence_threshold: {THRESHOLD}
nms_threshold: {IOU_THRESHOLD}
classes: {_quoted(description.names)}"""
