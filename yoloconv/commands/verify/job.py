"""The `verify` job."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from yoloconv.choices import Trainer
from yoloconv.commands.verify import foreign, references
from yoloconv.commands.verify.check import Criteria, check, open_exactly
from yoloconv.commands.verify.differences import differences
from yoloconv.commands.verify.options import VerifyOptions
from yoloconv.commands.verify.result import Verification
from yoloconv.contract.description import WEIGHTS_FILE, WEIGHTS_KEY, Description
from yoloconv.darknet import pytorch_yolov4
from yoloconv.darknet.names import numbered_names
from yoloconv.engines.runner import Runner
from yoloconv.errors import UsageError
from yoloconv.files import Paths
from yoloconv.foreign.conventions import layout_of, size_of
from yoloconv.formats.file import ModelFile
from yoloconv.graph.free_size import other_size
from yoloconv.images.image_set import ImageSet
from yoloconv.importing.class_subset import with_only
from yoloconv.importing.identify import Identified, identify, open_export
from yoloconv.importing.imported_model import ImportedModel
from yoloconv.models.weights import read_model
from yoloconv.options.declarations import NOT_FOR_OUR_EXPORTS, refuse_options
from yoloconv.options.keywords import takes
from yoloconv.options.values import Size


@takes(VerifyOptions)
def verify(options: VerifyOptions) -> Verification:
    """Compare every row and column of an exported model's outputs with a reference.

    `reference` is "numpy", "opencv" or an .npz file, which needs no `cfg` and `weights`. `tolerance`
    is the limit on scores; ten times it applies to boxes. `size` is only for a graph that does not
    record its own. A model that differs gives a result with `passed` false, not an exception.
    """
    reference = str(options.reference)
    file = open_export(options.model)
    stored = None if reference in ("numpy", "opencv") else _stored(reference, options.images)
    images = ImageSet.of(options.images)
    has_images = images.count > 0  # a fault in their paths is reported before the slow work

    own = file.description
    runner = None
    size = options.size
    if stored:
        size = stored.image.shape[1], stored.image.shape[0]
    elif size is None and own:
        size = own.input_shape.size_wh
    elif size is None:  # only its engine can tell the size of another tool's file
        runner = open_exactly(file)
        size, _ = size_of(runner.input, layout_of(runner.input, file.format.name, file.label))
    imported = None
    if not stored or options.cfg is not None or options.weights is not None:
        imported = _imported_as(own, options, images, size)
    else:
        refuse_options(options, reference, *NOT_FOR_OUR_EXPORTS)
    runner = runner or open_exactly(file)  # last, so that faults in the Darknet files need not wait for it
    description = imported.description if imported else _bare_description(stored)
    criteria = Criteria(reference, options.tolerance, imported, on_builtin_images=not (stored or has_images))

    def expected(description: Description) -> Iterator[references.Expected]:
        if stored:
            return iter([stored])
        assert imported
        return expectations(imported, description, images, reference)

    if own is None:
        description = foreign.described(file, description)
        with tempfile.TemporaryFile() as spool:
            return foreign.check_foreign(
                file, runner, description, references.SpooledResults(expected(description), spool), criteria
            )
    notes = tuple(differences(own, imported)) if imported else ()
    own = own.at_size((description.width, description.height)) if own.size_step else own
    if own.input_shape != description.input_shape:
        shapes = list(runner.input.shape or ()), list(description.input_encoding.dims)
        failure = "The model's input has shape {}, and the reference takes {}, channels last.".format(*shapes)
        return Verification(reference, failure=failure, differences=notes)
    result = check(file, runner, own, expected(own), criteria)
    return replace(result if stored else at_another_size(result, file, runner, images, criteria), differences=notes)


def _imported_as(own: Description | None, options: VerifyOptions, images: ImageSet, size: Size | None) -> ImportedModel:
    """Read as the export records, so that the options which chose the weights need not be given again."""
    if own:
        weights = options.weights or options.cfg
        found = identify(weights) if weights else None
        options = replace(options, trained_with=options.trained_with or _trainer(own, found))
        if found and found.container == "pytorch" and options.weights_key is None:
            options = replace(options, weights_key=own.sources.get(WEIGHTS_KEY))
    imported = read_model(
        options.cfg,
        options.weights,
        options,
        images,
        recorded=own.recipe if own else None,
        size=size,
        random_seed=options.random_seed,
    )
    if own and own.cut_from and own.cut_from[1] == imported.network.classes and max(own.cut_from[0]) < own.cut_from[1]:
        return _cut_as(own, imported)
    return imported


def _cut_as(own: Description, imported: ImportedModel) -> ImportedModel:
    """Classes that were only put in another order are as many, so there the checksum tells the whole model."""
    assert own.cut_from
    is_whole = len(own.names) < own.cut_from[1] or own.sources.get("weights_sha256") == imported.checksums.get(
        "weights_sha256"
    )
    return with_only(imported, own.cut_from[0]) if is_whole else imported


def _trainer(own: Description, weights: Identified | None) -> Trainer | None:
    """The trainer that the file records, unless the weights are Darknet files that were written from its checkpoint."""
    trainer = own.recipe.trainer if own.recipe else None
    if trainer is None or (trainer.value == "darknet" and trainer.origin != "given"):
        return None
    is_rewritten = WEIGHTS_FILE in own.sources and weights and weights.kind in ("cfg", "weights")
    if is_rewritten and trainer.value != pytorch_yolov4.NAME:
        return None
    return trainer.value


def _bare_description(stored: references.Expected | None) -> Description:
    assert stored
    height, width, channels = stored.image.shape
    if stored.values.ndim == 1:
        return Description(width, height, channels, numbered_names(len(stored.values)), "probabilities")
    return Description(width, height, channels, numbered_names(stored.values.shape[1] - 5))


def at_another_size(
    result: Verification, file: ModelFile, runner: Runner, images: ImageSet, criteria: Criteria
) -> Verification:
    """A model whose size is free must also be right at a second one, which is not square."""
    if not (result.passed and file.description and file.description.size_step and criteria.imported):
        return result
    size = other_size(file.description)
    imported = criteria.imported.at_size(size)
    description = replace(file.description.at_size(size), heads=tuple(head.decoding for head in imported.network.heads))
    expected = expectations(imported, description, images.first(), criteria.reference)
    second = check(file, runner, description, expected, replace(criteria, imported=imported, needs_objects=False))
    if not second.passed:
        return replace(second, failure=f"At {size[0]}x{size[1]}: {second.failure}")
    return replace(
        result,
        other_size=size,
        max_score_error=max(result.max_score_error, second.max_score_error),
        max_box_error=max(result.max_box_error, second.max_box_error),
    )


def expectations(
    imported: ImportedModel, description: Description, images: ImageSet, reference: str = "numpy"
) -> Iterator[references.Expected]:
    """The reference's results on the images, or on built-in ones if there are none."""
    if imported.whole:
        columns = [*range(5), *(5 + number for number in imported.kept)]
        yield from (
            replace(each, values=each.values[:, columns])
            for each in expectations(imported.whole, description, images, reference)
        )
        return
    network = imported.network
    weights = imported.weights
    builtin = references.on_builtin_images(network, weights, tame=description.precision != "float32")
    compute = references.from_numpy
    if reference == "opencv":
        from yoloconv.commands.verify.opencv import from_opencv as compute

    if description.input_type == "encoded":
        from yoloconv.commands.verify import encoded

        for file in encoded.image_files(images.paths, None if images else next(builtin).image):
            pixels, placement = encoded.fitted(file, description)
            yield replace(next(compute(network, weights, [pixels])), file=file, placement=placement)
    elif images:
        yield from compute(network, weights, images.inputs(description.input_shape, description.resize))
    elif reference == "opencv":
        yield from compute(network, weights, (each.image for each in builtin))
    else:
        yield from builtin


def _stored(reference: str, images: Paths | None) -> references.Expected:
    if not reference.lower().endswith(".npz"):
        raise UsageError(f"{reference!r} is not a reference.", "Choose numpy, opencv or an .npz file.")
    if images is not None:
        raise UsageError("an .npz reference brings its own image.", "Drop --images.")
    return references.from_npz(Path(reference))
