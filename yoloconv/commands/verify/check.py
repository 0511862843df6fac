"""Compare a model with a reference over some images, and give the verdict."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from yoloconv.commands.verify.differences import from_other_weights
from yoloconv.commands.verify.drift import Drift
from yoloconv.commands.verify.first_fault import Fault, decoded_from_own_maps, decoding_fault, first_fault
from yoloconv.commands.verify.observed import observe
from yoloconv.commands.verify.references import Expected, on_builtin_images
from yoloconv.commands.verify.result import BOX_LIMITS, SCORE_LIMITS, Agreement, Verification
from yoloconv.commands.verify.row_errors import CONFIDENT, add_agreement, aligned, overflowing, row_errors
from yoloconv.contract.description import Description
from yoloconv.contract.predictions import Rows
from yoloconv.darknet.weights import refuse_huge_values
from yoloconv.engines.runner import EngineOptions, Runner
from yoloconv.engines.table import engine_for_file, open_runner
from yoloconv.errors import ModelError, warn
from yoloconv.foreign.adapter import Adapter
from yoloconv.formats.file import ModelFile
from yoloconv.importing.imported_model import ImportedModel
from yoloconv.models.model import Model, ModelSpec
from yoloconv.parallel import usable_cores

_EXACT = SCORE_LIMITS["numpy"], BOX_LIMITS["numpy"]


@dataclass(frozen=True)
class Criteria:
    """The reference and the limits for a verification."""

    reference: str
    tolerance: float | None
    imported: ImportedModel | None  # with the Darknet files at hand, a failure can name its layer
    on_builtin_images: bool = False
    needs_objects: bool = False  # the images are those of the calibration, which should show some

    @property
    def arithmetic(self) -> str:
        """The precision whose limits apply to this model."""
        return "opencv" if self.reference == "opencv" else "numpy"


def open_exactly(file: ModelFile) -> Runner:
    return open_runner(file, EngineOptions(usable_cores(), verifying=True))


def check(
    file: ModelFile,
    runner: Runner,
    description: Description,
    expectations: Iterable[Expected],
    criteria: Criteria,
    adapter: Adapter | None = None,
) -> Verification:
    spec = ModelSpec(file, description, engine_for_file(file, None, verifying=True), adapter=adapter)
    try:
        comparison = _Comparison(Model(spec, runner, all_outputs=True), criteria)
        for expected in expectations:
            comparison.add(expected)
        result = comparison.verdict()
    except ModelError as error:
        return Verification(criteria.reference, failure=error.problem)
    imported = criteria.imported
    if imported and not result.passed and adapter is None:  # another tool's file may yet pass in another reading
        refuse_huge_values(imported.network, imported.weights, imported.path)
    return result


class _Comparison:
    """Rows are held to limits, except in int8. Whatever was rounded must also show no error with a direction."""

    def __init__(self, model: Model, criteria: Criteria) -> None:
        self._model = model
        self._criteria = criteria
        precision = model.description.precision
        kind = "fp16" if precision == "fp16" else criteria.arithmetic
        self._limits: tuple[float, float] | None = (
            None if precision == "int8" else (SCORE_LIMITS[kind], BOX_LIMITS[kind])
        )
        if criteria.tolerance is not None:
            self._limits = criteria.tolerance, 10 * criteria.tolerance
        score_limit, box_limit = self._limits or (None, None)
        agreement = Agreement(0, 0, 0, 0) if precision == "int8" else None
        self._result = Verification(
            criteria.reference,
            score_limit=score_limit,
            box_limit=box_limit,
            agreement=agreement,
            engine=model.runner.engine,
            grounds=criteria.imported.grounds if criteria.imported else (),
        )
        self._drift = None if precision == "float32" else Drift(model.description)
        self._outside: tuple[Expected, str] | None = None  # the first image with rows outside the limits
        self._fault: Fault | None = None
        self._any_finite = False

    def add(self, expected: Expected) -> None:
        description = self._model.description
        result = self._result
        observed, wanted = aligned(observe(self._model, expected), expected, description)
        scores, boxes = row_errors(observed, wanted)
        first = result.images == 0
        rows = len(scores) if expected.values.ndim == 2 else 0
        lost = overflowing(wanted)
        self._any_finite |= not lost.all()
        self._result = replace(
            result,
            images=result.images + 1,
            boxes=rows,
            boxes_in_model=expected.row_count or rows,
            overflows=result.overflows + int(lost.sum()),
            max_score_error=float(np.max(scores, initial=0 if first else result.max_score_error)),
            max_box_error=float(np.max(boxes, initial=0 if first else result.max_box_error)),
            agreement=result.agreement
            and add_agreement(
                result.agreement,
                observed[0].final,
                Rows(wanted, scores=observed[0].scores).final,
                description,
            ),
        )
        score_limit, box_limit = self._limits or (np.inf, np.inf)
        finite = np.isfinite(scores) & np.isfinite(boxes)
        wrong = ~(finite & (scores <= score_limit) & (boxes <= box_limit))
        if wrong.any() and not self._outside:
            how = "are outside the limits" if finite.all() else "hold NaN or infinity"
            self._outside = expected, f"{wrong.sum()} of {len(wrong)} rows {how}, from row {wrong.argmax()} on."
        if self._drift:
            if own := self._exact_parts(expected, first):  # unlike an nms model's, these are not multiplied
                observed, wanted = aligned([Rows(own.values)], expected, description)
            self._drift.add(observed[0].centred, wanted, expected.row_index)

    def verdict(self) -> Verification:
        if self._result.images == 0:
            return replace(self._result, failure="There was nothing to compare.")
        if not self._any_finite:
            return replace(self._result, failure=self._why_nothing_is_finite())
        sentence = self._locate_rows_outside()
        sentences = [sentence] if sentence else []
        if self._fault:
            sentences.append(self._fault[1])
        elif not sentences and self._drift and (sentence := self._rounding_fault(self._drift)):
            sentences.append(sentence)
        layer = self._fault[0].index if self._fault else None
        return replace(self._result, failure=" ".join(sentences) or None, layer=layer)

    def _exact_parts(self, expected: Expected, first: bool) -> Expected | None:
        """Check what rounding does not touch: the decoding, and in fp16 each layer on its own."""
        imported = self._criteria.imported
        if imported is None or self._model.file.description is None:
            return None
        if not first and self._model.description.outputs in ("boxes", "raw"):
            return None  # its outputs are the same rows, so a second run would add nothing
        own = decoded_from_own_maps(self._model, imported.network, expected)
        limits = self._limits if self._limits and self._criteria.tolerance is not None else _EXACT
        if first and self._model.description.precision == "fp16" and self._criteria.tolerance is None:
            self._fault = first_fault(self._model, imported.network, imported.weights, expected, limits)
        elif first and own:
            self._fault = decoding_fault(self._model, imported.network, own, limits)
        return own

    def _locate_rows_outside(self) -> str | None:
        if not self._outside:
            return None
        (expected, sentence) = self._outside
        imported = self._criteria.imported
        if self._model.description.precision == "int8":  # its inner maps are rescaled, so no layer can be compared
            return sentence + (" int8 moves single rows a long way, so drop --tolerance." if self._limits else "")
        if imported and self._limits and not self._fault:
            self._fault = first_fault(self._model, imported.network, imported.weights, expected, self._limits)
            if not self._fault and not self._model.spec.adapter:
                sentence += (
                    " No single layer differs from the NumPy reference, so small differences add up, or the chosen "
                    "reference itself differs. If that is acceptable, raise --tolerance."
                )
        return sentence

    def _why_nothing_is_finite(self) -> str:
        imported = self._criteria.imported
        diverged = self._criteria.on_builtin_images
        if imported and not diverged:
            best = next(on_builtin_images(imported.network, imported.weights, tame=False))
            diverged = bool(overflowing(np.atleast_2d(best.values)).all())
        if diverged:
            return (
                "The reference itself gives NaN or infinity in every row, on lively, dull and blank images: the "
                "weights are diverged, or belong to another cfg. If they work on your images, give --images."
            )
        return (
            "The reference itself overflows in every row on these images. Give ones like the training's with --images."
        )

    def _rounding_fault(self, drift: Drift) -> str | None:
        description = self._model.description
        criteria = self._criteria
        counts = self._result.agreement
        faults = list(drift.faults())[:1]
        if counts and not counts.holds(spare=1 if drift.has_evidence else 0):
            faults.append("The int8 model has lost the reference's detections.")
        if faults:
            other_images = "check it on your own --images, or " if criteria.on_builtin_images else ""
            remedy = (
                f" If the Darknet files are the right ones, {other_images}calibrate on more images like those that "
                "it will see, or use --quantize fp16."
            )
            return " ".join(faults) + " Rounding does not explain that." + (remedy if counts else "")
        if counts is None:
            return None
        if criteria.imported and self._model.file.description and from_other_weights(description, criteria.imported):
            return (
                "It was made from other weights, as their checksums show, and rounding to int8 would hide a small "
                "difference. Give the weights that it was made from, or convert these."
            )
        if counts.expected == 0:
            nothing = (
                f"The reference finds nothing with a score above {CONFIDENT} in these images, so there are no "
                "detections to compare. Give other images with --images: ones that show the model's objects."
            )
            if not drift.has_evidence or (criteria.needs_objects and not description.suppression):
                return nothing
            warn(
                "the reference finds nothing, so only the model's rows were compared.",
                "Give --images that show the model's objects.",
            )
        return None
