"""Bring every kind of model output to one layout: the rows of `detections`."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from yoloconv.detection.suppression import Candidates, centres
from yoloconv.errors import ModelError
from yoloconv.graph import ops
from yoloconv.graph.description import NMS_OUTPUTS, Description
from yoloconv.graph.evaluate import evaluate
from yoloconv.graph.lower import decoder
from yoloconv.graph.ops import Array
from yoloconv.runtime.runner import Runner


def fixed_batch(runner: Runner) -> int | None:
    return runner.input.shape[0] if runner.input.shape else None


def as_batch(runner: Runner, images_hwc: Sequence[Array]) -> Array:
    """A model with a fixed batch size gets the last image again until the batch is full."""
    filled = [*images_hwc, *[images_hwc[-1]] * ((fixed_batch(runner) or 0) - len(images_hwc))]
    return (filled[0][None] if len(filled) == 1 else np.stack(filled)).astype(np.float32, copy=False)


def run_images(runner: Runner, images_hwc: Sequence[Array], names: Mapping[str, str]) -> Iterator[dict[str, Array]]:
    """Each image's outputs by role. `names` maps roles to node names."""
    size = fixed_batch(runner) or len(images_hwc)
    for start in range(0, len(images_hwc), size):
        images = images_hwc[start : start + size]
        batch = as_batch(runner, images)
        arrays = runner.run(batch, list(names.values()))
        for name, array in arrays.items():
            if array.shape[:1] != batch.shape[:1]:
                raise ModelError(f"the output {name!r} has shape {list(array.shape)} for a batch of {len(batch)}.")
        for number in range(len(images)):
            yield {role: arrays[name][number] for role, name in names.items()}


class RowReader:
    """Knows which outputs a model's rows come from, and how."""

    def __init__(self, runner: Runner, description: Description) -> None:
        self._description = description
        self._decoder = decoder(description) if description.outputs == "raw" else None
        roles = description.output_roles
        if description.outputs == "boxes":
            # In another tool's graph, only `output_boxes` has a known meaning.
            roles = roles[:1] if runner.description else roles[1:]
        self.names = {role: description.node(role) for role in roles}

    def rows(self, arrays: Mapping[str, Array]) -> Array:
        """[rows, 5 + classes]. A classifier gives one row, whose box is the whole input."""
        if self._decoder:
            for node in self._decoder.nodes:
                if isinstance(node.op, ops.Input) and arrays[node.name].shape != node.shape:
                    raise ModelError(f"{node.name} has shape {list(arrays[node.name].shape)}, not {list(node.shape)}.")
            return evaluate(self._decoder.nodes, arrays)["detections"]
        if "probabilities" in arrays:
            return whole_image_row(arrays["probabilities"], self._description)
        if "detections" in arrays:
            return arrays["detections"]
        return from_corners(arrays["output_boxes"])

    def suppressed(self, arrays: Mapping[str, Array]) -> Candidates:
        """The results of an `nms` model, in pixels of the network's input."""
        boxes_yxyx, classes, scores, count = (arrays[role] for role in NMS_OUTPUTS)
        size_wh = np.tile((self._description.width, self._description.height), 2)
        found = Candidates(centres(boxes_yxyx[:, [1, 0, 3, 2]]) * size_wh, scores, classes.astype(np.int64))
        return found.take(slice(int(count)))


def from_corners(rows_xyxy: Array) -> Array:
    return np.concatenate([centres(rows_xyxy), rows_xyxy[..., 4:]], axis=-1)


def whole_image_row(probabilities: Array, description: Description) -> Array:
    box = np.array(
        [description.width / 2, description.height / 2, description.width, description.height, 1], np.float32
    )
    return np.concatenate([box, probabilities.ravel()])[None]
