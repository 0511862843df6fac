"""Measure a model's anchors on images. Whatever the images do not settle is left for the user to answer."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from yoloconv.anchors.borders import BorderEvidence, at_borders
from yoloconv.anchors.equations import Equation, fixed_slots, solved
from yoloconv.anchors.known_sets import AnchorSet, candidate_sets
from yoloconv.anchors.labels import LabelledBoxes, labelled_boxes
from yoloconv.anchors.slots import SlotModel
from yoloconv.anchors.survey import Survey
from yoloconv.contract.recipe import Fact, Pairs, Recipe, numbered_anchors
from yoloconv.images.image_set import Sample
from yoloconv.progress import Progress
from yoloconv.tensors import Array
from yoloconv.words import plural

IMAGES_AT_ONCE = 64
_ENOUGH_OBJECTS = 200
_FEWEST_OBJECTS = 20
_FEWEST_LABELS = 6
_FEWEST_FOR_A_SLOT = 3  # objects
_MANY_LABELS = 10  # for each slot. Then they need no help from the slots' agreement.
# Each slot leans towards its own anchor, so slots that are made to agree come out too alike: by 5% to 10% of their
# distance in logarithms, on five trained models.
_LEAN = 0.07
# How far a right set may lie from the measurement, in logarithms: over all objects, and in any one value.
_MOST_SPREAD = 0.11
_MOST_STRAY = np.log(1.45)
_MOST_SPREAD_IN_A_RANGE = 0.08  # where the scale is free to fit
_MOST_SCALE = np.log(1.07)  # of a set that is not well known, without labels
_MOST_IOU_LOST = 0.015  # on the labels
_IOU_BY_CHANCE = 0.5  # summed over the labels
_HEAD_START = 0.02  # of the given anchors over a known set
_LABEL_SOME = "Label about ten of the objects, in any of the images, and run this again."
_LABEL_MORE = "Label more of the objects, both small and large."
_BRING_MORE = f"Bring about {IMAGES_AT_ONCE} images that show the model's objects, both small and large."


class Unsettled(Exception):
    """The images do not show the anchors. `proposal` has those that they do show, and the others unchanged."""

    def __init__(self, reason: str, proposal: Pairs = ()) -> None:
        super().__init__(reason)
        self.proposal = proposal


@dataclass(frozen=True)
class _Estimate:
    given_wh: Array  # each slot's anchor, with which the model ran
    log_factors_wh: Array  # by which those are too small
    objects: Array  # on which each slot's figures rest. It is 0 for one that could not be measured.
    labelled: LabelledBoxes | None = None
    borders: BorderEvidence | None = None

    @property
    def anchors_wh(self) -> Array:
        return np.asarray(self.given_wh * np.exp(self.log_factors_wh))

    def errors(self, candidate: AnchorSet) -> Array:
        """The logs of its values over the measured ones."""
        return np.asarray(np.log(candidate.by_slot / self.anchors_wh) * (self.objects > 0)[:, None])

    def scale(self, candidate: AnchorSet) -> Array:
        return np.asarray(np.average(self.errors(candidate), axis=0, weights=self.objects))

    def spread(self, errors: Array) -> float:
        return float(np.sqrt(np.average((errors**2).mean(axis=1), weights=self.objects)))

    def errors_in_range(self, candidate: AnchorSet) -> Array:
        """What is left of them at the scale that suits it best, among those that the cues allow."""
        assert self.borders
        scale = self.scale(candidate).clip(*self.borders.log_range)
        return np.asarray((self.errors(candidate) - scale) * (self.objects > 0)[:, None])


@dataclass(frozen=True)
class MeasuredAnchors:
    found: AnchorSet
    objects: Array  # by slot
    ground: str
    is_unchanged: bool

    def in_recipe(self, recipe: Recipe) -> Recipe:
        ground = f"{self.ground}, which fit {self.found.name}" if self.found.name else self.ground
        anchors = Fact(self.found.anchors, "measured", ground)
        return replace(recipe, anchors=anchors, masks=Fact(self.found.masks, "measured", ground))

    def __str__(self) -> str:
        outcome = f" They fit a known set, which is used: {self.found.name}." if self.found.name else ""
        if self.is_unchanged:
            outcome = " Its own fit them, and are kept."
        lines = [f"The anchors were measured on {self.ground}.{outcome}"]
        listed = ", ".join(f"{width:g},{height:g}" for width, height in self.found.anchors)
        counts = iter(self.objects.tolist())
        for number, mask in enumerate(self.found.masks):
            own = [str(next(counts)) for _ in mask]
            lines.append(f"  # Head {number}: its anchors rest on {', '.join(own)} objects")
            if len(self.found.masks) > 1:
                lines.append(f"  mask = {','.join(map(str, mask))}")
            lines += [f"  anchors = {listed}", f"  num = {len(self.found.anchors)}"]
        return "\n".join(lines)


def measure_anchors(
    slot_model: SlotModel, recipe: Recipe, samples: Iterable[Sample], progress: Progress | None
) -> MeasuredAnchors:
    """The model runs with the anchors of `recipe`, however wrong. It raises `Unsettled` rather than guess."""
    survey = Survey(slot_model, samples, progress)
    while survey.look_at(IMAGES_AT_ONCE, "measuring anchors"):
        if len(list(survey.objects())) >= _ENOUGH_OBJECTS:
            break
    if not survey.samples:
        raise Unsettled("There are no images to measure them on. Give some with --images.")
    given_wh = np.vstack(recipe.head_anchors)
    estimate = _by_labels(survey, given_wh) or _without_labels(survey, given_wh)
    heads = slot_model.description.heads
    pairs = iter((float(f"{width:.3g}"), float(f"{height:.3g}")) for width, height in estimate.anchors_wh)
    measured = AnchorSet(
        "", *numbered_anchors([replace(head, anchors_wh=tuple(next(pairs) for _ in head.anchors_wh)) for head in heads])
    )
    candidates = list(candidate_sets(recipe, heads))
    found = _best_fitting(candidates, estimate)
    if found is None:
        _check_replacing(estimate, candidates[0], measured)
    if not (found and found.name):
        _check_complete(estimate, found or measured)
    found = found or measured
    kind = "labelled" if estimate.labelled else "unlabelled"
    count = (
        sum(len(sample.label_classes) > 0 for sample in survey.samples) if estimate.labelled else len(survey.samples)
    )
    is_unchanged = np.array_equal(found.by_slot, given_wh)
    return MeasuredAnchors(found, estimate.objects, plural(count, f"{kind} image"), is_unchanged)


def _by_labels(survey: Survey, given_wh: Array) -> _Estimate | None:
    """A few labels give the scale, and the slots' agreement gives the rest."""
    labelled = labelled_boxes(survey)
    if labelled is None or labelled.is_best.sum() < _FEWEST_LABELS:
        return None
    if np.bincount(labelled.slots, minlength=survey.slots).min() >= _MANY_LABELS:
        return replace(_solved(labelled.equations(), survey, given_wh), labelled=labelled)
    estimate = _without_lean(_solved([*labelled.equations(), *survey.between_slots()[0]], survey, given_wh))
    is_measured = estimate.objects > 0
    rest = np.median(
        (labelled.log_factors_wh - estimate.log_factors_wh[labelled.slots])[is_measured[labelled.slots]], 0
    )
    return replace(estimate, log_factors_wh=estimate.log_factors_wh + rest * is_measured[:, None], labelled=labelled)


def _without_labels(survey: Survey, given_wh: Array) -> _Estimate:
    objects = len(list(survey.objects()))
    if objects < _FEWEST_OBJECTS:
        raise Unsettled(
            f"The model finds only {plural(objects, 'object')} in {plural(len(survey.samples), 'image')}. {_BRING_MORE}"
        )
    equations, log_factors = survey.between_slots()
    borders = at_borders(survey, log_factors)
    if borders is None:
        raise Unsettled(f"Without labels, these images do not show their scale. {_LABEL_SOME}")
    return replace(_without_lean(_solved([*equations, *borders.equations], survey, given_wh)), borders=borders)


def _solved(equations: Sequence[Equation], survey: Survey, given_wh: Array) -> _Estimate:
    is_fixed = fixed_slots(equations, survey.slots)
    objects = np.zeros(survey.slots, int)
    for equation in equations:
        for slot in (equation.slot, equation.other):
            if slot is not None and is_fixed[slot] and equation.objects >= _FEWEST_FOR_A_SLOT:
                objects[slot] = max(objects[slot], equation.objects)
    if not objects.any():
        raise Unsettled(f"Each of them finds too few objects in {plural(len(survey.samples), 'image')}. {_BRING_MORE}")
    return _Estimate(given_wh, solved(equations, survey.slots) * (objects > 0)[:, None], objects)


def _without_lean(estimate: _Estimate) -> _Estimate:
    logs_wh = np.log(estimate.anchors_wh)
    from_middle = (logs_wh - np.average(logs_wh, axis=0, weights=estimate.objects)) * (estimate.objects > 0)[:, None]
    return replace(estimate, log_factors_wh=estimate.log_factors_wh + _LEAN * from_middle)


def _best_fitting(candidates: Sequence[AnchorSet], estimate: _Estimate) -> AnchorSet | None:
    """The given anchors come first among the candidates."""
    given = candidates[0]
    fitting = [candidate for candidate in candidates if _fits(candidate, estimate)]
    if not fitting or 2 * np.count_nonzero(estimate.objects) <= len(estimate.objects):
        return None

    def distance(candidate: AnchorSet) -> tuple[float, bool]:
        is_given = np.array_equal(candidate.by_slot, given.by_slot)
        return estimate.spread(estimate.errors(candidate)) - _HEAD_START * is_given, not candidate.name

    best = min(fitting, key=distance)
    is_in_doubt = estimate.borders and not estimate.borders.cues_agree
    if is_in_doubt and not np.array_equal(best.by_slot, given.by_slot) and _lies_in_range(given, estimate):
        return None
    return best


def _fits(candidate: AnchorSet, estimate: _Estimate) -> bool:
    errors = estimate.errors(candidate)
    is_close = estimate.spread(errors) <= _MOST_SPREAD and np.abs(errors).max() <= _MOST_STRAY
    if estimate.borders is None:
        return bool(is_close and _suits_the_labels(candidate, estimate))
    if estimate.borders.is_trusted:
        return bool(is_close and (candidate.name or np.abs(estimate.scale(candidate)).max() <= _MOST_SCALE))
    # Any anchors may be wrong by one factor, as those made for another input size are. A well-known set settles that.
    return bool(candidate.name) and _lies_in_range(candidate, estimate)


def _suits_the_labels(candidate: AnchorSet, estimate: _Estimate) -> bool:
    """As well as the measurement does, which gains a little from being made on those very labels."""
    assert estimate.labelled
    best = estimate.labelled.best
    as_measured = best.mean_iou(estimate.log_factors_wh[best.slots])
    as_it_is = best.mean_iou(np.log(candidate.by_slot / estimate.given_wh)[best.slots])
    return as_measured - as_it_is <= _MOST_IOU_LOST + _IOU_BY_CHANCE / len(best.slots)


def _lies_in_range(candidate: AnchorSet, estimate: _Estimate) -> bool:
    is_close = estimate.spread(estimate.errors_in_range(candidate)) <= _MOST_SPREAD_IN_A_RANGE
    return is_close and _may_be_right(candidate, estimate)


def _may_be_right(candidate: AnchorSet, estimate: _Estimate) -> bool:
    return bool(np.abs(estimate.errors_in_range(candidate)).max() <= _MOST_STRAY)


def _check_replacing(estimate: _Estimate, given: AnchorSet, measured: AnchorSet) -> None:
    """A measurement replaces anchors only if it is narrow, and they are clearly wrong."""
    if estimate.borders is None:
        if _suits_the_labels(given, estimate):
            raise Unsettled(f"Its present ones suit the labels, but not every object. {_LABEL_MORE}")
        return
    may_be_right = _may_be_right(given, estimate)
    if estimate.borders.is_trusted and not may_be_right:
        return
    lowest, highest = (np.array(measured.anchors) * np.exp(logs) for logs in estimate.borders.log_range)
    pairs = zip(lowest, highest, strict=True)
    ranges = "  ".join(f"{low[0]:.3g}-{high[0]:.3g},{low[1]:.3g}-{high[1]:.3g}" for low, high in pairs)
    own = "fit those, but so would larger or smaller ones" if may_be_right else "do not fit those"
    raise Unsettled(f"Without labels, the images give only ranges: {ranges}. Its present ones {own}. {_LABEL_SOME}")


def _check_complete(estimate: _Estimate, found: AnchorSet) -> None:
    if not estimate.objects.all():
        unseen = " and ".join(f"{width:g},{height:g}" for width, height in found.by_slot[estimate.objects == 0])
        raise Unsettled(f"Too few objects show {unseen}. {_BRING_MORE}", found.anchors)
