"""The public `Detector`."""

from collections.abc import Iterable

from yoloconv.contract.description import Description
from yoloconv.contract.detections import Detections
from yoloconv.detection.pipeline import Pipeline
from yoloconv.detection.settings import settings_for
from yoloconv.errors import warn
from yoloconv.models.resolving import open_model
from yoloconv.options.declaring import init_takes
from yoloconv.options.models import DetectorOptions
from yoloconv.options.values import SizeWH
from yoloconv.pictures.reading import Picture, allow_pixels, load_image


class Detector:
    """Finds objects with an exported model, or with Darknet files converted in memory.

    `model` is a .pb, SavedModel, .tflite, .onnx, .keras, .weights or .cfg file, or a bundled name such as
    "yolov3". Size, names, resize mode and NMS kind come from the model; the arguments override
    them. It may also be a trainer's checkpoint, for which `anchors` are those of the training.
    Another tool's file is tried on a few pictures to see how to read it: give `images` if it finds only your own
    objects. Raw heads need `cfg` or `anchors`. `weights`, or `input_range` and `channel_order`, say how it is fed.
    `top` is how many classes a classifier reports. `classes` keeps only those, by name or number, and `agnostic`
    lets a box suppress those of other classes. `tile` finds the small objects of large pictures.
    `engine` overrides the choice of the library that runs the model.
    A detector may be shared between threads, and pickled for other processes or machines.
    """

    @init_takes(DetectorOptions)
    def __init__(self, options: DetectorOptions) -> None:
        model = open_model(options)
        allow_pixels(options.max_pixels)
        self._pipeline = Pipeline(model, settings_for(model, options), options.max_pixels)
        self._noticed_shrinking = False

    @property
    def description(self) -> Description:
        return self._pipeline.description

    @property
    def names(self) -> tuple[str, ...]:
        return self.description.names

    @property
    def engine(self) -> str:
        return self._pipeline.model.runner.engine

    def detect(self, image: Picture) -> Detections:
        """The objects in a picture file, in its bytes, in a Pillow image, or in an RGB array of 0 to 255."""
        return self.detect_batch([image])[0]

    __call__ = detect

    def detect_batch(self, images: Iterable[Picture]) -> list[Detections]:
        """Run the images as one batch, where the model's batch size is free."""
        limit = self._pipeline.max_pixels
        results = self._pipeline.detect([load_image(image, self.description.channels, limit) for image in images])
        for result in results:
            notice_shrinking(self, result.image_wh)
        return results


def notice_shrinking(detector: Detector, image_wh: SizeWH) -> None:
    """Once for each detector."""
    if not detector._noticed_shrinking and (notice := detector._pipeline.shrink_notice(image_wh)):
        detector._noticed_shrinking = True
        warn(notice)


def pipeline_of(detector: Detector) -> Pipeline:
    """For the jobs. It is no attribute, so that the steps stay out of the public API."""
    return detector._pipeline
