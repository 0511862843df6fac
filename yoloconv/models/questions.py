"""Settle what a model's files leave open: by the user's images where they can, or else by asking."""

from dataclasses import replace
from typing import NoReturn, Protocol, Self, TypeVar

from yoloconv.anchors.measurement import Unsettled, measure_anchors
from yoloconv.contract.description import Description
from yoloconv.contract.recipe import Recipe
from yoloconv.errors import Answer, OpenQuestionError, Question, UsageError, inform, warn
from yoloconv.images.image_set import ImageSet
from yoloconv.importing.recipe.given_anchors import asks_for_default, listed
from yoloconv.models.anchors import check_anchors, has_samples, samples_for, slot_model_of
from yoloconv.models.model import Model
from yoloconv.options.values import Anchors
from yoloconv.progress import Progress

_OWN_ANCHORS = Answer("--anchors", "LIST|FILE", "those of the training", is_example=True)
_PRESENT_ANCHORS = Answer("--anchors", "default", "you know its present ones to be right")


class Draft(Protocol):
    """A model that runs with a default for each open question. Weights give one, and so does another tool's export."""

    @property
    def label(self) -> str: ...

    @property
    def description(self) -> Description: ...

    @property
    def questions(self) -> tuple[Question, ...]: ...

    def with_feeding_shown_by(self, images: ImageSet) -> Self:
        """With the input range and the channel order that the images show."""

    def opened(self) -> Model: ...

    def with_anchors_of(self, recipe: Recipe) -> Self: ...


_D = TypeVar("_D", bound=Draft)


def settle(draft: _D, images: ImageSet, measures_anchors: bool, progress: Progress | None) -> _D:
    """It raises `OpenQuestionError` with all that is still open at once."""
    if any(question.fact in ("range", "order") for question in draft.questions):
        draft = draft.with_feeding_shown_by(images)
    if not draft.questions:
        return _with_measured_anchors(draft, images, progress) if measures_anchors else draft
    if not has_samples(images, draft.description):  # before an engine takes seconds to load
        _ask(draft, *map(_without_measuring, draft.questions))
    if any(question.fact != "anchors" for question in draft.questions):
        _ask(draft, *draft.questions)
    return _with_measured_anchors(draft, images, progress, draft.questions[0])


def confirm_anchors(model: Model, given: Anchors | None, images: ImageSet, progress: Progress | None) -> str:
    """What the images show of them. Anchors that the images contradict are an open question again."""
    check = check_anchors(model, model.description, images, progress)
    if check is None:
        return "the images show too few objects to check its anchors"
    if check.passed:
        return check.text
    if asks_for_default(given):
        warn(f"{model.label}: {check.text}.", "Check the anchors, which --anchors default confirms.")
        return f"its anchors were confirmed, although {check.text}"
    answers = [_OWN_ANCHORS, Answer("--anchors", "measure", "measure them on these images")]
    if given is None:
        answers.append(_PRESENT_ANCHORS)
    text = f"Which anchors was it trained with? The images contradict its present ones: {check.text}."
    raise OpenQuestionError(model.label, [Question("anchors", text, tuple(answers))])


def _with_measured_anchors(
    draft: _D, images: ImageSet, progress: Progress | None, question: Question | None = None
) -> _D:
    """With a `question`, nobody asked for a measurement."""
    slot_model = slot_model_of(draft.opened())
    if slot_model is None and question:
        _ask(draft, _without_measuring(question))
    if slot_model is None:
        raise UsageError(f"{draft.label}: its kind of head cannot be measured.", "Give the anchors of the training.")
    recipe = slot_model.description.recipe
    assert recipe
    try:
        measured = measure_anchors(slot_model, recipe, samples_for(images, slot_model.description), progress)
    except Unsettled as unsettled:
        _ask(draft, _after_measuring(question or _on_the_anchors_of(recipe), unsettled))
    inform(f"{draft.label}: {measured}")
    return draft.with_anchors_of(measured.in_recipe(recipe))


def _on_the_anchors_of(recipe: Recipe) -> Question:
    has_own = recipe.anchors and recipe.anchors.origin != "assumed"
    answers = (_OWN_ANCHORS, _PRESENT_ANCHORS) if has_own else (_OWN_ANCHORS,)
    return Question("anchors", "Which anchors was it trained with?", answers)


def _after_measuring(question: Question, unsettled: Unsettled) -> Question:
    answers = _without_measuring(question).answers
    if unsettled.proposal:
        when = "those that were measured, and the others as they are"
        answers = (*answers, Answer("--anchors", listed(unsettled.proposal), when))
    return replace(question, text=f"{question.text} The images do not settle them. {unsettled}", answers=answers)


def _ask(draft: Draft, *questions: Question) -> NoReturn:
    raise OpenQuestionError(draft.label, questions) from None


def _without_measuring(question: Question) -> Question:
    """Measuring needs other images than these, so it is not offered as a command to paste."""
    answers = tuple(replace(each, is_example=True) if each.value == "measure" else each for each in question.answers)
    return replace(question, answers=answers)
