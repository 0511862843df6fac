"""The steps from an image to its objects."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, assert_never

import numpy as np

from yoloconv.boxes.detections import Detections
from yoloconv.boxes.geometry import Candidates
from yoloconv.boxes.nms import suppress
from yoloconv.choices import THRESHOLD
from yoloconv.contract.decoding import score_rows
from yoloconv.contract.description import Description
from yoloconv.contract.predictions import ClassScores, Objects, Prediction, Rows
from yoloconv.detection import tiles
from yoloconv.detection.settings import Settings
from yoloconv.errors import FaultWarning, NanWarning, YoloconvWarning, warn
from yoloconv.images.image_files import with_channels
from yoloconv.images.resize import Placement, fit, place
from yoloconv.models.model import Model
from yoloconv.tensors import Array

_MOST_OBJECTS = 1000
_SHRINK_TO_MENTION = 4
_ORDINARY_SIDE = 1024  # a small model is meant for images of this size, however much it shrinks them


@dataclass(frozen=True)
class Pipeline:
    """Resizes, runs, scores and suppresses. Any number of threads may call it at once."""

    model: Model
    settings: Settings
    max_pixels: int  # a larger image is refused, and so tried again by a resumed run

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

    def shrink_notice(self, image_wh: tuple[int, int]) -> str | None:
        """For an image that is so large that its small objects vanish."""
        factor = tiles.shrink(image_wh, self.model.size_wh)
        is_large = factor >= _SHRINK_TO_MENTION and max(image_wh) > _ORDINARY_SIDE
        if not is_large or self.settings.tiles or self.description.is_classifier:
            return None
        return "images of {}x{} are shrunk {:.1f} times to fit the {}x{} of {}.".format(
            *image_wh, factor, *self.model.size_wh, self.model.label
        )

    def _find(self, images: Sequence[Array]) -> Iterator[Candidates]:
        if images:
            inputs, placements = zip(*map(self.prepare, images), strict=True)
            yield from map(self._objects, self.run(inputs), placements)

    def _objects(self, prediction: Prediction, placement: Placement) -> Candidates:
        found = self.candidates(prediction, placement)
        if self.model.spec.adapter and (absurdity := self._absurdity(prediction, found)):
            warn(
                f"{self.model.label}: {absurdity}, so it is probably fed or read wrongly.",
                "Give --weights or --input-range, or verify the model.",
                YoloconvWarning if self.model.spec.is_confirmed else FaultWarning,
            )
        is_open = isinstance(prediction, Rows) or (
            isinstance(prediction, Objects) and (self.settings.agnostic or not prediction.is_suppressed)
        )
        return self.suppress(found) if is_open else found

    def _absurdity(self, prediction: Prediction, found: Candidates) -> str:
        if (found.boxes_cxcywh[:, 2:] < 0).any(axis=1).sum() > 0.1 * len(found.scores):
            return "gives boxes that are inside out"
        is_whole = self.model.spec.adapter and self.model.spec.adapter.table.is_whole
        most = len(prediction.values) / 2 if is_whole and isinstance(prediction, Rows) else _MOST_OBJECTS
        sure = found.boxes_cxcywh[found.scores > THRESHOLD]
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
                self._objects(prediction, placement)
                for prediction in model.read_above(inputs, self.settings.thresholds.lowest)
            ]
        whole, cut = tiles.gather(windows, [*found, in_whole], image_wh)
        whole = tiles.averaged(self.suppress(whole), whole)
        joined = self.suppress(tiles.absorb(whole, cut, self.settings.agnostic))
        return joined.take(joined.scores > self.settings.thresholds.of(joined.class_ids))

    def prepare(self, image: Array) -> tuple[Array, Placement]:
        description = self.description
        own = self.model.description
        if own.input_type == "encoded" and own.resize == description.resize:
            # The model fits the image itself, and gives its suppressed boxes as fractions of it.
            return image, place(image, own.input_shape, "stretch" if own.suppression else own.resize)
        return fit(image, description.input_shape, description.resize)

    def run(self, inputs: Sequence[Array]) -> Iterator[Prediction]:
        return self.model.read_above(inputs, self.settings.thresholds.lowest)

    def candidates(self, prediction: Prediction, placement: Placement) -> Candidates:
        """What scores high enough, with boxes in fractions of the image."""
        match prediction:
            case Rows():
                if np.isnan(prediction.values[:, 4]).any():
                    warn(
                        f"{self.model.label} gives NaN for some boxes, which are left out.",
                        "Verify the model.",
                        NanWarning,
                    )
                found = score_rows(prediction.final, self.settings.thresholds.lowest, self.description.heads)
            case Objects():
                found = prediction.found.take(prediction.found.scores > self.settings.thresholds.lowest)
                built_in = self.model.description.suppression
                if built_in and len(found.scores) >= built_in.max_detections:
                    warn(
                        f"{self.model.label} gives at most {built_in.max_detections} objects, and an image reached "
                        "that limit, so it may have more.",
                        "Convert it again with a larger --max-detections.",
                    )
            case ClassScores():
                ranked = np.argsort(-prediction.values, kind="stable")
                best = ranked[self._chosen(ranked)][: self.settings.top]
                return Candidates(np.tile([0.5, 0.5, 1, 1], (len(best), 1)), prediction.values[best], best)
            case _:
                assert_never(prediction)
        if self.settings.class_thresholds:
            found = found.take(found.scores > self.settings.thresholds.of(found.class_ids))
        return found._replace(boxes_cxcywh=placement.to_fractions(found.boxes_cxcywh)).take(
            self._chosen(found.class_ids)
        )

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
