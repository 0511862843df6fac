"""A graph that decodes every box shows its anchors and scale_x_y."""

from dataclasses import replace

import numpy as np

from yoloconv.contract.description import describe
from yoloconv.contract.tensors import Array
from yoloconv.darknet.layers import Decoding, Network
from yoloconv.darknet.names import numbered_names
from yoloconv.engines.runner import Runner
from yoloconv.errors import ModelError
from yoloconv.foreign.adapter import best_of, run_one
from yoloconv.foreign.conventions import Convention
from yoloconv.foreign.endings import cells_of
from yoloconv.foreign.trials import Trials, hints_of
from yoloconv.importing.anchors import rounded

_SAME = 2e-3  # closer than this to the cfg's value, a measured one is that value


def heads_shown(runner: Runner, network: Network, way: Convention, image: Array, wanted: Array) -> list[Decoding]:
    """`wanted` are the network's rows for the image. The result is empty where the graph shows nothing."""
    heads = [head.decoding for head in network.heads]
    if not heads or any(head.kind != "yolo" for head in heads):
        return []
    known = hints_of(describe(network, numbered_names(network.classes)))
    try:
        fit, _ = Trials(runner, known, [way], image, False).closest(wanted)
    except ModelError:
        return []
    if not (fit.table.is_whole and fit.ending and not fit.ending.needs_anchors):
        return []
    found = best_of(fit.read(run_one(runner, way, image, fit.table.names), as_rows=True))
    cells_xy, cell_wh = cells_of(heads, network.input_shape)
    with np.errstate(all="ignore"):
        offsets = [boxes[:, :2] / cell_wh - cells_xy - 0.5 for boxes in (found.boxes, wanted)]
        ratios = np.hstack([offsets[0] / offsets[1], found.boxes[:, 2:] / wanted[:, 2:4]])
    shown = []
    for head, own in zip(heads, np.split(ratios, np.cumsum([head.rows for head in heads])[:-1]), strict=True):
        sizes = own[:, 2:].reshape(-1, head.boxes_per_cell, 2)
        factors = np.nanmedian(sizes, axis=0)
        if not (np.abs(sizes / factors - 1) < 1e-2).mean() > 0.9:  # its boxes are clipped, or decoded otherwise
            return []
        anchors = head.anchors_wh
        if np.abs(factors - 1).max() > _SAME:
            anchors = rounded(factors * head.anchors_wh, digits=5)
        scale_x_y = round(float(np.nanmedian(own[:, :2])) * head.scale_x_y, 3)
        if abs(scale_x_y - head.scale_x_y) < _SAME:
            scale_x_y = head.scale_x_y
        shown.append(replace(head, anchors_wh=anchors, scale_x_y=scale_x_y))
    return shown
