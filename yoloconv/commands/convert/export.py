"""What `convert` returns for each file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from yoloconv.choices import FormatName
from yoloconv.commands.verify.result import Verification
from yoloconv.contract.description import Description
from yoloconv.formats.summary import Summary
from yoloconv.formats.table import FORMATS
from yoloconv.tensors import TensorInfo
from yoloconv.verdict import Check, Checked, verdict_keys
from yoloconv.words import brief

WEIGHTS_FORMAT = "weights"  # no engine runs it, so it has no row in the table of formats


@dataclass(frozen=True)
class Export(Checked):
    """A file that `convert` wrote. `verification` is None if that was turned off."""

    path: Path
    format: str
    description: Description
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    size_bytes: int
    verification: Verification | None
    made_from: tuple[Path, ...] = ()  # the cfg, weights and names, also those that were found and not named
    companions: tuple[Path, ...] = ()  # further files that were written for it, such as a label file

    @property
    def checks(self) -> tuple[Check, ...]:
        return () if self.verification is None else self.verification.checks

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON."""
        description = self.description.to_dict()
        return {
            "path": str(self.path),
            "format": self.format,
            "size_bytes": self.size_bytes,
            "inputs": [tensor.to_dict() for tensor in self.inputs],
            "outputs": [tensor.to_dict() for tensor in self.outputs],
            "description": description,
            "recipe": description.get("recipe"),
            "verification": None if self.verification is None else self.verification.to_dict(),
            **verdict_keys(self),
            "made_from": list(map(str, self.made_from)),
            "companions": list(map(str, self.companions)),
            "python": self.python,
            "instructions": self.instructions,
        }

    @property
    def python(self) -> str:
        """The few lines that load and run the file."""
        if self.format == WEIGHTS_FORMAT:
            name = self.description.trained_with
            trainer = f", trained_with={name!r}" if name else ""
            arguments = f"{str(self.path)!r}, cfg={str((*self.companions, *self.made_from)[0])!r}{trainer}"
            return f"import yoloconv\ndetector = yoloconv.Detector({arguments})"
        return FORMATS[cast(FormatName, self.format)].python(
            self.path, Summary(self.format, self.inputs, self.outputs, description=self.description)
        )

    @property
    def instructions(self) -> str:
        """The configuration for the program that the file was made for, or nothing."""
        if self.format == WEIGHTS_FORMAT:
            return ""
        return FORMATS[cast(FormatName, self.format)].instructions(self.path, self.description)

    def __repr__(self) -> str:
        return brief(self, "passed", "path", "size_bytes")
