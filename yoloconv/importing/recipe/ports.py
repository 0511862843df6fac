"""A row of facts for each port, from its source code."""

import mmap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from yoloconv.choices import Trainer
from yoloconv.darknet.sections import Dialect


@dataclass(frozen=True)
class Port:
    name: Trainer
    repository: str
    dialect: Dialect
    letterbox: bool = True
    reads_cfg: bool = False  # then the architecture, anchors and masks are the cfg's
    fine_mask: tuple[int, ...] = (0, 1, 2)  # of a model with two heads
    anchor_unit: Literal["pixels", "cells", "pixels at 416"] = "pixels"
    tiny_anchors: tuple[float, ...] = ()  # its default, where that is not Darknet's
    decoding: Literal["the cfg's", "no scale_x_y", "squared"] = "no scale_x_y"
    softmax: bool = False  # over the classes
    ignores_single_class: bool = False  # with one class, the score is the objectness
    shadows: bool = False  # the moving averages of the trained values count
    has_later_heads: bool = False  # it also builds YOLOv4 and v5, whose heads have the same names
    may_take_bgr: bool = False  # depending on the date of its code
    when: str = ""  # it is the right one, among ports whose files look alike
    # Its exports:
    marks: tuple[bytes, ...] = ()  # all of which they hold
    alien_marks: tuple[bytes, ...] = ()  # and none of these
    has_objectness: bool = True  # as a column of their rows
    filtered_y_first: bool = False


_KERAS = Dialect(1e-3)
_PYTORCH = Dialect(zero_border=True)
DARKNET = Port("darknet", "Darknet", Dialect(), letterbox=False, reads_cfg=True, decoding="the cfg's")
_ULTRALYTICS = Port(
    "ultralytics",
    "ultralytics/yolov3",
    replace(_PYTORCH, epsilon=1e-4),
    reads_cfg=True,
    fine_mask=(1, 2, 3),
    when="its code from 14 March 2020 on",
    marks=(b"module_list", b"Conv2d"),
    has_objectness=False,
)
_HUNGLC = Port(
    "hunglc007",
    "hunglc007/tensorflow-yolov4-tflite",
    replace(_KERAS, bilinear=True),
    letterbox=False,
    tiny_anchors=(23, 27, 37, 58, 81, 82, 81, 82, 135, 169, 344, 319),
    decoding="the cfg's",
    when="its code from 2 July 2020 on",
    marks=(b"tf_op_layer_ResizeBilinear",),
    has_objectness=False,
    filtered_y_first=True,
)
_YUNYANG = Port("yunyang1994", "YunYang1994/tensorflow-yolov3", _KERAS, anchor_unit="cells", marks=(b"pred_sbbox",))
_ROWS = (
    DARKNET,
    Port(
        "pytorch-yolov4",
        "WongKinYiu/PyTorch_YOLOv4",
        replace(_PYTORCH, epsilon=1e-4),
        reads_cfg=True,
        decoding="squared",
        when="also ScaledYOLOv4 and YOLOR",
    ),
    Port(
        "keras-yolo3",
        "qqwweee/keras-yolo3",
        _KERAS,
        fine_mask=(1, 2, 3),
        marks=(b"conv2d_1/kernel", b"leaky_re_lu_1/"),
        alien_marks=(b"conv2d/",),
    ),
    _ULTRALYTICS,
    replace(
        _ULTRALYTICS,
        name="ultralytics-2019",
        dialect=_PYTORCH,
        ignores_single_class=True,
        when="its code from before 14 March 2020",
        marks=(),
    ),
    Port(
        "eriklindernoren",
        "eriklindernoren/PyTorch-YOLOv3",
        _PYTORCH,
        reads_cfg=True,
        fine_mask=(1, 2, 3),
        marks=(b"module_list", b"ScatterND"),
    ),
    Port(
        "yolov3-tf2",
        "zzh8829/yolov3-tf2",
        _KERAS,
        letterbox=False,
        anchor_unit="pixels at 416",
        ignores_single_class=True,
        marks=(b"yolo_darknet",),
    ),
    _HUNGLC,
    replace(_HUNGLC, name="hunglc007-nearest", dialect=_KERAS, when="its code from before 2 July 2020", marks=()),
    Port(
        "bubbliiiing",
        "bubbliiiing/yolov4-tiny-pytorch",
        Dialect(),
        letterbox=False,
        fine_mask=(1, 2, 3),
        marks=(b"yolo_headP5",),
    ),
    _YUNYANG,
    replace(_YUNYANG, name="yunyang1994-ema", shadows=True, marks=()),
    # It asks for 1e-5, which TensorFlow's fused batch norm raises.
    Port("mystic123", "mystic123/tensorflow-yolo-v3", Dialect(1.001e-5), marks=(b"detector/yolo-v3",)),
    Port(
        "david8862",
        "david8862/keras-YOLOv3-model-set",
        _KERAS,
        ignores_single_class=True,
        has_later_heads=True,
        marks=(b"predict_conv_1",),
    ),
    Port("experiencor", "experiencor/keras-yolo3", _KERAS, softmax=True, when="its predict.py"),
    Port("experiencor-one-file", "experiencor/keras-yolo3", _KERAS, when="its yolo3_one_file_to_detect_them_all.py"),
    Port("imageai", "OlafenwaMoses/ImageAI", _KERAS, letterbox=False, when="version 2"),
    Port("tianxiaomo", "Tianxiaomo/pytorch-YOLOv4", Dialect(), letterbox=False, reads_cfg=True, decoding="the cfg's"),
    Port(
        "pythonlessons",
        "pythonlessons/TensorFlow-2.x-YOLOv3",
        _KERAS,
        may_take_bgr=True,
    ),
)
PORTS: dict[Trainer, Port] = {port.name: port for port in _ROWS}


def port_of_export(path: Path) -> Port | None:
    """The port that made an export, going by the names of its nodes."""
    for port in _ROWS:
        if has_marks(path, port.marks) and not any(has_marks(path, [mark]) for mark in port.alien_marks):
            return port
    return None


def has_marks(path: Path, marks: Sequence[bytes]) -> bool:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return bool(marks) and all(data.find(mark) >= 0 for mark in marks)
