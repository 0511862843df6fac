"""The .meta file that darkflow writes beside its graphs: the last section of the cfg, as JSON."""

from __future__ import annotations

import json
from pathlib import Path

from yoloconv.contract.description import Description
from yoloconv.darknet.layers import Decoding
from yoloconv.darknet.names import check_names
from yoloconv.errors import ModelError, first_line
from yoloconv.files import is_file, read_bytes, read_text

_META_BYTES = 2**24


def description_beside(model: Path) -> Description | None:
    path = model.with_suffix(".meta") if model.name else model
    if not is_file(path) or b"{" not in read_bytes(path, ModelError, 16):  # a checkpoint's has the same suffix
        return None
    try:
        meta = json.loads(read_text(path, ModelError, _META_BYTES))
        (height, width, channels) = map(int, meta["inp_size"])
        classes = int(meta["classes"])
        slots = int(meta["num"])
        if meta["type"] == "[region]":
            values = list(map(float, meta["anchors"]))[: 2 * slots]
            anchors = tuple(zip(values[::2], values[1::2], strict=True))
            (rows, columns, _) = meta["out_size"]
            head = Decoding("region", classes, (int(rows), int(columns)), slots, anchors, softmax=True)
        else:
            head = Decoding("detection", classes, (int(meta["side"]),) * 2, slots, sqrt=bool(meta["sqrt"]))
        names = tuple(map(str, meta["labels"]))
        if len(names) != classes or (head.kind == "region" and len(head.anchors_wh) != slots):
            raise ValueError("the labels or anchors do not match classes and num")
    except (ValueError, KeyError, TypeError, RecursionError) as cause:
        raise ModelError(f"{path} is not a .meta file of darkflow ({first_line(cause)}).", "Give --cfg.") from None
    check_names(names, path, ModelError)
    return Description(width, height, channels, names, heads=(head,))
