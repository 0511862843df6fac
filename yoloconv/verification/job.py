"""The `verify` job."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from yoloconv.choices import Trainer
from yoloconv.contract.description import Description, describe
from yoloconv.darknet import pytorch_yolov4
from yoloconv.darknet.layers import Size
from yoloconv.darknet.loading import DarknetModel
from yoloconv.darknet.names import numbered_names
from yoloconv.engines.runner import Runner
from yoloconv.errors import UsageError
from yoloconv.files import Paths, StrPath
from yoloconv.foreign.conventions import layout_of, size_of
from yoloconv.formats.file import ModelFile
from yoloconv.graph.free_size import other_size
from yoloconv.models.cutting import with_only
from yoloconv.models.loading import FROM_CHECKPOINT, is_foreign, load_model
from yoloconv.pictures.inputs import network_inputs
from yoloconv.reference.synthetic import seeded
from yoloconv.sources.finding import find_images
from yoloconv.trainers.anchors import Anchors
from yoloconv.verification import foreign, references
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
    trained_with: Trainer | None = None,
    anchors: Anchors | None = None,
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

    own, runner = file.description, None
    if stored:
        size = stored.image.shape[1], stored.image.shape[0]
    elif size is None and own:
        size = own.width, own.height
    elif size is None:  # only its engine can tell the size of another tool's file
        runner = open_exactly(file)
        size, _ = size_of(runner.input, layout_of(runner.input, file.format.name, file.label))
    darknet = None
    if not stored or cfg is not None or weights is not None:
        random, trained_with = seeded(seed) if random_weights else None, trained_with or _trainer(own, weights or cfg)
        darknet = load_model(cfg, weights, size=size, random=random, trained_with=trained_with, anchors=anchors)
        if own and own.cut_from and own.cut_from[1] == darknet.network.classes > max(own.cut_from[0]):
            darknet = _cut_as(own, darknet)
    runner = runner or open_exactly(file)  # last, so that faults in the Darknet files need not wait for it
    description = describe(darknet.network, darknet.names) if darknet else _bare_description(stored)
    terms = Terms(reference, tolerance, darknet, on_builtin_images=not (stored or paths))

    def expected(description: Description) -> Iterator[references.Expected]:
        return (
            expectations(darknet, description, paths, reference) if darknet and not stored else filter(None, [stored])
        )

    if own is None:
        description = foreign.described(file, description)
        with tempfile.TemporaryFile() as spool:
            return foreign.check_foreign(
                file, runner, description, references.Shared(expected(description), spool), terms
            )
    notes = tuple(differences(own, darknet)) if darknet else ()
    own = own.at_size((description.width, description.height)) if own.size_step else own
    if own.input_shape != description.input_shape:
        shapes = list(runner.input.shape or ()), list(description.input_encoding.dims)
        failure = "The model's input has shape {}, and the reference takes {}, channels last.".format(*shapes)
        return Verification(False, reference, failure=failure, differences=notes)
    result = check(file, runner, own, expected(own), terms)
    return replace(result if stored else at_another_size(result, file, runner, paths, terms), differences=notes)


def _cut_as(own: Description, darknet: DarknetModel) -> DarknetModel:
    """Classes that were only put in another order are as many, so there the checksum tells the whole model."""
    assert own.cut_from
    is_whole = len(own.names) < own.cut_from[1] or own.sources.get("weights_sha256") == darknet.checksums.get(
        "weights_sha256"
    )
    return with_only(darknet, own.cut_from[0]) if is_whole else darknet


def _trainer(own: Description | None, weights: StrPath | None) -> Trainer | None:
    """The one that the file records, unless the weights are Darknet files that were written from its checkpoint."""
    is_rewritten = own and FROM_CHECKPOINT in own.sources and weights and not is_foreign(Path(weights))
    return own.trained_with if own and (not is_rewritten or own.trained_with == pytorch_yolov4.NAME) else None


def _bare_description(stored: references.Expected | None) -> Description:
    assert stored
    height, width, channels = stored.image.shape
    if stored.values.ndim == 1:
        return Description(width, height, channels, numbered_names(len(stored.values)), "probabilities")
    return Description(width, height, channels, numbered_names(stored.values.shape[1] - 5))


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
    if darknet.whole:
        columns = [*range(5), *(5 + number for number in darknet.kept)]
        yield from (
            replace(each, values=each.values[:, columns])
            for each in expectations(darknet.whole, description, paths, reference)
        )
        return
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
            network,
            weights,
            network_inputs(paths, description.input_shape, description.resize) if paths else (e.image for e in builtin),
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
