"""What another tool's outputs may mean, going by their shapes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice, permutations, product

import numpy as np

from yoloconv.contract.description import Description, KindName
from yoloconv.contract.readings import Rows
from yoloconv.contract.tensors import Array, Dims
from yoloconv.darknet.layers import Decoding
from yoloconv.errors import ModelError

_MOST_LAYOUTS = 64


@dataclass(frozen=True)
class Port:
    """One of the file's outputs, and how it becomes one of ours."""

    role: str
    name: str
    shape: Dims  # of one image's values
    axes: Dims | None = None  # to move them by
    final_shape: Dims | None = None

    def arrange(self, array: Array, images: int) -> Array:
        try:
            x = array.reshape(images, *self.shape)
        except ValueError:
            raise ModelError(
                f"the output {self.name!r} has shape {list(array.shape)} for a batch of {images}."
            ) from None
        x = x.transpose(0, *(axis + 1 for axis in self.axes)) if self.axes else x
        return np.asarray(x.reshape(images, *self.final_shape) if self.final_shape else x, np.float32)


@dataclass(frozen=True)
class OutputLayout:
    kind: KindName
    ports: tuple[Port, ...]
    meaning: str
    head_order: Dims = ()  # of decoded rows, where it is not the cfg's
    anchors_first: bool = False  # rows go by anchor, grid row and column, as in PyTorch ports

    def __str__(self) -> str:
        order = ", anchor by anchor" * self.anchors_first + ", with the heads in another order" * bool(self.head_order)
        return f"{', '.join(repr(port.name) for port in self.ports)} as {self.meaning}{order}"

    def arrange(self, arrays: Mapping[str, Array], images: int, heads: Sequence[Decoding]) -> dict[str, Array]:
        """By role, as in a file of ours."""
        found = {port.role: port.arrange(arrays[port.name], images) for port in self.ports}
        if self.head_order or self.anchors_first:
            index = self._row_index(heads)
            found = {role: x.take(index, axis=2 if self.kind == "yolov8" else 1) for role, x in found.items()}
        return {role: x.reshape(-1, x.shape[2]) for role, x in found.items()} if self.kind == "opencv" else found

    def _row_index(self, heads: Sequence[Decoding]) -> Array:
        parts, start = {}, 0
        for number in self.head_order or range(len(heads)):
            head = heads[number]
            rows = np.arange(start, start := start + head.rows)
            parts[number] = rows.reshape(head.boxes_per_cell, -1).T.ravel() if self.anchors_first else rows
        return np.concatenate([parts[number] for number in range(len(heads))])


def read(layout: OutputLayout, arrays: Mapping[str, Array], images: int, description: Description) -> Rows | None:
    """The first image's rows. None if the values cannot be of that layout."""
    kind = replace(description, outputs=layout.kind).output_kind
    try:
        own = layout.arrange(arrays, images, description.heads)
        reading = kind.read({role: kind.split(role, x, images)[0] for role, x in own.items()})[0]
    except ModelError:
        return None
    return reading if isinstance(reading, Rows) else None


def possible_layouts(
    arrays: Mapping[str, Array], images: int, description: Description, rows: int
) -> list[OutputLayout]:
    """Decoded rows come first, so that a file with both is checked to its end."""
    shapes = {name: _one_image(array.shape, images) for name, array in arrays.items()}
    if description.is_classifier:
        count = len(description.names)
        return [
            OutputLayout("probabilities", (Port("probabilities", name, (count,)),), "class probabilities")
            for name, array in arrays.items()
            if array.size == images * count
        ]
    return list(islice(_decoded(shapes, description, rows), 4 * _MOST_LAYOUTS)) or list(
        islice(_raw(shapes, description.heads), _MOST_LAYOUTS)
    )


def distance_from_cells(rows: Rows, description: Description) -> float:
    """A box's centre lies in or near its cell, which tells layouts apart with no weights to compare with."""
    centres = []
    for head in description.heads:
        cells_xy = np.indices(head.grid_hw).reshape(2, -1).T[:, ::-1].repeat(head.boxes_per_cell, axis=0)
        cell_wh = np.array([description.width, description.height]) / head.grid_hw[::-1]
        centres.append(np.hstack([(cells_xy + 0.5) * cell_wh, np.broadcast_to(cell_wh, cells_xy.shape)]))
    known = np.concatenate(centres)
    with np.errstate(invalid="ignore"):
        return float((~(np.abs(rows.centred[:, :2] - known[:, :2]) <= 1.5 * known[:, 2:])).mean())


def _one_image(shape: Dims, images: int) -> Dims:
    if len(shape) == 2 and shape[0] != images:  # the rows of all the images together
        return shape[0] // images, shape[1]
    return shape[1:]


def _decoded(shapes: Mapping[str, Dims], description: Description, rows: int) -> Iterator[OutputLayout]:
    heads, classes = description.heads, len(description.names)
    usual = tuple(range(len(heads)))
    forms: list[tuple[KindName, str, Dims, str]] = [
        ("deepstream", "output", (rows, 6), "corners with the best score and its class"),
        ("boxes", "detections", (rows, 5 + classes), "rows with centre and size"),
        ("boxes", "output_boxes", (rows, 5 + classes), "rows with corners"),
        ("opencv", "output", (rows, 5 + classes), "rows in fractions, as from OpenCV"),
        ("yolov8", "output0", (4 + classes, rows), "a column for each box, as from YOLOv8"),
    ]
    orders = permutations(usual) if len(heads) <= 3 else (usual, usual[::-1])
    for order, anchors_first, (name, shape), (kind, role, wanted, meaning) in product(
        orders, sorted({False, bool(heads)}), shapes.items(), forms
    ):
        if shape == wanted:
            yield OutputLayout(
                kind, (Port(role, name, shape),), meaning, () if order == usual else order, anchors_first
            )


def _raw(shapes: Mapping[str, Dims], heads: Sequence[Decoding]) -> Iterator[OutputLayout]:
    for form in range(4 if heads else 0):
        options = []
        for number, head in enumerate(heads):
            (height, width, channels), anchors, entries = head.map_hwc, head.boxes_per_cell, head.entries
            wanted, axes, meaning = (
                ((height, width, channels), None, "channels last"),
                ((channels, height, width), (1, 2, 0), "channels first"),
                ((height, width, anchors, entries), None, "by cell and anchor"),
                ((anchors, height, width, entries), (1, 2, 0, 3), "by anchor and cell"),
            )[form]
            flat = (channels,) if head.kind == "detection" and form == 0 else None
            names = [name for name, shape in shapes.items() if shape in (wanted, flat)]
            options.append([Port(f"head_{number}", name, wanted, axes, head.map_hwc) for name in names])
        for ports in product(*options):
            if len({port.name for port in ports}) == len(ports):
                yield OutputLayout("raw", ports, f"raw heads, {meaning}")
