"""Read a model from its weights, and settle its open questions."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from yoloconv.boxes.geometry import Candidates
from yoloconv.choices import ForeignRange, ImageFit
from yoloconv.contract.description import Description
from yoloconv.contract.recipe import Fact, Recipe, value_text
from yoloconv.darknet.layers import Convolutional
from yoloconv.engines.table import engine_for_network
from yoloconv.errors import Question, inform, recording_warnings
from yoloconv.files import StrPath
from yoloconv.foreign.adapter import best_of
from yoloconv.foreign.conventions import PLAIN_RANGES, RANGES, ranges_for
from yoloconv.foreign.input_range import Finder, offsets_fractions, order_shown, range_shown
from yoloconv.images.image_set import ImageSet
from yoloconv.importing.imported_model import ImportedModel
from yoloconv.importing.loader import import_model
from yoloconv.importing.recipe import questions
from yoloconv.importing.recipe.given_anchors import asks_to_measure
from yoloconv.models.anchors import has_samples, samples_for
from yoloconv.models.in_memory import converted
from yoloconv.models.model import Model
from yoloconv.models.questions import settle
from yoloconv.options.weights import ImportOptions
from yoloconv.progress import Progress
from yoloconv.tensors import Array


def read_model(
    cfg: StrPath | None,
    weights: StrPath | None,
    options: ImportOptions,
    images: ImageSet,
    *,
    recorded: Recipe | None = None,
    resize: ImageFit | None = None,
    progress: Progress | None = None,
    **keywords: Any,
) -> ImportedModel:
    """`recorded` is the recipe of an export that was made from these files."""

    def as_recorded(imported: ImportedModel) -> ImportedModel:
        return _as_recorded(imported, recorded, options) if recorded else imported

    def fed(facts: Recipe) -> ImportedModel:
        """The range and the order are folded into the first kernel, so the weights are read again."""
        values = {name: fact.value for name, fact in facts.facts.items()}
        with recording_warnings(silently=True):
            imported = import_model(cfg, weights, replace(options, **values), **keywords)
        return as_recorded(replace(imported, recipe=replace(imported.recipe, **facts.facts)))

    imported = as_recorded(import_model(cfg, weights, options, progress=progress, **keywords))
    facts = Recipe()
    if recorded and questions.RANGE in imported.questions:
        facts = replace(facts, source_range=recorded.source_range)
    if recorded and not (options.source_order or imported.recorded):
        facts = replace(facts, source_order=recorded.source_order)
    draft = _WeightsDraft(fed(facts) if facts.facts else imported, resize, fed, facts)
    return settle(draft, images, asks_to_measure(options.anchors), progress).imported


def open_imported(imported: ImportedModel, resize: ImageFit | None = None) -> Model:
    spec = converted(imported, engine_for_network(imported.network))
    return replace(spec, description=replace(spec.description, resize=resize or spec.description.resize)).open()


@dataclass(frozen=True)
class _WeightsDraft:
    imported: ImportedModel
    resize: ImageFit | None
    fed: Callable[[Recipe], ImportedModel]
    feeding: Recipe  # the range and the order that it was read with, beyond the options

    @property
    def label(self) -> str:
        return str(self.imported.path)

    @property
    def description(self) -> Description:
        return self.imported.description

    @property
    def questions(self) -> tuple[Question, ...]:
        return self.imported.questions

    def with_feeding_shown_by(self, images: ImageSet) -> Self:
        """So far it is read as taking RGB from 0 to 1. Other pixels stand for the other ranges and orders."""
        is_network_known = all(question.fact in ("anchors", "range", "order") for question in self.questions)
        if not (is_network_known and self.imported.network.heads and has_samples(images, self.description)):
            return self
        draft = self
        if questions.RANGE in self.questions:
            feedings = {name: partial(_normalized, name) for name in ranges_for(self.description.channels)}
            likely = _likely_range(self.imported)
            shown = range_shown(self._finders(feedings), self._inputs(images), PLAIN_RANGES, likely)
            draft = self._with_measured("source_range", shown)
        if questions.ORDER in draft.questions and questions.RANGE not in draft.questions:
            orders: dict[str, Callable[[Array], Array]] = {"rgb": np.asarray, "bgr": partial(np.flip, axis=2)}
            order = order_shown(draft._finders(orders), draft._inputs(images))
            draft = draft._with_measured("source_order", order)
        return draft

    def _finders(self, feedings: Mapping[Any, Callable[[Array], Array]]) -> dict[Any, Finder]:
        model = open_imported(self.imported)

        def find(feed: Callable[[Array], Array], image: Array) -> Candidates:
            return best_of(next(model.read([feed(image)]))[0])

        return {key: partial(find, feed) for key, feed in feedings.items()}

    def _inputs(self, images: ImageSet) -> Iterator[Array]:
        return (sample.image_hwc for sample in samples_for(images, self.description))

    def _with_measured(self, name: str, shown: Any) -> Self:
        if shown is None:
            return self
        inform(f"{self.label} takes its pixels as {value_text(name, shown)}, by the objects that it finds.")
        fact = Fact(shown, "measured", "the objects that it finds")
        feeding = Recipe(**self.feeding.facts, **{name: fact})
        return replace(self, imported=self.fed(feeding), feeding=feeding)

    def opened(self) -> Model:
        return open_imported(self.imported, self.resize)

    def with_anchors_of(self, recipe: Recipe) -> Self:
        return replace(self, imported=replace(self.imported.with_recipe(recipe), questions=()))


def _likely_range(imported: ImportedModel) -> ForeignRange | None:
    first = imported.network.layers[0]
    blocks = imported.weights[0]
    if not isinstance(first, Convolutional):
        return None
    sums: Array = blocks["kernel"].sum(axis=(1, 2, 3))
    biases: Array = blocks["bias"]
    if "gamma" in blocks:
        scale = blocks["gamma"] / np.sqrt(np.abs(blocks["variance"]) + first.epsilon)
        sums = sums * scale
        biases = biases - scale * blocks["mean"]
    return 1 if offsets_fractions(sums, biases) else None


def _normalized(name: ForeignRange, image: Array) -> Array:
    """The pixels that an export of ours turns into this range."""
    return RANGES[name].apply(image) * np.float32(255)


def _as_recorded(imported: ImportedModel, recorded: Recipe, options: ImportOptions) -> ImportedModel:
    """The questions were answered when the export was made. What the user gives now still wins."""
    own = imported.recipe
    answered = {"anchors"} if recorded.anchors else set()
    if own.architecture and (recorded.architecture or own.architecture).value == own.architecture.value:
        answered.add("cfg")
    if recorded.trainer and own.trainer and recorded.trainer.value == own.trainer.value:
        answered.add("trainer")
    was_measured = recorded.anchors and recorded.anchors.origin == "measured" and options.anchors is None
    is_open = own.anchors and own.anchors.origin == "assumed"
    if (was_measured or is_open) and list(map(len, recorded.head_anchors)) == list(map(len, own.head_anchors)):
        imported = imported.with_recipe(replace(own, anchors=recorded.anchors, masks=recorded.masks))
    return replace(imported, questions=tuple(each for each in imported.questions if each.fact not in answered))
