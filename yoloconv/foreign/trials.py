"""Run another tool's model in each way that it may be meant, and see which comes closest to the reference."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from yoloconv.contract.description import Description
from yoloconv.contract.readings import ClassScores, Rows
from yoloconv.contract.tensors import Array
from yoloconv.engines.runner import Runner
from yoloconv.errors import ModelError
from yoloconv.foreign.adapter import Fit, best_of, run_one
from yoloconv.foreign.conventions import Convention
from yoloconv.foreign.endings import ENDINGS, Ending
from yoloconv.foreign.evidence import Evidence
from yoloconv.foreign.tables import ModelHints, OutputColumns, Table, partial_tables, whole_tables

Outputs = Mapping[str, Array]
_OUR_NAMES = ("detections", "output_boxes")
_SURE = 0.6


def hints_of(description: Description, rows: int | None = None) -> ModelHints:
    return ModelHints(description.input_shape, description.heads, len(description.names), rows=rows)


def output_names(runner: Runner) -> list[str]:
    return list(dict.fromkeys([*runner.outputs, *filter(runner.has, _OUR_NAMES)]))


def weigh(samples: Sequence[Outputs], hints: ModelHints, whole: bool) -> Iterator[tuple[Table, Evidence]]:
    """Each table that the outputs may form. Their shapes are taken from the picture with the most objects."""
    fullest = max(samples, key=lambda arrays: sum(x.size for x in arrays.values()))
    shapes = {name: x.shape for name, x in fullest.items() if x.dtype.kind in "fiu"}
    for table in whole_tables(shapes, hints) if whole else partial_tables(shapes):
        with suppress(ModelError, ValueError):  # its outputs do not have the same rows on every picture
            rows = [table.gather(arrays) for arrays in samples]
            if not whole or len({len(x) for x in rows}) == 1:
                yield table, Evidence(table, rows, hints)


def unreadable(arrays: Outputs, hints: ModelHints) -> str:
    listed = ", ".join(f"{name!r} {list(x.shape)}" for name, x in list(arrays.items())[:8])
    heads = " and ".join("x".join(map(str, head.map_hwc)) for head in hints.heads)
    wanted = f" of {hints.classes} classes" if hints.classes else ""
    if heads:
        wanted += f", from heads of {heads}"
    return f"its outputs ({listed}) cannot be read as the boxes or scores{wanted} of a YOLO model."


class Trials:
    """On one image, for which the reference's result is known."""

    def __init__(
        self, runner: Runner, hints: ModelHints, conventions: Sequence[Convention], image: Array, is_classifier: bool
    ) -> None:
        self._hints = hints
        self._outputs = {way: run_one(runner, way, image, output_names(runner)) for way in conventions}
        first = self._outputs[conventions[0]]
        if is_classifier:
            self.fits = [fit for way in conventions for fit in classifier_fits(way, first, hints)]
        else:  # a wrong file may have values that rule out every reading, and must still be compared
            self.fits = (
                self._fits(True, True) or self._fits(True, False) or self._fits(False, True) or self._fits(False, False)
            )
        if not self.fits:
            raise ModelError(f"{unreadable(first, hints)} Check the cfg and --size.")

    def closest(self, wanted: Array, row_index: Array | None = None) -> tuple[Fit, float]:
        """`wanted` is the reference's result for the image. Ties go to what is more usual."""
        distances = [self._distance(fit, wanted, row_index) for fit in self.fits]
        return self.fits[int(np.argmin(distances))], min(distances)

    def closest_for_each_output(self, best: Fit, wanted: Array, row_index: Array | None) -> list[Fit]:
        """A file may give its rows twice, and both must be right."""
        groups: dict[str, list[Fit]] = {}
        for fit in self.fits:
            is_other = fit.table.is_whole and len(fit.table.names) == 1 and fit.table.names[0] not in best.table.names
            if is_other and fit.convention == best.convention and fit.ending and not fit.ending.needs_anchors:
                groups.setdefault(fit.table.names[0], []).append(fit)
        return [best, *(min(fits, key=lambda fit: self._distance(fit, wanted, row_index)) for fits in groups.values())]

    def with_selection(self, fit: Fit) -> Fit | None:
        """Where a file gives every box, and also lists those that its suppression keeps."""
        for table, _ in weigh([self._outputs[fit.convention]], self._hints, whole=False):
            if table.selection and table.blocks == fit.table.blocks and fit.ending:
                return replace(fit, table=table, ending=replace(fit.ending, scores="best"))
        return None

    def _fits(self, whole: bool, by_values: bool) -> list[Fit]:
        return [
            Fit(way, table, ending, self._hints.input_shape, self._hints.classes)
            for way, arrays in self._outputs.items()
            for table, evidence in weigh([arrays], self._hints, whole)
            for ending in ENDINGS
            if (evidence.allows(ending) if by_values else evidence.shapes_allow(ending) and _is_usual(table, ending))
        ]

    def _distance(self, fit: Fit, wanted: Array, row_index: Array | None) -> float:
        """A mean of capped errors, so that no single row decides. NaN is far from all but NaN."""
        try:
            with np.errstate(all="ignore"):
                reading = fit.read(self._outputs[fit.convention], as_rows=True)
        except ModelError:
            return np.inf
        if isinstance(reading, ClassScores):
            return float(_errors(reading.values, wanted, 1e-3).mean())
        if fit.table.is_whole and isinstance(reading, Rows) and row_index is not None:
            reading = replace(reading, values=reading.values[row_index])
        found = best_of(reading)
        expected = best_of(Rows(wanted))
        if fit.table.is_whole:
            return float(
                _errors(found.boxes, expected.boxes, 1).mean()
                + _errors(found.scores.clip(0), expected.scores.clip(0), 1e-2).mean()
            )
        found = found.take(np.argsort(-found.scores)[:8])
        scores = wanted[:, 4] * wanted[:, 5 + found.class_ids].T
        errors = _errors(found.boxes[:, None], expected.boxes, 8).mean(axis=2) + _errors(
            found.scores[:, None], scores, 1e-2
        )
        return float(errors.min(axis=1).mean()) if len(errors) else 2


def classifier_fits(convention: Convention, arrays: Outputs, hints: ModelHints) -> list[Fit]:
    ports = (OutputColumns(name, x.size) for name, x in arrays.items() if x.size == hints.classes)
    return [Fit(convention, Table(((port,),), is_whole=True), None, hints.input_shape, hints.classes) for port in ports]


def gives_every_box(runner: Runner, hints: ModelHints, convention: Convention, image: Array) -> bool:
    tables = weigh([run_one(runner, convention, image, output_names(runner))], hints, whole=True)
    return any(evidence.shapes_allow(ending) for _, evidence in tables for ending in ENDINGS)


def with_objects(results: Iterable[tuple[Array, Array]]) -> tuple[Array, Array]:
    """Of some images with the reference's rows: the first that clearly shows an object, or else the best."""
    scored = []
    for result in results:
        scored.append((float(np.nan_to_num(best_of(Rows(result[1])).scores).max()), result))
        if scored[-1][0] > _SURE:
            break
    return max(scored, key=lambda pair: pair[0])[1]


def _is_usual(table: Table, ending: Ending) -> bool:
    return not (table.head_order or ending.y_first or ending.units == "cells") and ending.centre in ("logit", "decoded")


def _errors(found: Array, wanted: Array, floor: float) -> Array:
    with np.errstate(all="ignore"):
        errors = np.fmin(np.abs(found - wanted) / (floor + np.abs(wanted)), 1)
    return np.where(np.isfinite(found) | np.isfinite(wanted), errors, 0)
