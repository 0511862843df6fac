"""Some pictures of the user's sources, on which a model can be tried before the run."""

import os
import random
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from yoloconv.choices import MAX_PIXELS
from yoloconv.contract.tensors import Array
from yoloconv.errors import ImageError, YoloconvError, recording_warnings
from yoloconv.files import StrPath
from yoloconv.options.running import Sampling
from yoloconv.pictures.reading import read_image
from yoloconv.sources.finding import find_sources
from yoloconv.sources.reading import Reader

T = TypeVar("T")
MOST_PICTURES = 256


@dataclass(frozen=True)
class SomePictures:
    given: tuple[Any, ...]
    labels: StrPath | None = None

    def __iter__(self) -> Iterator[Array]:
        with suppress(YoloconvError):  # the run itself says what is wrong with them
            with recording_warnings(silently=True):
                files = shuffled([source for source in find_sources(self.given) if not source.address])
            with closing(Reader(Sampling(stride=25, max_frames=64), 3, MAX_PIXELS).items(files)) as items:
                for item in filter(None, items):
                    if item.pixels is None:
                        with suppress(ImageError), recording_warnings(silently=True):
                            item.pixels = read_image(Path(item.source.path))
                    if item.pixels is not None:
                        yield item.pixels


def some_pictures(sources: Any, labels: StrPath | None = None) -> SomePictures:
    """Pictures from all over these sources, for `Detector(images=...)`. Nothing is read before one is asked for.

    `labels` is a folder of label files or a COCO JSON file, where they are not in the usual places.
    """
    if isinstance(sources, SomePictures):
        return sources
    return SomePictures((sources,) if isinstance(sources, str | int | os.PathLike) else tuple(sources), labels)


def shuffled(items: Sequence[T]) -> list[T]:
    """Always in the same way. Neighbours in a folder tend to show the same scene."""
    return random.Random(0).sample(items, len(items))


def rereadable(images: Iterable[Any] | StrPath) -> Iterable[Any]:
    """Paths of any sources, or else images in memory."""
    if isinstance(images, SomePictures | str | os.PathLike):
        return some_pictures(images)
    listed = list(islice(images, MOST_PICTURES))
    if listed and all(isinstance(image, str | os.PathLike) for image in listed):
        return some_pictures(listed)
    return listed
