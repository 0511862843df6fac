"""Notice wrong anchors without being asked, in a few runs."""

from collections.abc import Iterable

import numpy as np

from yoloconv.errors import warn
from yoloconv.measuring.anchors import PICTURES_AT_ONCE
from yoloconv.measuring.evidence import Equation
from yoloconv.measuring.samples import Sample
from yoloconv.measuring.subject import Subject
from yoloconv.measuring.survey import Survey
from yoloconv.progress import Progress
from yoloconv.words import plural

_FIRST_PICTURES = 16
_FIRST_OBJECTS = 40
# A right model's slots differ from labels by up to 1.3 times, and from each other by up to 1.6 times.
_MOST_FROM_LABELS = np.log(1.45)
_MOST_APART = np.log(1.85)
_FEWEST = 15  # objects behind a warning


def notice_wrong_anchors(subject: Subject, samples: Iterable[Sample], label: str, progress: Progress | None) -> str:
    """Warn of wrong anchors. The result says what the pictures showed, for the verdict."""
    survey = Survey(subject, samples, progress, zooms=(1, 0.55))
    survey.look_at(_FIRST_PICTURES, "checking anchors")
    if _strays(survey) or len(list(survey.objects())) < _FIRST_OBJECTS:
        survey.look_at(PICTURES_AT_ONCE - _FIRST_PICTURES, "checking anchors")
    strays = [equation for equation in _strays(survey) if equation.objects >= _FEWEST]
    if not strays:
        return _no_fault(survey)
    worst = max(strays, key=lambda equation: abs(equation.value) * np.sqrt(equation.objects))
    factor = np.exp(abs(worst.value))
    if worst.other is None:
        words = ("narrow", "short") if worst.value > 0 else ("wide", "tall")
        finding = f"the boxes of {_named(subject, worst.slot)} are {factor:.1f} times too {words[worst.axis]}"
        finding += f", by {worst.objects} labelled objects"
    else:
        smaller, larger = (worst.slot, worst.other) if worst.value > 0 else (worst.other, worst.slot)
        finding = (
            f"the boxes of {_named(subject, smaller)} are {factor:.1f} times {('narrower', 'shorter')[worst.axis]} "
            f"than those of {_named(subject, larger)}, on the same {worst.objects} objects"
        )
    warn(
        f"Give the anchors of the training, or use --anchors measure. {label}: its anchors or masks are not those of "
        f"its training: {finding}."
    )
    return "its anchors are WRONG for these images: see the warning"


def _no_fault(survey: Survey) -> str:
    pictures = len(survey.samples)
    if any(equation.objects >= _FEWEST for equation in survey.against_labels()):
        return f"its anchors agree with the labels of {plural(pictures, 'image')}"
    if any(equation.objects >= _FEWEST for equation in survey.between_slots()[0]):
        return f"its anchors agree with each other on {plural(pictures, 'image')}"
    return "the images show too few objects to check its anchors"


def _strays(survey: Survey) -> list[Equation]:
    if equations := survey.against_labels():
        return [equation for equation in equations if abs(equation.value) > _MOST_FROM_LABELS]
    equations, _ = survey.between_slots()
    return [equation for equation in equations if abs(equation.value) > _MOST_APART]


def _named(subject: Subject, slot: int) -> str:
    width, height = subject.anchors_wh[slot]
    return f"head {subject.head_of_slot[slot]} (anchor {width:g},{height:g})"
