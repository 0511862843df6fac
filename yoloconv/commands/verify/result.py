"""The result of a verification, and the limits that it is held to."""

import math
from dataclasses import asdict, dataclass
from typing import Any

from yoloconv.choices import SCORE_TOLERANCE
from yoloconv.errors import Message
from yoloconv.verdict import Check, Checked, verdict_keys
from yoloconv.words import brief, plural

SCORE_LIMITS = {"numpy": SCORE_TOLERANCE, "opencv": 2e-3, "fp16": 5e-2}  # OpenCV's batch-norm epsilon differs
BOX_LIMITS = {"numpy": 5e-3, "opencv": 5e-3, "fp16": 1e-1}  # times (1 + |value|)
AGREEMENT_LIMIT = 0.75


def remedy_for(precision: str) -> str:
    """For an export that differs from the model that it was just made from."""
    if precision == "int8":
        return "Give --calibration more images like those that the model will see, or use --quantize fp16."
    if precision == "fp16":
        return "Drop --quantize, or accept the difference with --tolerance."
    return "Try another format, and report this as a fault in yoloconv."


@dataclass(frozen=True)
class Agreement:
    """How an int8 model's detections compare with the reference's."""

    expected: int  # the reference's confident detections
    found: int  # those of them that the model has too
    reported: int  # the model's confident detections
    confirmed: int  # those of them that the reference has too

    def holds(self, spare: int) -> bool:
        """`spare` may be lost by chance whatever their share, which matters where there are only two or three."""
        sides = ((self.found, self.expected), (self.confirmed, self.reported))
        return all(matched >= min(AGREEMENT_LIMIT * total, total - spare) for matched, total in sides)


@dataclass(frozen=True)
class ForeignInterface:
    """The input convention and outputs that were found for another tool's file, or else the closest ones."""

    input: str
    input_range: tuple[float, float]
    channel_order: str
    layout: str
    outputs: tuple[str, ...]
    text: str


@dataclass(frozen=True)
class Verification(Checked):
    """`max_box_error` is |difference| / (1 + |value|). The limits are None where rows are not held to any."""

    reference: str
    images: int = 0
    boxes: int = 0  # compared for each image; 0 for a classifier
    boxes_in_model: int = 0  # more than `boxes` where a stored reference holds only some rows
    max_score_error: float = math.nan
    max_box_error: float = math.nan
    score_limit: float | None = None
    box_limit: float | None = None
    agreement: Agreement | None = None
    failure: str | None = None
    layer: int | None = None  # the first Darknet layer that differs
    overflows: int = 0  # rows, over all images, in which the reference holds values that cannot be compared
    differences: tuple[str, ...] = ()  # between the file's description and the given Darknet files
    other_size: tuple[int, int] | None = None  # the second width and height at which a model of free size passed
    engine: str | None = None
    found: ForeignInterface | None = None
    mistakes: tuple[str, ...] = ()  # well-known ones that explain why another tool's file differs
    objects: int | None = None  # how many were compared, where a file gives only the objects that it keeps
    grounds: tuple[str, ...] = ()  # for taking the model to be read rightly, which is not proved

    @property
    def checks(self) -> tuple[Check, ...]:
        remedy = "Check that it was made from these files, or convert them again."
        text = f"{plural(self.images, 'image')} could be compared."
        checks = [Check.at_least("images", self.images, 1, text, remedy)]
        if self.images and self.score_limit is not None:
            text = f"The worst score error is {self.max_score_error:.1e}, and the limit is {self.score_limit:g}."
            checks.append(Check.at_most("scores", self.max_score_error, self.score_limit, text, remedy))
        if self.images and (self.boxes or self.objects) and self.box_limit is not None:
            text = f"The worst box error is {self.max_box_error:.1e}, and the limit is {self.box_limit:g}."
            checks.append(Check.at_most("boxes", self.max_box_error, self.box_limit, text, remedy))
        faults = [Message(self.failure, remedy)] if self.failure else []
        return *checks, Check.none_of("reference", faults, "Nothing sets the model apart from the reference.")

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON, which has no NaN: an error that could not be measured is None."""
        values = {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in asdict(self).items()}
        return verdict_keys(self) | values

    def __str__(self) -> str:
        return self.report(verbose=True)

    def report(self, verbose: bool) -> str:
        """Unless `verbose`, one that passed is without its figures and its grounds."""
        has_figures = self.images and (verbose or not self.passed)
        verdict = "Verified" if self.passed else "FAILED verification"
        images = plural(self.images, "image")
        what = f"all {self.boxes} boxes" if self.boxes else "all class probabilities"
        if self.boxes < self.boxes_in_model:
            what = f"{self.boxes} of the {self.boxes_in_model} boxes"
        if self.objects is not None:
            what = f"the {plural(self.objects, 'object')} that it keeps"
        elif self.agreement:
            by = (
                "its detections and the statistics of its rows"
                if self.agreement.expected
                else "the statistics of its rows alone"
            )
            what = f"int8, by {by},"
        lines = [
            f"{verdict} against {self.reference}" + (f": {what} on {images}, in {self.engine}." if self.images else ".")
        ]
        if self.found:
            lines.append(f"  {'it' if self.passed or self.mistakes else 'at its closest, it'} {self.found.text}")
        if self.objects is not None:
            lines.append("  this is a weaker check than one of every box, since the file drops the others")
        counts = self.agreement
        if counts and counts.expected:
            lines.append(
                f"  detections agree: {counts.found} of the reference's {counts.expected} are found "
                f"({counts.found / counts.expected:.0%}), and {counts.confirmed} of the model's "
                f"{counts.reported} are in the reference (limit {AGREEMENT_LIMIT:.0%} each, or all but one)"
            )
        if has_figures and self.score_limit is not None:
            lines.append(f"  worst score error {self.max_score_error:.1e} (limit {self.score_limit:g})")
        if has_figures and (self.boxes or self.objects) and self.box_limit is not None:
            lines.append(
                f"  worst box error   {self.max_box_error:.1e} (limit {self.box_limit:g}, relative to 1 + |value|)"
            )
        if self.other_size:
            lines.append("  its size is free, and it is right at {}x{} too".format(*self.other_size))
        if self.overflows:
            lines.append(
                f"  the reference overflows in {self.overflows} rows, of which only the finite values are compared"
            )
        if self.failure:
            lines.append(f"  {self.failure}")
        lines += [f"  note: {difference}" for difference in self.differences]
        if verbose and self.passed and self.grounds:
            lines.append("So the file computes the model as it was read. That it was read rightly rests on this:")
            lines += [f"  {ground}" for ground in self.grounds]
        return "\n".join(lines)

    def __repr__(self) -> str:
        return brief(self, "passed", "images", "boxes", "max_score_error", "max_box_error")
