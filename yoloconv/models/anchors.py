"""Measure or check the anchors of a model that is ready to run."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from yoloconv.choices import MOST_WORKERS
from yoloconv.contract.description import Description
from yoloconv.contract.readings import Rows
from yoloconv.contract.recipe import Recipe
from yoloconv.contract.tensors import Array
from yoloconv.datasets.truths import Dataset
from yoloconv.engines.runner import usable_cores
from yoloconv.errors import OpenQuestionError, Question, inform
from yoloconv.measuring.anchors import TooLittleEvidence, measure_anchors
from yoloconv.measuring.noticing import notice_wrong_anchors
from yoloconv.measuring.samples import samples_of
from yoloconv.measuring.subject import Subject, can_be_measured
from yoloconv.models.model import Model
from yoloconv.progress import Progress


def measured_recipe(
    model: Model, recipe: Recipe, pictures: Iterable[Any], progress: Progress | None, question: Question | None = None
) -> Recipe:
    """With a `question`, nobody asked for a measurement. Unless one settles every anchor, that is asked."""
    subject = _subject_of(model)
    if question and not (subject and has_any(pictures, subject.description)):
        raise OpenQuestionError(model.label, [without_measuring(question)])
    if subject is None:
        raise TooLittleEvidence(
            f"{model.label}: its kind of head cannot be measured. Give the anchors of the training."
        )
    try:
        measured = measure_anchors(subject, recipe, samples_of(pictures, subject.description), progress)
    except TooLittleEvidence as error:
        if question:
            question = without_measuring(question, f"The images were tried, but {error}")
            raise OpenQuestionError(model.label, [question]) from None
        raise TooLittleEvidence(f"{model.label}: {error}") from None
    if question and not measured.is_complete:
        text = f"{question.text} The images show only some of them."
        raise OpenQuestionError(model.label, [replace(question, text=text)])
    inform(f"{model.label}: {measured}")
    return measured.in_recipe(recipe)


def check_anchors(
    model: Model, description: Description, pictures: Iterable[Any] | Dataset, progress: Progress | None
) -> str | None:
    """Warn if the pictures show that they are wrong, and say what they showed.

    `description` has the user's names and resize mode.
    """
    recipe = description.recipe
    if recipe and recipe.anchors and recipe.anchors.origin == "measured":
        return None
    subject = _subject_of(model)
    if subject is None:
        return None
    return notice_wrong_anchors(subject, samples_of(pictures, description), model.label, progress)


def has_any(pictures: Iterable[Any], description: Description) -> bool:
    return next(samples_of(pictures, description), None) is not None


def worth_asking(questions: Iterable[Question], pictures: Iterable[Any], description: Description) -> list[Question]:
    if has_any(pictures, description):
        return list(questions)
    return [without_measuring(question) for question in questions]


def without_measuring(question: Question, reason: str = "") -> Question:
    """Where that takes other pictures, it is no answer that can be pasted."""
    answers = tuple(replace(each, is_example=True) if each.value == "measure" else each for each in question.answers)
    return replace(question, text=f"{question.text} {reason}".strip(), answers=answers)


def _subject_of(model: Model) -> Subject | None:
    """None for a model that does not give every box, or has no anchors."""
    description = model.spec.description
    if not can_be_measured(description) or description.suppression or description.output_kind.best_only:
        return None
    if model.spec.fit and not (model.spec.fit.table.is_whole and model.spec.fit.table.heads):
        return None

    def rows_of(image: Array) -> Array:
        reading = next(model.read([image]))[0]
        assert isinstance(reading, Rows)
        return reading.final

    workers = min(model.threads or usable_cores(), MOST_WORKERS)
    model.prepare(workers)
    return Subject(description, rows_of, workers)
