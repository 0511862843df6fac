"""The `verify` job."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from yoloconv.batch.sources import find_images
from yoloconv.contract.description import Description, describe
from yoloconv.darknet.layers import Size
from yoloconv.darknet.loading import DarknetModel, load_darknet
from yoloconv.darknet.names import numbered_names
from yoloconv.detection.resize import network_inputs
from yoloconv.engines.runner import Runner
from yoloconv.errors import UsageError
from yoloconv.files import Paths, StrPath
from yoloconv.formats.file import ModelFile
from yoloconv.graph.free_size import other_size
from yoloconv.reference.synthetic import seeded
from yoloconv.verification import references
from yoloconv.verification.check import Terms, check, open_exactly
from yoloconv.verification.differences import differences
from yoloconv.verification.report import Verification


def verify(
    model: StrPath,
    cfg: StrPath | None = None,
    weights: StrPath | None = None,
    *,
    images: Paths | None = None,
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
    reference = str(reference)
    check_tolerance(tolerance)
    file = ModelFile.open(Path(model))
    stored = None if reference in ("numpy", "opencv") else _stored(reference, images)
    paths = find_images(images)

    runner = None
    if stored:
        size = stored.image.shape[1], stored.image.shape[0]
    elif size is None and file.description:
        size = file.description.width, file.description.height
    elif size is None:  # only its engine can tell the size of another tool's graph
        runner = open_exactly(file)
        shape = runner.input.shape or ()
        size = (shape[2], shape[1]) if len(shape) == 4 and shape[1] and shape[2] else None
    darknet = None
    if not stored or cfg is not None or weights is not None:
        darknet = load_darknet(cfg, weights, size=size, random=seeded(seed) if random_weights else None)
    runner = runner or open_exactly(file)  # last, so that faults in the Darknet files need not wait for it

    if stored:
        height, width, channels = stored.image.shape
        description = Description(width, height, channels, numbered_names(stored.values.shape[-1] - 5))
    else:
        assert darknet is not None
        description = describe(darknet.network, darknet.names)
    own, shape = file.description, runner.input.shape or ()
    notes = tuple(differences(own, darknet)) if own and darknet else ()
    if own and own.size_step:
        own = own.at_size((description.width, description.height))
    wanted = description.input_encoding.dims
    fits = not shape or (
        len(shape) == 4 and all(have in (None, want) for have, want in zip(shape[1:], wanted, strict=True))
    )
    if not (own.input_shape == description.input_shape if own else fits):
        failure = f"The model's input has shape {list(shape)}, and the reference takes {list(wanted)}, channels last."
        return Verification(False, reference, failure=failure, differences=notes)
    description = own or description
    expected: Iterable[references.Expected] = [stored] if stored else []
    if darknet and not stored:
        expected = expectations(darknet, description, paths, reference)
    terms = Terms(reference, tolerance, darknet, on_builtin_images=not (stored or paths))
    result = check(file, runner, description, expected, terms)
    return replace(result if stored else at_another_size(result, file, runner, paths, terms), differences=notes)


def at_another_size(
    result: Verification, file: ModelFile, runner: Runner, paths: Sequence[Path], terms: Terms
) -> Verification:
    """A model whose size is free must also be right at a second one, which is not square."""
    if not (result.passed and file.description and file.description.size_step and terms.darknet):
        return result
    size = other_size(file.description)
    darknet = terms.darknet.at_size(size)
    description = replace(file.description.at_size(size), heads=tuple(head.decoding for head in darknet.network.heads))
    expected = expectations(darknet, description, paths[:1], terms.reference)
    second = check(file, runner, description, expected, replace(terms, darknet=darknet, needs_objects=False))
    if not second.passed:
        return replace(second, failure=f"At {size[0]}x{size[1]}: {second.failure}")
    return replace(
        result,
        other_size=size,
        max_score_error=max(result.max_score_error, second.max_score_error),
        max_box_error=max(result.max_box_error, second.max_box_error),
    )


def expectations(
    darknet: DarknetModel, description: Description, paths: Sequence[Path], reference: str = "numpy"
) -> Iterator[references.Expected]:
    """The reference's results on the pictures, or on built-in ones if there are none."""
    network, weights = darknet.network, darknet.weights
    builtin = references.on_builtin_images(network, weights, tame=description.precision != "float32")
    compute = references.from_numpy
    if reference == "opencv":
        from yoloconv.verification.opencv import from_opencv as compute

    if description.input_type == "encoded":
        from yoloconv.verification import encoded

        for file in encoded.picture_files(paths, None if paths else next(builtin).image):
            pixels, placement = encoded.fitted(file, description)
            yield replace(next(compute(network, weights, [pixels])), file=file, placement=placement)
    elif paths or reference == "opencv":
        yield from compute(
            network, weights, network_inputs(paths, description) if paths else (e.image for e in builtin)
        )
    else:
        yield from builtin


def check_tolerance(tolerance: float | None) -> None:
    if tolerance is not None and not 0 <= tolerance < 1:
        raise UsageError(f"the tolerance is {tolerance}, but scores lie between 0 and 1. Use a value such as 1e-3.")


def _stored(reference: str, images: Paths | None) -> references.Expected:
    if not reference.lower().endswith(".npz"):
        raise UsageError(f"{reference!r} is not a reference. Choose numpy, opencv or an .npz file.")
    if images is not None:
        raise UsageError("an .npz reference brings its own image. Drop --images.")
    return references.from_npz(Path(reference))
