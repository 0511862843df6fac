"""Pictures as a network's input in bytes, which every input type holds exactly."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

from yoloconv.bundled import DEMO_FOLDER
from yoloconv.choices import ResizeMode
from yoloconv.errors import ImageError, recording_warnings
from yoloconv.pictures.fitting import ShapeCHW, fit
from yoloconv.pictures.reading import Picture, Pixels, check_channels, load_image, read_image

_TRIAL_PICTURES = 11


def network_inputs(paths: Iterable[Path], network: ShapeCHW, mode: ResizeMode) -> Iterator[Pixels]:
    """For calibration and verification."""
    channels = network[0]
    for path in paths:
        image = read_image(path, channels)
        check_channels(image, channels, path)
        yield fit(image, network, mode)[0].round().astype(np.uint8)


def trial_pictures(own: Iterable[Picture], network: ShapeCHW) -> Iterator[Pixels]:
    """The user's and then the demonstration's, for a model that shows nothing of itself until it finds an object."""
    samples = sorted((DEMO_FOLDER / "samples").glob("*.jpg"))
    for picture in chain(islice(own, _TRIAL_PICTURES), samples):
        try:
            with recording_warnings(silently=True):  # the run itself says what is wrong with a picture
                pixels, _ = fit(load_image(picture, network[0]), network, "stretch")
        except ImageError:
            continue
        yield pixels.round().astype(np.uint8)
