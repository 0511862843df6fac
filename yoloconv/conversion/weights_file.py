"""Write Darknet's own files, which is how a model from Keras or another trainer gets back to Darknet."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from yoloconv import bundled
from yoloconv.contract.description import PARTIAL, WEIGHTS_FILE
from yoloconv.conversion.export import WEIGHTS_FORMAT, Export
from yoloconv.darknet import pytorch_yolov4
from yoloconv.darknet.layers import Network
from yoloconv.darknet.names import listed_names
from yoloconv.darknet.parser import parse, try_parse
from yoloconv.darknet.sections import Dialect, read_cfg
from yoloconv.darknet.weights import read_header, read_weights, write_weights
from yoloconv.errors import UsageError, VerificationError, warn
from yoloconv.files import read_bytes, refuse_overwriting, staged
from yoloconv.formats.file import ModelFile
from yoloconv.formats.table import FORMATS
from yoloconv.graph.lower import lower
from yoloconv.importing.imported import ImportedModel
from yoloconv.importing.ports import PORTS
from yoloconv.importing.stock import with_size
from yoloconv.reference.forward import run
from yoloconv.verification.check import Criteria, check, open_exactly
from yoloconv.verification.job import expectations

_HEADING = "# Written by yoloconv, for the weights of the same name.\n\n"


def is_weights_path(path: Path) -> bool:
    return path.suffix.lower() == ".weights"


def write(
    imported: ImportedModel, path: Path, pictures: Sequence[Path], criteria: Criteria | None, stack: ExitStack
) -> Export:
    """The files take their places when `stack` closes. Without `terms`, they are not verified."""
    plain = _as_darknet_reads_it(imported, path, pictures)
    scratch = stack.enter_context(staged(path))
    seen = next((read_header(file).images_seen for file in imported.files if is_weights_path(file)), 0)
    if PARTIAL in imported.checksums:  # Darknet would take the training for finished
        seen = 0
    write_weights(scratch, plain.network, plain.weights, seen)
    is_beside = path.with_suffix(".cfg").resolve() == Path(imported.cfg.path).resolve()
    stands_alone = _is_described(plain) and (is_beside or WEIGHTS_FILE not in imported.checksums)
    companions = {} if stands_alone else _companions(plain, path)
    written = {other: stack.enter_context(staged(other)) for other in companions}
    for other, text in companions.items():
        written[other].write_text(text, "utf-8")
    description = plain.description
    export = Export(
        path, WEIGHTS_FORMAT, description, (), (), scratch.stat().st_size, None, imported.files, tuple(companions)
    )
    if criteria is None:
        return export
    # The files are read back and run, as `detect` would run them.
    cfg = written.get(path.with_suffix(".cfg"))
    network = parse(read_cfg(cfg)) if cfg and not plain.network.trained_with else plain.network
    stored = replace(description, heads=tuple(head.decoding for head in network.heads))
    file = ModelFile.of(lower(network, read_weights(scratch, network), stored), FORMATS["tflite"])
    result = check(
        file, open_exactly(file), stored, expectations(plain, description, pictures), replace(criteria, imported=plain)
    )
    if not result.passed:
        raise VerificationError(f"{path} was not written.\n{result}")
    return replace(export, verification=result)


def _as_darknet_reads_it(imported: ImportedModel, path: Path, pictures: Sequence[Path]) -> ImportedModel:
    """A trainer's epsilon goes into the variances. Its other habits are lost."""
    own = imported.cfg.dialect
    (_, height, width) = imported.network.input_shape
    cfg = replace(imported.cfg, trained_with=None, dialect=Dialect())
    if imported.network.trained_with == pytorch_yolov4.NAME:
        warn(f"{path}: needs {pytorch_yolov4.OPTION} too. Darknet would give other boxes.")
        cfg = replace(imported.cfg, dialect=PORTS["pytorch-yolov4"].dialect)
    if own == cfg.dialect and imported.network.trained_with == cfg.trained_with:
        return imported
    step = np.float32(own.epsilon - cfg.dialect.epsilon)
    weights = tuple(x | {"variance": x["variance"] + step} if "variance" in x else x for x in imported.weights)
    plain = replace(imported, cfg=cfg, weights=weights).at_size((width, height))
    habits = {"zero_border": "the zeros around its stride-1 pool", "bilinear": "its bilinear upsampling"}
    lost = [text for key, text in habits.items() if _has(imported.network, key) and not _has(plain.network, key)]
    if lost:
        results = list(expectations(imported, imported.description, pictures[:8]))
        moved = max(np.abs(run(plain.network, weights, each.image) - each.values)[:, 4:].max() for each in results)
        warn(
            f"{path}: no cfg can say {' or '.join(lost)}. In Darknet, scores therefore differ from the trainer's by up "
            f"to {moved:.2g} on {'these pictures' if pictures else 'the built-in image'}. The other formats keep it."
        )
    return plain


def _has(network: Network, habit: str) -> bool:
    return any(getattr(layer, habit, False) for layer in network.layers)


def _is_described(imported: ImportedModel) -> bool:
    """Whether the cfg that the user gave is that of the result, but for its size and how pictures are fitted."""

    def facts(network: Network | None) -> object:
        return network and ([layer.shape for layer in network.layers], [head.decoding for head in network.heads])

    given = Path(imported.cfg.path)
    (_, height, width) = imported.network.input_shape
    if imported.whole or given.resolve().parent == bundled.CFG_FOLDER:
        return False
    as_given = replace(read_cfg(given), trained_with=imported.cfg.trained_with, dialect=imported.cfg.dialect)
    return facts(try_parse(as_given, (width, height))) == facts(imported.network)


def _companions(imported: ImportedModel, path: Path) -> dict[Path, str]:
    cfg = with_size(imported.cfg, imported.network.input_shape.size_wh)
    if imported.recorded:
        cfg = replace(cfg, net=cfg.net.with_value("letter_box", int(imported.recorded.resize == "letterbox")))
    cfg_path = path.with_suffix(".cfg")
    names_path = path.with_suffix(".names")
    files = {cfg_path: _HEADING + cfg.text(), names_path: "".join(f"{name}\n" for name in imported.names)}
    if names_path.is_file() and tuple(listed_names(names_path)) == imported.names:
        del files[names_path]
    is_ours = cfg_path.is_file() and read_bytes(cfg_path, UsageError, len(_HEADING)) == _HEADING.encode()
    for other in files:
        refuse_overwriting(other, imported.files)
        if other.exists() and not is_ours:
            raise UsageError(f"{other}: is needed for {path.name}, but is there already. Choose another output.")
    return files
