"""Repeat the model with the usual mistakes, and find the fewest that give what a program printed.

The search has two steps. First, the program's objects must be among the model's boxes before suppression. Then a
threshold and a suppression must keep just those.
"""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from yoloconv.boxes.geometry import Candidates
from yoloconv.boxes.matching import Tolerance, match
from yoloconv.commands.compare import mistakes
from yoloconv.commands.compare.mistakes import Mistake, Variant
from yoloconv.commands.compare.program import ModelRun, Program, ProgramImage, Simulator, printed_by
from yoloconv.detection.pipeline import Pipeline
from yoloconv.errors import recording_warnings
from yoloconv.progress import Progress, tracked
from yoloconv.tensors import Array
from yoloconv.words import plural

_MOST_OF_A_STAGE = 2  # mistakes, besides OpenCV's resize
_MOST_UNEXPLAINED = 0.1  # of the program's objects, in the first step
_MOST_LEFT = 0.02  # of the objects, as differences after the second
_OBJECTS_TRIED = 40  # of an image, in the first step
_MOST_CANDIDATES = 1000  # for a suppression
_FEWEST_FOR_A_PART = 10  # objects
_MOST_SECONDS = 20  # of the processor's time for a search, besides the runs of the model
_USUAL_SIDES = (416, 320, 608, 512, 640, 256, 288, 352, 224)

MistakeSet = tuple[tuple[Mistake, Variant], ...]


class Explanation(NamedTuple):
    made: MistakeSet
    is_whole: bool  # or else the program's boxes are explained, but not which of them it keeps
    left: int  # objects that it does not explain

    @property
    def rank(self) -> tuple[bool, int, int]:
        return not self.is_whole, self.left, len(self.made)


class Diagnosis(NamedTuple):
    """These are fields of a `Comparison`."""

    explanation: str
    cause: tuple[str, ...] = ()
    remedy: tuple[str, ...] = ()
    candidates: tuple[str, ...] = ()


class _OutOfTime(Exception):
    pass


def diagnose(
    pipeline: Pipeline,
    at_size: Callable[[int], Pipeline | None],
    photos: Sequence[ProgramImage],
    lowest_score: float,
    tolerance: Tolerance,
    progress: Progress | None,
) -> Diagnosis:
    """`at_size` gives the model at another input size, or None if it cannot have that."""
    known: MistakeSet = ()
    if any((photo.printed.scores == 0).any() for photo in photos):
        known = ((mistakes.EMPTY_ROWS, {}),)
        photos = [photo._replace(printed=photo.printed.take(photo.printed.scores != 0)) for photo in photos]
    photos = sorted(photos, key=lambda photo: -len(photo.printed.scores))  # a wrong guess then fails at once

    def search(pipeline: Pipeline, most_before: int) -> list[Explanation]:
        simulator = Simulator(pipeline, 2 * len(photos))
        return _Search(simulator, photos, lowest_score, tolerance).best(most_before, progress)

    has_tried_sizes = False
    try:
        with np.errstate(all="ignore"), recording_warnings(silently=True):
            found = search(pipeline, _MOST_OF_A_STAGE)
            for side in _USUAL_SIDES if len(photos[0].printed.scores) else ():
                if not found and (side, side) != pipeline.model.size_wh and (resized := at_size(side)):
                    has_tried_sizes = True
                    found = search(resized, 0)
                    known += ((mistakes.OTHER_SIZE, {"size": side}),) if found else ()
    except _OutOfTime:
        return Diagnosis(
            "The search for a cause gave up, since there are too many boxes. Raise the program's threshold."
        )
    if not found or not (known or found[0].made):
        size = "" if has_tried_sizes else ", at an input size of {}x{}".format(*pipeline.model.size_wh)
        return Diagnosis(f"None of the usual mistakes gives these objects. Is it the same model{size}?")
    return _agreed([(*known, *each.made) for each in found], _how_far(found[0], photos))


def _agreed(rivals: Sequence[MistakeSet], explanation: str) -> Diagnosis:
    """A cause is what all the rivals have in common. Whatever else one of them has is only a candidate."""
    common = [pair for pair in rivals[0] if all(any(pair[0] is mistake for mistake, _ in made) for made in rivals)]
    candidates: dict[tuple[str, ...], str] = {}
    for made in rivals:
        if own := [pair for pair in made if not any(pair[0] is mistake for mistake, _ in common)]:
            candidates.setdefault(tuple(mistake.cause for mistake, _ in own), ", and ".join(_causes(own)))
    remedy = tuple(mistake.remedy for mistake, _ in common)
    return Diagnosis(explanation, _causes(common), remedy, tuple(candidates.values()))


def _causes(made: Sequence[tuple[Mistake, Variant]]) -> tuple[str, ...]:
    return tuple(mistake.cause.format(**variant) for mistake, variant in made)


def _how_far(found: Explanation, photos: Sequence[ProgramImage]) -> str:
    count = plural(len(photos), "image")
    if not found.is_whole:
        return f"Run like that, the model has the program's boxes on {count}. But the program keeps other ones."
    if not any(len(photo.printed.scores) for photo in photos):
        return f"Run like that, the model finds nothing on {count} either. Other faults could do the same."
    return f"Run like that, the model gives the program's objects on {count}."


def _combinations(rows: Sequence[Mistake], most: int) -> Iterator[MistakeSet]:
    """The combinations of mistakes, smallest first. Two that change the same step exclude each other."""
    for count in range(most + 1):
        for chosen in combinations(rows, count):
            for variants in product(*(row.variants for row in chosen)):
                steps = [step for variant in variants for step in variant]
                if len(steps) == len(set(steps)):
                    yield tuple(zip(chosen, variants, strict=True))


def _with(program: Program, made: MistakeSet) -> Program:
    return replace(program, **{step: value for _, variant in made for step, value in variant.items()})


class _Search:
    def __init__(
        self, simulator: Simulator, photos: Sequence[ProgramImage], lowest_score: float, tolerance: Tolerance
    ) -> None:
        self._simulator = simulator
        self._right = simulator.right
        self._photos = photos
        self._tolerance = tolerance
        self._objects = sum(len(photo.printed.scores) for photo in photos)
        self._tried = sum(min(len(photo.printed.scores), _OBJECTS_TRIED) for photo in photos)
        # If it printed nothing, any mistake after the model would fit.
        self._after = list(_combinations(mistakes.AFTER_THE_MODEL, _MOST_OF_A_STAGE if self._objects else 0))
        choosing = list(mistakes.in_choosing(self._right, lowest_score)) if self._objects else []
        self._choosing = list(_combinations(choosing, 3))
        self._seen: list[ModelRun] = []
        self._started = time.thread_time()

    def best(self, most_before: int, progress: Progress | None) -> list[Explanation]:
        """All that fit best. OpenCV's resize does not count towards `most_before`."""
        rows = [row for row in mistakes.BEFORE_THE_MODEL if row.only_for in (None, self._right.mode)]
        befores = [
            made for made in _combinations(rows, most_before + 1) if len(made) <= most_before or made[0][0] is rows[0]
        ]
        found: list[Explanation] = []
        for before in tracked(befores, progress, "looking for the cause", "try", len(befores)):
            # A rival of a perfect explanation can have no more mistakes.
            perfect = [len(each.made) for each in found if each.is_whole and not each.left]
            room = min(perfect, default=math.inf) - len(before)
            if room < 0:
                break
            self._after = [made for made in self._after if len(made) <= room]
            self._choosing = [made for made in self._choosing if len(made) <= room]
            self._seen = []
            found += self._explanations(before)
        least = min((each.rank for each in found), default=None)
        best = [each for each in found if each.rank == least]
        if least and best[0].is_whole and not best[0].made and self._right.mode == "letterbox":
            return [best[0]._replace(made=((mistakes.HALF_A_PIXEL, {}),))]
        return best

    def _explanations(self, before: MistakeSet) -> Iterator[Explanation]:
        """Those that start with these mistakes."""
        for unexplained, program, after in self._with_its_boxes(_with(self._right, before)):
            most = int(_MOST_LEFT * self._objects)
            fewest = None  # mistakes in choosing, among those that leave `most`
            for choosing in self._choosing:
                allowed = most if fewest in (None, len(choosing)) else most - 1
                if allowed < 0:
                    break
                left = self._differences(_with(program, choosing), allowed)
                if left <= allowed:
                    most = left
                    fewest = len(choosing)
                    yield Explanation((*before, *after, *choosing), True, left)
            if fewest is None and self._objects >= _FEWEST_FOR_A_PART:
                yield Explanation((*before, *after), False, unexplained)

    def _with_its_boxes(self, fed: Program) -> list[tuple[int, Program, MistakeSet]]:
        """The first step, for a program that feeds the model in this way. Only the fewest mistakes that do are kept."""
        alive = [
            (0, _with(replace(fed, **harmless), after), after)
            for after in self._after
            for harmless in ({}, *(mistakes.HALF_A_PIXEL.variants if fed.mode == "letterbox" else ()))
        ]
        for number, photo in enumerate(self._photos):
            if not (alive and len(photo.printed.scores)):
                continue
            seen = self._see(fed, number)
            printed = photo.printed.take(slice(_OBJECTS_TRIED)).clipped(seen.size_wh)
            floor = printed.scores.min() - self._tolerance.score
            near: dict[object, tuple[Candidates, Array]] = {}
            counted = []
            for missing, program, after in alive:
                self._check_time()
                key = program.scores, program.placed, program.cut
                if key not in near:
                    near[key] = self._of_like_score(program, seen, printed, floor)
                candidates, owners = near[key]
                missing += self._missing(printed, printed_by(program, seen, candidates), owners)
                if missing <= _MOST_UNEXPLAINED * self._tried:
                    counted.append((missing, program, after))
            alive = counted
        least = min(((missing, len(after)) for missing, _, after in alive), default=None)
        return [each for each in alive if (each[0], len(each[2])) == least]

    def _of_like_score(
        self, program: Program, seen: ModelRun, printed: Candidates, floor: float
    ) -> tuple[Candidates, Array]:
        """The model's boxes that may be each printed object, with the number of that object."""
        found = self._simulator.candidates(program, seen, min(floor, self._right.thresholds.lowest))
        found = found.take(found.scores > floor)
        is_like = np.abs(printed.scores[:, None] - found.scores) <= self._tolerance.score
        owners, numbers = np.nonzero(is_like & (np.abs(printed.class_ids[:, None] - found.class_ids) <= 1))
        return found.take(numbers), owners

    def _missing(self, printed: Candidates, candidates: Candidates, owners: Array) -> int:
        is_near = (np.abs(candidates.boxes_xyxy - printed.boxes_xyxy[owners]) <= self._tolerance.pixels).all(axis=1)
        return len(printed.scores) - len(set(owners[is_near & (candidates.class_ids == printed.class_ids[owners])]))

    def _differences(self, program: Program, most: int) -> int:
        """The second step. It stops counting above `most`."""
        count = 0
        for number, photo in enumerate(self._photos):
            self._check_time()
            seen = self._see(program, number)
            found = self._simulator.candidates(program, seen, program.thresholds.lowest)
            if len(found.scores) > max(_MOST_CANDIDATES, 50 * len(photo.printed.scores)):
                return most + 1
            made = printed_by(program, seen, self._simulator.kept(program, seen, found))
            count += match(made, photo.printed.clipped(seen.size_wh), self._tolerance, program.thresholds).differences
            if count > most:
                break
        return count

    def _check_time(self) -> None:
        if time.thread_time() - self._started - self._simulator.model_seconds > _MOST_SECONDS:
            raise _OutOfTime

    def _see(self, program: Program, number: int) -> ModelRun:
        while len(self._seen) <= number:
            self._seen.append(self._simulator.see(program, self._photos[len(self._seen)]))
        return self._seen[number]
