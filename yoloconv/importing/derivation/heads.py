"""What the channels of a graph's last convolutions may mean. Eighteen are three anchors of one class, or one of 13."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from yoloconv.contract.recipe import Pairs
from yoloconv.darknet.layers import Decoding
from yoloconv.errors import WeightsError
from yoloconv.foreign.adapter_search import squared, stand_in_anchors
from yoloconv.importing.derivation.nodes import End

_MOST_SLOTS = 12
_MOST_CENTRE = 2  # the median of a centre's logit
_MOST_OBJECTNESS = -2  # and that of an objectness, on an image of no objects


class HeadHints(NamedTuple):
    """What the user gave."""

    classes: int | None
    anchors: Pairs | None


def possible_heads(ends: Sequence[End], input_width: int, hints: HeadHints, label: object) -> list[list[Decoding]]:
    """The likeliest first. Their anchors only stand in."""
    channels = [end.node.shape.channels for end in ends]
    widths = [width for width in range(6, min(channels) + 1) if all(count % width == 0 for count in channels)]
    widths = [width for width in widths if max(channels) // width <= _MOST_SLOTS]
    listed = " and ".join(map(str, channels))
    if not widths:
        raise WeightsError(
            f"{label}: its last convolutions have {listed} channels, which are no anchors with a box, an objectness "
            "and classes each.",
            "Convert a later YOLO with its own exporter. `yoloconv detect` runs its exports.",
        )
    if hints.classes and 5 + hints.classes in widths:
        widths = [5 + hints.classes]
    elif hints.anchors:
        widths = [width for width in widths if sum(channels) // width == len(hints.anchors)] or widths
    found = [list(_heads(ends, width, input_width, hints.anchors)) for width in widths]
    return sorted(found, key=lambda heads: (not looks_trained(heads, ends), heads[0].boxes_per_cell != 3))


def _heads(ends: Sequence[End], width: int, input_width: int, anchors: Pairs | None) -> Iterator[Decoding]:
    for end in ends:
        channels, rows, columns = end.node.shape
        head = Decoding("yolo", width - 5, (rows, columns), channels // width, scale_x_y=end.scale_x_y or 1.0)
        head = replace(head, anchors_wh=stand_in_anchors(head, input_width))
        if anchors and may_be_yolov2([head] * len(ends), anchors) and np.max(anchors) < input_width / columns:
            yield replace(head, kind="region", softmax=True)
        else:
            yield squared(head) if end.activation == "logistic" else head


def may_be_yolov2(heads: Sequence[Decoding], anchors: Pairs | None) -> bool:
    """It has one head, with a softmax over the classes, and usually five anchors, which are in cells."""
    if len(heads) > 1:
        return False
    if anchors is None:
        return heads[0].boxes_per_cell == 5
    return bool(np.max(anchors) <= 1.5 * max(heads[0].grid_hw))


def looks_trained(heads: Sequence[Decoding], ends: Sequence[End]) -> bool:
    """Whether each anchor's centres lie around the middle of their cells, and its objectness is low."""
    for head, end in zip(heads, ends, strict=True):
        medians = np.median(end.values_chw.reshape(head.boxes_per_cell, head.entries, -1), axis=2)
        if np.abs(medians[:, :2]).max() > _MOST_CENTRE or medians[:, 4].max() > _MOST_OBJECTNESS:
            return False
    return True


def in_order_of(heads: Sequence[Decoding], ends: Sequence[End], label: object) -> list[End]:
    """The convolution of each head that an export of ours records."""
    waiting = list(ends)
    ordered = []
    for head in heads:
        end = next((end for end in waiting if end.node.shape == (head.input_channels, *head.grid_hw)), None)
        if end is None or head.kind == "detection":
            raise WeightsError(f"{label}: its heads do not follow straight after convolutions.", "Give its cfg.")
        waiting = [other for other in waiting if other is not end]
        ordered.append(end)
    return ordered
