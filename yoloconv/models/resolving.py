"""Make a `ModelSpec` of whatever the user calls a model: an export, another tool's graph, or Darknet files."""

from dataclasses import replace
from pathlib import Path
from typing import cast

from yoloconv.choices import LARGE_TILE_FACTOR
from yoloconv.contract.description import Description
from yoloconv.darknet.names import find_names, read_names
from yoloconv.darknet.parser import try_parse
from yoloconv.engines.table import ENGINES, engine_for_file, engine_for_network
from yoloconv.errors import NamesError, UsageError
from yoloconv.files import StrPath, file_size
from yoloconv.formats.file import ModelFile
from yoloconv.formats.table import FORMATS
from yoloconv.graph.free_size import rounded_up, size_step
from yoloconv.importing.anchors import read_anchors
from yoloconv.importing.finding import named_cfg
from yoloconv.importing.identify import identify, open_export
from yoloconv.importing.imported import ImportedModel
from yoloconv.importing.tuned import has_our_layers
from yoloconv.models.converted import converted
from yoloconv.models.foreign import find_fit
from yoloconv.models.model import Model, ModelSpec, Runners, runners_for
from yoloconv.models.reading import read_model
from yoloconv.options.models import DetectorOptions
from yoloconv.options.values import SizeWH, size_wh
from yoloconv.sources.some import rereadable


def open_model(options: DetectorOptions) -> Model:
    bf16 = options.precision == "bf16"
    if bf16:
        ENGINES["openvino"].load()  # before the slow work, in case it is missing
        options = replace(options, engine="openvino")
    runners = runners_for(options.threads, bf16)
    return replace(resolve(options, runners), bf16=bf16).open(options.threads, runners)


def resolve(options: DetectorOptions, runners: Runners) -> ModelSpec:
    """Only another tool's file has to be run for this, which `runners` is for."""
    found = identify(options.model).known()
    if found.kind == "export":
        file = open_export(options.model)
        if not _is_tuned(file, options):
            return _from_export(file, options, runners)
    _refuse_foreign_options(options)
    cfg = options.cfg
    weights = cast(StrPath | None, options.model)
    if found.kind == "cfg":
        if cfg is not None:
            raise UsageError(f"{options.model}: is a cfg, and so is --cfg. Give the weights as the model.")
        cfg = options.model
        weights = None
    imported = read_model(
        cfg,
        weights,
        options,
        rereadable(options.images),
        resize=options.resize,
        names=options.names,
        size=options.size,
        progress=options.progress,
    )
    spec = converted(imported, options.engine or engine_for_network(imported.network))
    size = _tile_input(options, spec.description, size_step(imported.network))
    larger = _at_size(imported, size) if size else None
    if larger is None:
        return spec
    return replace(spec, larger=converted(larger, spec.engine))


def _is_tuned(file: ModelFile, options: DetectorOptions) -> bool:
    """Whether it is one of our Keras exports that Keras has saved again, and so without its description."""
    if file.format is not FORMATS["keras"] or file.description or options.foreign_flags:
        return False
    return options.cfg is None or has_our_layers(Path(options.model))


def _tile_input(options: DetectorOptions, own: Description, step: int) -> SizeWH | None:
    """The second size at which tiles are to be run."""
    if not options.wants_tiles:
        return None
    usual = LARGE_TILE_FACTOR * own.width, LARGE_TILE_FACTOR * own.height
    return rounded_up(size_wh(options.tile_size) or usual, step)


def _at_size(imported: ImportedModel, size: SizeWH) -> ImportedModel | None:
    own = imported.network
    network = try_parse(imported.cfg, size)
    if not network or network.parameters != own.parameters or any(h.decoding.kind == "detection" for h in own.heads):
        return None
    return replace(imported, network=network)


def _refuse_foreign_options(options: DetectorOptions) -> None:
    if flags := options.foreign_flags:
        raise UsageError(f"{options.model}: needs no {flags[0]}, which is for another tool's export. Drop it.")


def _from_export(file: ModelFile, options: DetectorOptions, runners: Runners) -> ModelSpec:
    """Faults in the small files are reported before an engine takes seconds to load."""
    if options.cfg is not None:
        named_cfg(options.cfg)
    read_anchors(options.anchors)
    if options.names is not None:
        file_size(find_names(options.names), NamesError)
    is_float_onnx = file.format.name == "onnx" and (not file.description or file.description.precision != "int8")
    if options.precision == "bf16" and not is_float_onnx:
        raise UsageError(f"{file.label}: --precision bf16 takes Darknet files, a checkpoint or a float .onnx. Drop it.")
    engine = engine_for_file(file, options.engine)
    if file.description:
        fit = None
        own = _as_asked(file.description, options)
    else:
        fit, own = find_fit(file, runners(file, engine), options)
    spec = ModelSpec(file, _named(own, options.names), engine, file.size_bytes, fit)
    # A limit on boxes that is built in was meant for a picture of the usual size.
    if own.size_step and not own.suppression and (size := _tile_input(options, own, own.size_step)):
        return replace(spec, larger=replace(spec, description=spec.description.at_size(size)))
    return spec


def _as_asked(description: Description, options: DetectorOptions) -> Description:
    _refuse_foreign_options(options)
    if options.anchors is not None:
        raise UsageError(f"{options.model}: has its anchors built in. Drop --anchors, or convert it again with them.")
    if options.source_range or options.weights_key:
        raise UsageError(f"{options.model}: is run as it is. Drop --source-range and --weights-key.")
    if options.trained_with not in (None, description.trained_with or "darknet"):
        raise UsageError(f"{options.model}: was converted without --trained-with. Convert it again with that option.")
    if description.size_step and (size := size_wh(options.size)):
        return description.at_size(size)
    if size_wh(options.size) not in (None, (description.width, description.height)):
        raise UsageError(
            f"this model's input is fixed at {description.width}x{description.height}. "
            "Drop --size, or convert it again with that size or with --size any."
        )
    return description


def _named(description: Description, names: StrPath | None) -> Description:
    if names is None:
        return description
    return replace(
        description, names=read_names(names, len(description.names), allow_surplus=description.is_classifier)
    )
