"""The images that the user gives for verifying, calibrating, measuring or trying a model."""

import math
import os
import random
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from yoloconv.bundled import DEMO_FOLDER
from yoloconv.choices import MAX_PIXELS, ImageFit
from yoloconv.darknet.names import file_named_in
from yoloconv.errors import ImageError, LabelError, NoLabelsError, YoloconvError, inform, recording_warnings
from yoloconv.files import StrPath
from yoloconv.images.datasets.classes import match_classes
from yoloconv.images.datasets.loader import describes_dataset, images_of_dataset, read_dataset
from yoloconv.images.datasets.truths import Dataset, Truth
from yoloconv.images.image_files import ImageLike, check_channels, load_image, read_image
from yoloconv.images.resize import ShapeCHW, fit
from yoloconv.images.source_reader import Reader
from yoloconv.images.sources import find_sources
from yoloconv.options.runs import Sampling
from yoloconv.tensors import Array

_T = TypeVar("_T")
_Labelled = tuple[ImageLike, list[Truth]]
_MOST_SAMPLES = 256
_TRIAL_IMAGES = 32
_CALIBRATION_IMAGES = 128  # of a training list, which may name a hundred thousand


class Sample(NamedTuple):
    image_hwc: Array  # bytes, of the input's size
    labels_cxcywh: Array  # in its pixels
    label_classes: Array


@dataclass(frozen=True, eq=False)
class ImageSet:
    """It can be counted, sampled and read any number of times, and reads nothing until it is asked.

    `paths` and `inputs` give every image, and raise for one that cannot be read. The other methods give a sample from
    all over the set, and skip such an image, which the job's own run then reports.
    """

    given: tuple[Any, ...] | None = None  # sources and data sets, or images in memory
    labels: StrPath | None = None  # where they are not in the usual places
    dataset: Dataset | None = None  # in place of those two, with the model's class numbers
    is_for_calibration: bool = False

    @classmethod
    def of(cls, given: Any, labels: StrPath | None = None) -> "ImageSet":
        """From whatever an option holds. A generator is read once, here."""
        if isinstance(given, ImageSet):
            return given
        if given is None:
            return cls()
        if _is_source(given):
            return cls((given,), labels)
        entries = []
        in_memory = 0
        for entry in given:
            entries.append(entry)
            if not _is_source(entry):
                in_memory += 1
            if in_memory == _MOST_SAMPLES:
                break
        return cls(tuple(entries), labels)

    def __bool__(self) -> bool:
        return bool(self.given or self.dataset)

    def __add__(self, other: "ImageSet") -> "ImageSet":
        return ImageSet((*(self.given or ()), *(other.given or ())))

    def __iter__(self) -> Iterator[Array]:
        """RGB images, and some frames of each video."""
        return (pixels for pixels, _ in _readable(self._unlabelled(), channels=3))

    @cached_property
    def paths(self) -> list[Path]:
        if self.given is None:
            return []
        sources = _for_calibration(self.given) if self.is_for_calibration else _without_datasets(self.given)
        return _image_files(sources)

    @property
    def count(self) -> int:
        return len(self.paths)

    def first(self) -> "ImageSet":
        return ImageSet(tuple(self.paths[:1]) or None)

    def inputs(self, shape: ShapeCHW, resize: ImageFit) -> Iterator[Array]:
        """In bytes, which every type of input holds exactly."""
        channels = shape[0]
        for path in self.paths:
            image = read_image(path, channels)
            check_channels(image, channels, path)
            yield _as_bytes(fit(image, shape, resize)[0])

    def trial_inputs(self, shape: ShapeCHW) -> Iterator[Array]:
        """A few, and then the demonstration's, for a model that shows nothing of itself until it finds an object."""
        demonstration: list[_Labelled] = [(path, []) for path in sorted((DEMO_FOLDER / "samples").glob("*.jpg"))]
        own = islice(_readable(self._unlabelled(), shape[0]), _TRIAL_IMAGES)
        for pixels, _ in chain(own, _readable(demonstration, shape[0])):
            yield _as_bytes(fit(pixels, shape, "stretch")[0])

    def samples(self, shape: ShapeCHW, resize: ImageFit, class_names: Sequence[str]) -> Iterator[Sample]:
        """Those that have labels come first."""
        labelled = self._labelled(class_names)
        paths = {os.path.realpath(image) for image, _ in labelled if isinstance(image, Path)}
        others = (
            pair
            for pair in self._unlabelled()
            if not (isinstance(pair[0], Path) and os.path.realpath(pair[0]) in paths)
        )
        images = chain(labelled, others)
        for pixels, truths in islice(_readable(images, shape[0]), _MOST_SAMPLES):
            image, placement = fit(pixels, shape, resize)
            truths = [truth for truth in truths if not truth.crowd]
            boxes_xywh = np.array([truth.box_xywh for truth in truths]).reshape(-1, 4) * np.tile(placement.size_wh, 2)
            centres_xy = boxes_xywh[:, :2] + boxes_xywh[:, 2:] / 2 + placement.offset_xy
            classes = np.array([truth.class_id for truth in truths], int)
            yield Sample(_as_bytes(image), np.hstack([centres_xy, boxes_xywh[:, 2:]]), classes)

    def _unlabelled(self) -> Iterator[_Labelled]:
        given = self.given or ()
        if not all(map(_is_source, given)):
            yield from ((image, []) for image in given)
            return
        with suppress(YoloconvError):
            with recording_warnings(silently=True):
                files = [
                    source
                    for source in find_sources(_without_datasets(given))
                    if not (source.address or source.problem)
                ]
            reader = Reader(Sampling(stride=25, max_frames=64), 3, MAX_PIXELS)
            with closing(reader.items(_shuffled(files))) as items:
                for item in filter(None, items):
                    yield Path(item.source.path) if item.pixels is None else item.pixels, []

    def _labelled(self, class_names: Sequence[str]) -> list[_Labelled]:
        if self.dataset:
            return _with_objects(self.dataset)
        found = []
        labels = None if self.labels is None else Path(self.labels)
        for source in _shuffled(self.given or ())[:_MOST_SAMPLES]:
            if not isinstance(source, str | os.PathLike):
                continue
            try:
                with recording_warnings(silently=True):
                    dataset = read_dataset(Path(source), labels, len(class_names))
                    numbers = match_classes(dataset, class_names)
            except NoLabelsError:
                continue
            except LabelError as error:
                inform(f"The labels are not used to check the anchors: {error.problem}")
                return []
            except YoloconvError:  # it is no data set, as a video is not
                continue
            found += _with_objects(replace(dataset, truths=dataset.truths.renumbered(numbers)))
        return found


def some_pictures(sources: Any, labels: StrPath | None = None) -> ImageSet:
    """Images from all over these sources, for `Detector(images=...)`. Nothing is read before one is asked for.

    `labels` is a folder of label files or a COCO JSON file, where they are not in the usual places.
    """
    return ImageSet.of(sources, labels)


def _is_source(given: object) -> bool:
    return isinstance(given, str | int | os.PathLike)


def _image_files(sources: Iterable[StrPath]) -> list[Path]:
    found = find_sources(sources, videos=False)
    for source in found:
        if source.problem:
            raise ImageError(*source.problem)
    return [Path(source.path) for source in found]


def _without_datasets(given: Iterable[Any]) -> Iterator[Any]:
    """A data set's own file, such as a data.yaml, stands for the images that `eval` would score."""
    for source in given:
        if not isinstance(source, int) and describes_dataset(Path(source)):
            yield from images_of_dataset(Path(source))
        else:
            yield source


def _for_calibration(given: Iterable[StrPath]) -> Iterator[StrPath]:
    """A .data file stands for some of its training images, so that its validation images stay unseen."""
    for source in given:
        if Path(source).suffix.lower() != ".data":
            yield source
            continue
        training = file_named_in(Path(source), "train", "valid")
        listed = _image_files([training])
        inform(f"{source}: calibration uses up to {_CALIBRATION_IMAGES} images, spread evenly over {training}.")
        yield from listed[:: math.ceil(len(listed) / _CALIBRATION_IMAGES)]


def _readable(images: Iterable[_Labelled], channels: int) -> Iterator[tuple[Array, list[Truth]]]:
    for image, truths in images:
        try:
            with recording_warnings(silently=True):
                pixels = load_image(image, channels)
                check_channels(pixels, channels, "the image")
        except (ImageError, MemoryError):
            continue
        yield pixels, truths


def _with_objects(dataset: Dataset) -> list[_Labelled]:
    """Some of its images that have labels, from all over the set."""
    numbers = [number for number, truths in enumerate(dataset.truths) if truths]
    places = {number: place for place, number in enumerate(_shuffled(numbers)[:_MOST_SAMPLES])}
    found: dict[int, _Labelled] = {}
    for number, (source, truths) in enumerate(zip(dataset.sources, dataset.truths, strict=True)):
        if number in places:
            found[places[number]] = Path(source.path), truths
    return [found[place] for place in sorted(found)]


def _shuffled(items: Sequence[_T]) -> list[_T]:
    """Always in the same way. Neighbours in a folder tend to show the same scene."""
    return random.Random(0).sample(items, len(items))


def _as_bytes(image: Array) -> Array:
    return image.round().astype(np.uint8)
