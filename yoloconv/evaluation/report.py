"""One HTML page that needs no network and runs no script."""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from yoloconv.errors import UsageError, missing_package
from yoloconv.evaluation.figures import Evaluation, ReportDetails, Standings
from yoloconv.evaluation.intervals import differences_from_best
from yoloconv.evaluation.worst import drawn
from yoloconv.files import StrPath
from yoloconv.passwords import without_passwords
from yoloconv.scratch import staged

_MATRIX_CLASSES = 16


class Report:
    """Make it before the work, so that a bad path or a missing library is found first."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)
        if self.path.suffix.lower() not in (".html", ".htm") or self.path.is_dir():
            raise UsageError(f"{path}: is no name for a report. Give a file that ends in .html.")
        folder = next(parent for parent in self.path.absolute().parents if parent.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise UsageError(f"{path}: cannot be written. Choose another --report.")
        try:
            import jinja2
            import matplotlib  # noqa: F401
        except ImportError as cause:
            raise missing_package((cause.name or "matplotlib").partition(".")[0], "A report", cause, "eval") from None
        pages = jinja2.Environment(
            loader=jinja2.PackageLoader("yoloconv", "evaluation"), autoescape=True, undefined=jinja2.StrictUndefined
        )
        pages.filters["percent"] = lambda value: f"{100 * value:.1f}%"
        self._template = pages.get_template("report.html")

    def write(
        self,
        results: Mapping[str, Evaluation | str],
        *,
        checkpoints: bool = False,
        command: str = "",
        warnings: Iterable[str] = (),
        convert_command: str = "",
    ) -> None:
        """Several models are compared, and the best is shown in detail. `checkpoints` come in training order.

        A model that failed has the reason in place of its result. `warnings` adds to those of `evaluate`.
        """
        from yoloconv.evaluation import plots

        if len({Path(name).name for name in results}) == len(results):  # then their folders only take room
            results = {Path(name).name: result for name, result in results.items()}
        measured = {name: result for name, result in results.items() if not isinstance(result, str)}
        evidence = {name: result.evidence for name, result in measured.items() if result.evidence}
        if len(evidence) < len(measured):
            raise UsageError("a report is made of what `evaluate` returns.")
        standings = Standings.of(measured)
        name = standings.best or next(iter(measured), "")
        compared = len(results) > 1 and standings.best
        page = self._template.render(
            results=results,
            measured=measured,
            name=name,
            best=measured.get(name),
            command=without_passwords(command),
            convert_command=convert_command,
            standings=standings,
            differences=differences_from_best(measured, standings),
            warnings=_alike_together(chain(warnings, *(each.warnings for each in evidence.values()))),
            comparisons=plots.comparisons({key: measured.get(key) for key in results}, checkpoints) if compared else [],
            **(_in_detail(measured[name], evidence[name]) if measured else {}),
        )
        with staged(self.path) as scratch:
            scratch.write_text(page, "utf-8", "backslashreplace")


def _alike_together(warnings: Iterable[str]) -> list[list[str]]:
    """Those that differ only in their files and figures."""
    groups = defaultdict(list)
    for warning in dict.fromkeys(warnings):
        groups[re.sub(r"\S*[\d/\\]\S*|[^:]*\.\w+:", "", warning)].append(warning)
    return list(groups.values())


def _in_detail(result: Evaluation, evidence: ReportDetails) -> dict[str, Any]:
    from yoloconv.evaluation import plots

    names = evidence.names
    wrong = Counter({pair: n for pair, n in evidence.confusion.items() if pair[0] != pair[1]})
    with_objects = {entry.class_id for entry in result.classes}
    only_false = Counter[int]()
    for (_, said), count in wrong.items():
        if said != -1 and said not in with_objects:
            only_false[said] += count
    return {
        "evidence": evidence,
        "charts": [plots.precision_and_recall(result, evidence), plots.by_threshold(result, evidence)],
        "classes": sorted(result.classes, key=lambda c: (c.map50, -c.darknet.fp - c.darknet.fn, c.map)),
        "only_false": [(names[class_id], count) for class_id, count in only_false.most_common()],
        "matrix": _matrix(evidence, wrong),
        "mix_ups": [(names[was], names[said], n) for (was, said), n in wrong.most_common() if -1 not in (was, said)],
        "pictures": list(drawn(evidence.worst)),
    }


def _matrix(evidence: ReportDetails, wrong: Counter[tuple[int, int]]) -> dict[str, Any]:
    """Of the classes of the commonest mix-ups, and then those with the most other mistakes. The rest share a row.

    Each cell has its right count, its wrong count, and the sum of its row.
    """
    pairs = sorted((pair for pair, _ in wrong.most_common()), key=lambda pair: -1 in pair) + list(evidence.confusion)
    ranked = list(dict.fromkeys(class_id for pair in pairs for class_id in pair if class_id != -1))
    shown = sorted(ranked[:_MATRIX_CLASSES])
    left_out = len(ranked[_MATRIX_CLASSES:])
    places = {class_id: place for place, class_id in enumerate(shown)} | {-1: -1}
    counts = np.zeros((len(shown) + bool(left_out) + 1,) * 2 + (2,), int)
    for (was, said), count in evidence.confusion.items():
        counts[places.get(was, -2), places.get(said, -2), int(was != said)] += count
    cells = [[(right, wrong, int(row.sum()) or 1) for right, wrong in row.tolist()] for row in counts]
    return {"names": [evidence.names[class_id] for class_id in shown], "left_out": left_out, "cells": cells}
