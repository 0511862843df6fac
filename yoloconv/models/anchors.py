"""Present a `Model` to the package that measures anchors, and check its anchors on images."""

from collections.abc import Iterator

from yoloconv.anchors.mismatch import anchor_check
from yoloconv.anchors.slots import SlotModel, can_be_measured
from yoloconv.choices import MOST_WORKERS
from yoloconv.contract.description import Description
from yoloconv.contract.predictions import Rows
from yoloconv.images.image_set import ImageSet, Sample
from yoloconv.models.model import Model
from yoloconv.parallel import usable_cores
from yoloconv.progress import Progress
from yoloconv.tensors import Array
from yoloconv.verdict import Check


def check_anchors(model: Model, description: Description, images: ImageSet, progress: Progress | None) -> Check | None:
    """None if the model or the images cannot show them. `description` has the user's names and resize mode."""
    slot_model = slot_model_of(model)
    if slot_model is None:
        return None
    return anchor_check(slot_model, samples_for(images, description), progress)


def samples_for(images: ImageSet, description: Description) -> Iterator[Sample]:
    return images.samples(description.input_shape, description.resize, description.names)


def has_samples(images: ImageSet, description: Description) -> bool:
    return next(samples_for(images, description), None) is not None


def slot_model_of(model: Model) -> SlotModel | None:
    """The model as the `anchors` package takes it. None if it has no anchors, or does not give every box."""
    description = model.spec.description
    if not can_be_measured(description) or description.suppression or description.output_kind.best_only:
        return None
    if model.spec.adapter and not (model.spec.adapter.table.is_whole and model.spec.adapter.table.heads):
        return None

    def rows_of(image: Array) -> Array:
        prediction = next(model.read([image]))[0]
        assert isinstance(prediction, Rows)
        return prediction.final

    workers = min(model.threads or usable_cores(), MOST_WORKERS)
    model.prepare(workers)
    return SlotModel(description, rows_of, workers)
