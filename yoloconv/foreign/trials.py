"""Run another tool's model with each possible adapter, and find the one closest to the reference."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from yoloconv.contract.description import Description
from yoloconv.contract.predictions import ClassScores, Rows
from yoloconv.engines.runner import Runner
from yoloconv.errors import ModelError
from yoloconv.foreign.adapter import Adapter, best_of, run_one
from yoloconv.foreign.conventions import Convention
from yoloconv.foreign.layout_evidence import Evidence
from yoloconv.foreign.output_layouts import OUTPUT_LAYOUTS, OutputLayout
from yoloconv.foreign.output_tables import ModelHints, OutputColumns, Table, partial_tables, whole_tables
from yoloconv.tensors import Array

Outputs = Mapping[str, Array]
_OUR_NAMES = ("detections", "output_boxes")
_SURE = 0.6


def hints_of(description: Description, rows: int | None = None) -> ModelHints:
    return ModelHints(description.input_shape, description.heads, len(description.names), rows=rows)


def output_names(runner: Runner) -> list[str]:
    return list(dict.fromkeys([*runner.outputs, *filter(runner.has, _OUR_NAMES)]))


def weigh(samples: Sequence[Outputs], hints: ModelHints, whole: bool) -> Iterator[tuple[Table, Evidence]]:
    """Each table that the outputs may form, with its evidence. The image with most objects gives the shapes."""
    fullest = max(samples, key=lambda arrays: sum(x.size for x in arrays.values()))
    shapes = {name: x.shape for name, x in fullest.items() if x.dtype.kind in "fiu"}
    for table in whole_tables(shapes, hints) if whole else partial_tables(shapes):
        with suppress(ModelError, ValueError):  # its outputs do not have the same rows on every image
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
    """The adapters that suit a file's outputs on one image, for which the reference's result is known."""

    def __init__(
        self, runner: Runner, hints: ModelHints, conventions: Sequence[Convention], image: Array, is_classifier: bool
    ) -> None:
        self._hints = hints
        self._outputs = {
            convention: run_one(runner, convention, image, output_names(runner)) for convention in conventions
        }
        first = self._outputs[conventions[0]]
        if is_classifier:
            self.adapters = [
                adapter for convention in conventions for adapter in classifier_adapters(convention, first, hints)
            ]
        else:  # a wrong file may have values that rule out every adapter, and must still be compared
            self.adapters = (
                self._adapters(True, True)
                or self._adapters(True, False)
                or self._adapters(False, True)
                or self._adapters(False, False)
            )
        if not self.adapters:
            raise ModelError(unreadable(first, hints), "Check the cfg and --size.")

    def closest(self, wanted: Array, row_index: Array | None = None) -> tuple[Adapter, float]:
        """`wanted` is the reference's result for the image. Ties go to what is more usual."""
        distances = [self._distance(adapter, wanted, row_index) for adapter in self.adapters]
        return self.adapters[int(np.argmin(distances))], min(distances)

    def closest_for_each_output(self, best: Adapter, wanted: Array, row_index: Array | None) -> list[Adapter]:
        """A file may give its rows twice, and both must be right."""
        groups: dict[str, list[Adapter]] = {}
        for adapter in self.adapters:
            is_other = (
                adapter.table.is_whole
                and len(adapter.table.names) == 1
                and adapter.table.names[0] not in best.table.names
            )
            if (
                is_other
                and adapter.convention == best.convention
                and adapter.output_layout
                and not adapter.output_layout.needs_anchors
            ):
                groups.setdefault(adapter.table.names[0], []).append(adapter)
        return [
            best,
            *(
                min(adapters, key=lambda adapter: self._distance(adapter, wanted, row_index))
                for adapters in groups.values()
            ),
        ]

    def with_selection(self, adapter: Adapter) -> Adapter | None:
        """The adapter for the NMS result, where a file gives that beside every box."""
        for table, _ in weigh([self._outputs[adapter.convention]], self._hints, whole=False):
            if table.selection and table.blocks == adapter.table.blocks and adapter.output_layout:
                return replace(adapter, table=table, output_layout=replace(adapter.output_layout, scores="best"))
        return None

    def _adapters(self, whole: bool, by_values: bool) -> list[Adapter]:
        return [
            Adapter(convention, table, output_layout, self._hints.input_shape, self._hints.classes)
            for convention, arrays in self._outputs.items()
            for table, evidence in weigh([arrays], self._hints, whole)
            for output_layout in OUTPUT_LAYOUTS
            if (
                evidence.allows(output_layout)
                if by_values
                else evidence.shapes_allow(output_layout) and _is_usual(table, output_layout)
            )
        ]

    def _distance(self, adapter: Adapter, wanted: Array, row_index: Array | None) -> float:
        """A mean of capped errors, so that no single row decides. NaN is far from all but NaN."""
        try:
            with np.errstate(all="ignore"):
                prediction = adapter.read(self._outputs[adapter.convention], as_rows=True)
        except ModelError:
            return np.inf
        if isinstance(prediction, ClassScores):
            return float(_errors(prediction.values, wanted, 1e-3).mean())
        if adapter.table.is_whole and isinstance(prediction, Rows) and row_index is not None:
            prediction = replace(prediction, values=prediction.values[row_index])
        found = best_of(prediction)
        expected = best_of(Rows(wanted))
        if adapter.table.is_whole:
            return float(
                _errors(found.boxes_cxcywh, expected.boxes_cxcywh, 1).mean()
                + _errors(found.scores.clip(0), expected.scores.clip(0), 1e-2).mean()
            )
        found = found.take(np.argsort(-found.scores)[:8])
        scores = wanted[:, 4] * wanted[:, 5 + found.class_ids].T
        errors = _errors(found.boxes_cxcywh[:, None], expected.boxes_cxcywh, 8).mean(axis=2) + _errors(
            found.scores[:, None], scores, 1e-2
        )
        return float(errors.min(axis=1).mean()) if len(errors) else 2


def classifier_adapters(convention: Convention, arrays: Outputs, hints: ModelHints) -> list[Adapter]:
    ports = (OutputColumns(name, x.size) for name, x in arrays.items() if x.size == hints.classes)
    return [
        Adapter(convention, Table(((port,),), is_whole=True), None, hints.input_shape, hints.classes) for port in ports
    ]


def gives_every_box(runner: Runner, hints: ModelHints, convention: Convention, image: Array) -> bool:
    tables = weigh([run_one(runner, convention, image, output_names(runner))], hints, whole=True)
    return any(evidence.shapes_allow(output_layout) for _, evidence in tables for output_layout in OUTPUT_LAYOUTS)


def with_objects(results: Iterable[tuple[Array, Array]]) -> tuple[Array, Array]:
    """Of some images with the reference's rows: the first that clearly shows an object, or else the best."""
    scored = []
    for result in results:
        scored.append((float(np.nan_to_num(best_of(Rows(result[1])).scores).max()), result))
        if scored[-1][0] > _SURE:
            break
    return max(scored, key=lambda pair: pair[0])[1]


def _is_usual(table: Table, output_layout: OutputLayout) -> bool:
    return not (
        table.head_order or output_layout.y_first or output_layout.units == "cells"
    ) and output_layout.centre in ("logit", "decoded")


def _errors(found: Array, wanted: Array, floor: float) -> Array:
    with np.errstate(all="ignore"):
        errors = np.fmin(np.abs(found - wanted) / (floor + np.abs(wanted)), 1)
    return np.where(np.isfinite(found) | np.isfinite(wanted), errors, 0)
