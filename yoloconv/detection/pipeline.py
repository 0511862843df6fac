"""The steps from a picture to its objects."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, assert_never

import numpy as np

from yoloconv.choices import THRESHOLD
from yoloconv.contract.boxes import Candidates
from yoloconv.contract.description import Description
from yoloconv.contract.detections import Detections
from yoloconv.contract.readings import ClassScores, Objects, Reading, Rows
from yoloconv.contract.scoring import score_rows, suppress
from yoloconv.contract.tensors import Array
from yoloconv.detection import tiles
from yoloconv.detection.settings import Settings
from yoloconv.errors import warn
from yoloconv.models.model import Model
from yoloconv.pictures.fitting import Placement, fit, place
from yoloconv.pictures.reading import with_channels

_MOST_OBJECTS = 1000
_SHRINK_TO_MENTION = 4
_ORDINARY_SIDE = 1024  # a small model is meant for pictures of this size, however much it shrinks them


@dataclass(frozen=True)
class Pipeline:
    """Any number of threads may call it at once."""

    model: Model
    settings: Settings
    max_pixels: int  # a larger picture is refused, and so tried again by a resumed run

    @cached_property
    def description(self) -> Description:
        """The model's own, with the user's overrides."""
        settings = self.settings
        return replace(
            self.model.spec.description, names=settings.names, resize=settings.resize, nms_kind=settings.nms_kind
        )

    def detect(self, images: Sequence[Array]) -> list[Detections]:
        """Run the images as one batch, where the model's batch size is free."""
        results = []
        for image, found in zip(images, self._find(images), strict=True):
            size_wh = image.shape[1], image.shape[0]
            found = self._with_tiles(image, found, self.settings.tiles) if self.settings.tiles else found
            results.append(Detections(*found, size_wh, self.description.names))
        return results

    @property
    def nan_notice(self) -> str:
        return f"Verify the model. {self.model.label}: gives NaN for some boxes, which are left out."

    def shrink_notice(self, image_wh: tuple[int, int]) -> str | None:
        """For a picture that is so large that its small objects vanish."""
        factor = tiles.shrink(image_wh, self.model.size_wh)
        is_large = factor >= _SHRINK_TO_MENTION and max(image_wh) > _ORDINARY_SIDE
        if not is_large or self.settings.tiles or self.description.is_classifier:
            return None
        return (
            "Add --tile to find small objects: images of {}x{} are shrunk {:.1f} times to fit the {}x{} of {}."
        ).format(*image_wh, factor, *self.model.size_wh, self.model.label)

    def _find(self, images: Sequence[Array]) -> Iterator[Candidates]:
        if images:
            inputs, placements = zip(*map(self.prepare, images), strict=True)
            yield from map(self._objects, self.run(inputs), placements)

    def _objects(self, reading: Reading, placement: Placement) -> Candidates:
        found = self.candidates(reading, placement)
        if self.model.spec.fit and (absurdity := self._absurdity(reading, found)):
            warn(
                f"Give --weights, or verify the model. {self.model.label}: {absurdity}, so it is probably fed or "
                "read wrongly."
            )
        is_open = isinstance(reading, Rows) or (
            isinstance(reading, Objects) and (self.settings.agnostic or not reading.is_suppressed)
        )
        return self.suppress(found) if is_open else found

    def _absurdity(self, reading: Reading, found: Candidates) -> str:
        if (found.boxes[:, 2:] < 0).any(axis=1).sum() > 0.1 * len(found.scores):
            return "gives boxes that are inside out"
        is_whole = self.model.spec.fit and self.model.spec.fit.table.is_whole
        most = len(reading.values) / 2 if is_whole and isinstance(reading, Rows) else _MOST_OBJECTS
        sure = found.boxes[found.scores > THRESHOLD]
        return (
            f"most of its boxes score above {THRESHOLD}"
            if len(sure) > most and len(np.unique(sure, axis=0)) > most
            else ""
        )

    def _with_tiles(self, image: Array, in_whole: Candidates, tiling: tiles.Tiling) -> Candidates:
        model = self.model.larger or self.model
        image_wh = (image.shape[1], image.shape[0])
        windows = tiles.plan(image_wh, tiling, model.size_wh, self.model.size_wh)
        if len(windows) == 1:
            return in_whole
        image = with_channels(image, model.description.channels)
        step = model.fixed_batch or 1
        found = list[Candidates]()
        placement = Placement((0, 0), model.size_wh)
        for start in range(0, len(windows) - 1, step):
            inputs = [window.pixels(image, model.size_wh) for window in windows[:-1][start : start + step]]
            found += [
                self._objects(reading, placement)
                for reading in model.read_above(inputs, self.settings.thresholds.lowest)
            ]
        whole, cut = tiles.gather(windows, [*found, in_whole], image_wh)
        whole = tiles.averaged(self.suppress(whole), whole)
        joined = self.suppress(tiles.absorb(whole, cut, self.settings.agnostic))
        return joined.take(joined.scores > self.settings.thresholds.of(joined.class_ids))

    def prepare(self, image: Array) -> tuple[Array, Placement]:
        description = self.description
        own = self.model.description
        if own.input_type == "encoded" and own.resize == description.resize:
            # The model fits the picture itself, and gives its suppressed boxes as fractions of it.
            return image, place(image, own.input_shape, "stretch" if own.suppression else own.resize)
        return fit(image, description.input_shape, description.resize)

    def run(self, inputs: Sequence[Array]) -> Iterator[Reading]:
        return self.model.read_above(inputs, self.settings.thresholds.lowest)

    def candidates(self, reading: Reading, placement: Placement) -> Candidates:
        """What scores high enough, with boxes in fractions of the image."""
        match reading:
            case Rows():
                if np.isnan(reading.values[:, 4]).any():
                    warn(self.nan_notice)
                found = score_rows(reading.final, self.settings.thresholds.lowest, self.description)
            case Objects():
                found = reading.found.take(reading.found.scores > self.settings.thresholds.lowest)
                built_in = self.model.description.suppression
                if built_in and len(found.scores) >= built_in.max_detections:
                    warn(
                        f"Convert it again with a larger --max-detections. {self.model.label}: gives at most "
                        f"{built_in.max_detections} objects, and an image reached "
                        "that limit, so it may have more."
                    )
            case ClassScores():
                ranked = np.argsort(-reading.values, kind="stable")
                best = ranked[self._chosen(ranked)][: self.settings.top]
                return Candidates(np.tile([0.5, 0.5, 1, 1], (len(best), 1)), reading.values[best], best)
            case _:
                assert_never(reading)
        if self.settings.class_thresholds:
            found = found.take(found.scores > self.settings.thresholds.of(found.class_ids))
        return found._replace(boxes=placement.to_fractions(found.boxes)).take(self._chosen(found.class_ids))

    def _chosen(self, class_ids: Array) -> Array | slice:
        return slice(None) if self.settings.classes is None else np.isin(class_ids, self.settings.classes)

    def suppress(self, found: Candidates) -> Candidates:
        settings = self.settings
        return suppress(found, settings.iou_threshold, settings.nms_kind, settings.beta_nms, settings.agnostic)

    def resume_key(self) -> dict[str, Any]:
        """What two runs must share for one to continue the other."""
        return self.model.spec.identity() | asdict(self.settings)

    def ready(self, workers: int, batch: int | None) -> int:
        """Get ready for that many concurrent calls, and return how many images each should carry."""
        self.model.prepare(workers)
        return self.model.fixed_batch or batch or 1
