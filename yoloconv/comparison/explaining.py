"""Repeat the model with the usual mistakes, and find the fewest that give what a program printed.

The search has two steps. First, the program's objects must be among the model's boxes before suppression. Then a
threshold and a suppression must keep just those.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from yoloconv.comparison import mistakes
from yoloconv.comparison.mistakes import Mistake, Way
from yoloconv.comparison.program import Photo, Program, Seen, Simulator, printed_by
from yoloconv.contract.boxes import Candidates
from yoloconv.contract.matching import Found, Tolerance, match
from yoloconv.contract.tensors import Array
from yoloconv.detection.pipeline import Pipeline
from yoloconv.errors import recording_warnings
from yoloconv.progress import Progress, shown

_MOST_OF_A_STAGE = 2  # mistakes, besides OpenCV's resize
_MOST_UNEXPLAINED = 0.1  # of the program's objects, in the first step
_MOST_LEFT = 0.02  # of the objects, as differences after the second
_OBJECTS_TRIED = 40  # of a picture, in the first step
_MOST_CANDIDATES = 1000  # for a suppression
_FEWEST_FOR_A_PART = 10  # objects

Made = tuple[tuple[Mistake, Way], ...]


class Explanation(NamedTuple):
    made: Made
    is_whole: bool  # or else the program's boxes are explained, but not which of them it keeps

    @property
    def causes(self) -> tuple[str, ...]:
        return tuple(mistake.cause.format(**way) for mistake, way in self.made)


def explain(
    pipeline: Pipeline, photos: Sequence[Photo], lowest_score: float, tolerance: Tolerance, progress: Progress | None
) -> Explanation | None:
    with np.errstate(all="ignore"), recording_warnings(silently=True):
        return _Search(Simulator(pipeline, 2 * len(photos)), photos, lowest_score, tolerance).best(progress)


def _combinations(rows: Sequence[Mistake], most: int) -> Iterator[Made]:
    """The fewest first. Two that change the same step exclude each other."""
    for count in range(most + 1):
        for chosen in combinations(rows, count):
            for ways in product(*(row.ways for row in chosen)):
                steps = [step for way in ways for step in way]
                if len(steps) == len(set(steps)):
                    yield tuple(zip(chosen, ways, strict=True))


def _with(program: Program, made: Made) -> Program:
    return replace(program, **{step: value for _, way in made for step, value in way.items()})


class _Search:
    def __init__(
        self, simulator: Simulator, photos: Sequence[Photo], lowest_score: float, tolerance: Tolerance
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
        self._seen: list[Seen] = []

    def best(self, progress: Progress | None) -> Explanation | None:
        rows = [row for row in mistakes.BEFORE_THE_MODEL if row.only_for in (None, self._right.mode)]
        befores = [
            made
            for made in _combinations(rows, _MOST_OF_A_STAGE + 1)
            if len(made) <= _MOST_OF_A_STAGE or made[0][0] is rows[0]
        ]
        found: list[tuple[float, Explanation]] = []
        for before in shown(befores, len(befores), progress, "looking for the cause", "try"):
            if any(each.is_whole and not left and len(each.made) <= len(before) for left, each in found):
                break
            self._seen = []
            found += self._explanations(before)
        if not found:
            return None
        _, best = min(found, key=lambda pair: (not pair[1].is_whole, pair[0], len(pair[1].made)))
        if best.is_whole and not best.made and self._right.mode == "letterbox":
            return Explanation(((mistakes.HALF_A_PIXEL, {}),), True)
        return best if best.made else None

    def _explanations(self, before: Made) -> Iterator[tuple[float, Explanation]]:
        """Each with how much it leaves unexplained."""
        for unexplained, program, after in self._with_its_boxes(_with(self._right, before)):
            most = int(_MOST_LEFT * self._objects)
            best = None
            for choosing in self._choosing:
                left = self._differences(_with(program, choosing), most)
                if left <= most:
                    best = left, Explanation((*before, *after, *choosing), True)
                    most = left - 1
                if most < 0:
                    break
            if best:
                yield best
                if most < 0:
                    return
            elif self._objects >= _FEWEST_FOR_A_PART:
                yield unexplained, Explanation((*before, *after), False)

    def _with_its_boxes(self, fed: Program) -> list[tuple[int, Program, Made]]:
        """The first step, for a program that feeds the model in this way. Only the fewest mistakes that do are kept."""
        alive = [
            (0, _with(replace(fed, **harmless), after), after)
            for after in self._after
            for harmless in ({}, *(mistakes.HALF_A_PIXEL.ways if fed.mode == "letterbox" else ()))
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
                key = program.scores, program.placed
                if key not in near:
                    near[key] = self._of_like_score(program, seen, printed, floor)
                candidates, owners = near[key]
                missing += self._missing(printed, printed_by(program, seen, candidates), owners)
                if missing <= _MOST_UNEXPLAINED * self._tried:
                    counted.append((missing, program, after))
            alive = counted
        least = min(((missing, len(after)) for missing, _, after in alive), default=None)
        return [each for each in alive if (each[0], len(each[2])) == least]

    def _of_like_score(self, program: Program, seen: Seen, printed: Found, floor: float) -> tuple[Candidates, Array]:
        """The model's boxes that may be each printed object, with the number of that object."""
        found = self._simulator.candidates(program, seen, min(floor, self._right.thresholds.lowest))
        found = found.take(found.scores > floor)
        is_like = np.abs(printed.scores[:, None] - found.scores) <= self._tolerance.score
        owners, numbers = np.nonzero(is_like & (np.abs(printed.class_ids[:, None] - found.class_ids) <= 1))
        return found.take(numbers), owners

    def _missing(self, printed: Found, candidates: Found, owners: Array) -> int:
        is_near = (np.abs(candidates.boxes_xyxy - printed.boxes_xyxy[owners]) <= self._tolerance.pixels).all(axis=1)
        return len(printed.scores) - len(set(owners[is_near & (candidates.class_ids == printed.class_ids[owners])]))

    def _differences(self, program: Program, most: int) -> int:
        """The second step. It stops counting above `most`."""
        count = 0
        for number, photo in enumerate(self._photos):
            seen = self._see(program, number)
            found = self._simulator.candidates(program, seen, program.thresholds.lowest)
            if len(found.scores) > max(_MOST_CANDIDATES, 50 * len(photo.printed.scores)):
                return most + 1
            made = printed_by(program, seen, self._simulator.kept(program, seen, found))
            count += match(made, photo.printed.clipped(seen.size_wh), self._tolerance, program.thresholds).differences
            if count > most:
                break
        return count

    def _see(self, program: Program, number: int) -> Seen:
        while len(self._seen) <= number:
            self._seen.append(self._simulator.see(program, self._photos[len(self._seen)]))
        return self._seen[number]
