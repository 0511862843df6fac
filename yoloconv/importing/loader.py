"""Read the user's cfg, weights and names into an `ImportedModel`."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from yoloconv.contract.recipe import Recipe
from yoloconv.darknet import pytorch_yolov4
from yoloconv.darknet.layers import Network
from yoloconv.darknet.parser import parse, parse_again, try_parse, with_classes
from yoloconv.darknet.sections import Cfg
from yoloconv.darknet.weights import Weights
from yoloconv.errors import Question, UsageError, inform
from yoloconv.files import StrPath, sha256_of
from yoloconv.formats.table import FORMATS
from yoloconv.importing.companion_files import (
    FoundNames,
    beside,
    cfg_for,
    given_names,
    named_cfg,
    names_nearby,
    weights_for,
)
from yoloconv.importing.downloads import official_name
from yoloconv.importing.identify import Identified, identify, open_export
from yoloconv.importing.imported_model import ImportedModel
from yoloconv.importing.readers.checkpoint import Checkpoint, open_contents
from yoloconv.importing.readers.darknet_weights import DarknetWeights
from yoloconv.importing.readers.partial_weights import PartialWeights
from yoloconv.importing.readers.tuned_keras import TunedKeras
from yoloconv.importing.readers.weights_reader import FoundCfg, WeightsReader
from yoloconv.importing.recipe import questions
from yoloconv.importing.recipe.cfg_edits import (
    as_read_by,
    with_certain_class,
    with_channels_reversed,
    with_recipe_applied,
)
from yoloconv.importing.recipe.given_anchors import asks_to_measure, read_anchors
from yoloconv.importing.recipe.merge import merge, overrules_cfg
from yoloconv.importing.recipe.ports import DARKNET, PORTS, Port
from yoloconv.importing.recipe.questions import warn_of_overruled
from yoloconv.importing.stock import USUAL_SIDE, adapted, as_trained, size_in
from yoloconv.options.declarations import Scope, refuse_options
from yoloconv.options.values import Names, Size, SizeWH, size_wh
from yoloconv.options.weights import ImportOptions
from yoloconv.progress import Progress
from yoloconv.reference.synthetic import random_weights

_PYTORCH_YOLOV4 = PORTS["pytorch-yolov4"]


class _RandomWeights(WeightsReader):
    ports = (DARKNET,)

    def __init__(self, cfg: Path, seed: int) -> None:
        self.path = cfg
        self.sources = {"random_weights_seed": str(seed)}
        self._seed = seed

    def read(self, cfg: Cfg, network: Network, options: ImportOptions) -> tuple[Weights, Recipe]:
        return random_weights(network, self._seed), Recipe()


def import_model(
    cfg: StrPath | None,
    weights: StrPath | None,
    options: ImportOptions | None = None,
    *,
    names: Names | None = None,
    size: Size | None = None,
    random_seed: int | None = None,
    partial: bool = False,
    progress: Progress | None = None,
) -> ImportedModel:
    """Either of `cfg` and `weights` may be missing, and weights alone may stand in the place of the cfg.

    The result may have open questions, so the jobs call `read_model`, which settles them or stops.
    """
    options = options or ImportOptions()
    read_anchors(options.anchors)  # so that a mistake in them is reported before the slow work
    if cfg is not None and weights is None and identify(cfg).holds_weights:
        cfg, weights = None, cfg
    if weights is not None and random_seed is not None:
        raise UsageError("both a weights file and --random-weights were given.", "Drop one of them.")
    if partial and (cfg is None or random_seed is not None):
        raise UsageError(
            "--partial needs a cfg and weights.", "Give the cfg of the new model, and then the weights to start from."
        )
    named = None if cfg is None else named_cfg(cfg)
    if weights is None:
        if named is None:
            raise UsageError("the Darknet files are missing.", "Give the cfg and the weights.")
        if random_seed is not None:
            return _imported(_RandomWeights(named.path, random_seed), named, options, names, size_wh(size))
        parse_again(as_read_by(named.cfg, _named_port(options)), size_wh(size))  # its faults come before a download
        weights = weights_for(named, progress)
    with open_weights(identify(weights), options, partial) as reader:
        derived = None if named or beside(reader.path, ".cfg") else reader.derived_cfg(options, names)
        return _imported(reader, derived or _cfg_of(reader, named), options, names, size_wh(size))


def read_without_weights(
    cfg: FoundCfg, options: ImportOptions, size: SizeWH | None, reader: WeightsReader | None = None
) -> tuple[Network, Recipe]:
    """The network and recipe from the cfg, the options, and what `reader` knows without reading its weights."""
    ports = _ports(options, reader.ports if reader else (DARKNET,))
    sections = _as_read(cfg, ports, options)
    network = parse(sections, size)
    recipe = merge(options, cfg, network, ports, reader.stated(network) if reader else Recipe())
    return parse_again(with_recipe_applied(sections, network, recipe), size), recipe


@contextmanager
def open_weights(found: Identified, options: ImportOptions, partial: bool = False) -> Iterator[WeightsReader]:
    """The readers of graphs are loaded only for a graph, since they need the engines."""
    if found.container != "pytorch":
        refuse_options(options, found.path, Scope.PYTORCH)
    if found.kind in ("checkpoint", "export"):
        refuse_options(options, found.path, Scope.DARKNET_WEIGHTS)
    if found.kind == "checkpoint":
        with open_contents(found, options.weights_key) as (contents, files):
            if contents.whole_model:
                from yoloconv.importing.readers.keras.whole_model import WholeKerasModel

                yield WholeKerasModel(found.path, contents)
            else:
                yield Checkpoint(found.path, files, contents, _named_port(options))
    elif found.format is FORMATS["keras"]:
        yield TunedKeras(open_export(found.path))
    elif found.kind == "export":
        from yoloconv.importing.readers.recovered_export import RecoveredExport

        yield RecoveredExport(open_export(found.path))
    else:  # reading the header says what is wrong with a file that is no weights at all
        yield PartialWeights(found.path) if partial else DarknetWeights(found.path)


def _named_port(options: ImportOptions) -> Port | None:
    return PORTS[options.trained_with] if options.trained_with else None


def _ports(options: ImportOptions, recognised: tuple[Port, ...]) -> tuple[Port, ...]:
    named = _named_port(options)
    return (named,) if named else recognised


def _as_read(cfg: FoundCfg, ports: Sequence[Port], options: ImportOptions) -> Cfg:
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
    reader: WeightsReader, cfg: FoundCfg, options: ImportOptions, names: Names | None, size: SizeWH | None
) -> ImportedModel:
    if not reader.has_graph:
        refuse_options(options, reader.path, Scope.GRAPH_WEIGHTS)
    ports = _ports(options, reader.ports)
    size = size or reader.size_wh
    network = parse(_as_read(cfg, ports, options), size)
    found_names = None if names is None else given_names(names, network)
    weights, stated = reader.read(_as_read(cfg, ports, options), network, options)
    checksums = _checksums(cfg, reader)
    cfg = as_trained(cfg, network, official_name(checksums.get("weights_sha256")), options)
    sections = _as_read(cfg, ports, options)
    if cfg.has_official_mask:
        network = parse_again(sections, size)
        checksums["cfg_sha256"] = hashlib.sha256(cfg.cfg.text().encode()).hexdigest()
    if reader.recorded and reader.recorded.sources.get("cfg_sha256") == checksums["cfg_sha256"]:
        cfg = replace(cfg, origin="assumed")  # the export was made from it, and records what became of it
    recipe = merge(options, cfg, network, ports, stated)
    warn_of_overruled(reader.path, recipe, stated)
    if recipe.class_scores and recipe.class_scores.value == "ignored":
        weights = with_certain_class(network, weights)
    if options.source_order == "bgr":
        weights = with_channels_reversed(network, weights)
    if found_names is None and reader.recorded:
        found_names = FoundNames(reader.recorded.names)
    found_names = found_names or names_nearby(cfg.path, reader, network, checksums)
    files = [cfg.path, *([reader.path] if reader.path.exists() else []), *reader.files, *found_names.files]
    imported = ImportedModel(
        network,
        weights,
        recipe,
        sections,
        found_names.names,
        reader.path,
        _each_once(files),
        checksums,
        reader.size_wh or (size_in(cfg.cfg) if cfg.origin == "given" else None),
        sections,
        recorded=reader.recorded,
    ).with_recipe(recipe)
    if reader.recorded or isinstance(reader, _RandomWeights):
        return imported
    is_size_assumed = cfg.is_derived or (cfg.stock and cfg.origin == "assumed")
    if is_size_assumed and size is None and not isinstance(reader, DarknetWeights):
        inform(f"{reader.path} does not store the size of its training, so {USUAL_SIDE} is used. --size gives another.")
    return replace(imported, questions=tuple(_questions(imported, reader, cfg, network, options, stated)))


def _questions(
    imported: ImportedModel,
    reader: WeightsReader,
    cfg: FoundCfg,
    network: Network,
    options: ImportOptions,
    stated: Recipe,
) -> Iterator[Question]:
    """The open questions. `network` is the cfg's own, before the recipe is applied."""
    recipe = imported.recipe
    assumed = {name for name, fact in recipe.facts.items() if fact.origin == "assumed"}
    if "architecture" in assumed:
        yield questions.on_the_cfg(cfg, network)
    if "classes" in cfg.open_facts:
        yield questions.CLASSES
    is_fixed_by_port = reader.ports and reader.ports[0].decoding != "the cfg's" and not reader.ports[0].has_later_heads
    if "decoding" in cfg.open_facts and not (options.trained_with or is_fixed_by_port):
        yield questions.DECODING
    if not (options.trained_with or cfg.is_derived):
        # A graph has been proved to compute the cfg as Darknet reads it.
        has_signs = not (stated.architecture or cfg.stock) and pytorch_yolov4.shows_signs(cfg.cfg, network)
        has_signs = has_signs and _PYTORCH_YOLOV4 not in reader.ports
        ports = [*reader.ports]
        if has_signs or (not ports and "decoding" in assumed):
            ports += [_PYTORCH_YOLOV4 if has_signs else PORTS["keras-yolo3"], DARKNET]
        if overrules_cfg(recipe, cfg):
            ports.append(DARKNET)
        recipes_by_port = {port: merge(options, cfg, network, [port], stated) for port in ports}
        if question := questions.on_the_trainer(imported, recipes_by_port, has_signs):
            yield question
    is_in_the_cfg = "architecture" in assumed and isinstance(reader, DarknetWeights)
    if "anchors" in assumed and not (is_in_the_cfg or asks_to_measure(options.anchors)):
        yield questions.on_the_anchors(recipe.anchors)
    if "source_range" in assumed:
        yield questions.RANGE
    ports = [*_ports(options, reader.ports)]
    is_order_open = ports[0].may_take_bgr if ports else cfg.is_derived
    if is_order_open and network.input_shape.channels == 3 and not options.source_order:
        yield questions.ORDER


def _checksums(cfg: FoundCfg, reader: WeightsReader) -> dict[str, str]:
    checksums = {
        "cfg_sha256": hashlib.sha256(cfg.cfg.text().encode()).hexdigest() if cfg.is_derived else sha256_of(cfg.path)
    }
    sums = [sha256_of(file) for file in reader.files]
    if sums:
        checksums["weights_sha256"] = sums[0] if len(sums) == 1 else hashlib.sha256("".join(sums).encode()).hexdigest()
    return checksums | dict(reader.sources)


def _each_once(files: Sequence[Path]) -> tuple[Path, ...]:
    """The files without repeats, each as it was first spelt."""
    spelt: dict[Path, Path] = {}
    for file in files:
        spelt.setdefault(file.absolute(), file)
    return tuple(spelt.values())
