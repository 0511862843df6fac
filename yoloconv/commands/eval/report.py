"""The report of `eval`."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from yoloconv.commands.eval.figures import Evaluation, ReportDetails, Standings
from yoloconv.commands.eval.intervals import differences_from_best
from yoloconv.commands.eval.thresholds import as_option
from yoloconv.commands.eval.worst import drawn
from yoloconv.errors import Message, UsageError
from yoloconv.files import StrPath
from yoloconv.html_page import HtmlPage
from yoloconv.libraries import library_errors
from yoloconv.passwords import without_passwords
from yoloconv.verdict import Check

_MATRIX_CLASSES = 16


class Report:
    """An HTML report. Make it before the work, so that a bad path or a missing library is found first."""

    def __init__(self, path: StrPath) -> None:
        self._page = HtmlPage(path, "commands/eval/report.html")
        self.path = self._page.path
        with library_errors("A report"):
            import matplotlib  # noqa: F401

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
        from yoloconv.commands.eval import plots

        if len({Path(name).name for name in results}) == len(results):  # then their folders only take room
            results = {Path(name).name: result for name, result in results.items()}
        measured = {name: result for name, result in results.items() if not isinstance(result, str)}
        evidence = {name: result.evidence for name, result in measured.items() if result.evidence}
        if len(evidence) < len(measured):
            raise UsageError("a report was given something that is no Evaluation.", "Give it what `evaluate` returns.")
        standings = Standings.of(measured)
        name = standings.best or next(iter(measured), "")
        compared = len(results) > 1 and standings.best
        ranked = dict(results)
        if standings.is_narrowed and standings.classes:
            ranked |= {key: result.on_classes(standings.classes) for key, result in measured.items()}
        charted = {key: None if isinstance(result, str) else result for key, result in ranked.items()}
        self._page.write(
            checks=list(_checks(results)),
            ranked=ranked,
            results=results,
            measured=measured,
            name=name,
            best=measured.get(name),
            command=without_passwords(command),
            convert_command=convert_command,
            standings=standings,
            differences=differences_from_best(measured, standings),
            warnings=_alike_together(chain(warnings, *(each.warnings for each in evidence.values()))),
            comparisons=plots.comparisons(charted, checkpoints) if compared else [],
            **(_in_detail(measured[name], evidence[name]) if measured else {}),
        )


def _checks(results: Mapping[str, Evaluation | str]) -> Iterator[Check]:
    for name, result in results.items():
        if isinstance(result, str):
            yield Check.none_of("model", [Message(f"{name} could not be scored.", "Mend it, or leave it out.")], "")
        else:
            yield from (
                replace(each, text=f"{name}: {each.text}") if len(results) > 1 else each for each in result.checks
            )


def _alike_together(warnings: Iterable[str]) -> list[list[str]]:
    """Those that differ only in their files and figures."""
    groups = defaultdict(list)
    for warning in dict.fromkeys(warnings):
        groups[re.sub(r"\S*[\d/\\]\S*|[^:]*\.\w+:", "", warning)].append(warning)
    return list(groups.values())


def _in_detail(result: Evaluation, evidence: ReportDetails) -> dict[str, Any]:
    from yoloconv.commands.eval import plots

    names = evidence.names
    wrong = Counter({pair: n for pair, n in evidence.confusion.items() if pair[0] != pair[1]})
    with_objects = {entry.class_id for entry in result.classes}
    only_false = Counter[int]()
    for (_, said), count in wrong.items():
        if said != -1 and said not in with_objects:
            only_false[said] += count
    return {
        "evidence": evidence,
        "best_thresholds": as_option(
            {c.class_id: c.best_threshold for c in result.classes if c.best_threshold}, evidence
        ),
        "charts": [plots.precision_and_recall(result, evidence), plots.by_threshold(result, evidence)],
        "classes": sorted(result.classes, key=lambda c: (c.map50, -c.darknet.fp - c.darknet.fn, c.map)),
        "only_false": [(names[class_id], count) for class_id, count in only_false.most_common()],
        "matrix": _matrix(evidence, wrong),
        "mix_ups": [(names[was], names[said], n) for (was, said), n in wrong.most_common() if -1 not in (was, said)],
        "images": list(drawn(evidence.worst)),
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
