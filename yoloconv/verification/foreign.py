"""Verify another tool's export: find how it is meant to be run, and say why it differs if it does."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from yoloconv.contract.description import Description
from yoloconv.engines.runner import Runner
from yoloconv.errors import ModelError
from yoloconv.formats.file import ModelFile
from yoloconv.models.foreign.adapter import Fit
from yoloconv.models.foreign.conventions import conventions, layout_of, size_of
from yoloconv.models.foreign.trials import Trials
from yoloconv.verification.check import Terms, check
from yoloconv.verification.mistakes import possible_mistakes
from yoloconv.verification.references import Expected
from yoloconv.verification.report import Found, Verification

_CLEARLY_CLOSER = 0.2  # a mistake must leave at most this share of the distance


def described(file: ModelFile, description: Description) -> Description:
    assert isinstance(file.content, Path)
    return replace(description, precision=file.format.precision_of(file.content))


def check_foreign(
    file: ModelFile, runner: Runner, description: Description, expected: Iterable[Expected], terms: Terms
) -> Verification:
    """`expected` is read several times."""
    layout, first = layout_of(runner.input, file.format.name, file.label), next(iter(expected))
    size, channels = size_of(runner.input, layout)
    if size not in (None, (description.width, description.height)) or channels not in (None, description.channels):
        shapes = list(runner.input.shape or ()), list(description.input_encoding.dims)
        failure = "The model's input has shape {}, and the reference takes {}, channels last.".format(*shapes)
        return Verification(False, terms.reference, failure=failure)
    try:
        trials = Trials(
            runner,
            description,
            conventions(runner.input, layout, description.channels, None, None),
            first.image,
            first.row_count or len(first.values),
        )
    except ModelError as error:
        return Verification(False, terms.reference, failure=f"The model cannot be compared: {error}")

    def checked(fit: Fit, expected: Iterable[Expected], terms: Terms) -> Verification:
        result = check(file, runner, fit.described(description), expected, terms, fit)
        way = fit.convention
        outputs = tuple(port.name for port in fit.layout.ports)
        found = Found(
            runner.input.name, way.black_white, way.order, way.layout, outputs, f"takes {way} and gives {fit.layout}"
        )
        return replace(result, found=found)

    best, distance = trials.closest(first.values, first.row_index)
    for fit in trials.closest_for_each_output(best.convention, first.values, first.row_index):
        if not (result := checked(fit, expected, terms)).passed:
            break
    if result.passed or not terms.darknet or terms.reference != "numpy":
        return result
    network, weights = terms.darknet.network, terms.darknet.weights
    for mistake in possible_mistakes(network):
        mistaken = replace(first, values=mistake.run(network, weights, first.image))
        fit, rest = trials.closest(mistaken.values)
        all_nan = not np.isfinite(mistaken.values).any() and rest == 0
        if all_nan or (
            rest < _CLEARLY_CLOSER * distance and checked(fit, [mistaken], replace(terms, darknet=None)).passed
        ):
            result, causes = checked(fit, expected, terms), "; and ".join(mistake.parts)
            verdict = "gives only NaN too, so that is likely the cause" if all_nan else "matches the model"
            advice = f"With a known mistake the reference {verdict}: {causes}. Convert the Darknet files with yoloconv."
            return replace(result, failure=f"{result.failure or ''} {advice}".strip(), mistakes=tuple(mistake.parts))
    return replace(
        result, failure=f"No usual input convention fits, and no known mistake explains it. {result.failure}"
    )
