"""Edit a cfg so that it says what a port computed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from yoloconv.darknet.layers import Head, Network, SizeWH
from yoloconv.darknet.options import Options
from yoloconv.darknet.parser import parse, try_parse
from yoloconv.darknet.sections import Cfg
from yoloconv.errors import UsageError, warn
from yoloconv.trainers.anchors import Pairs, in_pixels, listed, masks_for
from yoloconv.trainers.ports import Port


def as_trained(cfg: Cfg, port: Port | None, anchors: Pairs | None, size: SizeWH | None, is_stock: bool = False) -> Cfg:
    """`anchors` are in the port's units. Those of a stock cfg stand for the port's default."""
    if port:
        net = cfg.net.with_value("letter_box", 1) if port.letterbox else cfg.net
        cfg = replace(cfg, net=net, trained_with=port.name, dialect=port.dialect)
    if not (port or anchors):
        return cfg
    network = try_parse(cfg, size) or parse(cfg, size)
    heads = finest_first(network)
    if port and not port.reads_scale_x_y:
        cfg = with_values(cfg, {head.index: {"scale_x_y": 1} for head in heads if head.decoding.scale_x_y != 1})
    if port and port.name != "pytorch-yolov4":
        cfg = with_values(cfg, {head.index: {"nms_kind": "default"} for head in heads if head.nms_kind != "default"})
    if anchors is None and port and is_stock:
        values = (port.tiny_anchors if len(heads) == 2 else ()) or _anchors_of(cfg, heads[0])
        anchors = tuple(zip(values[::2], values[1::2], strict=True))
        port = replace(port, anchor_unit="pixels") if port.anchor_unit == "cells" else port
    if anchors is not None:
        return _with_anchors(cfg, network, anchors, port, keeps_masks=not is_stock and (not port or port.reads_cfg))
    is_tiny = len(heads) == 2 and len(_anchors_of(cfg, heads[0])) == 12
    if port and is_tiny and not port.reads_cfg and port.fine_mask != (0, 1, 2) == _mask_of(cfg, heads[0]):
        warn(
            f"{cfg.path}: has mask=0,1,2, but {port.repository} always gives that head the anchors 1,2,3. So does this."
        )
        return with_values(cfg, {heads[0].index: {"mask": "1,2,3"}})
    return cfg


def with_head_anchors(cfg: Cfg, network: Network, anchors: Sequence[Pairs]) -> Cfg:
    """Each head's own, in pixels and in the cfg's order of heads."""
    own = dict(zip((head.index for head in network.heads), anchors, strict=True))
    ordered = [pair for head in finest_first(network) for pair in own[head.index]]
    edits, start = {}, 0
    for head in finest_first(network):
        mask = range(start, start := start + len(own[head.index]))
        edits[head.index] = {"anchors": listed(tuple(ordered)), "num": len(ordered), "mask": ",".join(map(str, mask))}
    return with_values(cfg, edits)


def with_values(cfg: Cfg, edits: Mapping[int, Mapping[str, object]]) -> Cfg:
    sections = list(cfg.layers)
    for index, values in edits.items():
        for key, value in values.items():
            sections[index] = sections[index].with_value(key, str(value).replace(" ", ""))
    return replace(cfg, layers=tuple(sections))


def finest_first(network: Network) -> list[Head]:
    return sorted(network.heads, key=lambda head: head.decoding.grid_hw, reverse=True)


def _with_anchors(cfg: Cfg, network: Network, anchors: Pairs, port: Port | None, keeps_masks: bool) -> Cfg:
    heads, (_, height, width) = finest_first(network), network.input_shape
    if not heads or heads[0].decoding.kind == "detection":
        raise UsageError(f"{cfg.path}: has no head with anchors. Drop --anchors.")
    needed = len(_anchors_of(cfg, heads[0])) // 2 if keeps_masks else sum(h.decoding.boxes_per_cell for h in heads)
    if len(anchors) != needed:
        raise UsageError(
            f"--anchors has {len(anchors)} pairs, but this model has {needed}. Give those of the training."
        )
    strides = [width / head.decoding.grid_hw[1] for head in heads]
    text = listed(in_pixels(anchors, strides, (width, height), port))
    edits: dict[int, dict[str, object]] = {head.index: {"anchors": text, "num": needed} for head in heads}
    for head, mask in () if keeps_masks else zip(heads, masks_for(needed, len(heads), port), strict=True):
        edits[head.index]["mask"] = ",".join(map(str, mask))
    return with_values(cfg, edits)


def _anchors_of(cfg: Cfg, head: Head) -> list[float]:
    return list(Options(cfg.path, cfg.layers[head.index], head.index).reals("anchors", ends_at_comment=True))


def _mask_of(cfg: Cfg, head: Head) -> tuple[int, ...]:
    return tuple(Options(cfg.path, cfg.layers[head.index], head.index).integers("mask", ends_at_comment=True))
