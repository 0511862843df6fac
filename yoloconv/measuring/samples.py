"""The user's pictures as the model's inputs, with their labels if they have any."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from yoloconv.contract.description import Description
from yoloconv.contract.tensors import Array
from yoloconv.datasets.classes import match_classes
from yoloconv.datasets.reading import read_dataset
from yoloconv.datasets.truths import Dataset, Truth
from yoloconv.errors import ImageError, LabelError, NoLabelsError, YoloconvError, inform, recording_warnings
from yoloconv.pictures.fitting import fit
from yoloconv.pictures.reading import load_image
from yoloconv.sources.some import MOST_PICTURES, SomePictures, shuffled


class Sample(NamedTuple):
    image_hwc: Array  # bytes, of the input's size
    labels_cxcywh: Array  # in its pixels
    label_classes: Array


def samples_of(pictures: Iterable[Any] | Dataset, description: Description) -> Iterator[Sample]:
    """Labelled ones if there are any. A `Dataset` has the model's class numbers. Nothing is read before its turn."""
    if isinstance(pictures, Dataset):
        yield from _fitted(_with_objects(pictures), description)
        return
    labelled = _labelled(pictures, description) if isinstance(pictures, SomePictures) else []
    yield from _fitted(labelled or ((picture, []) for picture in pictures), description)


def _fitted(pictures: Iterable[tuple[Any, list[Truth]]], description: Description) -> Iterator[Sample]:
    for picture, truths in islice(pictures, MOST_PICTURES):
        try:
            with recording_warnings(silently=True):  # the run itself says what is wrong with a picture
                pixels = load_image(picture, description.channels)
                image, placement = fit(pixels, description.input_shape, description.resize)
        except (ImageError, MemoryError):
            continue
        truths = [truth for truth in truths if not truth.crowd]
        boxes_xywh = np.array([truth.box_xywh for truth in truths]).reshape(-1, 4) * np.tile(placement.size_wh, 2)
        centres_xy = boxes_xywh[:, :2] + boxes_xywh[:, 2:] / 2 + placement.offset_xy
        classes = np.array([truth.class_id for truth in truths], int)
        yield Sample(image.round().astype(np.uint8), np.hstack([centres_xy, boxes_xywh[:, 2:]]), classes)


def _with_objects(dataset: Dataset) -> list[tuple[Path, list[Truth]]]:
    """Some of its pictures that have labels, from all over the set."""
    numbers = [number for number, truths in enumerate(dataset.truths) if truths]
    chosen = {number: place for place, number in enumerate(shuffled(numbers)[:MOST_PICTURES])}
    found = {
        chosen[number]: (Path(source.path), truths)
        for number, (source, truths) in enumerate(zip(dataset.sources, dataset.truths, strict=True))
        if number in chosen
    }
    return [found[place] for place in sorted(found)]


def _labelled(pictures: SomePictures, description: Description) -> list[tuple[Path, list[Truth]]]:
    found = []
    labels = None if pictures.labels is None else Path(pictures.labels)
    for source in shuffled(pictures.given)[:MOST_PICTURES]:
        if not isinstance(source, str | os.PathLike):
            continue
        try:
            with recording_warnings(silently=True):
                dataset = read_dataset(Path(source), labels, len(description.names))
                numbers = match_classes(dataset, description.names)
        except LabelError as error:
            if not isinstance(error, NoLabelsError):
                inform(f"The labels are not used to check the anchors: {error}")
                return []
        except YoloconvError:  # it is no data set, as a video is not
            continue
        else:
            found += _with_objects(replace(dataset, truths=dataset.truths.renumbered(numbers)))
    return found
