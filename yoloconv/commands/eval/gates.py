"""Hold an evaluation to the limits that the user set."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from yoloconv.commands.eval.figures import AgainstBaseline, ChosenThreshold, Evaluation
from yoloconv.commands.eval.intervals import mean_difference, resampled_ap50
from yoloconv.commands.eval.options import MAX_DROP, ScoringOptions
from yoloconv.commands.eval.thresholds import as_option, chosen_threshold
from yoloconv.darknet.names import class_ids
from yoloconv.errors import Message
from yoloconv.verdict import Check
from yoloconv.words import plural

_WHY = "See where the model goes wrong with --report FILE.html."
_FEWEST_TO_FALL = 5  # objects of a class. With fewer, resampling shows too little of its uncertainty.


class Baseline(NamedTuple):
    label: str
    result: Evaluation


def gated(result: Evaluation, options: ScoringOptions, baseline: Baseline | None) -> Evaluation:
    """With a check for each limit. None of them means anything unless all the labels were scored."""
    if not options.has_limits:
        return result
    assert result.evidence
    labels = Check.none_of("labels", result.evidence.gaps, "Every label was scored.")
    result = replace(result, checks=(*result.checks, labels, *_floors(result, options)))
    if baseline:
        result = _against(result, baseline, MAX_DROP if options.max_drop is None else options.max_drop)
    if options.min_recall is not None or options.min_precision is not None:
        result = _with_thresholds(result, options)
    return result


def _floors(result: Evaluation, options: ScoringOptions) -> Iterator[Check]:
    assert result.evidence
    mean, by_class = options.floors
    if mean is not None:
        yield _floor("mAP50", result.map50, mean)
    scored = {each.class_id: each.map50 for each in result.classes}
    for given, limit in by_class.items():
        for class_id in class_ids([given], result.evidence.names):
            name = f"AP50 of {result.evidence.names[class_id]}"
            if class_id in scored:
                yield _floor(name, scored[class_id], limit)
            else:
                yield Check.at_least(
                    name, math.nan, limit, f"The {name} has no objects.", "Label some, or drop its floor."
                )


def _floor(name: str, figure: float, limit: float) -> Check:
    side = "reaches" if 100 * figure >= limit else "is below"
    return Check.at_least(
        name, 100 * figure, limit, f"Its {name} of {100 * figure:.2f} {side} --min-map50 {limit:g}.", _WHY
    )


def _against(result: Evaluation, baseline: Baseline, max_drop: float) -> Evaluation:
    classes = result.by_set_number
    shared = sorted(classes.keys() & baseline.result.by_set_number.keys())
    faults = [check.message for check in baseline.result.checks if not check.passed]
    if not shared or baseline.result.on_classes(shared).found_nothing:
        faults.append(
            Message("It finds none of the objects that the model is scored on.", "Check that it is the right file.")
        )
    if result.failures:
        faults.append(Message("The images differ.", "Mend or remove those that cannot be read."))
    if faults:
        text = f"The baseline {baseline.label} cannot be compared. {faults[0].problem}"
        check = Check.at_most("baseline", math.nan, max_drop, text, faults[0].help)
        return replace(result, checks=(*result.checks, check))
    gaps = resampled_ap50(result, shared) - resampled_ap50(baseline.result, shared)
    difference = mean_difference(gaps)
    fallen = {}
    for number, own in sorted(zip(shared, gaps, strict=True), key=lambda pair: pair[1][0]):
        if classes[number].objects >= _FEWEST_TO_FALL and (gap := mean_difference(own[None])).high < 0:
            fallen[classes[number].name] = gap
    is_exact = not gaps[:, 0].any()
    can_tell = is_exact or (result.images > 1 and not 100 * difference.low < -max_drop < 100 * difference.high)
    against = AgainstBaseline(baseline.label, baseline.result.on_classes(shared).map50, difference, fallen, can_tell)
    check = Check.at_most(
        "baseline", -100 * difference.map50 + 0, max_drop, _in_words(against, result, shared, max_drop), _WHY
    )
    return replace(result, baseline=against, checks=(*result.checks, check))


def _in_words(against: AgainstBaseline, result: Evaluation, shared: list[int], max_drop: float) -> str:
    text = f"Its mAP50 differs by {against.difference} from the {100 * against.map50:.1f} of {against.model}"
    if len(shared) < len(result.classes):
        text += f", on the {plural(len(shared), 'class')} that both know"
    text += f", and --max-drop is {max_drop:g}."
    if not against.can_tell:
        text += f" A set of {plural(result.images, 'image')} is too small to tell whether it fell by more than that."
    if against.fallen:
        text += f" These classes fell: {', '.join(f'{name} {gap}' for name, gap in against.fallen.items())}."
    return text


def _with_thresholds(result: Evaluation, options: ScoringOptions) -> Evaluation:
    assert result.evidence
    recall = (options.min_recall or 0) / 100
    precision = (options.min_precision or 0) / 100
    chosen = tuple(chosen_threshold(entry, result.evidence, recall, precision) for entry in result.classes)
    text = as_option({each.class_id: each.threshold for each in chosen}, result.evidence)
    checks = [check for each in chosen for check in _promises(each, options)]
    return replace(result, thresholds=text, class_thresholds=chosen, checks=(*result.checks, *checks))


def _promises(chosen: ChosenThreshold, options: ScoringOptions) -> Iterator[Check]:
    asked = ("recall", chosen.recall, options.min_recall), ("precision", chosen.precision, options.min_precision)
    for name, share, limit in asked:
        if limit is not None:
            passed = share.value >= limit / 100
            text = (
                f"The class {chosen.name!r} {'reaches' if passed else 'cannot reach'} --min-{name} {limit:g}. "
                f"{'It has' if chosen.is_reached else 'At best it has'} a recall of {100 * chosen.recall.value:.1f} "
                f"and a precision of {100 * chosen.precision.value:.1f}, at a threshold of {chosen.threshold:g}."
            )
            yield Check(name, 100 * share.value, limit, passed, text, _WHY)
