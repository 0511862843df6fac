"""Load a Darknet model from whatever the user has, finding the files that were not named."""

import hashlib
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from yoloconv import bundled
from yoloconv.darknet.diagnosis import check_pair, fitting_architectures
from yoloconv.darknet.layers import Network, Size, SizeWH, size_wh
from yoloconv.darknet.names import find_names, numbered_names, read_names
from yoloconv.darknet.options import Options
from yoloconv.darknet.parser import parse, try_parse
from yoloconv.darknet.partial import read_partly
from yoloconv.darknet.sections import Cfg, looks_like_weights, read_cfg
from yoloconv.darknet.weights import Weights, read_header, read_weights
from yoloconv.darknet.zoo import OFFICIAL, download
from yoloconv.errors import NamesError, UsageError, WeightsError, warn
from yoloconv.files import StrPath, read_bytes, sha256_of
from yoloconv.progress import Progress
from yoloconv.signatures import is_keras


@dataclass(frozen=True)
class DarknetModel:
    network: Network
    weights: Weights
    names: tuple[str, ...]
    stem: str  # for naming an export
    files: tuple[Path, ...]  # all that were read
    checksums: dict[str, str]  # for the description
    cfg: Cfg
    whole: "DarknetModel | None" = None  # what it was cut from, against which it is verified
    kept: tuple[int, ...] = ()  # those of its classes

    @property
    def cfg_size_wh(self) -> SizeWH:
        """As the cfg has it, whatever size the network was given."""
        net = Options(self.cfg.path, self.cfg.net, None)
        return net.integer("width", 0), net.integer("height", 0)

    def at_size(self, size: SizeWH) -> "DarknetModel":
        """For a network whose weights do not depend on it. The cfg's warnings have been given already."""
        return replace(
            self,
            network=try_parse(self.cfg, size) or parse(self.cfg, size),
            whole=self.whole and self.whole.at_size(size),
        )

    def values_sha256(self) -> str:
        """Of the numbers alone, in whatever kind of file they came."""
        digest = hashlib.sha256()
        for layer, blocks in zip(self.network.layers, self.weights, strict=True):
            for name in layer.blocks:
                digest.update(blocks[name].tobytes())
        return digest.hexdigest()


class RandomWeights(NamedTuple):
    """What stands in for a weights file."""

    seed: int
    draw: Callable[[Network, int], Weights]


def is_weights(path: Path) -> bool:
    return (
        path.suffix.lower() == ".weights"
        or _is_keras(path)
        or (path.is_file() and looks_like_weights(read_bytes(path, WeightsError, 16)))
    )


def _is_keras(path: Path) -> bool:
    return path.is_file() and is_keras(read_bytes(path, WeightsError, 512))


def load_darknet(
    cfg: StrPath | None,
    weights: StrPath | None,
    *,
    names: StrPath | None = None,
    size: Size | None = None,
    random: RandomWeights | None = None,
    progress: Progress | None = None,
    edit: Callable[[Cfg, bool], Cfg] = lambda cfg, is_stock: cfg,
    read_keras: Callable[[Path, Cfg], Weights] | None = None,
    partial: bool = False,
) -> DarknetModel:
    """Either of `cfg` and `weights` may be missing. With `read_keras`, the weights may be a Keras model.

    `edit` changes the cfg before it is parsed, and is told whether that is a bundled one.
    """
    if cfg is not None and weights is None and is_weights(Path(cfg)):
        cfg, weights = None, cfg
    weights_path = None if weights is None else Path(weights)
    if weights_path and random:
        raise UsageError("both a weights file and --random-weights were given. Drop one of them.")
    if cfg is not None:
        cfg_path = bundled.find_cfg(cfg)
        sections = read_cfg(cfg_path)
    elif weights_path:
        cfg_path, sections = _cfg_for(weights_path)
    else:
        raise UsageError("the Darknet files are missing. Give the cfg and the weights.")
    sections = edit(sections, cfg is None and cfg_path.parent == bundled.CFG_FOLDER)
    network = parse(sections, size_wh(size))
    read_keras = read_keras if weights_path and _is_keras(weights_path) else None
    if random is None and not read_keras:
        weights_path = weights_path or _weights_for(cfg_path, progress)
        if not partial:
            check_pair(weights_path, sections, network)
    asked_names = None if names is None else _read_names(names, network)

    checksums = {"cfg_sha256": sha256_of(cfg_path)}
    if weights_path:
        with ThreadPoolExecutor(1) as pool:
            checksum = pool.submit(sha256_of, weights_path)
            if read_keras:
                values = read_keras(weights_path, sections)
            else:
                values = (
                    read_partly(weights_path, sections, network) if partial else read_weights(weights_path, network)
                )
        checksums["weights_sha256"] = checksum.result()
    else:
        assert random
        values = random.draw(network, random.seed)
        checksums["random_weights_seed"] = str(random.seed)

    files = [cfg_path, *([weights_path] if weights_path else [])]
    return with_names(
        DarknetModel(network, values, (), files[-1].stem, tuple(files), checksums, sections), names, asked_names
    )


def with_names(
    model: DarknetModel, names: StrPath | None, read_already: tuple[Path, tuple[str, ...]] | None = None
) -> DarknetModel:
    """Those that were given, or else those that lie beside its files."""
    files = list(model.files)
    found = read_already or (None if names is None else _read_names(names, model.network))
    names_path, class_names = found or _names_nearby(files, model.network, model.checksums)
    named_by = [Path(names)] if names else []
    read = tuple(dict.fromkeys((*files, names_path, *named_by)))
    return replace(model, names=class_names, files=read)


def beside(path: Path, suffix: str) -> Path | None:
    """The file of the same stem, allowing for the endings that Darknet gives its checkpoints."""
    stems = (path.stem, re.sub(r"_(final|best|last|ema|\d+)$", "", path.stem))
    return next((found for stem in stems if (found := path.with_name(stem + suffix)).is_file()), None)


def _cfg_for(weights: Path) -> tuple[Path, Cfg]:
    header = None if _is_keras(weights) else read_header(weights)
    if path := beside(weights, ".cfg"):
        return path, read_cfg(path)
    if header is None:
        raise WeightsError(f"{weights}: has no {weights.stem}.cfg beside it. Give the cfg that it was made from.")
    fits = fitting_architectures(header)
    if len(fits) != 1:
        found = f"could be {' or '.join(map(str, fits))}" if fits else "fits no bundled architecture"
        raise WeightsError(
            f"{weights}: has no {weights.stem}.cfg beside it, and its size of {header.file_bytes:,} bytes {found}. "
            "Give the cfg that it was trained with."
        )
    warn(
        f"{weights}: has no cfg beside it. By its size it is {fits[0]}, so the bundled cfg is used. The anchors, "
        "masks, input size and kind of head are assumed: a Gaussian_yolo or new_coords model can have the same size. "
        "If the training used others, the boxes will be wrong, so give its cfg."
    )
    return bundled.bundled_cfg(fits[0].architecture), fits[0].cfg


def _weights_for(cfg: Path, progress: Progress | None) -> Path:
    if cfg.resolve().parent == bundled.CFG_FOLDER and cfg.stem in OFFICIAL:
        return download(cfg.stem, progress=progress)
    if (path := cfg.with_suffix(".weights")).is_file():
        return path
    raise UsageError(f"{cfg}: has no {path.name} beside it. Name the weights too, or use --random-weights.")


def _read_names(given: StrPath, network: Network) -> tuple[Path, tuple[str, ...]]:
    path = find_names(given)
    return path, read_names(path, network.classes, allow_surplus=not network.heads)


def _names_nearby(files: list[Path], network: Network, checksums: dict[str, str]) -> tuple[Path, tuple[str, ...]]:
    nearby = (beside(file, suffix) for suffix in (".names", ".data") for file in reversed(files))
    candidates = list(dict.fromkeys(path for path in nearby if path))
    for path in candidates:
        try:
            return _read_names(path, network)
        except NamesError as error:
            warn(f"{error} This file was only found beside the model, so it is left out.")
    official = any(entry.sha256 == checksums.get("weights_sha256") for entry in OFFICIAL.values())
    if network.classes == 80 and not candidates and (official or files[0].resolve().parent == bundled.CFG_FOLDER):
        if not official and "weights_sha256" in checksums:
            warn(f"{files[-1]}: has 80 classes and no names file, so COCO's names are assumed. If not, use --names.")
        return _read_names(bundled.COCO_NAMES, network)
    return files[0], numbered_names(network.classes)
