"""List the adapters that the shapes and values of a file's outputs allow. This needs no weights."""

from collections.abc import Sequence
from dataclasses import replace

from yoloconv.contract.recipe import Pairs
from yoloconv.darknet.layers import Decoding
from yoloconv.foreign.adapter import Adapter
from yoloconv.foreign.conventions import Convention
from yoloconv.foreign.output_layouts import OUTPUT_LAYOUTS, OutputLayout
from yoloconv.foreign.output_tables import ModelHints, Table, partial_tables
from yoloconv.foreign.trials import Outputs, weigh


def possible_adapters(
    samples: Sequence[Outputs], hints: ModelHints, convention: Convention, whole: bool
) -> list[Adapter]:
    """The adapters that explain all of the outputs. `whole` asks for those that give every box."""
    adapters = []
    for table, evidence in weigh(samples, hints, whole):
        for output_layout in OUTPUT_LAYOUTS:
            if evidence.allows(output_layout) and evidence.suggests(output_layout):
                adapters.append(_adapter(table, output_layout, hints, convention))
    # A file may give its boxes twice, as raw heads and decoded, but then both have the same classes.
    unexplained = {
        classes: _unexplained([adapter for adapter in adapters if adapter.classes in (classes, None)], samples[0])
        for classes in {adapter.classes for adapter in adapters}
    }
    adapters = [adapter for adapter in adapters if not unexplained[adapter.classes]]
    adapters = [
        adapter
        for adapter in adapters
        if not any(set(adapter.table.names) < set(other.table.names) for other in adapters)
    ]
    # What the graph computes is a stored fact, so no adapter may compute it a second time.
    for is_computed in (_has_sizes, _has_centres):
        adapters = list(filter(is_computed, adapters)) or adapters
    if hints.anchors:
        return [
            adapter for adapter in adapters if sum(head.boxes_per_cell for head in adapter.table.heads) == hints.anchors
        ] or adapters
    # Several anchors' channels always pass for one anchor with many classes, but not the reverse.
    return [adapter for adapter in adapters if not _has_one_anchor(adapter)] or adapters


def _has_sizes(adapter: Adapter) -> bool:
    return bool(adapter.output_layout and adapter.output_layout.size == "decoded")


def _has_centres(adapter: Adapter) -> bool:
    return bool(adapter.output_layout and adapter.output_layout.centre == "decoded")


def _has_one_anchor(adapter: Adapter) -> bool:
    return adapter.needs_anchors and adapter.table.heads[0].boxes_per_cell == 1


def _unexplained(adapters: Sequence[Adapter], arrays: Outputs) -> set[str]:
    """The outputs that no adapter reads. Beside all its boxes, a file may also give the result of its NMS."""
    shapes = {name: x.shape for name, x in arrays.items() if x.dtype.kind in "fiu"}
    read = {name for adapter in adapters for name in adapter.table.names}
    rest = shapes.keys() - read
    for table in partial_tables(shapes):
        if table.selection or (table.is_suppressed and read.isdisjoint(table.names)):
            rest -= set(table.names)
    return rest


def _adapter(table: Table, output_layout: OutputLayout, hints: ModelHints, convention: Convention) -> Adapter:
    width = sum(port.width for port in table.blocks[0])
    classes = hints.classes or (width - 4 if table.selection else output_layout.classes(width))
    if output_layout.needs_anchors and not hints.heads:
        table = replace(table, heads=tuple(_with_some_anchors(head, output_layout, hints) for head in table.heads))
    return Adapter(convention, table, output_layout, hints.input_shape, classes)


def _with_some_anchors(head: Decoding, output_layout: OutputLayout, hints: ModelHints) -> Decoding:
    head = replace(head, anchors_wh=stand_in_anchors(head, hints.input_shape.width))
    return squared(head) if output_layout.size == "squashed" else head


def stand_in_anchors(head: Decoding, input_width: int) -> Pairs:
    """They suit the head's cells. They tell adapters apart, and start a measurement."""
    cell = input_width / head.grid_hw[1]
    sides = [round(2 * cell * 1.7**number, 1) for number in range(head.boxes_per_cell)]
    return tuple(zip(sides, sides, strict=True))


def squared(head: Decoding) -> Decoding:
    """The head with squared sizes, as YOLOv5 and ScaledYOLOv4 decode."""
    return replace(head, new_coords=True, scale_x_y=2.0)
