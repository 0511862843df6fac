"""Give all the channels of a tensor a like range, so that one int8 scale suits them all.

A convolution can divide an output channel by any positive number if every convolution that reads
the channel multiplies it back. That passes through leaky, relu, pools, slices and joins, and through
a sum if both terms are divided alike. The float model's results do not change.
"""

from dataclasses import replace

import numpy as np

from yoloconv.graph import ops
from yoloconv.graph.ops import Graph, Node
from yoloconv.quantization.encodings import group_labels
from yoloconv.quantization.statistics import Channels
from yoloconv.tensors import Array

# Uneven input scales cost an ordinary convolution precision in its kernel, so the two share the
# burden. A depthwise one has a kernel scale for each channel, and loses nothing.
_STRENGTH = 0.75
_SMALLEST_SHARE = 0.02  # of a tensor's widest channel, so that a nearly dead one is not blown up
_BEFORE_LEAKY = 0.6  # how much the reach below zero counts where leaky is about to shrink it


def channel_scales(graph: Graph, channels: dict[str, Channels], symmetric: bool = False) -> dict[str, Array]:
    """What to divide each channel of each observed tensor by."""
    groups, pinned = _channel_groups(graph, channels)
    reach = np.zeros(len(pinned))
    mixed = np.zeros(len(pinned), bool)
    readers = graph.readers()
    # In a symmetric range, counting both sides alike measured the smaller error, except in mobile networks.
    is_mobile = any(isinstance(node.op, ops.Conv) and node.op.depthwise for node in graph.nodes)
    before_leaky = 1.0 if symmetric and not is_mobile else _BEFORE_LEAKY
    for name, own in groups.items():
        kinds = [reader.op for reader in readers[name]]
        below = 1.0
        if kinds == [ops.Unary("relu")]:
            below = 0.0
        elif kinds == [ops.Leaky(0.1)]:
            below = before_leaky
        widths = np.maximum(channels[name].usual_above, below * channels[name].usual_below)
        np.maximum.at(reach, own, widths.clip(min=max(_SMALLEST_SHARE * widths.max(), 1e-6)))
        mixed[own] |= any(isinstance(op, ops.Conv) and not op.depthwise for op in kinds)
    # Channels that meet in a tensor share its int8 scale, so they all get the same treatment.
    families = group_labels(len(pinned), [(own[1:], own[:-1]) for own in groups.values()])
    strength = np.where(np.isin(families, families[mixed]), _STRENGTH, 1.0)
    strength[np.isin(families, families[pinned])] = 0
    return {name: reach[own] ** strength[own] for name, own in groups.items()}


def rescaled(graph: Graph, scales: dict[str, Array]) -> Graph:
    def rescale(node: Node) -> Node:
        op = node.op
        if not isinstance(op, ops.Conv):
            return node
        made = scales[node.name]
        read = scales[node.inputs[0]]
        per_input = read.reshape(op.groups, -1).repeat(len(made) // op.groups, axis=0)
        kernel = op.kernel_oihw * (per_input / made[:, None]).astype(np.float32)[..., None, None]
        return replace(node, op=op.with_kernel(kernel, bias=(op.bias / made).astype(np.float32)))

    return replace(graph, nodes=tuple(map(rescale, graph.nodes)))


def _channel_groups(graph: Graph, channels: dict[str, Channels]) -> tuple[dict[str, Array], Array]:
    """For each tensor's channels, the group that must share one scale; and which groups must keep theirs."""
    ids: dict[str, Array] = {}
    links = []
    fixed = []
    count = 0
    for node in graph.nodes:
        inputs = [ids[name] for name in node.inputs if name in ids]
        if node.name not in channels:
            fixed += inputs
            continue
        complete = len(inputs) == len(node.inputs) and len(node.shape) == 3
        match node.op if complete else None:
            case ops.Leaky() | ops.Unary("relu") | ops.MaxPool() | ops.Upsample() | ops.Reduce(axes=(0, 1)):
                ids[node.name] = inputs[0]
            case ops.Pad(pads=(_, _, (0, 0))):
                ids[node.name] = inputs[0]
            case ops.Slice(begin=begin, end=end, step=step):
                ids[node.name] = inputs[0][begin[2] : end[2] : step[2]]
            case ops.Concat(axis=2):
                ids[node.name] = np.concatenate(inputs)
            case ops.Binary("add") if len(inputs[0]) == len(inputs[1]):
                ids[node.name] = inputs[0]
                links.append((inputs[0], inputs[1]))
            case op:
                ids[node.name] = np.arange(count, count + node.shape[-1])
                count += node.shape[-1]
                if not isinstance(op, ops.Conv):
                    fixed += [*inputs, ids[node.name]]
    labels = group_labels(count, links)
    pinned = np.zeros(count, bool)
    for own in fixed + [ids[name] for name in graph.outputs if name in ids]:
        pinned[labels[own]] = True
    return {name: labels[own] for name, own in ids.items()}, pinned
