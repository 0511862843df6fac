"""Load a network and its weights from Darknet's files, a trainer's checkpoint, or another tool's export."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from yoloconv.bundled import find_cfg
from yoloconv.choices import Trainer
from yoloconv.darknet.layers import Size, SizeWH, size_wh
from yoloconv.darknet.loading import DarknetModel, RandomWeights, beside, is_weights, load_darknet, with_names
from yoloconv.darknet.parser import parse
from yoloconv.darknet.sections import Cfg, read_cfg
from yoloconv.errors import ModelError, UsageError, warn
from yoloconv.files import StrPath, sha256_of
from yoloconv.formats.file import ModelFile
from yoloconv.formats.table import recognise
from yoloconv.models.recovery import Recovery
from yoloconv.models.tuned import read_keras
from yoloconv.progress import Progress
from yoloconv.trainers.anchors import Anchors, Pairs, listed, read_anchors
from yoloconv.trainers.checkpoints import checkpoint_files, open_checkpoint
from yoloconv.trainers.convolutions import with_sure_class
from yoloconv.trainers.editing import as_trained, finest_first, with_head_anchors
from yoloconv.trainers.ports import Port, port_named

PARTIAL = "partial"  # a key of the checksums, where some layers were started afresh
FROM_CHECKPOINT = "weights_file"  # a key of the checksums, where that was none of Darknet's


def load_model(
    cfg: StrPath | None,
    weights: StrPath | None,
    *,
    names: StrPath | None = None,
    size: Size | None = None,
    random: RandomWeights | None = None,
    progress: Progress | None = None,
    trained_with: Trainer | None = None,
    anchors: Anchors | None = None,
    partial: bool = False,
) -> DarknetModel:
    """Either of `cfg` and `weights` may be missing."""
    port, pairs = port_named(trained_with), None if anchors is None else read_anchors(anchors)
    if partial and (cfg is None or random or (weights is None and (is_weights(Path(cfg)) or is_foreign(Path(cfg))))):
        raise UsageError("--partial needs the cfg of the new model, and then the weights to start from.")
    if cfg is not None and weights is None and is_foreign(Path(cfg)):
        cfg, weights = None, cfg
    if weights is None or not is_foreign(path := Path(weights)):

        def edit(sections: Cfg, is_stock: bool) -> Cfg:
            return as_trained(sections, port, pairs, size_wh(size), is_stock)

        darknet = load_darknet(
            cfg,
            weights,
            names=names,
            size=size,
            random=random,
            progress=progress,
            edit=edit,
            read_keras=read_keras,
            partial=partial,
        )
        return replace(darknet, checksums=darknet.checksums | {PARTIAL: "yes"}) if partial else _finished(darknet, port)
    if partial:
        raise UsageError(
            f"{path}: --partial takes Darknet's weights. Convert this to those first, with -o NAME.weights."
        )
    if random:
        raise UsageError("both a weights file and --random-weights were given. Drop one of them.")
    cfg_path = (beside(path, ".cfg") if path.name else None) if cfg is None else find_cfg(cfg)
    given = read_cfg(cfg_path) if cfg_path else None
    file = ModelFile.open(path) if _is_export(path) else None
    files = [stamp[0] for stamp in file.stamps] if file else checkpoint_files(path)
    with ThreadPoolExecutor(1) as pool:
        checksum = pool.submit(_checksum, files)
        if file:
            darknet, port = _from_export(file, given, port, pairs, size_wh(size))
        else:
            darknet, port = _from_checkpoint(path, given, trained_with, pairs, size_wh(size))
    checksums = {
        "cfg_sha256": hashlib.sha256(darknet.cfg.text().encode()).hexdigest(),
        "weights_sha256": checksum.result(),
    }
    darknet = replace(
        darknet,
        stem=path.absolute().stem,
        files=(
            Path(darknet.cfg.path),
            *([path] if path.exists() else []),
            *(x for x in files if x.absolute() != path.absolute()),
        ),
        checksums=checksums | {FROM_CHECKPOINT: "export" if file else "checkpoint"},
    )
    named = with_names(darknet, names)
    return _finished(replace(named, names=darknet.names) if darknet.names and names is None else named, port)


def is_foreign(path: Path) -> bool:
    """Whether it holds weights, and is neither Darknet's file nor a Keras export."""
    return _is_export(path) or bool(checkpoint_files(path))


def _is_export(path: Path) -> bool:
    with suppress(ModelError, OSError, ValueError):
        return recognise(path).name in ("pb", "savedmodel", "onnx", "tflite")
    return False


def _checksum(files: list[Path]) -> str:
    sums = list(map(sha256_of, files))
    return sums[0] if len(sums) == 1 else hashlib.sha256("".join(sums).encode()).hexdigest()


def _from_checkpoint(
    path: Path, given: Cfg | None, trained_with: Trainer | None, anchors: Pairs | None, size: SizeWH | None
) -> tuple[DarknetModel, Port]:
    with open_checkpoint(path, trained_with) as checkpoint:
        port, (stock, cfg) = checkpoint.port, ("", given) if given else checkpoint.stock()
        network = parse(cfg := as_trained(cfg, port, anchors, size, is_stock=not given), size)
        weights = checkpoint.weights_for(network)
    notes, stored = [f"{port.doubt[0].upper()}{port.doubt[1:]}."] if port.doubt else [], checkpoint.anchors
    used = [head.decoding.anchors_wh for head in network.heads]
    has_own = list(map(len, stored)) == list(map(len, used))
    if has_own and not all(map(np.allclose, stored, used)):
        notes.append(
            f"It holds other anchors than {'--anchors, which are' if anchors else 'the cfg, and its own are'} used."
        )
        network = network if anchors else parse(cfg := with_head_anchors(cfg, network, stored), size)
    darknet = DarknetModel(network, weights, (), "", (), {}, cfg)
    _say(
        path,
        f"is read as a checkpoint of {port.repository}",
        darknet,
        stock,
        bool(given or anchors or has_own),
        size,
        notes,
    )
    return darknet, port


def _from_export(
    file: ModelFile, given: Cfg | None, port: Port | None, anchors: Pairs | None, size: SizeWH | None
) -> tuple[DarknetModel, Port | None]:
    recovery = Recovery(file, port)
    port, size = recovery.port, size or recovery.size
    stock, cfg = ("", given) if given else recovery.stock()
    darknet = recovery.proven(
        as_trained(cfg, port, anchors, size, is_stock=not given), size, keeps_anchors=bool(given or anchors)
    )
    maker = f", an export of {port.repository}," if port else ""
    how = f"its weights{maker} are recovered, and give the same heads as the file itself"
    _say(file.label, how, darknet, stock, bool(given or anchors or recovery.has_anchors), size, recovery.notes)
    return darknet, port


def _say(
    label: object,
    what: str,
    darknet: DarknetModel,
    stock: str,
    has_anchors: bool,
    size: SizeWH | None,
    notes: list[str],
) -> None:
    network, sentences = darknet.network, [f"{label}: {what}."]
    if stock:
        sentences.append(
            f"By its layers it is {stock} with {network.classes} classes; give a cfg if its activations or routes "
            "were changed."
        )
    if stock and not size:
        sentences.append("The size of the training is not stored, and 416 is used: --size gives another.")
    if not has_anchors:
        usual = listed(tuple(pair for head in finest_first(network) for pair in head.decoding.anchors_wh))
        sentences.append(
            f"The default anchors are assumed, in pixels {usual}. If the training had others, the boxes are wrong: "
            "give --anchors."
        )
    warn(" ".join([*sentences, *notes]))


def _finished(darknet: DarknetModel, port: Port | None) -> DarknetModel:
    heads = darknet.network.heads
    if not (port and port.ignores_single_class and heads and heads[0].decoding.entries == 6):
        return darknet
    warn(
        f"with one class, {port.repository} takes the objectness for the score. So the class's probability is set to 1."
    )
    return replace(darknet, weights=with_sure_class(darknet.network, darknet.weights))
