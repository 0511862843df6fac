"""Check in a few runs whether a model's anchors are those of its training.

They are called wrong only on evidence that a right model cannot give: a factor that nearly all objects show.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from yoloconv.anchors.equations import between_slots
from yoloconv.anchors.labels import LabelledBoxes, labelled_boxes
from yoloconv.anchors.measurement import IMAGES_AT_ONCE
from yoloconv.anchors.slots import SlotModel
from yoloconv.anchors.survey import Survey
from yoloconv.images.image_set import Sample
from yoloconv.progress import Progress
from yoloconv.verdict import Check
from yoloconv.words import plural

_FIRST_IMAGES = 16
_FIRST_OBJECTS = 40
# A right model's boxes differ from labels by up to 1.08 times as a whole, and one slot's by up to 1.3 times. Its
# slots differ from each other by up to 1.6 times.
_MOST_SCALE = 1.15
_MOST_FROM_LABELS = 1.45
_MOST_APART = 1.85
_REMEDY = "Give the anchors of the training, or measure them."
_FEWEST = 15  # objects behind a finding on one slot
_FEWEST_IN_ALL = 10
_FEWEST_FOR_A_HINT = 3
_FEWEST_BESIDE_LABELS = 25  # for the slots to overrule a few labels
_LEAST_SHARE = 0.35  # of a limit's log, which three quarters of the objects must show


def anchor_check(slot_model: SlotModel, samples: Iterable[Sample], progress: Progress | None) -> Check | None:
    """Its figure is the factor by which the boxes are off. None if the images show too few objects."""
    survey = Survey(slot_model, samples, progress, zooms=(1, 0.55))
    survey.look_at(_FIRST_IMAGES, "checking anchors")
    if _is_in_doubt(survey):
        survey.look_at(IMAGES_AT_ONCE - _FIRST_IMAGES, "checking anchors")
    return _worst(survey)


def _is_in_doubt(survey: Survey) -> bool:
    """Whether more images are needed. A hint on a few objects is enough for that."""
    check = _worst(survey)
    if check is None or check.figure > np.sqrt(check.limit) or len(list(survey.objects())) < _FIRST_OBJECTS:
        return True
    labelled = labelled_boxes(survey)
    equations, limit = (
        (labelled.equations(), _MOST_FROM_LABELS) if labelled else (survey.between_slots()[0], _MOST_APART)
    )
    return any(each.objects >= _FEWEST_FOR_A_HINT and abs(each.value) > np.log(limit) for each in equations)


def _worst(survey: Survey) -> Check | None:
    labelled = labelled_boxes(survey)
    checks = list(_against_labels(labelled, survey.slot_model)) if labelled else []
    agreement = "the labels of" if checks else "each other on"
    if labelled is None or len(labelled.best.slots) < _FIRST_OBJECTS:
        checks += _against_each_other(survey, _FEWEST_BESIDE_LABELS if checks else _FEWEST)
    if not checks:
        return None
    worst = max(checks, key=lambda check: np.log(check.figure) / np.log(check.limit))
    if not worst.passed:
        return worst
    text = f"its anchors agree with {agreement} {plural(len(survey.samples), 'image')}"
    return Check.at_most("anchors", worst.figure, worst.limit, text, _REMEDY)


def _against_labels(labelled: LabelledBoxes, slot_model: SlotModel) -> Iterator[Check]:
    groups = [("its boxes", labelled.best, _MOST_SCALE, _FEWEST_IN_ALL)]
    for slot in np.unique(labelled.slots):
        own = labelled.take(labelled.slots == slot)
        groups.append((f"the boxes of {_named(slot_model, slot)}", own, _MOST_FROM_LABELS, _FEWEST))
    for subject, boxes, limit, fewest in groups:
        for axis in (0, 1):
            logs = boxes.log_factors_wh[~boxes.is_along_a_strip[:, axis], axis]
            if len(logs) >= fewest:
                median = np.median(logs)
                word = (("narrow", "short") if median > 0 else ("wide", "tall"))[axis]
                text = f"{subject} are {np.exp(abs(median)):.2f} times too {word}, by {len(logs)} labelled objects"
                standard_error = 1.86 * np.median(np.abs(logs - median)) / np.sqrt(len(logs))  # of a median
                yield _finding(
                    max(abs(median) - 1.5 * standard_error, 0), np.percentile(np.sign(median) * logs, 25), limit, text
                )


def _against_each_other(survey: Survey, fewest: int) -> Iterator[Check]:
    _, log_factors = survey.between_slots()
    for each in between_slots((boxes for _, boxes in survey.objects(log_factors)), with_strips=False):
        assert each.other is not None
        if each.objects >= fewest:
            slots = (each.slot, each.other) if each.value > 0 else (each.other, each.slot)
            smaller, larger = (_named(survey.slot_model, slot) for slot in slots)
            text = (
                f"the boxes of {smaller} are {np.exp(abs(each.value)):.2f} times {('narrower', 'shorter')[each.axis]} "
                f"than those of {larger}, on the same {each.objects} objects"
            )
            yield _finding(each.value, each.least, _MOST_APART, text)


def _finding(log_median: float, log_least: float, limit: float, text: str) -> Check:
    """The median counts only as far as the other objects bear it out."""
    shown = min(abs(log_median), max(log_least, 0) / _LEAST_SHARE)
    return Check.at_most("anchors", float(np.exp(shown)), limit, text, _REMEDY)


def _named(slot_model: SlotModel, slot: int) -> str:
    width, height = slot_model.anchors_wh[slot]
    return f"head {slot_model.head_of_slot[slot]} (anchor {width:g},{height:g})"
