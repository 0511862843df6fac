"""Verify another tool's export: find how it is meant to be run, and say why it differs if it does."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from yoloconv.commands.verify.check import Criteria, check
from yoloconv.commands.verify.mistakes import possible_mistakes
from yoloconv.commands.verify.objects import check_objects
from yoloconv.commands.verify.references import Expected, from_numpy
from yoloconv.commands.verify.result import ForeignInterface, Verification
from yoloconv.contract.description import Description
from yoloconv.engines.runner import Runner
from yoloconv.engines.table import engine_for_file
from yoloconv.errors import ModelError, WeightsError
from yoloconv.foreign.adapter import Adapter
from yoloconv.foreign.conventions import layout_of, possible_conventions, size_of
from yoloconv.foreign.trials import Trials, gives_every_box, hints_of, with_objects
from yoloconv.formats.file import ModelFile
from yoloconv.images.image_set import ImageSet
from yoloconv.importing.imported_model import ImportedModel
from yoloconv.importing.readers.graph_convolutions import convolutions_in, matched, steps_of
from yoloconv.importing.readers.recovered_export import as_one_graph
from yoloconv.models.model import Model, ModelSpec

_CLEARLY_CLOSER = 0.2  # a mistake must leave at most this share of the distance


def described(file: ModelFile, description: Description) -> Description:
    assert isinstance(file.content, Path)
    return replace(description, precision=file.format.precision_of(file.content))


def check_foreign(
    file: ModelFile, runner: Runner, description: Description, expected: Iterable[Expected], criteria: Criteria
) -> Verification:
    """`expected` is read several times."""
    layout = layout_of(runner.input, file.format.name, file.label)
    first = next(iter(expected))
    size, channels = size_of(runner.input, layout)
    if size not in (None, (description.width, description.height)) or channels not in (None, description.channels):
        shapes = list(runner.input.shape or ()), list(description.input_encoding.dims)
        failure = "The model's input has shape {}, and the reference takes {}, channels last.".format(*shapes)
        return Verification(criteria.reference, failure=failure)
    known = hints_of(description, first.row_count or len(first.values))
    conventions = possible_conventions(runner.input, layout, description.channels, None, None)
    try:
        if not (description.is_classifier or gives_every_box(runner, known, conventions[0], first.image)):
            expected = _with_samples(expected, description, criteria)
            image, values = with_objects((each.image, each.values) for each in expected)
            first = replace(first, image=image, values=values)
        trials = Trials(runner, known, conventions, first.image, description.is_classifier)
    except ModelError as error:
        return Verification(criteria.reference, failure=f"The model cannot be compared: {error.problem} {error.help}")

    def checked(adapter: Adapter, expected: Iterable[Expected], criteria: Criteria) -> Verification:
        if adapter.table.is_whole:
            result = check(file, runner, description, expected, criteria, adapter)
        else:
            spec = ModelSpec(file, description, engine_for_file(file, None), adapter=adapter)
            result = check_objects(Model(spec, runner), expected, criteria)
        convention = adapter.convention
        text = f"takes {adapter.convention} and gives {adapter.meaning}"
        return replace(
            result,
            found=ForeignInterface(
                runner.input.name,
                convention.normalization.black_white,
                convention.order,
                convention.layout,
                adapter.table.names,
                text,
            ),
        )

    best, distance = trials.closest(first.values, first.row_index)
    for adapter in trials.closest_for_each_output(best, first.values, first.row_index):
        result = checked(adapter, expected, criteria)
        if not result.passed:
            break
    if result.passed and result.objects is None and (selecting := trials.with_selection(best)):
        kept = checked(selecting, _with_samples(expected, description, criteria), criteria)
        return kept if kept.objects else result
    if result.passed or not criteria.imported or criteria.reference != "numpy" or result.objects == 0:
        return result
    network = criteria.imported.network
    weights = criteria.imported.weights
    for mistake in possible_mistakes(network):
        mistaken = replace(first, values=mistake.run(network, weights, first.image))
        adapter, rest = trials.closest(mistaken.values)
        all_nan = not np.isfinite(mistaken.values).any() and rest == 0
        if all_nan or (
            rest < _CLEARLY_CLOSER * distance and checked(adapter, [mistaken], replace(criteria, imported=None)).passed
        ):
            result = checked(adapter, expected, criteria)
            causes = "; and ".join(mistake.parts)
            verdict = "gives only NaN too, so that is likely the cause" if all_nan else "matches the model"
            advice = f"With a known mistake the reference {verdict}: {causes}. Convert the Darknet files with yoloconv."
            return replace(result, failure=f"{result.failure or ''} {advice}".strip(), mistakes=tuple(mistake.parts))
    cause = (
        _other_weights(file, criteria.imported) or "No usual input convention fits, and no known mistake explains it."
    )
    return replace(result, failure=f"{cause} {result.failure}")


def _with_samples(expected: Iterable[Expected], description: Description, criteria: Criteria) -> Iterable[Expected]:
    """The built-in image shows a trained model no object, but the demonstration's images may."""
    if not (criteria.on_builtin_images and criteria.imported and criteria.reference == "numpy"):
        return expected
    images = ImageSet().trial_inputs(description.input_shape)
    return [*expected, *from_numpy(criteria.imported.network, criteria.imported.weights, images)]


def _other_weights(file: ModelFile, imported: ImportedModel) -> str | None:
    """Folding a batch norm scales each filter, so only their directions are compared."""
    try:
        graph = as_one_graph(file)
        convolutions = convolutions_in(steps_of(graph, file.label), file.label)
        found = matched(convolutions, imported.network, file.label)
    except (ModelError, WeightsError):
        return None
    if isinstance(found, str):
        return None
    others = []
    for index, each in found.items():
        ours, theirs = (
            x.reshape(len(x), -1).astype(np.float64) for x in (imported.weights[index]["kernel"], each.kernel.oihw)
        )
        lengths = np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs, axis=1)
        is_turned = np.abs((ours * theirs).sum(axis=1)) < (1 - 1e-5) * lengths
        if is_turned.mean() > 0.5:
            others.append(index)
    if others in ([], [0]):  # the first may only take its channels in another order
        return None
    return (
        f"The file holds other weights than those given: {len(others)} of its {len(found)} kernels differ, from "
        f"{imported.network.layers[others[0]].origin} on. `yoloconv convert FILE -o NAME.weights` recovers its own."
    )
