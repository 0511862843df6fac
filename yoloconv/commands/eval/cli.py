"""`yoloconv eval`, and the tables that it prints."""

from __future__ import annotations

import argparse
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yoloconv
from yoloconv.commands.eval.options import RankOptions
from yoloconv.options.declarations import parsed_keywords
from yoloconv.shell import quoted
from yoloconv.terminal import ProgressBar, conclude, note, one_line, say, say_json, say_table, size_text

OPTIONS = (RankOptions,)
if TYPE_CHECKING:
    from yoloconv import Evaluation, Ranking


def run(arguments: argparse.Namespace) -> int:
    try:
        with ProgressBar("B") as progress:
            ranking = yoloconv.rank(
                **parsed_keywords(arguments, RankOptions), progress=progress, command=arguments.command
            )
    except (yoloconv.YoloconvError, KeyboardInterrupt):
        if arguments.report and os.path.isfile(arguments.report):  # noqa: PTH113 (the name may be too long for pathlib)
            note(f"{arguments.report} was not written again: it shows an earlier run.")
        raise
    if arguments.json:
        entries = ranking.to_list()
        say_json(entries if ranking.is_comparison else entries[0])
    else:
        say_accuracy(ranking)
        for entry in ranking.entries:
            if entry.evaluation is not None:
                _say_limits(entry.evaluation, f"{entry.label}: " if ranking.is_comparison else "")
        if ranking.convert_command:
            say(f"To convert the best:\n  {ranking.convert_command}\n")
    if arguments.report:
        tell = note if arguments.json else say
        tell(f"Report: {Path(arguments.report)}")
    return conclude(ranking.checks, arguments.json)


def say_accuracy(ranking: Ranking) -> None:
    alone = ranking.entries[0].evaluation if len(ranking.entries) == 1 else None
    if alone is not None and not ranking.best:
        _say_classes(alone)
    header = "model", "size", "images", "mAP50", "mAP50-95", "images/s", "Darknet mAP50", "network ms", "RAM"
    has_gaps = any(entry.difference for entry in ranking.entries)
    rows: list[Sequence[object]] = [(*header, "mAP50 against the best (95%)" if has_gaps else "")]
    for entry in ranking.entries:
        rows.append(
            (entry.label, *_cells(entry.evaluation), "<- best" if entry is ranking.best else entry.difference or "")
        )
    say_table(rows, right=range(1, len(header)))
    if alike := [entry.label for entry in ranking.entries if entry.difference and not entry.difference.is_clear]:
        say(f"\nOn these images, the best cannot be told apart from {', '.join(alike)}.")
    if ranking.remark:
        say(f"\n{ranking.remark}")
    results = [entry.evaluation for entry in ranking.entries if entry.evaluation is not None]
    if results and all(result.found_nothing for result in results):
        say("\nNothing was found: not one labelled object. Check that the model was trained on these classes.")
    if ranking.best and ranking.best.evaluation is not None:
        _say_counts(ranking.best.evaluation, "the best model")
    elif alone is not None:
        _say_counts(alone, "")


def _say_classes(result: Evaluation) -> None:
    header = ("class", "objects", "AP50", "AP50-95", "Darknet AP50", "best threshold", "precision", "recall", "F1")
    classes = [
        (c.name, c.objects, *_percent(c.map50, c.map, c.darknet.map50), *_point(c.at_best_threshold))
        for c in result.classes
    ]
    say_table([header, *classes], right=range(1, 9))
    say()


def _say_counts(result: Evaluation, title: str) -> None:
    say(f"\n{result.why_they_differ}\n")
    header = (title, "threshold", "precision", "recall", "F1", "TP", "FP", "FN", "average IoU")
    points = {"counted at": result.darknet, "best F1 at": result.at_best_threshold}
    lines = [(label, *_point(p), p.tp, p.fp, p.fn, *_percent(p.average_iou)) for label, p in points.items() if p]
    say_table([header, *lines], right=range(1, 9))
    if "=" in result.counted_at:
        say(f"  Each class is counted at its own threshold: {result.counted_at}")
    say()


def _say_limits(result: Evaluation, prefix: str) -> None:
    for check in result.checks:
        if check.name == "baseline" and check.passed:  # a failure follows with the verdict
            say(f"{one_line(prefix + check.text)}\n")
    if result.thresholds is None:
        return
    rows = [
        (c.name, c.objects, c.threshold, c.recall, c.precision, "" if c.is_reached else "<- the best that it can do")
        for c in result.class_thresholds
    ]
    say_table([("class", "objects", "threshold", "recall (95%)", "precision (95%)", ""), *rows], right=range(1, 5))
    say(f"\n{result.on_its_thresholds}")
    say(f"\n{one_line(prefix)}Give this to convert or detect:\n  --threshold {quoted(result.thresholds)}\n")


def _percent(*values: float) -> list[str]:
    return [f"{100 * value:.1f}" for value in values]


def _point(point: Any) -> list[object]:
    return [point.threshold, *_percent(point.precision, point.recall, point.f1)] if point else ["-"] * 4


def _cells(r: Evaluation | None) -> tuple[object, ...]:
    if r is None:
        return "-", "-", "failed", "-", "-", "-", "-", "-"
    return (
        size_text(r.model_bytes),
        r.images,
        *_percent(r.map50, r.map),
        f"{r.images_per_second:.1f}",
        f"{100 * r.rank[0]:.2f}",
        "-" if r.network_ms is None else f"{r.network_ms:.1f}",
        size_text(r.peak_ram_bytes) if r.peak_ram_bytes else "-",
    )
