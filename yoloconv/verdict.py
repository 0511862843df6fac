"""The one verdict. A job ends in checks, and its exit status, its truth and its last line all come from them."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from yoloconv.errors import FaultWarning, Message, Warnings
from yoloconv.words import plural


@dataclass(frozen=True)
class Check:
    name: str
    figure: float
    limit: float
    passed: bool
    text: str  # a sentence on what was found
    help: str  # what to do if it failed

    @classmethod
    def at_least(cls, name: str, figure: float, limit: float, text: str, help: str) -> "Check":
        return cls(name, figure, limit, bool(figure >= limit), text, help)

    @classmethod
    def at_most(cls, name: str, figure: float, limit: float, text: str, help: str) -> "Check":
        return cls(name, figure, limit, bool(figure <= limit), text, help)

    @classmethod
    def none_of(cls, name: str, faults: Sequence[Message], otherwise: str) -> "Check":
        """It counts the faults, and quotes the first."""
        if not faults:
            return cls(name, 0, 0, True, otherwise, "")
        more = f" (And {len(faults) - 1} more.)" if faults[1:] else ""
        return cls(name, len(faults), 0, False, faults[0].problem + more, faults[0].help)

    @property
    def message(self) -> Message:
        return Message(self.text, self.help)

    def to_dict(self) -> dict[str, Any]:
        """JSON has no NaN, so a figure that could not be measured is None."""
        figure = self.figure if math.isfinite(self.figure) else None
        return asdict(self) | {"figure": figure, "help": "" if self.passed else self.help}


class Checked:
    """The result of a job. It is true if all its checks passed."""

    if TYPE_CHECKING:

        @property
        def checks(self) -> tuple[Check, ...]: ...

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    def __bool__(self) -> bool:
        return self.passed


def verdict_keys(result: Checked) -> dict[str, Any]:
    """What the JSON of every such result has."""
    return {"passed": result.passed, "checks": [check.to_dict() for check in result.checks]}


def last_line(checks: Sequence[Check]) -> str:
    if not checks:
        return "Nothing was checked."
    failed = [check.name for check in checks if not check.passed]
    if failed:
        return f"FAILED {len(failed)} of {plural(len(checks), 'check')}: {', '.join(dict.fromkeys(failed))}."
    return f"Passed {plural(len(checks), 'check')}: {', '.join(dict.fromkeys(check.name for check in checks))}."


def run_checks(images: int, failures: Sequence[object], heard: Warnings) -> tuple[Check, ...]:
    """Those of any job that runs a model over images: all were read, and the model's results were sound."""
    asked = images + len(failures)
    text = "Every image was read."
    if failures:
        text = f"{len(failures)} of {plural(asked, 'image')} could not be read."
    faults = [message for message, category in heard.items() if issubclass(category, FaultWarning)]
    read = Check.at_least("images", images, asked, text, "Mend or remove those.")
    return read, Check.none_of("run", faults, "The run showed no fault.")
