"""Find how to feed and read another tool's file, from what it gives on a few pictures."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np

from yoloconv.contract.boxes import Candidates
from yoloconv.contract.tensors import Array
from yoloconv.engines.runner import Runner
from yoloconv.errors import ModelError, YoloconvError
from yoloconv.foreign.adapter import Fit, best_of, run_one
from yoloconv.foreign.conventions import Convention
from yoloconv.foreign.narrowing import possible_fits
from yoloconv.foreign.tables import ModelHints
from yoloconv.foreign.trials import Outputs, output_names, unreadable
from yoloconv.formats.file import ModelFile
from yoloconv.formats.flow import Affine, Kernel
from yoloconv.importing.matching import steps_of
from yoloconv.measuring.moving import best_boxes, followers

_FEW_PICTURES = 2
_MOST_PICTURES = 20
_REMEMBERED = 32  # runs


class Probe:
    """The file, fed in one way. Many readings are tried on the same runs."""

    def __init__(self, runner: Runner, way: Convention, hints: ModelHints) -> None:
        self._runner = runner
        self._way = way
        self._hints = hints
        self._runs: dict[bytes, Outputs] = {}

    def outputs(self, image: Array) -> Outputs:
        key = hashlib.sha256(image.tobytes()).digest()
        if key not in self._runs:
            if len(self._runs) == _REMEMBERED:
                self._runs.popitem()
            self._runs[key] = run_one(self._runner, self._way, image, output_names(self._runner))
        return self._runs[key]

    def find(self, fit: Fit, image: Array) -> Candidates:
        with np.errstate(all="ignore"):
            return best_of(fit.read(self.outputs(image)))

    def reading(self, pictures: Iterator[Array], is_stated: Callable[[Fit], bool]) -> Fit:
        """`is_stated` marks the readings that the names of the file's nodes promise."""
        images = list(islice(pictures, _FEW_PICTURES))
        fits = possible_fits(list(map(self.outputs, images)), self._hints, self._way, whole=True)
        if not fits:  # only the objects come out, so there have to be some
            images += islice(pictures, _MOST_PICTURES - _FEW_PICTURES)
            fits = possible_fits(list(map(self.outputs, images)), self._hints, self._way, whole=False)
        if not fits:
            raise ModelError(
                f"{unreadable(self.outputs(images[0]), self._hints)} If it gives only the objects that it finds, it "
                "found none in the images that were tried. Check --cfg, --names and --size."
            )
        stated = list(filter(is_stated, fits))
        fits = self._distinct(stated or fits, images)
        if len(fits) == 1 and (stated or fits[0].table.heads):
            return fits[0]
        with np.errstate(all="ignore"):
            counts = [followers(partial(self.find, fit), images, self._cell(fit)) for fit in fits]
        fits = [fit for fit, count in zip(fits, counts, strict=True) if 2 * count >= max(counts)]
        if len(fits) == 1 and max(counts):
            return fits[0]
        readings = "\n".join(f"  {fit.meaning}" for fit in fits[:6])
        raise ModelError(
            f"its values do not tell how to read it. They fit:\n{readings}\n"
            "Give --names or --cfg, which tell the number of classes, or --weights, which settle it."
        )

    def _distinct(self, fits: Sequence[Fit], images: Sequence[Array]) -> list[Fit]:
        """The first of those that give the same boxes."""
        kept: list[tuple[Fit, Array]] = []
        for fit in fits:
            own = np.sort(np.vstack([np.column_stack(best_boxes(self.find(fit, image))) for image in images]), axis=0)
            if not any(own.shape == x.shape and np.allclose(own, x, 1e-3, 1e-3, equal_nan=True) for _, x in kept):
                kept.append((fit, own))
        return [fit for fit, _ in kept]

    def _cell(self, fit: Fit) -> int:
        """A whole cell of every head, in pixels, so that the network sees the same again."""
        width = self._hints.input_shape.width
        if heads := self._hints.heads or fit.table.heads:
            return max(width // head.grid_hw[1] for head in heads)
        return 32 if width > 64 else 8


def divides_by_255(file: ModelFile) -> bool:
    """Whether ops before its first convolution scale the pixels down, by 255 or by that times a deviation."""
    try:
        steps = steps_of(file, file.label)
    except YoloconvError:
        return False
    makers = {name: step for step in steps for name in step.outputs}
    step = next((step for step in steps if isinstance(step.effect, Kernel)), None)
    scale = 1.0
    for _ in steps:  # upstream, and no further in a graph with a circle
        if step is None:
            break
        if isinstance(step.effect, Kernel):
            scale = 1.0
        elif isinstance(step.effect, Affine):
            scale *= float(np.mean(step.effect.scale))
        step = makers.get(step.inputs[0]) if step.inputs else None
    return 1 / 300 < scale < 1 / 50
