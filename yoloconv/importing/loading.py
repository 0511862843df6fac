"""The one way in: from whatever files the user has to an `ImportedModel`."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from yoloconv.contract.recipe import Recipe
from yoloconv.darknet import pytorch_yolov4
from yoloconv.darknet.layers import Network
from yoloconv.darknet.parser import parse, parse_again, try_parse, with_classes
from yoloconv.darknet.sections import Cfg
from yoloconv.darknet.weights import Weights
from yoloconv.errors import UsageError
from yoloconv.files import StrPath, sha256_of
from yoloconv.formats.table import FORMATS
from yoloconv.importing.anchors import read_anchors
from yoloconv.importing.checkpoints import Checkpoint, open_contents
from yoloconv.importing.darknet_weights import DarknetWeights
from yoloconv.importing.downloading import official_name
from yoloconv.importing.editing import as_read_by, following, with_sure_class
from yoloconv.importing.finding import FoundNames, cfg_for, given_names, named_cfg, names_nearby, weights_for
from yoloconv.importing.graphs import GraphWeights
from yoloconv.importing.identify import Identified, identify, open_export
from yoloconv.importing.imported import ImportedModel
from yoloconv.importing.keras.whole import WholeKerasModel
from yoloconv.importing.merging import merge
from yoloconv.importing.notices import say_what_is_open
from yoloconv.importing.partial import PartialWeights
from yoloconv.importing.ports import DARKNET, PORTS, Port
from yoloconv.importing.reader import FoundCfg, WeightsReader
from yoloconv.importing.recovery import RecoveredExport
from yoloconv.importing.stock import adapted, size_in
from yoloconv.importing.tuned import TunedKeras
from yoloconv.options.reading import ReadingOptions
from yoloconv.options.values import Size, SizeWH, size_wh
from yoloconv.progress import Progress
from yoloconv.reference.synthetic import random_weights


class _RandomWeights(WeightsReader):
    ports = (DARKNET,)

    def __init__(self, cfg: Path, seed: int) -> None:
        self.path = cfg
        self.sources = {"random_weights_seed": str(seed)}
        self._seed = seed

    def read(self, cfg: Cfg, network: Network, options: ReadingOptions) -> tuple[Weights, Recipe]:
        return random_weights(network, self._seed), Recipe()


def import_model(
    cfg: StrPath | None,
    weights: StrPath | None,
    options: ReadingOptions | None = None,
    *,
    names: StrPath | None = None,
    size: Size | None = None,
    random_seed: int | None = None,
    partial: bool = False,
    progress: Progress | None = None,
) -> ImportedModel:
    """Either of `cfg` and `weights` may be missing, and weights alone may stand in the place of the cfg."""
    options = options or ReadingOptions()
    read_anchors(options.anchors)  # so that a mistake in them is reported before the slow work
    if cfg is not None and weights is None and identify(cfg).holds_weights:
        cfg, weights = None, cfg
    if weights is not None and random_seed is not None:
        raise UsageError("both a weights file and --random-weights were given. Drop one of them.")
    if partial and (cfg is None or random_seed is not None):
        raise UsageError("--partial needs the cfg of the new model, and then the weights to start from.")
    named = None if cfg is None else named_cfg(cfg)
    if weights is None:
        if named is None:
            raise UsageError("the Darknet files are missing. Give the cfg and the weights.")
        if random_seed is not None:
            return _imported(_RandomWeights(named.path, random_seed), named, options, names, size_wh(size))
        parse_again(as_read_by(named.cfg, _named_port(options)), size_wh(size))  # its faults come before a download
        weights = weights_for(named, progress)
    with open_weights(identify(weights), options, partial) as reader:
        return _imported(reader, _cfg_of(reader, named), options, names, size_wh(size))


def read_without_weights(
    cfg: FoundCfg, options: ReadingOptions, size: SizeWH | None, reader: WeightsReader | None = None
) -> tuple[Network, Recipe]:
    """As far as the cfg and the options say, and what `reader` shows at a glance."""
    ports = _ports(options, reader.ports if reader else (DARKNET,))
    sections = _as_read(cfg, ports, options)
    network = parse(sections, size)
    recipe = merge(options, cfg, network, ports, reader.stated(network) if reader else Recipe())
    return parse_again(following(sections, network, recipe), size), recipe


@contextmanager
def open_weights(found: Identified, options: ReadingOptions, partial: bool = False) -> Iterator[WeightsReader]:
    if options.weights_key is not None and found.container != "pytorch":
        raise UsageError(f"{found.path}: holds only one set of weights. Drop --weights-key.")
    if partial and found.kind in ("checkpoint", "export"):
        raise UsageError(
            f"{found.path}: --partial takes Darknet's weights. Convert this to those first, with -o NAME.weights."
        )
    if found.kind == "checkpoint":
        with open_contents(found, options.weights_key) as (contents, files):
            if contents.whole_model:
                yield WholeKerasModel(found.path, contents)
            else:
                yield Checkpoint(found.path, files, contents, _named_port(options))
    elif found.format is FORMATS["keras"]:
        yield TunedKeras(open_export(found.path))
    elif found.kind == "export":
        yield RecoveredExport(open_export(found.path))
    else:  # reading the header says what is wrong with a file that is no weights at all
        yield PartialWeights(found.path) if partial else DarknetWeights(found.path)


def _named_port(options: ReadingOptions) -> Port | None:
    return PORTS[options.trained_with] if options.trained_with else None


def _ports(options: ReadingOptions, recognised: tuple[Port, ...]) -> tuple[Port, ...]:
    named = _named_port(options)
    return (named,) if named else recognised


def _as_read(cfg: FoundCfg, ports: Sequence[Port], options: ReadingOptions) -> Cfg:
    """Darknet is only the default, so unless it was named the parser may point to another trainer."""
    if not ports or (ports[0] is DARKNET and not options.trained_with):
        return cfg.cfg
    return as_read_by(cfg.cfg, ports[0])


def _cfg_of(reader: WeightsReader, named: FoundCfg | None) -> FoundCfg:
    found = named or cfg_for(reader)
    if named and named.stock:  # the name gives the architecture, and the weights their number of classes
        return replace(found, cfg=adapted(found.cfg, reader) or found.cfg)
    own = reader.recorded
    if own and own.cut_from and not found.stock:
        network = try_parse(as_read_by(found.cfg, next(iter(reader.ports), None)))
        if network and network.classes == own.cut_from[1]:
            return replace(found, cfg=with_classes(found.cfg, network, len(own.names)))
    return found


def _imported(
    reader: WeightsReader, cfg: FoundCfg, options: ReadingOptions, names: StrPath | None, size: SizeWH | None
) -> ImportedModel:
    if options.source_range is not None and not isinstance(reader, GraphWeights):
        raise UsageError(f"{reader.path}: holds no graph, so it has no input range of its own. Drop --source-range.")
    ports = _ports(options, reader.ports)
    sections = _as_read(cfg, ports, options)
    size = size or reader.size_wh
    network = parse(sections, size)
    if ports and not options.trained_with and pytorch_yolov4.shows_signs(sections, network):
        ports = tuple(dict.fromkeys((*ports, PORTS["pytorch-yolov4"])))
    found_names = None if names is None else given_names(names, network)

    weights, stated = reader.read(sections, network, options)
    checksums = _checksums(cfg.path, reader)
    recipe = merge(options, _weighed(cfg, reader, checksums), network, ports, stated)
    say_what_is_open(reader, cfg, network, ports, recipe, stated, has_size=size is not None)
    sections = following(sections, network, recipe)
    network = parse_again(sections, size)
    if recipe.class_scores and recipe.class_scores.value == "ignored":
        weights = with_sure_class(network, weights)

    if found_names is None and reader.recorded:
        found_names = FoundNames(reader.recorded.names)
    found_names = found_names or names_nearby(cfg.path, reader, network, checksums)
    files = [cfg.path, *([reader.path] if reader.path.exists() else []), *reader.files, *found_names.files]
    return ImportedModel(
        network,
        weights,
        recipe,
        sections,
        found_names.names,
        reader.path.absolute().stem,
        _each_once(files),
        checksums,
        reader.size_wh or (size_in(cfg.cfg) if cfg.origin == "given" else None),
        reader.recorded,
    )


def _weighed(cfg: FoundCfg, reader: WeightsReader, checksums: Mapping[str, str]) -> FoundCfg:
    """With the origin that it has in the light of the weights."""
    if cfg.origin == "assumed" and official_name(checksums.get("weights_sha256")) == cfg.stock:
        return replace(cfg, origin="stored")
    if reader.recorded and reader.recorded.sources.get("cfg_sha256") == checksums["cfg_sha256"]:
        return replace(cfg, origin="assumed")  # the export was made from it, and records what became of it
    return cfg


def _checksums(cfg: Path, reader: WeightsReader) -> dict[str, str]:
    checksums = {"cfg_sha256": sha256_of(cfg)}
    sums = [sha256_of(file) for file in reader.files]
    if sums:
        checksums["weights_sha256"] = sums[0] if len(sums) == 1 else hashlib.sha256("".join(sums).encode()).hexdigest()
    return checksums | dict(reader.sources)


def _each_once(files: Sequence[Path]) -> tuple[Path, ...]:
    """As each was first spelt."""
    spelt: dict[Path, Path] = {}
    for file in files:
        spelt.setdefault(file.absolute(), file)
    return tuple(spelt.values())
