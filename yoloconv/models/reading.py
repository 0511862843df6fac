"""Import a model, and settle its open questions from pictures, or stop and ask them."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from yoloconv.choices import InputRange, ResizeMode
from yoloconv.contract.boxes import Candidates
from yoloconv.contract.recipe import Fact, Recipe
from yoloconv.contract.tensors import Array
from yoloconv.engines.table import engine_for_network
from yoloconv.errors import OpenQuestionError, Question, inform, recording_warnings
from yoloconv.files import StrPath
from yoloconv.foreign.adapter import best_of
from yoloconv.importing import questions
from yoloconv.importing.anchors import asks_to_measure
from yoloconv.importing.imported import ImportedModel
from yoloconv.importing.loading import import_model
from yoloconv.measuring.ranges import range_shown
from yoloconv.measuring.samples import samples_of
from yoloconv.models.anchors import has_any, measured_recipe, without_measuring, worth_asking
from yoloconv.models.converted import converted
from yoloconv.models.model import Model
from yoloconv.options.reading import ReadingOptions
from yoloconv.progress import Progress


def read_model(
    cfg: StrPath | None,
    weights: StrPath | None,
    options: ReadingOptions,
    pictures: Iterable[Any] = (),
    *,
    recorded: Recipe | None = None,
    resize: ResizeMode | None = None,
    progress: Progress | None = None,
    **keywords: Any,
) -> ImportedModel:
    """`pictures` may be read several times. `recorded` is the recipe of an export that was made from these files."""
    imported = import_model(cfg, weights, options, progress=progress, **keywords)
    if questions.RANGE in imported.questions:
        white = recorded.source_range if recorded else None
        if not white and _can_be_settled(imported.questions):
            white = _range_shown(imported, pictures)
        if white:
            options = replace(options, source_range=cast(InputRange, white.value))
            with recording_warnings(silently=True):
                imported = import_model(cfg, weights, options, **keywords)
            imported = replace(imported, recipe=replace(imported.recipe, source_range=white))
    if recorded:
        imported = _as_recorded(imported, recorded, options)
    open_facts = {question.fact for question in imported.questions}
    if open_facts - {"anchors"}:
        raise OpenQuestionError(imported.path, worth_asking(imported.questions, pictures, imported.description))
    if not (open_facts or asks_to_measure(options.anchors)):
        return imported
    question = next(iter(imported.questions), None)
    if question and not has_any(pictures, imported.description):  # before an engine takes seconds to load
        raise OpenQuestionError(imported.path, [without_measuring(question)])
    model = open_imported(imported, resize)
    recipe = measured_recipe(model, imported.recipe, pictures, progress, question)
    return replace(imported.with_recipe(recipe), questions=())


def open_imported(imported: ImportedModel, resize: ResizeMode | None = None) -> Model:
    spec = converted(imported, engine_for_network(imported.network))
    return replace(spec, description=replace(spec.description, resize=resize or spec.description.resize)).open()


def _can_be_settled(open_questions: Iterable[Question]) -> bool:
    return all(question.fact in ("anchors", "range") for question in open_questions)


def _range_shown(imported: ImportedModel, pictures: Iterable[Any]) -> Fact[int] | None:
    """Until then it is read as taking 0 to 1, so pixels that are 255 times as large stand for the other range."""
    if not imported.network.heads or not has_any(pictures, imported.description):
        return None
    model = open_imported(imported)

    def find(white: int, image: Array) -> Candidates:
        return best_of(next(model.read([image * np.float32(white)]))[0])

    images = (sample.image_hwc for sample in samples_of(pictures, imported.description))
    white = range_shown({1: partial(find, 1), 255: partial(find, 255)}, images)
    if white is None:
        return None
    inform(f"{imported.path}: takes pixels from 0 to {white}, since only then does it find the images' objects.")
    return Fact[int](white, "measured", "the objects that it finds")


def _as_recorded(imported: ImportedModel, recorded: Recipe, options: ReadingOptions) -> ImportedModel:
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
