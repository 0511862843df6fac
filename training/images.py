"""Labelled images, from any form of data set that `yoloconv eval` reads, as a model's input."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from yoloconv.contract.description import Description
from yoloconv.images.datasets.classes import match_classes
from yoloconv.images.datasets.loader import read_dataset
from yoloconv.images.image_files import read_image
from yoloconv.images.resize import fit


class ImageLike(NamedTuple):
    path: Path
    labels: NDArray[Any]  # a row for each object: the model's class, and centre and size in fractions


def read_images(data: Path, names: Sequence[str]) -> list[ImageLike]:
    dataset = read_dataset(data, None, len(names))
    images = []
    for source, truths in zip(dataset.sources, dataset.truths.renumbered(match_classes(dataset, names)), strict=True):
        rows = np.reshape([(truth.class_id, *truth.box_xywh) for truth in truths if not truth.crowd], (-1, 5))
        rows[:, 1:3] += rows[:, 3:] / 2
        images.append(ImageLike(Path(source.path), rows))
    return images


def write_images(images: Sequence[ImageLike], folder: Path) -> Path:
    """Into a new folder, with YOLO labels beside them."""
    folder.mkdir(parents=True)
    for number, (path, labels) in enumerate(images):
        shutil.copy(path, folder / f"{number}{path.suffix}")
        np.savetxt(folder / f"{number}.txt", labels.clip(min=0), "%d" + " %.6f" * 4)
    return folder


def as_input(image: ImageLike, description: Description, mirrored: bool) -> tuple[NDArray[Any], NDArray[Any]]:
    """Resized as `detect` does it, with its labels in fractions of the input."""
    pixels, placement = fit(read_image(image.path, description.channels), description.input_shape, description.resize)
    labels, size_wh = image.labels.copy(), np.array([description.width, description.height])
    labels[:, 1:] = (labels[:, 1:] * np.tile(placement.size_wh, 2) + [*placement.offset_xy, 0, 0]) / np.tile(size_wh, 2)
    labels[:, 1] = 1 - labels[:, 1] if mirrored else labels[:, 1]
    return pixels[:, ::-1] if mirrored else pixels, labels
