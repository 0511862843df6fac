"""The steps from a picture to its objects."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, assert_never

import numpy as np

from yoloconv.contract.boxes import Candidates
from yoloconv.contract.readings import ClassScores, Objects, Reading, Rows
from yoloconv.contract.tensors import Array
from yoloconv.detection.detections import Detections
from yoloconv.detection.foreign.adapter import Adapter, Fit
from yoloconv.detection.model import Model
from yoloconv.detection.resize import Placement, fit, place
from yoloconv.detection.settings import Settings
from yoloconv.detection.suppression import score_rows, suppress
from yoloconv.engines.runner import EngineOptions, usable_cores
from yoloconv.engines.table import open_runner
from yoloconv.errors import warn
from yoloconv.formats.file import ModelFile


@dataclass(frozen=True)
class Pipeline:
    """Any number of threads may call it at once. A pickle holds the model's bytes, so it works on any machine."""

    model: Model
    settings: Settings
    model_bytes: int
    threads: int | None = None  # as the user asked; None is the cores of whichever machine runs it

    def __reduce__(self) -> tuple[Any, ...]:
        file, fit = (
            self.model.file.in_memory(),
            self.model.runner.fit if isinstance(self.model.runner, Adapter) else None,
        )
        return _reopened, (file, self.model.roles, self.settings, self.model_bytes, self.threads, fit)

    def detect(self, images: Sequence[Array]) -> list[Detections]:
        """Run the images as one batch, where the model's batch size is free."""
        if not images:
            return []
        inputs, placements = zip(*map(self.prepare, images), strict=True)
        results = []
        for image, placement, reading in zip(images, placements, self.run(inputs), strict=True):
            found = self.candidates(reading, placement)
            found = self.suppress(found) if isinstance(reading, Rows) else found
            results.append(Detections(*found, (image.shape[1], image.shape[0]), self.settings.description.names))
        return results

    def prepare(self, image: Array) -> tuple[Array, Placement]:
        description, own = self.settings.description, self.model.file.description
        if own and own.input_type == "encoded" and own.resize == description.resize:
            # The model fits the picture itself, and gives its suppressed boxes as fractions of it.
            return image, place(image, own.input_shape, "stretch" if own.suppression else own.resize)
        return fit(image, description.input_shape, description.resize)

    def run(self, inputs: Sequence[Array]) -> Iterator[Reading]:
        return (readings[0] for readings in self.model.read(inputs))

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
                best = np.argsort(-reading.values, kind="stable")[: self.settings.top]
                return Candidates(np.tile([0.5, 0.5, 1, 1], (len(best), 1)), reading.values[best], best)
            case _:
                assert_never(reading)
        return found._replace(boxes=placement.to_fractions(found.boxes))

    def suppress(self, found: Candidates) -> Candidates:
        description = self.settings.description
        return suppress(found, self.settings.iou_threshold, description.nms_kind, description.beta_nms)

    def resume_key(self) -> dict[str, Any]:
        """Float exports of the same weights agree. What was rounded depends on more, such as its calibration."""
        rounded = self.settings.description.precision != "float32"
        return self.settings.resume_key() | {"file_sha256": self.model.file.checksum() if rounded else None}

    def ready(self, workers: int, batch: int | None) -> int:
        """Get ready for that many concurrent calls, and return how many images each should carry."""
        self.model.runner.prepare(workers)
        return self.model.fixed_batch or batch or 1


def _reopened(
    file: ModelFile, roles: Sequence[str], settings: Settings, model_bytes: int, threads: int | None, fit: Fit | None
) -> Pipeline:
    runner = open_runner(file, EngineOptions(threads or usable_cores()))
    runner = Adapter(runner, fit, settings.description) if fit else runner
    return Pipeline(Model(file, runner, settings.description, roles), settings, model_bytes, threads)
