"""Make a `ModelSpec` from an export of ours, another tool's export, or weights."""

from dataclasses import replace
from pathlib import Path
from typing import cast

from yoloconv.choices import LARGE_TILE_FACTOR
from yoloconv.contract.description import Description
from yoloconv.darknet.names import names_in, read_names
from yoloconv.darknet.parser import try_parse
from yoloconv.engines.table import ENGINES, engine_for_file, engine_for_network
from yoloconv.errors import UsageError
from yoloconv.files import StrPath
from yoloconv.formats.file import ModelFile
from yoloconv.formats.table import FORMATS
from yoloconv.graph.free_size import rounded_up, size_step
from yoloconv.images.image_set import ImageSet
from yoloconv.importing.companion_files import named_cfg
from yoloconv.importing.identify import identify, open_export
from yoloconv.importing.imported_model import ImportedModel
from yoloconv.importing.readers.tuned_keras import has_our_layers
from yoloconv.importing.recipe.given_anchors import read_anchors
from yoloconv.models.foreign import open_foreign
from yoloconv.models.in_memory import converted
from yoloconv.models.model import Model, ModelSpec, Runners, runners_for
from yoloconv.models.weights import read_model
from yoloconv.options.declarations import NOT_FOR_OUR_EXPORTS, Scope, given_in, refuse_options
from yoloconv.options.models import DetectorOptions
from yoloconv.options.values import Names, SizeWH, size_wh


def open_model(options: DetectorOptions) -> Model:
    bf16 = options.precision == "bf16"
    if bf16:
        options = replace(options, engine="openvino")
        if identify(options.model).kind != "export":  # for an export, installing it may not help
            ENGINES["openvino"].load()  # before the slow work, in case it is missing
    runners = runners_for(options.threads, bf16)
    return replace(resolve(options, runners), bf16=bf16).open(options.threads, runners)


def resolve(options: DetectorOptions, runners: Runners) -> ModelSpec:
    """Only another tool's file has to be run for this, which `runners` is for."""
    found = identify(options.model).known()
    if found.kind == "export":
        file = open_export(options.model)
        if not _is_tuned(file, options):
            return _from_export(file, options, runners)
    is_pair = found.kind == "cfg" and options.weights is not None
    refuse_options(replace(options, weights=None) if is_pair else options, options.model, Scope.FOREIGN_EXPORT)
    cfg = options.cfg
    weights = cast(StrPath | None, options.model)
    if found.kind == "cfg":
        if cfg is not None:
            raise UsageError(f"{options.model} is a cfg, and so is --cfg.", "Give the weights as the model.")
        cfg = options.model
        weights = options.weights
    imported = read_model(
        cfg,
        weights,
        options,
        ImageSet.of(options.images),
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
    if file.format is not FORMATS["keras"] or file.description or given_in(options, Scope.FOREIGN_EXPORT):
        return False
    return options.cfg is None or has_our_layers(Path(options.model))


def _tile_input(options: DetectorOptions, own: Description, step: int) -> SizeWH | None:
    """The larger input size at which tiles are run, if tiles were asked for."""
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


def _from_export(file: ModelFile, options: DetectorOptions, runners: Runners) -> ModelSpec:
    """Faults in the small files are reported before an engine takes seconds to load."""
    if options.cfg is not None:
        named_cfg(options.cfg)
    read_anchors(options.anchors)
    if options.names is not None:
        names_in(options.names)
    is_float_onnx = file.format.name == "onnx" and (not file.description or file.description.precision != "int8")
    if not is_float_onnx:
        refuse_options(options, file.label, Scope.FLOAT_ONNX)
    engine = engine_for_file(file, options.engine)
    if file.description:
        adapter = None
        own = _as_asked(file.description, options)
    else:
        adapter, own = open_foreign(file, runners(file, engine), options)
    is_confirmed = adapter is None or any((options.weights, options.input_range, options.input_mean, options.input_std))
    spec = ModelSpec(file, _named(own, options.names), engine, file.size_bytes, adapter, is_confirmed=is_confirmed)
    # A limit on boxes that is built in was meant for an image of the usual size.
    if own.size_step and not own.suppression and (size := _tile_input(options, own, own.size_step)):
        return replace(spec, larger=replace(spec, description=spec.description.at_size(size)))
    return spec


def _as_asked(description: Description, options: DetectorOptions) -> Description:
    if options.trained_with == description.trained_with:  # it only repeats what the file records
        options = replace(options, trained_with=None)
    refuse_options(options, options.model, *NOT_FOR_OUR_EXPORTS)
    if description.size_step and (size := size_wh(options.size)):
        return description.at_size(size)
    if size_wh(options.size) not in (None, (description.width, description.height)):
        raise UsageError(
            f"this model's input is fixed at {description.width}x{description.height}.",
            "Drop --size, or convert it again with that size or with --size any.",
        )
    return description


def _named(description: Description, names: Names | None) -> Description:
    if names is None:
        return description
    return replace(
        description, names=read_names(names, len(description.names), allow_surplus=description.is_classifier)
    )
