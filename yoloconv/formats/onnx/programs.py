"""What each program of `--for` needs besides the tensors: metadata, a label file, and its lines or configuration."""

import json
import re
from pathlib import Path

from yoloconv.choices import IOU_THRESHOLD, THRESHOLD
from yoloconv.contract.description import Description

_NAMES_SHOWN = 10


class _Text(str):
    """A user's text in a template. JSON's escapes are valid in YAML."""

    def __format__(self, form: str) -> str:
        forms = {"escaped": _quoted(self)[1:-1], "no_semicolons": self.replace(";", ","), "": str(self)}
        return (forms | {"plain": re.sub(r"[^A-Za-z0-9._-]+", "-", self).strip(".-") or "model"})[form]


def metadata(description: Description) -> dict[str, str]:
    """Programs for YOLOv5 and v8 evaluate these as Python, so the names go in as literals."""
    if not (description.program and description.program.reads_metadata):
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
    if not (line := description.program and description.program.label_line):
        return {}
    lines = (line.format(number=n, name=_Text(name or f"class_{n}")) for n, name in enumerate(_names(description)))
    return {_labels(path): "".join(f"{line}\n" for line in lines).encode()}


def opencv_lines(path: Path, description: Description) -> list[str]:
    size = (description.width, description.height)
    swap = description.channels == 3
    blank = ["import cv2", f"image = np.zeros((480, 640, {description.channels}), 'uint8')"]
    lines = [] if description.channels in (1, 3) else blank
    if description.resize == "letterbox":
        lines.append(f"# This model expects letterboxed images: pad yours to {size[0]}:{size[1]} first.")
    model = repr(str(path))
    net = f"cv2.dnn.readNet({model})"
    if not str(path).isascii():  # on Windows, OpenCV opens no other path
        model = net = f"cv2.dnn.readNetFromONNX(np.fromfile({model}, 'uint8'))"
    if settings := description.suppression:
        return [
            *lines,
            f"model = cv2.dnn_DetectionModel({model})  # OpenCV 5, with no cfg",
            f"model.setInputParams(1 / 255, {size}, swapRB={swap})",
            f"# Built in: scores above {settings.score_threshold:g}, suppression at IoU {settings.iou_threshold:g}.",
            f"outputs = class_ids, scores, boxes = model.detect(image, {max(THRESHOLD, settings.score_threshold):g})",
        ]
    return [
        *lines,
        f"net = {net}  # with no cfg",
        f"net.setInput(cv2.dnn.blobFromImage(image, 1 / 255, {size}, swapRB={swap}))",
        "outputs = net.forward(net.getUnconnectedOutLayersNames())",
    ]


def instructions(path: Path, description: Description) -> str:
    names = _names(description)
    letterbox = description.resize == "letterbox"
    return (description.program.configuration if description.program else "").format(
        target=description.outputs,
        path=_Text(path.absolute()),
        file=_Text(path.name),
        stem=_Text(path.stem),
        labels=_Text(_labels(path).name),
        width=description.width,
        height=description.height,
        channels=description.channels,
        batch=description.batch or 1,
        classes=len(names),
        names=_quoted(names),
        first_names=_quoted(names[:_NAMES_SHOWN])
        + ("  # and any others of the label file" if len(names) > _NAMES_SHOWN else ""),
        letterbox=letterbox,
        fitting="which this model expects" if letterbox else "but this model expects it stretched",
        colour_format=0 if description.channels == 3 else 2,
        network_mode={"float32": 0, "int8": 1, "fp16": 2}[description.precision],
        engine_precision=description.precision.replace("float", "fp"),
        threshold=description.default_thresholds.default,
        iou=IOU_THRESHOLD,
        opencv_size=_opencv_size(description),
        frigate_filters=_frigate_filters(description),
        deepstream_classes="".join(
            f"\n\n[class-attrs-{class_id}]\npre-cluster-threshold={value}\nnms-iou-threshold={IOU_THRESHOLD}"
            for class_id, value in description.default_thresholds.by_class.items()
        ),
    )


def _opencv_size(description: Description) -> str:
    if description.size_step:
        return f"It takes any multiples of {description.size_step} as its size, but only OpenCV 5 can load it."
    return (
        f"Its size is fixed at {description.width}x{description.height}, and any other is an error. If your program "
        "uses another, convert again\n  with that --size. A free size (--size any) needs OpenCV 5."
    )


def _frigate_filters(description: Description) -> str:
    """Frigate has a filter for each class, and none for all."""
    thresholds = description.thresholds
    if thresholds is None:
        return ""
    lines = ["", "  filters:"]
    for class_id, name in enumerate(_names(description)):
        if class_id < _NAMES_SHOWN or class_id in thresholds.by_class:
            value = thresholds.by_class.get(class_id, thresholds.default)
            lines.append(f"    {_quoted(name)}: {{min_score: {value}, threshold: {value}}}")
    return "\n".join(lines)


def _names(description: Description) -> list[str]:
    respelt = description.program.respelt if description.program else {}
    return [respelt.get(name, name) for name in description.names]


def _labels(path: Path) -> Path:
    return path.with_name(f"{path.name}.labels.txt")


def _quoted(value: object) -> str:
    """JSON is valid YAML, and keeps a name such as "no" or "1" text."""
    return json.dumps(value, ensure_ascii=False)
