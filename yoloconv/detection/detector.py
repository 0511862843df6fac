"""The public `Detector`."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from yoloconv.boxes.detections import Detections
from yoloconv.choices import EVALUATION_THRESHOLD
from yoloconv.contract.description import Description
from yoloconv.detection.pipeline import Pipeline
from yoloconv.detection.settings import for_one_call, settings_for
from yoloconv.errors import UsageError, inform, warn
from yoloconv.images.image_files import ImageLike, allow_pixels, load_image
from yoloconv.models.specs import open_model
from yoloconv.options.keywords import init_takes
from yoloconv.options.models import DetectorOptions
from yoloconv.options.values import Classes, SizeWH, Threshold
from yoloconv.words import plural


class Detector:
    """Finds objects with an exported model, or with Darknet files converted in memory.

    `model` is a .pb, SavedModel, .tflite, .onnx, .keras or .weights file, a checkpoint, or a bundled name such as
    "yolov3". It may also be a cfg, with its weights after it. Call the detector on an image for its `Detections`.

    A detector may be shared between threads, and pickled for other processes or machines.
    """

    @init_takes(DetectorOptions)
    def __init__(self, options: DetectorOptions) -> None:
        """Size, names, resize mode and thresholds are the model's own, unless they are given."""
        model = open_model(options)
        allow_pixels(options.max_pixels)
        self._pipeline = Pipeline(model, settings_for(model, options), options.max_pixels)
        facts = list(self._pipeline.settings.in_words(self.description))
        if recipe := self.description.recipe:
            facts += [f"{name}: {value} ({origin})" for name, origin, value in recipe.rows()]
        inform("\n  ".join([f"{model.label} runs in {self.engine}:", *facts]), is_routine=True)
        self._noticed_shrinking = False
        self._has_given_threshold = options.threshold is not None

    def __setattr__(self, name: str, value: object) -> None:
        if type(self) is Detector and not name.startswith("_"):  # a subclass may have attributes of its own
            raise AttributeError(f"a Detector's {name} cannot be set. Make another, as in Detector(model, {name}=...).")
        super().__setattr__(name, value)

    @property
    def description(self) -> Description:
        return self._pipeline.description

    @property
    def names(self) -> tuple[str, ...]:
        return self.description.names

    @property
    def engine(self) -> str:
        return self._pipeline.model.runner.engine

    def __repr__(self) -> str:
        size = f"{self.description.width}x{self.description.height}"
        return f"<Detector of {self._pipeline.model.label}: {size}, {plural(len(self.names), 'class')}, {self.engine}>"

    def detect(
        self, image: ImageLike, *, threshold: Threshold | None = None, classes: Classes | None = None, bgr: bool = False
    ) -> Detections:
        """The objects in an image file, in its bytes, in a Pillow image, or in an RGB array of 0 to 255.

        `threshold` and `classes` replace the detector's own for this call. `bgr` is for an array from `cv2.imread`.
        """
        return self.detect_batch([image], threshold=threshold, classes=classes, bgr=bgr)[0]

    __call__ = detect

    def detect_batch(
        self,
        images: Iterable[ImageLike],
        *,
        threshold: Threshold | None = None,
        classes: Classes | None = None,
        bgr: bool = False,
    ) -> list[Detections]:
        """Run the images as one batch, where the model's batch size is free."""
        pipeline = self._pipeline
        if threshold is not None or classes is not None:
            pipeline = replace(pipeline, settings=for_one_call(pipeline.settings, pipeline.model, threshold, classes))
        if bgr:
            images = map(_as_rgb, images)
        channels = self.description.channels
        results = pipeline.detect([load_image(image, channels, pipeline.max_pixels) for image in images])
        for result in results:
            notice_shrinking(self, result.image_wh)
        return results


def _as_rgb(image: ImageLike) -> ImageLike:
    if image is not None and not isinstance(image, np.ndarray):
        raise UsageError("bgr=True is for an array, and this image is none.", "Drop it: a file is always read as RGB.")
    if np.ndim(image) == 3 and image.shape[2] >= 3:
        return image[..., [2, 1, 0, *range(3, image.shape[2])]]
    return image


def notice_shrinking(detector: Detector, image_wh: SizeWH) -> None:
    """Warn, once for each detector, of an image so large that its small objects vanish."""
    if not detector._noticed_shrinking and (notice := detector._pipeline.shrink_notice(image_wh)):
        detector._noticed_shrinking = True
        warn(notice, "Add --tile to find small objects.")


def pipeline_of(detector: Detector) -> Pipeline:
    """A detector's pipeline. It is no attribute, so that the steps stay out of the public API."""
    return detector._pipeline


def scoring_pipeline_of(detector: Detector) -> Pipeline:
    """Unless the detector was given a threshold, it keeps the faint boxes too that mAP is measured on."""
    pipeline = detector._pipeline
    if detector._has_given_threshold:
        return pipeline
    floor = min(EVALUATION_THRESHOLD, pipeline.settings.thresholds.lowest)
    return replace(pipeline, settings=replace(pipeline.settings, threshold=floor, class_thresholds=None))
