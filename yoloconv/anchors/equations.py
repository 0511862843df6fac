"""Linear equations for the factor by which each anchor is too small, and their solution.

A wrong anchor leaves scores and centres as they are, and scales its slot's widths and heights by a factor each. All
values here are logarithms, so the evidence is linear in them.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from yoloconv.anchors.slots import SlotBoxes
from yoloconv.tensors import Array

_SAME_CENTRE = 0.12  # as a share of an object's size
_FEWEST = 3  # objects behind a median
_STRIP = np.log(4)  # of a box's length over its thickness

SlotSizes = dict[int, Array]  # the log of one object's width and height, as each slot gives them


@dataclass(frozen=True)
class Equation:
    """The factor of `slot`, less that of `other` if there is one, is `value`."""

    slot: int
    other: int | None
    axis: int
    value: float
    objects: int
    least: float = 0  # the magnitude that three quarters of the objects show


def medians(samples: dict[tuple[int, int | None, int], list[float]], fewest: int = _FEWEST) -> list[Equation]:
    equations = []
    for key, own in samples.items():
        if len(own) >= fewest:
            median = float(np.median(own))
            least = float(np.percentile(np.sign(median) * np.array(own), 25))
            equations.append(Equation(*key, median, len(own), least))
    return equations


def is_along_a_strip(log_sizes_wh: Array) -> Array:
    """By axis. A network cannot see both ends of a line of text, so a right model guesses its length."""
    return np.asarray(log_sizes_wh - log_sizes_wh[..., ::-1] > _STRIP)


def objects_in(found: SlotBoxes, log_factors: Array) -> list[SlotBoxes]:
    """The boxes of each object, best first. They have one class, and nearly one centre."""
    found = found.take(np.argsort(-found.scores, kind="stable"))
    sizes_wh = found.sizes_wh * np.exp(log_factors[found.slots])
    is_free = np.ones(len(found.scores), bool)
    objects = []
    for best in range(len(is_free)):
        if is_free[best]:
            reach_wh = _SAME_CENTRE * np.sqrt(sizes_wh * sizes_wh[best])
            is_near = (np.abs(found.centres_xy - found.centres_xy[best]) <= reach_wh).all(axis=1)
            members = is_free & is_near & (found.class_ids == found.class_ids[best])
            objects.append(found.take(members))
            is_free &= ~members
    return objects


def slot_sizes_of(boxes: SlotBoxes) -> SlotSizes:
    """One object's size according to each slot, from that slot's best box."""
    slots, firsts = np.unique(boxes.slots, return_index=True)
    return dict(zip(slots.tolist(), np.log(boxes.sizes_wh[firsts]), strict=True))


def between_slots(objects: Iterable[SlotBoxes], *, with_strips: bool = True) -> list[Equation]:
    """Slots that see one object must give it one size."""
    samples: dict[tuple[int, int | None, int], list[float]] = defaultdict(list)
    for slot_sizes in map(slot_sizes_of, objects):
        for slot, other in combinations(slot_sizes, 2):
            is_guessed = is_along_a_strip(slot_sizes[slot]) & is_along_a_strip(slot_sizes[other])
            for axis in (0, 1):
                if with_strips or not is_guessed[axis]:
                    samples[slot, other, axis].append(slot_sizes[other][axis] - slot_sizes[slot][axis])
    return medians(samples)


def solved(equations: Sequence[Equation], slots: int) -> Array:
    """By least squares, for each slot and axis. What no equation fixes stays as near to no change as it can."""
    log_factors = np.zeros((slots, 2))
    for axis in (0, 1):
        own = [equation for equation in equations if equation.axis == axis]
        matrix = np.zeros((len(own), slots))
        for row, equation in zip(matrix, own, strict=True):
            row[equation.slot] = 1
            if equation.other is not None:
                row[equation.other] = -1
        weights = np.sqrt([equation.objects for equation in own])
        values = np.array([equation.value for equation in own])
        if own:
            log_factors[:, axis] = np.linalg.lstsq(matrix * weights[:, None], values * weights, rcond=None)[0]
    return log_factors


def fixed_slots(equations: Sequence[Equation], slots: int) -> Array:
    """Whether each has a size of its own, or is tied to one that has, in both width and height."""
    is_fixed = np.zeros((slots, 2), bool)
    for _ in range(slots):
        for each in equations:
            tied = [each.slot] if each.other is None else [each.slot, each.other]
            if each.other is None or is_fixed[tied, each.axis].any():
                is_fixed[tied, each.axis] = True
    return np.asarray(is_fixed.all(axis=1))
