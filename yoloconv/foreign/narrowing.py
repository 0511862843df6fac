"""Without the weights: the readings of a file's outputs that their shapes and values leave possible."""

from collections.abc import Sequence
from dataclasses import replace

from yoloconv.darknet.layers import Decoding
from yoloconv.foreign.adapter import Fit
from yoloconv.foreign.conventions import Convention
from yoloconv.foreign.endings import ENDINGS, Ending
from yoloconv.foreign.tables import ModelHints, Table, partial_tables
from yoloconv.foreign.trials import Outputs, weigh


def possible_fits(samples: Sequence[Outputs], hints: ModelHints, way: Convention, whole: bool) -> list[Fit]:
    """`whole` asks for those that have every box. There are none if some output stays unexplained."""
    fits = []
    for table, evidence in weigh(samples, hints, whole):
        for ending in ENDINGS:
            if evidence.allows(ending) and evidence.suggests(ending):
                fits.append(_fit(table, ending, hints, way))
    # A file may give its boxes twice, as raw heads and decoded, but then both have the same classes.
    unexplained = {
        classes: _unexplained([fit for fit in fits if fit.classes in (classes, None)], samples[0])
        for classes in {fit.classes for fit in fits}
    }
    fits = [fit for fit in fits if not unexplained[fit.classes]]
    fits = [fit for fit in fits if not any(set(fit.table.names) < set(other.table.names) for other in fits)]
    # What the graph computes is a stored fact, so no reading may compute it a second time.
    for is_computed in (_has_sizes, _has_centres):
        fits = list(filter(is_computed, fits)) or fits
    if hints.anchors:
        return [fit for fit in fits if sum(head.boxes_per_cell for head in fit.table.heads) == hints.anchors] or fits
    # Several anchors' channels always pass for one anchor with many classes, but not the reverse.
    return [fit for fit in fits if not _has_one_anchor(fit)] or fits


def _has_sizes(fit: Fit) -> bool:
    return bool(fit.ending and fit.ending.size == "decoded")


def _has_centres(fit: Fit) -> bool:
    return bool(fit.ending and fit.ending.centre == "decoded")


def _has_one_anchor(fit: Fit) -> bool:
    return fit.needs_anchors and fit.table.heads[0].boxes_per_cell == 1


def _unexplained(fits: Sequence[Fit], arrays: Outputs) -> set[str]:
    """Beside all its boxes, a file may give those that its suppression keeps."""
    shapes = {name: x.shape for name, x in arrays.items() if x.dtype.kind in "fiu"}
    read = {name for fit in fits for name in fit.table.names}
    rest = shapes.keys() - read
    for table in partial_tables(shapes):
        if table.selection or (table.is_suppressed and read.isdisjoint(table.names)):
            rest -= set(table.names)
    return rest


def _fit(table: Table, ending: Ending, hints: ModelHints, way: Convention) -> Fit:
    width = sum(port.width for port in table.blocks[0])
    classes = hints.classes or (width - 4 if table.selection else ending.classes(width))
    if ending.needs_anchors and not hints.heads:
        table = replace(table, heads=tuple(_with_some_anchors(head, ending, hints) for head in table.heads))
    return Fit(way, table, ending, hints.input_shape, classes)


def _with_some_anchors(head: Decoding, ending: Ending, hints: ModelHints) -> Decoding:
    """Of the sizes that suit its cells. They serve to tell readings apart, and as the start of a measurement."""
    cell = hints.input_shape.width / head.grid_hw[1]
    sides = [round(2 * cell * 1.7**number, 1) for number in range(head.boxes_per_cell)]
    head = replace(head, anchors_wh=tuple(zip(sides, sides, strict=True)))
    return squared(head) if ending.size == "squashed" else head


def squared(head: Decoding) -> Decoding:
    """As YOLOv5 and ScaledYOLOv4 decode."""
    return replace(head, new_coords=True, scale_x_y=2.0)
