"""A row of facts for each port."""

import mmap
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from yoloconv.choices import Trainer, check_choice
from yoloconv.darknet.sections import Dialect


@dataclass(frozen=True)
class Port:
    name: Trainer
    repository: str
    dialect: Dialect
    letterbox: bool = True
    reads_cfg: bool = False  # then the anchors and masks are the cfg's
    fine_mask: tuple[int, ...] = (0, 1, 2)  # of a model with two heads
    anchor_unit: Literal["pixels", "cells", "pixels at 416"] = "pixels"
    tiny_anchors: tuple[float, ...] = ()  # its default, where that is not Darknet's
    reads_scale_x_y: bool = False
    ignores_single_class: bool = False  # with one class, the score is the objectness
    shadows: bool = False  # the moving averages of the trained values count
    doubt: str = ""  # what no checkpoint tells, and how to choose the other
    # Its exports:
    marks: tuple[bytes, ...] = ()  # all of which they hold
    alien_marks: tuple[bytes, ...] = ()  # and none of these
    has_objectness: bool = True  # as a column of their rows
    filtered_y_first: bool = False


_KERAS, _PYTORCH = Dialect(1e-3), Dialect(zero_border=True)
_ULTRALYTICS = Port(
    "ultralytics",
    "ultralytics/yolov3",
    replace(_PYTORCH, epsilon=1e-4),
    reads_cfg=True,
    fine_mask=(1, 2, 3),
    doubt=(
        "its batch-norm epsilon is assumed to be 1e-4. For code from before 14 March 2020, use --trained-with "
        "ultralytics-2019"
    ),
    marks=(b"module_list", b"Conv2d"),
    has_objectness=False,
)
_HUNGLC = Port(
    "hunglc007",
    "hunglc007/tensorflow-yolov4-tflite",
    replace(_KERAS, bilinear=True),
    letterbox=False,
    tiny_anchors=(23, 27, 37, 58, 81, 82, 81, 82, 135, 169, 344, 319),
    reads_scale_x_y=True,
    doubt=(
        "its upsampling is assumed to be bilinear. For code from before 2 July 2020, use --trained-with "
        "hunglc007-nearest"
    ),
    marks=(b"tf_op_layer_ResizeBilinear",),
    has_objectness=False,
    filtered_y_first=True,
)
_YUNYANG = Port(
    "yunyang1994",
    "YunYang1994/tensorflow-yolov3",
    _KERAS,
    anchor_unit="cells",
    doubt=(
        "the plain values are used, as by its freeze script. For the moving averages, which its evaluation uses, "
        "give --trained-with yunyang1994-ema"
    ),
    marks=(b"pred_sbbox",),
)
_ROWS = (
    Port("pytorch-yolov4", "WongKinYiu/PyTorch_YOLOv4", Dialect(1e-4), reads_cfg=True, reads_scale_x_y=True),
    Port(
        "keras-yolo3",
        "qqwweee/keras-yolo3",
        _KERAS,
        fine_mask=(1, 2, 3),
        marks=(b"conv2d_1/kernel", b"leaky_re_lu_1/"),
        alien_marks=(b"conv2d/",),
    ),
    _ULTRALYTICS,
    replace(_ULTRALYTICS, name="ultralytics-2019", dialect=_PYTORCH, ignores_single_class=True, doubt="", marks=()),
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
    replace(_HUNGLC, name="hunglc007-nearest", dialect=_KERAS, doubt="", marks=()),
    Port(
        "bubbliiiing",
        "bubbliiiing/yolov4-tiny-pytorch",
        Dialect(),
        letterbox=False,
        fine_mask=(1, 2, 3),
        marks=(b"yolo_headP5",),
    ),
    _YUNYANG,
    replace(_YUNYANG, name="yunyang1994-ema", shadows=True, doubt="", marks=()),
    # It asks for 1e-5, which TensorFlow's fused batch norm raises.
    Port("mystic123", "mystic123/tensorflow-yolo-v3", Dialect(1.001e-5), marks=(b"detector/yolo-v3",)),
)
PORTS: dict[Trainer, Port] = {port.name: port for port in _ROWS}


def port_named(name: Trainer | None) -> Port | None:
    check_choice("trained_with", name, Trainer)
    return PORTS[name] if name else None


def port_of_export(path: Path) -> Port | None:
    """By the names that its nodes have."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        for port in (port for port in _ROWS if port.marks):
            if all(data.find(mark) >= 0 for mark in port.marks) and all(data.find(m) < 0 for m in port.alien_marks):
                return port
    return None
