"""Write Darknet's own weights, which is how a model that was tuned in Keras gets back to Darknet."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from yoloconv.contract.description import describe
from yoloconv.conversion.export import WEIGHTS_FORMAT, Export
from yoloconv.darknet.loading import DarknetModel
from yoloconv.darknet.weights import read_header, read_weights, write_weights
from yoloconv.errors import VerificationError, warn
from yoloconv.formats.file import ModelFile
from yoloconv.formats.table import FORMATS
from yoloconv.graph.lower import lower
from yoloconv.verification.check import Terms, check, open_exactly
from yoloconv.verification.job import expectations


def is_weights_path(path: Path) -> bool:
    return path.suffix.lower() == ".weights"


def write(darknet: DarknetModel, path: Path, scratch: Path) -> Export:
    if darknet.network.trained_with:
        warn(f"{path}: needs --trained-with {darknet.network.trained_with} too. Darknet would give other boxes.")
    seen = next((read_header(file).images_seen for file in darknet.files if is_weights_path(file)), 0)
    write_weights(scratch, darknet.network, darknet.weights, seen)
    description = describe(darknet.network, darknet.names, darknet.checksums)
    return Export(path, WEIGHTS_FORMAT, description, (), (), scratch.stat().st_size, None, darknet.files)


def verified(export: Export, scratch: Path, darknet: DarknetModel, pictures: Sequence[Path], terms: Terms) -> Export:
    """The file is read back and run, as `detect` would run it."""
    stored, description = read_weights(scratch, darknet.network), export.description
    file = ModelFile.of(lower(darknet.network, stored, description), FORMATS["tflite"])
    result = check(file, open_exactly(file), description, expectations(darknet, description, pictures), terms)
    if not result.passed:
        raise VerificationError(f"{export.path} was not written.\n{result}")
    return replace(export, verification=result)
