"""An `Adapter` runs another tool's model: it knows the input convention and the output layout."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from yoloconv.boxes.geometry import Candidates, centres
from yoloconv.contract.predictions import ClassScores, Objects, Prediction, Rows
from yoloconv.darknet.layers import Decoding, Shape
from yoloconv.engines.runner import Runner
from yoloconv.errors import ModelError
from yoloconv.foreign.conventions import Convention
from yoloconv.foreign.output_layouts import OutputLayout
from yoloconv.foreign.output_tables import Table
from yoloconv.tensors import Array


@dataclass(frozen=True)
class Adapter:
    convention: Convention
    table: Table
    output_layout: OutputLayout | None  # None for a classifier
    input_shape: Shape
    classes: int | None  # None where only the class of each object comes out
    least_score: float = 0  # that its own NMS lets through

    @property
    def needs_anchors(self) -> bool:
        return bool(self.output_layout and self.output_layout.needs_anchors)

    def with_heads(self, heads: Iterable[Decoding]) -> "Adapter":
        return replace(self, table=replace(self.table, heads=tuple(heads)))

    @property
    def meaning(self) -> str:
        kept = ""
        if self.table.is_suppressed:
            kept = "the objects that its suppression keeps: "
        elif not self.table.is_whole:
            kept = "some boxes: "
        how = f" ({self.table})" if str(self.table) else ""
        return f"{', '.join(map(repr, self.table.names))} as {kept}{self.output_layout or 'class probabilities'}{how}"

    def read(self, arrays: Mapping[str, Array], as_rows: bool = False) -> Prediction:
        """`as_rows` spreads each box's best score over a column for each class, which only a comparison needs."""
        values = self.table.gather(arrays)
        if self.output_layout is None:
            return ClassScores(values.ravel())
        values = self.output_layout.decode(values, self.table.heads, self.input_shape)
        box = self.output_layout.box
        if self.output_layout.scores == "final":
            return Rows.of_scores(values[:, :4], values[:, 4:], box)
        if self.output_layout.scores != "best":
            return Rows(values, box, "multiplied" if self.output_layout.scores == "multiplied" else "separate")
        class_ids = np.nan_to_num(values[:, 5]).astype(np.int64).clip(min=0)
        if self.classes and (class_ids[values[:, 4] > 0] >= self.classes).any():
            raise ModelError(
                f"the model gives class {class_ids.max()}, but has {self.classes}.", "Give its own --names."
            )
        if as_rows and self.table.is_whole and self.classes:
            scores = np.where(class_ids[:, None] == np.arange(self.classes), values[:, 4:5].clip(min=0), 0)
            return Rows.of_scores(values[:, :4], scores, box, "best")
        found = Candidates(centres(values) if box == "corners" else values[:, :4], values[:, 4], class_ids)
        filled = np.flatnonzero((found.scores > 0) & np.isfinite(found.boxes_cxcywh).all(axis=1))
        return Objects(found.take(filled[np.argsort(-found.scores[filled], kind="stable")]), self.table.is_suppressed)


def best_of(prediction: Prediction) -> Candidates:
    """Each box with its best class."""
    if isinstance(prediction, Objects):
        return prediction.found
    assert isinstance(prediction, Rows)
    with np.errstate(all="ignore"):
        rows = prediction.final
        return Candidates(rows[:, :4], (rows[:, 5:] * rows[:, 4:5]).max(axis=1), rows[:, 5:].argmax(axis=1))


def run_one(runner: Runner, convention: Convention, image: Array, names: Sequence[str]) -> dict[str, Array]:
    """Outputs may lack a batch axis, so each image goes alone, or fills a fixed batch."""
    size = (runner.input.shape or [1])[0] or 1
    arrays = runner.run(convention.apply(np.stack([image] * size).astype(np.float32)), names)
    return {name: x[: len(x) // size] if np.ndim(x) else np.asarray(x) for name, x in arrays.items()}
