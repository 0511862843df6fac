"""Without the weights, find what another tool's outputs mean from their values on a few pictures."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import islice, tee

import numpy as np

from yoloconv.contract.boxes import Candidates, corners
from yoloconv.contract.tensors import Array
from yoloconv.darknet.layers import Decoding
from yoloconv.engines.runner import Runner
from yoloconv.errors import ModelError
from yoloconv.foreign.adapter import Fit, best_of, run_one
from yoloconv.foreign.conventions import Convention
from yoloconv.foreign.endings import ENDINGS
from yoloconv.foreign.tables import ModelHints
from yoloconv.foreign.trials import Outputs, output_names, unreadable, weigh

_FEW_PICTURES = 2
_MOST_PICTURES = 20
_FOLLOWED = 20  # boxes of each picture


class Guess:
    """Under one convention for the pixels. `is_expected` marks the readings that the file's names speak for."""

    def __init__(
        self,
        runner: Runner,
        hints: ModelHints,
        way: Convention,
        pictures: Iterator[Array],
        is_expected: Callable[[Fit], bool],
    ) -> None:
        self._hints = hints
        self._way = way
        self._run = partial(run_one, runner, way, names=output_names(runner))
        self._pictures = list(islice(pictures, _FEW_PICTURES))
        self._samples = list(map(self._run, self._pictures))
        self.fits = self._strongest(self._suggested(whole=True))
        if not self.fits:  # only the objects come out, so there have to be some
            self._pictures += islice(pictures, _MOST_PICTURES - _FEW_PICTURES)
            self._samples += map(self._run, self._pictures[len(self._samples) :])
            self.fits = self._strongest(self._suggested(whole=False))
        expected = list(filter(is_expected, self.fits))
        self.fits = expected or self.fits
        self._is_vouched_for = bool(expected)

    @property
    def is_wild(self) -> bool:
        """A model that takes 0 to 1 and is given 0 to 255 gives sizes and scores of all or nothing."""
        boxes, scores, _ = map(np.concatenate, zip(*self._found(self.fits[0]), strict=True))
        sane = ((boxes[:, 2:] > 1e-2) & (boxes[:, 2:] < 1e3 * max(self._hints.input_shape))).all(axis=1)
        return bool((sane & (scores > 1e-20) & (scores < 1)).mean() < 0.8)

    @property
    def liveliness(self) -> float:
        """A model that takes 0 to 255 and is given 0 to 1 sees every picture as black."""
        fit = self.fits[0]
        found = [own if fit.table.is_whole else own.take(np.argsort(-own.scores)[:1]) for own in self._found(fit)]
        with np.errstate(all="ignore"):
            sizes = np.stack([np.log(own.boxes[:, 2:]) for own in found if len(own.scores)])
            return float(np.median(np.nan_to_num(sizes.std(axis=0))))

    def decide(self) -> Fit:
        if not self.fits:
            lacking = " If it gives only the objects that it finds, it found none in the pictures that were tried."
            raise ModelError(f"{unreadable(self._samples[0], self._hints)}{lacking} Check --cfg, --names and --size.")
        distinct: list[Fit] = []
        for fit in self.fits:
            if not any(self._agree(fit, other) for other in distinct):
                distinct.append(fit)
        if len(distinct) == 1 and (distinct[0].table.heads or self._is_vouched_for):
            return distinct[0]
        moved = cache(lambda number: self._run(np.roll(self._pictures[number], self._shift, axis=1)))
        votes = [self._following(fit, moved) for fit in distinct]
        left = [fit for fit, count in zip(distinct, votes, strict=True) if 2 * count >= max(votes)]
        if len(left) == 1 and max(votes):
            return left[0]
        readings = "\n".join(f"  {fit.meaning}" for fit in left[:6])
        raise ModelError(
            f"its values do not tell how to read it. They fit:\n{readings}\n"
            "Give --names or --cfg, which tell the number of classes, or --weights, which settle it."
        )

    def _suggested(self, whole: bool) -> list[Fit]:
        fits = []
        for table, evidence in weigh(self._samples, self._hints, whole):
            for ending in (ending for ending in ENDINGS if evidence.allows(ending) and evidence.suggests(ending)):
                heads = tuple(self._with_some_anchors(head, ending.size == "squashed") for head in table.heads)
                width = sum(port.width for port in table.blocks[0])
                classes = self._hints.classes or (width - 4 if table.selection else ending.classes(width))
                fits.append(Fit(self._way, replace(table, heads=heads), ending, self._hints.input_shape, classes))
        return fits

    def _with_some_anchors(self, head: Decoding, new_coords: bool) -> Decoding:
        """Until the reading is known. Any will do for telling readings apart."""
        if self._hints.heads:
            return head
        head = replace(head, anchors_wh=((16.0, 16.0),) * head.boxes_per_cell)
        return replace(head, new_coords=True, scale_x_y=2.0) if new_coords else head

    def _strongest(self, fits: list[Fit]) -> list[Fit]:
        """Some evidence outweighs other: the end of the graph its middle, and more boxes in their cells fewer."""
        tests: tuple[Callable[[Fit], int], ...] = (
            lambda fit: fit.table.is_suppressed,
            lambda fit: bool(fit.ending and not fit.ending.needs_anchors),
            lambda fit: bool(fit.ending and fit.ending.centre == "decoded"),
            lambda fit: len(fit.table.names),
            lambda fit: (
                not self._hints.anchors or sum(h.boxes_per_cell for h in fit.table.heads) == self._hints.anchors
            ),
            lambda fit: fit.table.heads[0].boxes_per_cell == 3 if fit.table.heads else 0,
        )
        for test in tests:
            best = max(map(test, fits), default=0)
            fits = [fit for fit in fits if test(fit) == best]
        return fits

    def _found(self, fit: Fit) -> list[Candidates]:
        with np.errstate(all="ignore"):
            return [best_of(fit.read(arrays)) for arrays in self._samples]

    def _agree(self, one: Fit, other: Fit) -> bool:
        def tables(fit: Fit) -> Array:
            found = (own.take(np.argsort(-own.scores, kind="stable")[:_FOLLOWED]) for own in self._found(fit))
            return np.sort(np.vstack([np.column_stack(own) for own in found]), axis=0)

        first = tables(one)
        second = tables(other)
        return first.shape == second.shape and np.allclose(first, second, 1e-3, 1e-3, equal_nan=True)

    @property
    def _shift(self) -> int:
        """A whole cell of every head, so that the network sees the same again."""
        width = self._hints.input_shape.width
        heads = self._hints.heads or self.fits[0].table.heads
        if heads:
            return max(width // head.grid_hw[1] for head in heads)
        return 32 if width > 64 else 8

    def _following(self, fit: Fit, moved: Callable[[int], Outputs]) -> int:
        """How many boxes move to the right with the picture. Under a wrong reading they move down, grow or stay."""
        count = 0
        found = self._found(fit)
        for number in sorted(range(len(found)), key=lambda n: -np.nan_to_num(found[n].scores).max(initial=0))[:4]:
            with np.errstate(all="ignore"):
                after = best_of(fit.read(moved(number)))
                for box, score, class_id in zip(
                    *found[number].take(np.argsort(-found[number].scores)[:_FOLLOWED]), strict=True
                ):
                    errors = np.abs(corners(after.boxes) - corners(box) - np.array([self._shift, 0] * 2)).max(axis=1)
                    count += (
                        (errors < 0.15 * self._shift)
                        & (after.class_ids == class_id)
                        & (np.abs(after.scores - score) < 0.2 * score)
                    ).any()
        return count


def guess(
    runner: Runner,
    hints: ModelHints,
    ways: Sequence[Convention],
    pictures: Iterator[Array],
    is_expected: Callable[[Fit], bool],
) -> Fit:
    """The first of `ways` is taken, unless the model plainly wants 0 to 255."""
    first, second = tee(pictures)
    usual = Guess(runner, hints, ways[0], first, is_expected)
    whole_bytes = replace(ways[0], black_white=(0, 255))
    if whole_bytes in ways[1:]:
        other = Guess(runner, hints, whole_bytes, second, is_expected)
        if other.fits and not other.is_wild and (not usual.fits or usual.liveliness < 0.25 * other.liveliness):
            return other.decide()
    return usual.decide()
