"""The layers that can turn some maps into another one. Each is tried on the graph's own values."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

from yoloconv.darknet.layers import Convolutional, Layer, Shape
from yoloconv.darknet.parser import try_parse
from yoloconv.darknet.sections import Cfg, Dialect, Section
from yoloconv.formats.flow import Kernel, Window
from yoloconv.importing.readers.proof import map_error
from yoloconv.reference.forward import run_layer
from yoloconv.tensors import Array, Dims

_SAME = 5e-4  # as a share of a map's largest value
_AS_GOOD = 1e-5  # within this of the best, the more usual layer wins
_TRIED_GROUPS = 8  # and as many filters


class Candidate(NamedTuple):
    section: str
    options: Mapping[str, object]
    habit: tuple[str, bool] | None = None  # a field of the `Dialect`, and what this layer needs it to be


class Match(NamedTuple):
    candidate: Candidate
    shape: Shape
    axes: Dims  # that put the graph's tensor in the order channel, row, column
    error: float


def section_of(name: str, options: Mapping[str, object]) -> Section:
    section = Section(name, 0, ())
    for key, value in reversed(list(options.items())):
        section = section.with_value(key, value)
    return section


def as_map(tensor: Array, axes: Dims) -> Array:
    """`tensor` has no batch axis. A vector is a map of one cell."""
    return tensor.transpose(axes) if tensor.ndim == 3 else tensor.reshape(-1, 1, 1)


def orders_of(tensor: Array) -> list[Dims]:
    """The axes by which it may be a map, the usual ones first."""
    if tensor.ndim == 3:
        return list(dict.fromkeys([(2, 0, 1), *permutations(range(3))]))
    return [()] if tensor.size == max(tensor.shape, default=1) else []


def best_of(matches: Sequence[Match]) -> list[Match]:
    """All that give the graph's values as well as any does, in the order given."""
    least = min((match.error for match in matches), default=np.inf)
    return [match for match in matches if match.error <= min(least + _AS_GOOD, _SAME)]


def convolutions(x: Array, kernel: Kernel, window: Window, result: Array, fused: object) -> list[Match]:
    """A few of its filters are enough to tell the padding."""
    filters, depth, size, columns = kernel.oihw.shape
    groups, rest = divmod(len(x), depth)
    dilation = window.dilation_yx[0]
    if rest or not groups or filters % groups or size != columns or dilation != window.dilation_yx[1]:
        return []
    options: dict[str, object] = {"filters": filters, "size": size, **_strides(window)}
    if groups > 1:
        options["groups"] = groups
    if dilation > 1:
        options["dilation"] = dilation
    tried_groups = min(groups, _TRIED_GROUPS)
    numbers = np.arange(filters).reshape(groups, -1)[:tried_groups, : _TRIED_GROUPS // tried_groups].ravel()
    bias = np.zeros(filters) if kernel.bias is None else np.broadcast_to(np.ravel(kernel.bias), filters)
    weights = {"kernel": np.asarray(kernel.oihw[numbers], np.float32), "bias": np.asarray(bias[numbers], np.float32)}
    x = x[: tried_groups * depth]
    matches = []
    for candidate in _paddings(options, size, window):
        layer = _layer(candidate, x, {"filters": len(numbers), "groups": tried_groups, "activation": "linear"})
        if isinstance(layer, Convolutional):
            shape = layer.shape._replace(channels=filters)
            orders = [axes for axes in orders_of(result) if as_map(result, axes).shape == shape]
            if orders:
                wanted = run_layer(layer, [x], ({}, weights))
                wanted = fused(wanted) if callable(fused) else wanted
                matches += [
                    Match(candidate, shape, axes, map_error(as_map(result, axes)[numbers], wanted)) for axes in orders
                ]
    return best_of(matches)


def _paddings(options: Mapping[str, object], size: int, window: Window) -> Iterator[Candidate]:
    if size % 2 and size > 1 and max(window.stride_yx) > 1:
        yield from (Candidate("convolutional", {**options, "pad": 1}, ("same_padding", each)) for each in (False, True))
    else:
        yield Candidate("convolutional", {**options, "pad": 1})
    for padding in range(size):
        if padding != size // 2:
            yield Candidate("convolutional", {**options, "padding": padding})


def rearrangements(sources: Sequence[Array], window: Window | None, result: Array) -> list[Match]:
    """The layers without weights. `sources` has each map that was read, as often as it was read."""
    matches = []
    for axes in orders_of(result):
        found = as_map(result, axes)
        shape = Shape(*found.shape)
        if len(sources) > 1 and {x.shape[1:] for x in sources} == {shape[1:]}:
            matches.append(Match(Candidate("route", {}), shape, axes, map_error(found, np.concatenate(sources))))
        if all(x is sources[0] for x in sources):
            for candidate in _of_one_map(Shape(*sources[0].shape), shape, window):
                layer = _layer(candidate, sources[0])
                if layer and layer.shape == shape:
                    matches.append(
                        Match(candidate, shape, axes, map_error(found, run_layer(layer, sources[:1], ({}, {}))))
                    )
    return best_of(matches)


def _of_one_map(before: Shape, after: Shape, window: Window | None) -> Iterator[Candidate]:
    if after == (before.channels, 1, 1) and before != after:
        yield Candidate("avgpool", {})
    if window:
        yield from _pools(window) if before.channels == after.channels else ()
    elif before == after:
        yield Candidate("dropout", {})  # it only passes the map on
    elif before[1:] == after[1:] and before.channels % after.channels == 0:
        groups = before.channels // after.channels
        yield from (Candidate("route", {"groups": groups, "group_id": number}) for number in range(groups))
    elif after.width > before.width:
        stride = after.width // before.width
        if stride == 2:
            yield from (Candidate("upsample", {"stride": 2}, ("bilinear", each)) for each in (False, True))
        else:
            yield Candidate("upsample", {"stride": stride})
        yield Candidate("reorg", {"stride": stride, "reverse": 1})
    else:
        yield from (Candidate(name, {"stride": before.width // after.width}) for name in ("reorg3d", "reorg"))


def _pools(window: Window) -> Iterator[Candidate]:
    size = window.size_yx[0]
    if window.size_yx != (size, size):
        return
    for name in ("maxpool", "local_avgpool"):
        for padding in dict.fromkeys([size - 1, *range(2 * size - 1)]):
            options: dict[str, object] = {"size": size, **_strides(window)}
            if padding != size - 1:
                options["padding"] = padding
            if (size, window.stride_yx) == (2, (1, 1)):
                yield from (Candidate(name, options, ("zero_border", each)) for each in (False, True))
            else:
                yield Candidate(name, options)


def _strides(window: Window) -> dict[str, object]:
    stride_y, stride_x = window.stride_yx
    return {"stride": stride_x} if stride_x == stride_y else {"stride_x": stride_x, "stride_y": stride_y}


def _layer(candidate: Candidate, x: Array, changes: Mapping[str, object] | None = None) -> Layer | None:
    """As the one parser reads it, after a layer that gives `x`."""
    net = section_of("net", dict(zip(("channels", "height", "width"), x.shape, strict=True)))
    options = {**candidate.options, **(changes or {})}
    if candidate.section == "route":
        options["layers"] = -1
    sections = section_of("dropout", {}), section_of(candidate.section, options)
    network = try_parse(Cfg("", net, sections, dialect=Dialect(**dict(filter(None, [candidate.habit])))))
    return network.layers[-1] if network else None
