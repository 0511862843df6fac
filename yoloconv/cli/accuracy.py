"""Print the results of `eval`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from yoloconv.cli.terminal import say, say_table, size_text

if TYPE_CHECKING:
    from yoloconv import Evaluation


def say_accuracy(models: Sequence[str], results: Mapping[str, Evaluation], best: str | None) -> None:
    detailed = results.get(best or models[0]) if best or len(models) == 1 else None
    if detailed and not best:
        classes = [
            (c.name, c.objects, *_percent(c.map50, c.map, c.darknet.map50), *_point(c.at_best_threshold))
            for c in detailed.classes
        ]
        header = ("class", "objects", "AP50", "AP50-95", "Darknet AP50", "best threshold", "precision", "recall", "F1")
        say_table([header, *classes], right=range(1, 9))
        say()
    rows = [(model, *_cells(results.get(model)), "<- best" if model == best else "") for model in models]
    say_table(
        [("model", "size", "images", "mAP50", "mAP50-95", "images/s", "Darknet mAP50", ""), *rows], right=range(1, 7)
    )
    if results and all(result.found_nothing for result in results.values()):
        say("\nNothing was found: not one labelled object. Check that the model was trained on these classes.")
    if detailed and detailed.darknet:
        say(f"\n{detailed.why_they_differ}\n")
        points = {"counted at": detailed.darknet, "best F1 at": detailed.at_best_threshold}
        lines = [(label, *_point(p), p.tp, p.fp, p.fn, *_percent(p.average_iou)) for label, p in points.items() if p]
        titles = (
            "the best model" if best else "",
            "threshold",
            "precision",
            "recall",
            "F1",
            "TP",
            "FP",
            "FN",
            "average IoU",
        )
        say_table([titles, *lines], right=range(1, 9))


def _percent(*values: float) -> list[str]:
    return [f"{100 * value:.1f}" for value in values]


def _point(point: Any) -> list[object]:
    return [point.threshold, *_percent(point.precision, point.recall, point.f1)] if point else ["-"] * 4


def _cells(r: Evaluation | None) -> tuple[object, ...]:
    if r is None:
        return "-", "-", "failed", "-", "-", "-"
    return (
        size_text(r.model_bytes),
        r.images,
        *_percent(r.map50, r.map),
        f"{r.images_per_second:.1f}",
        f"{100 * r.rank[0]:.2f}",
    )
