"""Run another tool's model in each way that it may be meant, and see which fits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from yoloconv.contract.description import Description
from yoloconv.contract.readings import Rows
from yoloconv.contract.tensors import Array
from yoloconv.engines.runner import Runner
from yoloconv.errors import ModelError
from yoloconv.models.foreign.adapter import Fit
from yoloconv.models.foreign.conventions import Convention
from yoloconv.models.foreign.layouts import OutputLayout, distance_from_cells, possible_layouts, read

_OUR_NAMES = ("detections", "output_boxes")


class Trials:
    def __init__(
        self,
        runner: Runner,
        description: Description,
        conventions: Sequence[Convention],
        image: Array,
        rows: int | None = None,
    ) -> None:
        """`rows` is their number, where the description has no heads to tell it."""
        rows = rows or sum(head.rows for head in description.heads)
        self._description, self._images = description, (runner.input.shape or [1])[0] or 1
        batch = np.stack([image] * self._images).astype(np.float32)
        names = list(dict.fromkeys([*runner.outputs, *filter(runner.has, _OUR_NAMES)]))
        self._outputs = {convention: runner.run(convention.apply(batch), names) for convention in conventions}
        self._first = {name: np.asarray(x) for name, x in self._outputs[conventions[0]].items()}
        self.layouts = self._plausible(possible_layouts(self._first, self._images, description, rows))
        if not self.layouts:
            listed = ", ".join(f"{name!r} {list(x.shape)}" for name, x in list(self._first.items())[:8])
            heads = " and ".join("x".join(map(str, head.map_hwc)) for head in description.heads)
            wanted = f"heads of {heads}, or {sum(head.rows for head in description.heads)} decoded rows"
            raise ModelError(
                f"its outputs ({listed}) are not {wanted if heads else 'one score for each class'} for "
                f"{len(description.names)} classes. Check the cfg and --size. A model that ends in suppression "
                "cannot be read: convert the Darknet files."
            )

    def closest(self, wanted: Array, row_index: Array | None = None) -> tuple[Fit, float]:
        """`wanted` is the reference's result for the image. Ties go to what is more usual."""
        fits = [Fit(convention, layout) for convention in self._outputs for layout in self.layouts]
        distances = [self._distance(fit, wanted, row_index) for fit in fits]
        return fits[int(np.argmin(distances))], min(distances)

    def closest_for_each_output(self, convention: Convention, wanted: Array, row_index: Array | None) -> list[Fit]:
        """A file may give its rows twice, and both must be right."""
        groups: dict[frozenset[str], list[Fit]] = {}
        for layout in self.layouts:
            key = frozenset(() if layout.kind in ("raw", "probabilities") else (port.name for port in layout.ports))
            groups.setdefault(key, []).append(Fit(convention, layout))
        return [min(fits, key=lambda fit: self._distance(fit, wanted, row_index)) for fits in groups.values()]

    def _plausible(self, layouts: list[OutputLayout]) -> list[OutputLayout]:
        """Of the ways to read one output, those that put the most boxes in their cells."""
        if not self._description.heads:
            return layouts
        readings = ((each, read(each, self._first, self._images, self._description)) for each in layouts)
        astray = {each: distance_from_cells(rows, self._description) for each, rows in readings if rows}
        return [
            each
            for each, share in astray.items()
            if each.kind == "raw"
            or share <= 0.02 + min(astray[other] for other in astray if other.ports[0].name == each.ports[0].name)
        ]

    def _distance(self, fit: Fit, wanted: Array, row_index: Array | None) -> float:
        """A mean of capped errors, so that no single row decides. NaN is far from all but NaN."""
        arrays = self._outputs[fit.convention]
        if wanted.ndim == 1:
            return _mean_error(fit.layout.arrange(arrays, self._images, ())["probabilities"][0], wanted, 1e-3)
        if (rows := read(fit.layout, arrays, self._images, self._description)) is None:
            return np.inf
        rows = rows if row_index is None else replace(rows, values=rows.values[row_index])
        with np.errstate(all="ignore"):
            found, known = _best_scores(rows), _best_scores(Rows(wanted))
            return _mean_error(rows.centred[:, :4], wanted[:, :4], 1) + _mean_error(found, known, 1e-2)


def _best_scores(rows: Rows) -> Array:
    final = rows.final
    return np.asarray((final[:, 5:] * final[:, 4:5]).max(axis=1).clip(min=0))


def _mean_error(found: Array, wanted: Array, floor: float) -> float:
    with np.errstate(all="ignore"):
        errors = np.fmin(np.abs(found - wanted) / (floor + np.abs(wanted)), 1)
    return float(np.where(np.isfinite(found) | np.isfinite(wanted), errors, 0).mean())
