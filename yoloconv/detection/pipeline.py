"""The steps from a picture to its objects."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, assert_never

import numpy as np

from yoloconv.choices import EngineName
from yoloconv.contract.boxes import Candidates
from yoloconv.contract.description import Description
from yoloconv.contract.readings import ClassScores, Objects, Reading, Rows
from yoloconv.contract.tensors import Array
from yoloconv.detection import tiles
from yoloconv.detection.detections import Detections
from yoloconv.detection.foreign.adapter import Adapter, Fit
from yoloconv.detection.images import with_channels
from yoloconv.detection.model import Model
from yoloconv.detection.resize import Placement, fit, place
from yoloconv.detection.settings import Settings
from yoloconv.detection.suppression import score_rows, suppress
from yoloconv.engines.runner import EngineOptions, usable_cores
from yoloconv.engines.table import open_runner
from yoloconv.errors import warn
from yoloconv.formats.file import ModelFile

_SHRINK_TO_MENTION = 4
_ORDINARY_SIDE = 1024  # a small model is meant for pictures of this size, however much it shrinks them


@dataclass(frozen=True)
class Pipeline:
    """Any number of threads may call it at once. A pickle holds the model's bytes, so it works on any machine."""

    model: Model
    settings: Settings
    model_bytes: int
    threads: int | None = None  # as the user asked; None is the cores of whichever machine runs it
    tile_model: Model | None = None  # the same network at a larger size
    engine: EngineName | None = None  # None is the usual one for the file

    def __reduce__(self) -> tuple[Any, ...]:
        return Packed.open, (self.packed(),)

    def packed(self) -> "Packed":
        file, runner, large = self.model.file.in_memory(), self.model.runner, self.tile_model
        fit = runner.fit if isinstance(runner, Adapter) else None
        for_tiles = (None if large.runner is runner else large.file, large.description) if large else None
        own = self.model.description, self.model.roles
        return Packed(file, *own, self.settings, self.model_bytes, self.threads, self.engine, fit, for_tiles)

    def detect(self, images: Sequence[Array]) -> list[Detections]:
        """Run the images as one batch, where the model's batch size is free."""
        results = []
        for image, found in zip(images, self._find(images), strict=True):
            size_wh = image.shape[1], image.shape[0]
            found = self._with_tiles(image, found, self.settings.tiling) if self.settings.tiling else found
            results.append(Detections(*found, size_wh, self.settings.description.names))
        return results

    def shrink_notice(self, image_wh: tuple[int, int]) -> str | None:
        """For a picture that is so large that its small objects vanish."""
        factor = tiles.shrink(image_wh, self.model.size_wh)
        is_large = factor >= _SHRINK_TO_MENTION and max(image_wh) > _ORDINARY_SIDE
        if not is_large or self.settings.tiling or self.settings.description.is_classifier:
            return None
        return (
            "pictures of {}x{} are shrunk {:.1f} times to fit the model's {}x{}, so small objects will be missed. "
            "To find them, add --tile."
        ).format(*image_wh, factor, *self.model.size_wh)

    def _find(self, images: Sequence[Array]) -> Iterator[Candidates]:
        if images:
            inputs, placements = zip(*map(self.prepare, images), strict=True)
            yield from map(self._objects, self.run(inputs), placements)

    def _objects(self, reading: Reading, placement: Placement) -> Candidates:
        found = self.candidates(reading, placement)
        is_open = isinstance(reading, Rows) or (isinstance(reading, Objects) and self.settings.agnostic)
        return self.suppress(found) if is_open else found

    def _with_tiles(self, image: Array, in_whole: Candidates, tiling: tiles.Tiling) -> Candidates:
        model, image_wh = self.tile_model or self.model, (image.shape[1], image.shape[0])
        windows = tiles.plan(image_wh, tiling, model.size_wh, self.model.size_wh)
        if len(windows) == 1:
            return in_whole
        image, step = with_channels(image, model.description.channels), model.fixed_batch or 1
        found, placement = list[Candidates](), Placement((0, 0), model.size_wh)
        for start in range(0, len(windows) - 1, step):
            inputs = [window.pixels(image, model.size_wh) for window in windows[:-1][start : start + step]]
            found += [
                self._objects(reading, placement) for reading in model.read_above(inputs, self.settings.threshold)
            ]
        whole, cut = tiles.gather(windows, [*found, in_whole], image_wh)
        joined = self.suppress(tiles.absorb(self.suppress(whole), cut, self.settings.agnostic))
        return joined.take(joined.scores > self.settings.threshold)

    def prepare(self, image: Array) -> tuple[Array, Placement]:
        description, own = self.settings.description, self.model.file.description
        if own and own.input_type == "encoded" and own.resize == description.resize:
            # The model fits the picture itself, and gives its suppressed boxes as fractions of it.
            return image, place(image, own.input_shape, "stretch" if own.suppression else own.resize)
        return fit(image, description.input_shape, description.resize)

    def run(self, inputs: Sequence[Array]) -> Iterator[Reading]:
        return self.model.read_above(inputs, self.settings.threshold)

    def candidates(self, reading: Reading, placement: Placement) -> Candidates:
        """What scores high enough, with boxes in fractions of the image."""
        match reading:
            case Rows():
                if np.isnan(reading.values[:, 4]).any():
                    warn(f"{self.model.file.label}: gives NaN for some boxes, which are left out. Verify the model.")
                found = score_rows(reading.final, self.settings.threshold, self.settings.description)
            case Objects():
                found = reading.found.take(reading.found.scores > self.settings.threshold)
            case ClassScores():
                ranked = np.argsort(-reading.values, kind="stable")
                best = ranked[self._chosen(ranked)][: self.settings.top]
                return Candidates(np.tile([0.5, 0.5, 1, 1], (len(best), 1)), reading.values[best], best)
            case _:
                assert_never(reading)
        return found._replace(boxes=placement.to_fractions(found.boxes)).take(self._chosen(found.class_ids))

    def _chosen(self, class_ids: Array) -> Array | slice:
        return slice(None) if self.settings.classes is None else np.isin(class_ids, self.settings.classes)

    def suppress(self, found: Candidates) -> Candidates:
        settings, description = self.settings, self.settings.description
        return suppress(found, settings.iou_threshold, description.nms_kind, description.beta_nms, settings.agnostic)

    def resume_key(self) -> dict[str, Any]:
        """Float exports of the same weights agree. What was rounded depends on more, such as its calibration."""
        rounded = self.settings.description.precision != "float32"
        return self.settings.resume_key() | {"file_sha256": self.model.file.checksum() if rounded else None}

    def ready(self, workers: int, batch: int | None) -> int:
        """Get ready for that many concurrent calls, and return how many images each should carry."""
        for model in filter(None, (self.model, self.tile_model)):
            model.runner.prepare(workers)
        return self.model.fixed_batch or batch or 1


@dataclass(frozen=True)
class Packed:
    """A pipeline as plain data."""

    file: ModelFile
    description: Description
    roles: Sequence[str]
    settings: Settings
    model_bytes: int
    threads: int | None
    engine: EngineName | None
    fit: Fit | None
    for_tiles: tuple[ModelFile | None, Description] | None

    def open(self, cores: int | None = None) -> Pipeline:
        options = EngineOptions(self.threads or cores or usable_cores(), engine=self.engine)
        runner, tile_model = open_runner(self.file, options), None
        runner = Adapter(runner, self.fit, self.description) if self.fit else runner
        if self.for_tiles:
            other, larger = self.for_tiles
            tile_model = Model(other or self.file, open_runner(other, options) if other else runner, larger, self.roles)
        model = Model(self.file, runner, self.description, self.roles)
        return Pipeline(model, self.settings, self.model_bytes, self.threads, tile_model, self.engine)
