"""Print the results of `eval`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from yoloconv.cli.terminal import say, say_table, size_text

if TYPE_CHECKING:
    from yoloconv import Evaluation, Ranking


def say_accuracy(ranking: Ranking) -> None:
    alone = ranking.entries[0].evaluation if len(ranking.entries) == 1 else None
    if alone and not ranking.best:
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
    results = [entry.evaluation for entry in ranking.entries if entry.evaluation]
    if results and all(result.found_nothing for result in results):
        say("\nNothing was found: not one labelled object. Check that the model was trained on these classes.")
    if ranking.best and ranking.best.evaluation:
        _say_counts(ranking.best.evaluation, "the best model")
    elif alone:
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
