"""Find the files that the user did not name: the cfg, the weights and the class names."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from yoloconv import bundled
from yoloconv.bundled import ARCHITECTURES
from yoloconv.darknet.layers import Network
from yoloconv.darknet.names import names_files, numbered_names, read_names
from yoloconv.darknet.sections import read_cfg
from yoloconv.errors import CfgError, NamesError, UsageError, WeightsError, warn
from yoloconv.files import StrPath, is_file
from yoloconv.importing.downloads import OFFICIAL, download, official_name
from yoloconv.importing.identify import identify
from yoloconv.importing.readers.darknet_weights import DarknetWeights
from yoloconv.importing.readers.tuned_keras import TunedKeras
from yoloconv.importing.readers.weights_reader import FoundCfg, WeightsReader
from yoloconv.importing.stock import USUAL_SIDE, search_stock, with_size
from yoloconv.options.values import Names
from yoloconv.progress import Progress


def named_cfg(given: StrPath) -> FoundCfg:
    found = identify(given)
    if not os.path.lexists(found.path):
        raise CfgError(
            f"{found.path}: there is no such file.", f"Give the path of a cfg, or one of: {', '.join(ARCHITECTURES)}."
        )
    return FoundCfg(read_cfg(found.path), "given", found.path.stem if found.is_bundled else "")


def beside(path: Path, suffix: str) -> Path | None:
    """The file of the same stem, allowing for the endings that Darknet gives its checkpoints."""
    if not path.name:
        return None
    for stem in (path.stem, re.sub(r"_(final|best|last|ema|\d+)$", "", path.stem)):
        found = path.with_name(stem + suffix)
        if is_file(found):
            return found
    return None


def cfg_for(reader: WeightsReader) -> FoundCfg:
    """The cfg beside the weights, or else the bundled cfg that they fit."""
    if path := beside(reader.path, ".cfg"):
        return FoundCfg(read_cfg(path), "given")
    if isinstance(reader, TunedKeras):
        raise WeightsError(
            f"{reader.path} has no {reader.path.stem}.cfg beside it.", "Give the cfg that it was made from."
        )
    fits, closest = search_stock(reader)
    if isinstance(reader, DarknetWeights):
        if len(fits) == 1:
            return FoundCfg(fits[0].cfg, "assumed", fits[0].architecture)
        found = f"could be {' or '.join(map(str, fits))}" if fits else "fits no bundled architecture"
        raise WeightsError(
            f"{reader.path} has no {reader.path.stem}.cfg beside it, and its size of {reader.header.file_bytes:,} "
            f"bytes {found}.",
            "Give the cfg that it was trained with.",
        )
    if not fits:
        raise WeightsError(f"{reader.path} fits no bundled architecture.{closest}", "Give the cfg of its network.")
    return FoundCfg(with_size(fits[0].cfg, (USUAL_SIDE, USUAL_SIDE)), "assumed", fits[0].architecture)


def weights_for(cfg: FoundCfg, progress: Progress | None) -> Path:
    if _is_bundled(cfg.path) and cfg.path.stem in OFFICIAL:
        return download(cfg.path.stem, progress=progress)
    if _is_bundled(cfg.path):
        raise UsageError(f"{cfg.path.stem} has no official weights to download.", "Name the weights after it.")
    path = cfg.path.with_suffix(".weights")
    if not is_file(path):
        raise UsageError(f"{cfg.path} has no {path.name} beside it.", "Name the weights too, or use --random-weights.")
    return path


class FoundNames(NamedTuple):
    names: tuple[str, ...]
    files: tuple[Path, ...] = ()


def given_names(given: Names, network: Network) -> FoundNames:
    return FoundNames(read_names(given, network.classes, allow_surplus=not network.heads), names_files(given))


def names_nearby(cfg: Path, reader: WeightsReader, network: Network, checksums: Mapping[str, str]) -> FoundNames:
    own_files = [file.absolute() for file in reader.files]  # ONNX may keep its weights in a .data
    candidates = []
    for suffix in (".names", ".data"):
        for owner in (reader.path, cfg):
            path = beside(owner, suffix)
            if path and path.absolute() not in own_files and path not in candidates:
                candidates.append(path)
    for path in candidates:
        try:
            return given_names(path, network)
        except NamesError as error:
            if isinstance(error.__cause__, UnicodeError):  # they are this model's names, and would be lost
                raise
            warn(f"{error.problem} This file was only found beside the model, so it is left out.", "Give --names.")
    if network.classes == 80 and not candidates:
        if official_name(checksums.get("weights_sha256")):
            return given_names(bundled.COCO_NAMES, network)
        if _is_bundled(cfg):
            if "weights_sha256" in checksums:
                warn(
                    f"{reader.path} has 80 classes and no names file, so COCO's names are assumed.",
                    "Give your own with --names FILE.",
                )
            return given_names(bundled.COCO_NAMES, network)
    return FoundNames(numbered_names(network.classes))


def _is_bundled(cfg: Path) -> bool:
    return cfg.resolve().parent == bundled.CFG_FOLDER
