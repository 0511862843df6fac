"""Write Darknet's own files, which is how a model from Keras or another trainer gets back to Darknet."""

import filecmp
import hashlib
import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from yoloconv.commands.convert.export import WEIGHTS_FORMAT, Export
from yoloconv.commands.verify.check import Criteria, check, open_exactly
from yoloconv.commands.verify.job import expectations
from yoloconv.commands.verify.result import remedy_for
from yoloconv.contract.description import PARTIAL
from yoloconv.darknet import pytorch_yolov4
from yoloconv.darknet.layers import Network
from yoloconv.darknet.names import listed_names
from yoloconv.darknet.parser import parse, try_parse
from yoloconv.darknet.sections import Dialect, read_cfg
from yoloconv.darknet.weights import read_header, read_weights, write_weights
from yoloconv.errors import UsageError, VerificationError, inform, warn
from yoloconv.files import decode_syntax, read_bytes, refuse_overwriting
from yoloconv.formats.file import ModelFile
from yoloconv.formats.table import FORMATS
from yoloconv.graph.lower import lower
from yoloconv.images.image_set import ImageSet
from yoloconv.importing.imported_model import ImportedModel
from yoloconv.importing.recipe.ports import PORTS
from yoloconv.importing.stock import with_size
from yoloconv.scratch import staged
from yoloconv.shell import quoted

# The checksums are of the rest of the cfg and of the names, and show whether they were edited.
_HEADING = "# Written by yoloconv, for the weights of the same name. Checksums: {} {}\n\n"


def is_weights_path(path: Path) -> bool:
    return path.suffix.lower() == ".weights"


def write(imported: ImportedModel, path: Path, images: ImageSet, criteria: Criteria | None, stack: ExitStack) -> Export:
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
        written[other].write_bytes(text.encode())
    description = plain.description
    if description.thresholds:
        words = quoted(description.thresholds.in_words(description.names))
        inform(f"{path} cannot hold thresholds, so give --threshold {words} wherever you use it.")
    export = Export(
        path, WEIGHTS_FORMAT, description, (), (), scratch.stat().st_size, None, imported.files, tuple(companions)
    )
    if criteria is None:
        if lost:
            warn(f"{path} gives other scores than its trainer, since no cfg can say {lost}.", "Prefer another format.")
        return export
    # The files are read back and run, as `detect` would run them.
    cfg = written.get(path.with_suffix(".cfg"))
    network = parse(read_cfg(cfg)) if cfg and not plain.network.trained_with else plain.network
    stored = replace(description, heads=tuple(head.decoding for head in network.heads))
    file = ModelFile.of(lower(network, read_weights(scratch, network), stored), FORMATS["tflite"])
    wanted = imported if lost else plain
    expected = expectations(wanted, description, images)
    result = check(file, open_exactly(file), stored, expected, replace(criteria, imported=wanted))
    if not result.passed:
        remedy = f"Write another format, since no cfg can say {lost}, or accept the difference with --tolerance."
        raise VerificationError(f"{path} was not written.\n{result}", remedy if lost else remedy_for("float32"))
    return replace(export, verification=result)


def _as_darknet_reads_it(imported: ImportedModel, path: Path) -> ImportedModel:
    """A trainer's epsilon goes into the variances. Its other habits are lost."""
    own = imported.cfg.dialect
    (_, height, width) = imported.network.input_shape
    cfg = replace(imported.cfg, trained_with=None, dialect=Dialect())
    if imported.network.trained_with == pytorch_yolov4.NAME:
        warn(
            f"Darknet would give other boxes with {path}, since it reads the cfg otherwise.",
            f"Add {pytorch_yolov4.OPTION} wherever you use it.",
        )
        cfg = replace(imported.cfg, dialect=PORTS["pytorch-yolov4"].dialect)
    if own == cfg.dialect and imported.network.trained_with == cfg.trained_with:
        return imported
    step = np.float32(own.epsilon - cfg.dialect.epsilon)
    weights = tuple(x | {"variance": x["variance"] + step} if "variance" in x else x for x in imported.weights)
    return replace(imported, cfg=cfg, weights=weights).at_size((width, height))


def _lost_habits(trained: Network, plain: Network) -> str:
    habits = {
        "zero_border": "the zeros around its stride-1 pool",
        "bilinear": "its bilinear upsampling",
        "same_padding": "its SAME padding at stride 2",
    }
    return " or ".join(text for key, text in habits.items() if _has(trained, key) and not _has(plain, key))


def _has(network: Network, habit: str) -> bool:
    return any(getattr(layer, habit, False) for layer in network.layers)


def companions_of(imported: ImportedModel, weights: Path) -> dict[Path, str]:
    """The text of the cfg and of the names file, for those that have to be written."""
    cfg_path = weights.with_suffix(".cfg")
    names_path = weights.with_suffix(".names")
    cfg = with_size(imported.cfg, imported.network.input_shape.size_wh)
    if imported.recorded:
        cfg = replace(cfg, net=cfg.net.with_value("letter_box", int(imported.recorded.resize == "letterbox")))
    names = _listed(imported.names)
    old_cfg = decode_syntax(read_bytes(cfg_path, UsageError)) if cfg_path.exists() else ""
    old_names = _listed(listed_names(names_path)) if names_path.exists() else ""
    heading = re.match(_HEADING.format(r"(\w+)", r"(\w+)").replace("\n", r"\r?\n"), old_cfg)
    files = {}
    if not (old_cfg and _is_the_given_cfg(cfg_path, imported)):
        if old_cfg and not (heading and heading[1] == _checksum(old_cfg[heading.end() :])):
            raise _in_the_way(cfg_path, weights)
        files[cfg_path] = _HEADING.format(_checksum(cfg.text()), _checksum(names)) + cfg.text()
    if old_names != names:
        if old_names and not (heading and heading[2] == _checksum(old_names)):
            raise _in_the_way(names_path, weights)
        files[names_path] = names
    for path in files:
        refuse_overwriting(path, imported.files)
    return files


def _is_the_given_cfg(path: Path, imported: ImportedModel) -> bool:
    """Whether the file is the user's cfg or a copy of it, and still describes the result, apart from its size."""

    def facts(network: Network | None) -> object:
        return network and ([layer.shape for layer in network.layers], [head.decoding for head in network.heads])

    given = Path(imported.cfg.path)
    if imported.whole or not filecmp.cmp(path, given, shallow=False):
        return False
    as_given = replace(read_cfg(given), trained_with=imported.cfg.trained_with, dialect=imported.cfg.dialect)
    return facts(try_parse(as_given, imported.network.input_shape.size_wh)) == facts(imported.network)


def _listed(names: Sequence[str]) -> str:
    return "".join(f"{name}\n" for name in names)


def _checksum(text: str) -> str:
    """Windows and git may change the line ends."""
    return hashlib.sha256(text.replace("\r", "").encode()).hexdigest()[:12]


def _in_the_way(path: Path, weights: Path) -> UsageError:
    return UsageError(
        f"{path} is needed for {weights.name}, but is there already, and was edited or is not yoloconv's.",
        "Move it away, or choose another output.",
    )
