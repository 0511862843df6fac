"""One HTML page that needs no network and runs no script."""

from __future__ import annotations

import base64
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2

from yoloconv.detection.images import read_image
from yoloconv.errors import ImageError, UsageError, missing_package, warn
from yoloconv.evaluation.figures import BadPicture, Evaluation, Evidence
from yoloconv.files import StrPath, staged

_MATRIX_CLASSES, _WHOLE_MATRIX_CLASSES = 16, 150
_PICTURE_SIDE, _MOST_LABELS = 720, 12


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
        pages.filters["percent"] = lambda value: f"{100 * value:.1f}"
        self._template = pages.get_template("report.html")

    def write(self, results: Mapping[str, Evaluation], *, checkpoints: bool = False) -> None:
        """Several models are compared, and the best is shown in detail. `checkpoints` come in training order."""
        from yoloconv.evaluation import plots

        if len({Path(name).name for name in results}) == len(results):  # then their folders only take room
            results = {Path(name).name: result for name, result in results.items()}
        names, models = list(results), list(results.values())
        name = max(names, key=lambda name: results[name].rank)
        best = results[name]
        if (evidence := best.evidence) is None:
            raise UsageError("a report is made of what `evaluate` returns.")
        comparisons = []
        if len(models) > 1 and checkpoints:
            comparisons = [plots.over_checkpoints(models), plots.mean_curves(models, names)]
        elif len(models) > 1:
            comparisons = [
                plots.against("Accuracy and size", "Megabytes", [each.model_bytes / 1e6 for each in models], models),
                plots.against(
                    "Accuracy and speed", "Images a second", [each.images_per_second for each in models], models
                ),
                plots.mean_curves(models, names),
            ]
        everything = sorted({class_id for pair in evidence.confusion for class_id in pair} - {-1})
        shown = _most_confused(evidence) if len(everything) > _MATRIX_CLASSES else everything
        page = self._template.render(
            results=results,
            name=name,
            best=best,
            evidence=evidence,
            comparisons=comparisons,
            charts=[plots.precision_and_recall(best, evidence), plots.by_threshold(best, evidence)],
            matrix=_matrix(evidence, shown),
            whole_matrix=len(shown) < len(everything) <= _WHOLE_MATRIX_CLASSES and _matrix(evidence, everything),
            left_out=len(everything) - len(shown),
            pictures=list(_pictures(evidence.worst)),
        )
        with staged(self.path) as scratch:
            scratch.write_text(page, "utf-8", "backslashreplace")


def _most_confused(evidence: Evidence) -> list[int]:
    """Both classes of the commonest mix-ups, and then those with the most other mistakes."""
    wrong = Counter({pair: count for pair, count in evidence.confusion.items() if pair[0] != pair[1]})
    pairs = sorted((pair for pair, _ in wrong.most_common()), key=lambda pair: -1 in pair) + list(evidence.confusion)
    return sorted(
        list(dict.fromkeys(class_id for pair in pairs for class_id in pair if class_id != -1))[:_MATRIX_CLASSES]
    )


def _matrix(evidence: Evidence, class_ids: Sequence[int]) -> dict[str, Any]:
    """Each cell has its count, its share of the row, and whether it is right."""
    totals: Counter[int] = Counter()
    for (truth, _), count in evidence.confusion.items():
        totals[truth] += count
    ids = [*class_ids, -1]
    cells = [
        [(n := evidence.confusion.get((row, column), 0), n / (totals[row] or 1), row == column) for column in ids]
        for row in ids
    ]
    return {"names": [evidence.names[class_id] for class_id in class_ids], "cells": cells}


def _pictures(worst: Sequence[BadPicture]) -> Iterator[dict[str, Any]]:
    for picture in worst:
        try:
            pixels = read_image(Path(picture.path), 3, picture.size_wh[0] * picture.size_wh[1])
        except ImageError as error:
            warn(f"left out of the report: {error}")
            continue
        scale = _PICTURE_SIDE / max(picture.size_wh)  # also for a small one, so that all lettering has one size
        width, height = (max(round(side * scale), 1) for side in picture.size_wh)
        small = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA) if scale < 1 else pixels
        data = cv2.imencode(".jpg", small[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 78])[1]
        boxes = [
            (kind, name, score, [round(value * scale, 1) for value in box]) for kind, name, score, box in picture.boxes
        ]
        yield {
            "path": picture.path,
            "size": (width, height),
            "address": f"data:image/jpeg;base64,{base64.b64encode(data.tobytes()).decode()}",
            "counts": Counter(kind for kind, *_ in boxes),
            "boxes": boxes,
            "labels": list(_labels(boxes, width)),
        }


def _labels(
    boxes: Sequence[tuple[str, str, float | None, list[float]]], width: int
) -> Iterator[tuple[str, str, float, float]]:
    """Of the widest mistakes first, and none on top of another."""
    taken: list[tuple[float, float, float]] = []
    ranked = sorted(boxes, key=lambda box: (box[0] == "found", box[3][0] - box[3][2]))
    for kind, name, _, (x0, y0, _, y1) in ranked[:_MOST_LABELS]:
        length = 13 * len(name[:24])
        left = max(min(x0, width - length), 0)
        for line in (max(y0 - 5, 18), max(y1 - 5, 18)):
            if all(left >= right or left + length <= start or abs(line - other) > 22 for start, right, other in taken):
                taken.append((left, left + length, line))
                yield kind, name[:24], round(left, 1), round(line, 1)
                break
