"""The report's charts. Users' text stays out of them, and goes into the page's own legends."""

from __future__ import annotations

import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from yoloconv.commands.eval.curves import RECALLS
from yoloconv.commands.eval.figures import Evaluation, ReportDetails
from yoloconv.html_page import data_address

_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#8c564b", "#7b3fbf")
_INK = "#1c2430"
_FAINT = "#b8c0cc"


@dataclass(frozen=True)
class Chart:
    title: str
    address: str  # a data: URL
    legend: Sequence[tuple[str, str]] = ()  # colour and text


def precision_and_recall(result: Evaluation, evidence: ReportDetails) -> Chart:
    axes = _axes("Recall", "Precision")
    few = len(result.classes) <= len(_COLOURS)
    for number, precisions in enumerate(evidence.precisions[:200]):
        axes.plot(RECALLS, precisions, color=_COLOURS[number] if few else _FAINT, linewidth=1.4 if few else 0.5)
    legend = (
        list(zip(_COLOURS, (entry.name for entry in result.classes), strict=False)) if few else [(_FAINT, "each class")]
    )
    if len(result.classes) > 1:
        axes.plot(RECALLS, evidence.precisions.mean(axis=0), color=_INK, linewidth=2.4)
        legend.insert(0, (_INK, "mean"))
    for number, chosen in enumerate(result.class_thresholds):
        colour = _COLOURS[number] if few else _INK
        marker = "o" if chosen.is_reached else "X"
        axes.plot(chosen.recall.value, chosen.precision.value, marker, color=colour, mec="white", ms=8, clip_on=False)
    marks = ". A dot is a chosen threshold, and a cross one that falls short" if result.class_thresholds else ""
    return _chart(f"Precision and recall, at IoU 0.5{marks}", axes, legend)


def by_threshold(result: Evaluation, evidence: ReportDetails) -> Chart:
    axes = _axes("Threshold", "")
    legend = [(_INK, "F1"), (_COLOURS[0], "precision"), (_COLOURS[1], "recall")]
    for colour, name in legend:
        points = [point for point in evidence.points if name != "precision" or point.tp + point.fp]
        values = [getattr(point, name.lower()) for point in points]
        axes.plot([point.threshold for point in points], values, color=colour, linewidth=2.4 if name == "F1" else 1.4)
    if best := result.at_best_threshold:
        axes.plot([best.threshold] * 2, [0, best.f1], color=_INK, linestyle=":", marker="o", markevery=[1])
    if chosen := [each.threshold for each in result.class_thresholds]:
        axes.vlines(chosen, 0, 0.07, color=_COLOURS[4], linewidth=1.5)
        legend.append((_COLOURS[4], "the chosen thresholds"))
    return _chart("F1 by threshold", axes, legend)


def comparisons(models: Mapping[str, Evaluation | None], checkpoints: bool) -> list[Chart]:
    """None stands for a model that failed, which keeps its number."""
    numbered = {number: result for number, result in enumerate(models.values(), 1) if result is not None}
    curves = _mean_curves(numbered, list(models))
    if checkpoints:
        return [_over_checkpoints(list(models.values())), curves]
    return [
        _against("Accuracy and size", "Megabytes", lambda result: result.model_bytes / 1e6, numbered),
        _against("Accuracy and speed", "Images a second", lambda result: result.images_per_second, numbered),
        curves,
    ]


def _over_checkpoints(results: Sequence[Evaluation | None]) -> Chart:
    axes = _axes("Checkpoint, by its number in the table", "mAP")
    numbers = np.arange(1, len(results) + 1)
    lines = np.array(
        [(each.rank[0], each.map50, each.map) if each is not None else (np.nan,) * 3 for each in results]
    ).T
    for colour, values in zip(_COLOURS, lines, strict=False):
        axes.plot(numbers, values, color=colour, marker="o", markersize=4)
    for number in numbers[np.isnan(lines[0])]:
        axes.annotate("failed", (number, 0), xytext=(0, 4), textcoords="offset points", rotation=90, ha="center")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlim=(0.6, len(results) + 0.4), ylim=(0, 1.1 * np.nanmax(lines)))
    legend = zip(_COLOURS, ("Darknet's mAP50", "COCO's mAP50", "COCO's mAP50-95"), strict=False)
    return _chart("Accuracy over the training", axes, list(legend))


def _against(title: str, label: str, value: Callable[[Evaluation], float], results: Mapping[int, Evaluation]) -> Chart:
    axes = _axes(label, "COCO's mAP50")
    points = {number: (value(r), r.map50) for number, r in results.items()}
    right, top = (max(values) or 1 for values in zip(*points.values(), strict=True))
    spots: dict[tuple[int, int], int] = {}
    for number, point in points.items():
        spot = round(20 * point[0] / right), round(15 * point[1] / top)
        spots[spot] = spots.get(spot, -1) + 1  # the numbers of points that coincide stand side by side
        axes.plot(*point, "o", color=_COLOURS[(number - 1) % len(_COLOURS)])
        axes.annotate(str(number), point, xytext=(4 + 11 * spots[spot], 5), textcoords="offset points")
    axes.set(xlim=(0, 1.15 * right), ylim=(0, 1.15 * top))
    return _chart(f"{title}, numbered as in the table", axes)


def _mean_curves(results: Mapping[int, Evaluation], names: Sequence[str]) -> Chart:
    axes = _axes("Recall", "Precision")
    shown = sorted(sorted(results, key=lambda n: results[n].rank)[-len(_COLOURS) :])
    for colour, number in zip(_COLOURS, shown, strict=False):
        if evidence := results[number].evidence:
            axes.plot(RECALLS, evidence.precisions.mean(axis=0), color=colour, linewidth=1.5)
    legend = list(zip(_COLOURS, (names[number - 1] for number in shown), strict=False))
    return _chart(f"Precision and recall of {'each model' if len(shown) == len(results) else 'the best'}", axes, legend)


def _axes(x: str, y: str) -> Any:
    axes = Figure((4.6, 3.3), layout="constrained").subplots()
    axes.set(xlabel=x, ylabel=y, xlim=(0, 1), ylim=(0, 1.02))
    in_percent = [axes.yaxis, axes.xaxis] if x == "Recall" else [axes.yaxis]
    for axis in in_percent:
        axis.set_major_formatter(lambda value, _: f"{100 * value:.3g}%")
    axes.grid(color="#e6e9ee")
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _chart(title: str, axes: Any, legend: Sequence[tuple[str, str]] = ()) -> Chart:
    with matplotlib.rc_context({"svg.hashsalt": "yoloconv"}):
        file = io.BytesIO()
        axes.figure.savefig(file, format="svg", metadata={"Date": None})
    return Chart(title, data_address(file.getvalue(), "image/svg+xml"), legend)
