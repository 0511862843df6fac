"""The `verify` job."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from yoloconv.darknet.layers import Size
from yoloconv.darknet.names import numbered_names
from yoloconv.errors import UsageError
from yoloconv.files import Sources, StrPath
from yoloconv.formats.kinds import exported_kind, peek_description
from yoloconv.graph.description import Description
from yoloconv.graph.lower import describe
from yoloconv.graph.ops import Array
from yoloconv.loading import DarknetModel, load_darknet
from yoloconv.runtime.runner import EngineOptions, open_runner, usable_cores
from yoloconv.synthetic import builtin_image
from yoloconv.verification import references
from yoloconv.verification.check import check
from yoloconv.verification.report import Verification


def verify(
    model: StrPath,
    cfg: StrPath | None = None,
    weights: StrPath | None = None,
    *,
    images: Sources | None = None,
    reference: StrPath = "numpy",
    tolerance: float | None = None,
    size: Size | None = None,
    random_weights: bool = False,
    seed: int = 0,
) -> Verification:
    """Compare every row and column of an exported model's outputs with a reference.

    `reference` is "numpy", "opencv" or an .npz file, which needs no `cfg` and `weights`. `tolerance`
    is the limit on scores; ten times it applies to boxes. `size` is only for a graph that does not
    record its own. A model that differs gives a result with `passed` false, not an exception.
    """
    path, reference = Path(model), str(reference)
    check_tolerance(tolerance)
    exported_kind(path)
    stored = None if reference in ("numpy", "opencv") else _stored(reference, images)
    paths = image_paths(images)

    def load(at_size: Size | None) -> DarknetModel | None:
        if stored and cfg is None and weights is None:
            return None
        return load_darknet(cfg, weights, size=at_size, seed=seed if random_weights else None)

    # The Darknet files come first, so that their faults are reported without waiting for an engine.
    size = (stored.image.shape[1], stored.image.shape[0]) if stored else size
    if size is None and (peeked := peek_description(path)):
        size = peeked.width, peeked.height
    source = load(size)
    runner = open_runner(path, EngineOptions(usable_cores(), verifying=True))
    shape = runner.input.shape or ()
    if (
        len(shape) == 4
        and shape[1]
        and shape[2]
        and source
        and size is None
        and shape[1:3] != source.network.input_shape[1:]
    ):
        source = load((shape[2], shape[1]))

    if stored:
        height, width, channels = stored.image.shape
        description = Description(width, height, channels, numbered_names(stored.values.shape[-1] - 5))
    else:
        assert source is not None
        description = describe(source.network, source.names)
    wanted = (description.height, description.width, description.channels)
    if shape and (
        len(shape) != 4 or any(have not in (None, want) for have, want in zip(shape[1:], wanted, strict=True))
    ):
        return Verification(
            False,
            reference,
            failure=f"The model's input has shape {list(shape)}, and the reference takes {list(wanted)}.",
        )
    description = runner.description or description
    if stored:
        return check(runner, description, [stored], reference, tolerance, source)
    assert source is not None
    return check(runner, description, expectations(source, description, paths, reference), reference, tolerance, source)


def expectations(
    source: DarknetModel, description: Description, paths: Sequence[Path], reference: str = "numpy"
) -> Iterator[references.Expected]:
    """The reference's results on the pictures, or on the built-in image if there are none."""
    inputs = network_inputs(paths, description) if paths else [builtin_image(description.input_shape)]
    if reference == "opencv":
        from yoloconv.verification.opencv import from_opencv

        return from_opencv(source.network, source.weights, inputs)
    return references.from_numpy(source.network, source.weights, inputs)


def check_tolerance(tolerance: float | None) -> None:
    if tolerance is not None and not 0 <= tolerance < 1:
        raise UsageError(f"the tolerance is {tolerance}, but scores lie between 0 and 1. Use a value such as 1e-3.")


def image_paths(images: Sources | None) -> list[Path]:
    if images is None:
        return []
    from yoloconv.detection.sources import find_images

    return find_images(images)


def network_inputs(paths: Sequence[Path], description: Description) -> Iterator[Array]:
    """As bytes, which every input type holds exactly."""
    from yoloconv.detection.images import read_image
    from yoloconv.detection.resize import fit

    for path in paths:
        yield fit(read_image(path), description.input_shape, description.resize)[0].round().astype(np.uint8)


def _stored(reference: str, images: Sources | None) -> references.Expected:
    if not reference.lower().endswith(".npz"):
        raise UsageError(f"{reference!r} is not a reference. Choose numpy, opencv or an .npz file.")
    if images is not None:
        raise UsageError("an .npz reference brings its own image. Drop --images.")
    return references.from_npz(Path(reference))
