"""Write Darknet's own files, which is how a model from Keras or another trainer gets back to Darknet."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from yoloconv.contract.description import PARTIAL
from yoloconv.conversion.companions import companions_of
from yoloconv.conversion.export import WEIGHTS_FORMAT, Export
from yoloconv.darknet import pytorch_yolov4
from yoloconv.darknet.layers import Network
from yoloconv.darknet.parser import parse
from yoloconv.darknet.sections import Dialect, read_cfg
from yoloconv.darknet.weights import read_header, read_weights, write_weights
from yoloconv.errors import VerificationError, warn
from yoloconv.formats.file import ModelFile
from yoloconv.formats.table import FORMATS
from yoloconv.graph.lower import lower
from yoloconv.importing.imported import ImportedModel
from yoloconv.importing.ports import PORTS
from yoloconv.scratch import staged
from yoloconv.verification.check import Criteria, check, open_exactly
from yoloconv.verification.job import expectations


def is_weights_path(path: Path) -> bool:
    return path.suffix.lower() == ".weights"


def write(
    imported: ImportedModel, path: Path, pictures: Sequence[Path], criteria: Criteria | None, stack: ExitStack
) -> Export:
    """The files take their places when `stack` closes. Without `criteria`, they are not verified."""
    plain = _as_darknet_reads_it(imported, path)
    lost = _lost_habits(imported.network, plain.network)
    scratch = stack.enter_context(staged(path))
    seen = next((read_header(file).images_seen for file in imported.files if is_weights_path(file)), 0)
    if PARTIAL in imported.checksums:  # Darknet would take the training for finished
        seen = 0
    write_weights(scratch, plain.network, plain.weights, seen)
    companions = companions_of(plain, path)
    written = {other: stack.enter_context(staged(other)) for other in companions}
    for other, text in companions.items():
        written[other].write_text(text, "utf-8")
    description = plain.description
    export = Export(
        path, WEIGHTS_FORMAT, description, (), (), scratch.stat().st_size, None, imported.files, tuple(companions)
    )
    if criteria is None:
        if lost:
            warn(f"Prefer another format. {path}: gives other scores than its trainer, since no cfg can say {lost}.")
        return export
    # The files are read back and run, as `detect` would run them.
    cfg = written.get(path.with_suffix(".cfg"))
    network = parse(read_cfg(cfg)) if cfg and not plain.network.trained_with else plain.network
    stored = replace(description, heads=tuple(head.decoding for head in network.heads))
    file = ModelFile.of(lower(network, read_weights(scratch, network), stored), FORMATS["tflite"])
    wanted = imported if lost else plain
    expected = expectations(wanted, description, pictures)
    result = check(file, open_exactly(file), stored, expected, replace(criteria, imported=wanted))
    if not result.passed:
        remedy = f"\nNo cfg can say {lost}. Write another format, or accept the difference with --tolerance."
        raise VerificationError(f"{path} was not written.\n{result}{remedy if lost else ''}")
    return replace(export, verification=result)


def _as_darknet_reads_it(imported: ImportedModel, path: Path) -> ImportedModel:
    """A trainer's epsilon goes into the variances. Its other habits are lost."""
    own = imported.cfg.dialect
    (_, height, width) = imported.network.input_shape
    cfg = replace(imported.cfg, trained_with=None, dialect=Dialect())
    if imported.network.trained_with == pytorch_yolov4.NAME:
        warn(f"Add {pytorch_yolov4.OPTION} wherever you use {path}. Darknet would give other boxes.")
        cfg = replace(imported.cfg, dialect=PORTS["pytorch-yolov4"].dialect)
    if own == cfg.dialect and imported.network.trained_with == cfg.trained_with:
        return imported
    step = np.float32(own.epsilon - cfg.dialect.epsilon)
    weights = tuple(x | {"variance": x["variance"] + step} if "variance" in x else x for x in imported.weights)
    return replace(imported, cfg=cfg, weights=weights).at_size((width, height))


def _lost_habits(trained: Network, plain: Network) -> str:
    habits = {"zero_border": "the zeros around its stride-1 pool", "bilinear": "its bilinear upsampling"}
    return " or ".join(text for key, text in habits.items() if _has(trained, key) and not _has(plain, key))


def _has(network: Network, habit: str) -> bool:
    return any(getattr(layer, habit, False) for layer in network.layers)
