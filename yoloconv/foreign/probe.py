"""Find how to feed and read another tool's file, from what it gives on a few images."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np

from yoloconv.boxes.geometry import Candidates, corners
from yoloconv.engines.runner import Runner
from yoloconv.errors import ModelError
from yoloconv.foreign.adapter import Adapter, best_of, run_one
from yoloconv.foreign.adapter_search import possible_adapters
from yoloconv.foreign.conventions import Convention
from yoloconv.foreign.input_range import Finder, best_boxes
from yoloconv.foreign.output_tables import ModelHints
from yoloconv.foreign.trials import Outputs, output_names, unreadable
from yoloconv.tensors import Array

_FEW_IMAGES = 2
_MOST_IMAGES = 20
_REMEMBERED = 32  # runs


class Probe:
    """Runs the file with one input convention, and keeps the outputs so that many adapters can be tried on them."""

    def __init__(self, runner: Runner, convention: Convention, hints: ModelHints) -> None:
        self._runner = runner
        self._convention = convention
        self._hints = hints
        self._runs: dict[bytes, Outputs] = {}

    def outputs(self, image: Array) -> Outputs:
        key = hashlib.sha256(image.tobytes()).digest()
        if key not in self._runs:
            if len(self._runs) == _REMEMBERED:
                self._runs.popitem()
            self._runs[key] = run_one(self._runner, self._convention, image, output_names(self._runner))
        return self._runs[key]

    def find(self, adapter: Adapter, image: Array) -> Candidates:
        with np.errstate(all="ignore"):
            return best_of(adapter.read(self.outputs(image)))

    def best_adapter(self, inputs: Iterator[Array], is_stated: Callable[[Adapter], bool]) -> Adapter:
        """The one adapter that the outputs allow. `is_stated` marks those that the names of the nodes promise."""
        images = list(islice(inputs, _FEW_IMAGES))
        adapters = possible_adapters(list(map(self.outputs, images)), self._hints, self._convention, whole=True)
        if not adapters:  # only the objects come out, so there have to be some
            images += islice(inputs, _MOST_IMAGES - _FEW_IMAGES)
            adapters = possible_adapters(list(map(self.outputs, images)), self._hints, self._convention, whole=False)
        if not adapters:
            raise ModelError(
                f"{unreadable(self.outputs(images[0]), self._hints)} If it gives only the objects that it finds, it "
                "found none in the images that were tried.",
                "Check --cfg, --names and --size.",
            )
        stated = list(filter(is_stated, adapters))
        adapters = self._distinct(stated or adapters, images)
        if len(adapters) == 1 and (stated or adapters[0].table.heads):
            return adapters[0]
        with np.errstate(all="ignore"):
            counts = [followers(partial(self.find, adapter), images, self._cell(adapter)) for adapter in adapters]
        adapters = [adapter for adapter, count in zip(adapters, counts, strict=True) if 2 * count >= max(counts)]
        if len(adapters) == 1 and max(counts):
            return adapters[0]
        predictions = "\n".join(f"  {adapter.meaning}" for adapter in adapters[:6])
        raise ModelError(
            f"its values do not tell how to read it. They fit:\n{predictions}",
            "Give --names or --cfg, which tell the number of classes, or --weights, which settle it.",
        )

    def _distinct(self, adapters: Sequence[Adapter], images: Sequence[Array]) -> list[Adapter]:
        """Of adapters that give the same boxes, only the first is kept."""
        kept: list[tuple[Adapter, Array]] = []
        for adapter in adapters:
            own = np.sort(
                np.vstack([np.column_stack(best_boxes(self.find(adapter, image))) for image in images]), axis=0
            )
            if not any(own.shape == x.shape and np.allclose(own, x, 1e-3, 1e-3, equal_nan=True) for _, x in kept):
                kept.append((adapter, own))
        return [adapter for adapter, _ in kept]

    def _cell(self, adapter: Adapter) -> int:
        """A whole cell of every head, in pixels, so that the network sees the same again."""
        width = self._hints.input_shape.width
        if heads := self._hints.heads or adapter.table.heads:
            return max(width // head.grid_hw[1] for head in heads)
        return 32 if width > 64 else 8


def followers(find: Finder, images: Sequence[Array], pixels: int) -> int:
    """How many boxes move right by whole cells, as the image does. Misread ones move down, grow or stay."""
    count = 0
    for image in sorted(images, key=lambda image: -np.nan_to_num(find(image).scores).max(initial=0))[:4]:
        after = find(np.roll(image, pixels, axis=1))
        for box, score, class_id in zip(*best_boxes(find(image)), strict=True):
            errors = np.abs(after.boxes_xyxy - corners(box) - np.array([pixels, 0, pixels, 0])).max(axis=1)
            is_alike = (after.class_ids == class_id) & (np.abs(after.scores - score) < 0.2 * score)
            count += (is_alike & (errors < 0.15 * pixels)).any()
    return count
