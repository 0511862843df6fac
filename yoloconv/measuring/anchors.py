"""Measure a model's anchors."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from yoloconv.contract.recipe import Fact, Recipe, numbered_anchors
from yoloconv.contract.tensors import Array
from yoloconv.errors import UsageError
from yoloconv.measuring import evidence
from yoloconv.measuring.borders import at_borders
from yoloconv.measuring.evidence import Equation
from yoloconv.measuring.known import AnchorSet, known_sets
from yoloconv.measuring.samples import Sample
from yoloconv.measuring.subject import Subject
from yoloconv.measuring.survey import Survey
from yoloconv.progress import Progress
from yoloconv.words import plural

PICTURES_AT_ONCE = 64
_ENOUGH_OBJECTS = 200
_FEWEST_OBJECTS = 20
# Each slot leans towards its own anchor, so slots that are made to agree come out too alike: by 5% to 10% of their
# distance in logarithms, on five trained models.
_LEAN = 0.07
# How far a known set may lie from the measurement: over all objects, and in any one value.
_MOST_SPREAD = 0.11
_MOST_STRAY = np.log(1.45)


class TooLittleEvidence(UsageError):
    """The pictures do not show the anchors."""


@dataclass(frozen=True)
class Factors:
    """By which each slot's boxes are too small."""

    logs_wh: Array
    objects: Array  # on which each slot's figures rest. It is 0 for one that could not be measured.
    pictures: int
    by_labels: bool


@dataclass(frozen=True)
class MeasuredAnchors:
    found: AnchorSet  # its name is empty, unless it is a known set
    factors: Factors

    @property
    def is_complete(self) -> bool:
        return bool(self.found.name or self.factors.objects.all())

    @property
    def ground(self) -> str:
        kind = "labelled" if self.factors.by_labels else "unlabelled"
        return plural(self.factors.pictures, f"{kind} image")

    def in_recipe(self, recipe: Recipe) -> Recipe:
        anchors = Fact(self.found.anchors, "measured", self.ground)
        return replace(recipe, anchors=anchors, masks=Fact(self.found.masks, "measured", self.ground))

    def __str__(self) -> str:
        fitting = f" They fit a known set, which is used: {self.found.name}." if self.found.name else ""
        lines = [f"The anchors were measured on {self.ground}.{fitting}"]
        listed = ", ".join(f"{width:g},{height:g}" for width, height in self.found.anchors)
        counts = iter(self.factors.objects.tolist())
        for number, mask in enumerate(self.found.masks):
            own = [str(next(counts)) for _ in mask]
            lines.append(f"  # Head {number}: its anchors rest on {', '.join(own)} objects")
            if len(self.found.masks) > 1:
                lines.append(f"  mask = {','.join(map(str, mask))}")
            lines += [f"  anchors = {listed}", f"  num = {len(self.found.anchors)}"]
        if not self.is_complete:
            unseen = self.found.by_slot[self.factors.objects == 0]
            listed = " and ".join(f"{width:g},{height:g}" for width, height in unseen)
            lines.append(f"Too few objects showed {listed}, so those are unchanged.")
        return "\n".join(lines)


def measure_anchors(
    subject: Subject, recipe: Recipe, samples: Iterable[Sample], progress: Progress | None
) -> MeasuredAnchors:
    """The model runs with the anchors of `recipe`, however wrong."""
    survey = Survey(subject, samples, progress)
    while survey.look_at(PICTURES_AT_ONCE, "measuring anchors"):
        if len(list(survey.objects())) >= _ENOUGH_OBJECTS:
            break
    factors = factors_of(survey)
    heads = subject.description.heads
    measured_wh = np.vstack(recipe.head_anchors) * np.exp(factors.logs_wh)
    if known := _closest(list(known_sets(recipe, heads)), measured_wh, factors.objects):
        return MeasuredAnchors(known, factors)
    pairs = [(float(f"{width:.3g}"), float(f"{height:.3g}")) for width, height in measured_wh]
    remaining = iter(pairs)
    heads = tuple(replace(head, anchors_wh=tuple(next(remaining) for _ in head.anchors_wh)) for head in heads)
    return MeasuredAnchors(AnchorSet("", *numbered_anchors(heads)), factors)


def factors_of(survey: Survey) -> Factors:
    if not survey.samples:
        raise TooLittleEvidence("there are no images to measure the anchors on. Give some with --images.")
    pictures = len(survey.samples)
    bring = f"Bring about {PICTURES_AT_ONCE} images that show the model's objects, both small and large."
    if labelled := _solved(survey.against_labels(), survey, by_labels=True):
        return labelled
    objects = len(list(survey.objects()))
    if objects < _FEWEST_OBJECTS:
        raise TooLittleEvidence(
            f"the anchors cannot be measured: the model finds {plural(objects, 'object')} in "
            f"{plural(pictures, 'image')}. {bring}"
        )
    equations, log_factors = survey.between_slots()
    borders = at_borders(survey, log_factors)
    if borders.draws_past:
        raise TooLittleEvidence(
            "the anchors cannot be measured without labels, since the model draws its boxes past the border of the "
            "image. Bring images with label files."
        )
    if unlabelled := _solved([*equations, *borders.equations], survey, by_labels=False):
        return _without_lean(unlabelled, survey.subject.anchors_wh)
    raise TooLittleEvidence(
        f"the anchors cannot be measured: most of them find too few objects in these {pictures} images. {bring}"
    )


def _solved(equations: Sequence[Equation], survey: Survey, by_labels: bool) -> Factors | None:
    """None unless most slots are fixed, by enough objects."""
    is_fixed = evidence.fixed_slots(equations, survey.slots)
    objects = np.zeros(survey.slots, int)
    for equation in equations:
        for slot in (equation.slot, equation.other):
            if slot is not None and is_fixed[slot]:
                objects[slot] = max(objects[slot], equation.objects)
    if 2 * is_fixed.sum() <= survey.slots or objects.sum() < _FEWEST_OBJECTS:
        return None
    logs_wh = np.where(is_fixed[:, None], evidence.solved(equations, survey.slots), 0)
    return Factors(logs_wh, objects, len(survey.samples), by_labels)


def _without_lean(factors: Factors, anchors_wh: Array) -> Factors:
    measured = np.log(anchors_wh) + factors.logs_wh
    from_middle = measured - np.average(measured, axis=0, weights=factors.objects)
    return replace(factors, logs_wh=factors.logs_wh + _LEAN * from_middle * (factors.objects > 0)[:, None])


def _closest(candidates: Sequence[AnchorSet], measured_wh: Array, objects: Array) -> AnchorSet | None:
    fitting = []
    for candidate in candidates:
        errors = np.log(candidate.by_slot / measured_wh)[objects > 0]
        spread = np.sqrt(np.average((errors**2).mean(axis=1), weights=objects[objects > 0]))
        if spread <= _MOST_SPREAD and np.abs(errors).max() <= _MOST_STRAY:
            fitting.append((spread, candidate))
    return min(fitting, key=lambda pair: pair[0])[1] if fitting else None
