"""Give another tool's raw heads their anchors and decoding, where no cfg does."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from yoloconv.contract.recipe import Pairs
from yoloconv.errors import Answer, Question, UsageError
from yoloconv.foreign.adapter import Fit
from yoloconv.foreign.endings import RAW
from yoloconv.foreign.narrowing import squared
from yoloconv.formats.file import ModelFile
from yoloconv.importing.anchors import in_pixels, masks_for
from yoloconv.importing.ports import Port, has_marks

_LATER_ACTIVATIONS = {"sigmoid", "logistic", "softplus", "mish", "hardswish", "hard_swish"}  # SiLU has the first
_YOLOV5_HEAD = (b"model.", b".m.0.weight")  # in the names of its tensors, and of YOLOv7's
DECODING = Question(
    "trainer",
    "How are its heads decoded? It does not hold that step, and is built like a later model than YOLOv3.",
    (
        Answer("--cfg", "FILE", "the cfg of the training", is_example=True),
        Answer("--trained-with", "darknet", "as YOLOv3's: a size is its anchor times exp(t)"),
        Answer("--trained-with", "pytorch-yolov4", "as YOLOv5's and YOLOv7's: its anchor times (2 sigmoid(t))^2"),
    ),
)


def with_anchors(fit: Fit, anchors: Pairs, port: Port | None) -> Fit:
    """The smallest go to the finest head."""
    heads = fit.table.heads
    needed = sum(head.boxes_per_cell for head in heads)
    if len(anchors) != needed:
        raise UsageError(f"--anchors has {len(anchors)} pairs, but the model has {needed}. Give those of the training.")
    if len(heads) == 1 and np.max(anchors) <= 1.5 * max(heads[0].grid_hw):  # they are in cells, as only YOLOv2's are
        return fit.with_heads([replace(heads[0], kind="region", anchors_wh=anchors, softmax=True)])
    anchors = in_pixels(anchors, heads, fit.input_shape.size_wh, port)
    by_head = [tuple(anchors[number] for number in mask) for mask in masks_for(heads, port)]
    return fit.with_heads(replace(head, anchors_wh=own) for head, own in zip(heads, by_head, strict=True))


def with_decoding(fit: Fit, port: Port | None, file: ModelFile) -> Fit | None:
    """None where it stays open. Anchors alone stand for YOLOv3's heads, unless the file shows signs of a later kind."""
    if fit.ending != RAW or fit.table.heads[0].kind != "yolo":
        return fit
    if port:
        return fit.with_heads(map(squared, fit.table.heads)) if port.decoding == "squared" else fit
    assert isinstance(file.content, Path)
    ops = {op.lower() for op in file.format.summarize(file.content, False).ops}
    if ops & _LATER_ACTIVATIONS or has_marks(file.format.main_file(file.content), _YOLOV5_HEAD):
        return None
    return fit
