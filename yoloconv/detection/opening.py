"""Open whatever the user calls a model: an export, another tool's graph, or Darknet files."""

import re
import zipfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from yoloconv.choices import EngineName
from yoloconv.contract.description import Description, describe
from yoloconv.darknet.bundled import ARCHITECTURES, find_cfg
from yoloconv.darknet.layers import SizeWH, size_wh
from yoloconv.darknet.loading import DarknetModel
from yoloconv.darknet.names import find_names, read_names
from yoloconv.darknet.parser import try_parse
from yoloconv.darknet.sections import read_cfg
from yoloconv.detection.foreign.opening import adapt
from yoloconv.detection.given import Given
from yoloconv.detection.model import Model
from yoloconv.detection.trial import Trial
from yoloconv.detection.tuned import load_model
from yoloconv.engines.runner import EngineOptions
from yoloconv.engines.table import ENGINES, engine_with_gpu, open_runner
from yoloconv.errors import NamesError, UsageError
from yoloconv.files import StrPath, file_size
from yoloconv.formats.darknet.format import CFG, WEIGHTS
from yoloconv.formats.file import ModelFile
from yoloconv.formats.format import Format, ModelFormat
from yoloconv.formats.table import FORMATS, recognise
from yoloconv.formats.tensorflow.names import SAVED_MODEL_FILE
from yoloconv.graph.free_size import size_step
from yoloconv.graph.interface import with_input
from yoloconv.graph.lower import lower
from yoloconv.progress import Progress


class Opened(NamedTuple):
    model: Model
    description: Description  # for the user
    size_bytes: int
    # The same network for an input of at least that size, or None if its size is fixed.
    enlarged: Callable[[SizeWH], Model | None]
    engine: EngineName | None
    # For Darknet files whose engine may still change:
    trial: Trial | None = None
    on_engine: Callable[[EngineName], "Opened"] | None = None


def open_model(given: Given, options: EngineOptions, progress: Progress | None) -> Opened:
    path, format = Path(given.model), _format_of(given.model)
    if isinstance(format, ModelFormat):
        file = ModelFile.open(path)
        tuned = format is FORMATS["keras"] and not file.description and not given.foreign_options
        if not (tuned and (given.cfg is None or _has_our_layers(path))):
            model = _open_file(file, given, options)
            size_bytes = format.main_file(path).stat().st_size
            return Opened(model, model.description, size_bytes, partial(_enlarged_export, model), options.engine)
    _refuse_foreign_options(given)
    if format is CFG and given.cfg is not None:
        raise UsageError(f"{given.model}: is a cfg, and so is --cfg. Give the weights as the model.")
    files = (given.model, None) if format is CFG else (given.cfg, given.model)
    darknet = load_model(*files, names=given.names, size=given.size, progress=progress, trained_with=given.trained_with)
    if engine := options.engine or engine_with_gpu():
        return _on_engine(darknet, options, engine)
    trial = Trial(darknet.network, darknet.checksums["cfg_sha256"], options.threads)
    on_engine = partial(_on_engine, darknet, options)
    return on_engine(trial.favourite())._replace(trial=trial, on_engine=on_engine)


def _on_engine(darknet: DarknetModel, options: EngineOptions, engine: EngineName) -> Opened:
    options, description = replace(options, engine=engine), describe(darknet.network, darknet.names, darknet.checksums)
    enlarged = partial(_enlarged_darknet, darknet, options)
    return Opened(_converted(darknet, options), description, 4 * darknet.network.parameters, enlarged, engine)


def _converted(darknet: DarknetModel, options: EngineOptions) -> Model:
    """It ends at the raw heads, so that only the few boxes that pass the threshold are ever decoded."""
    assert options.engine
    engine, description = ENGINES[options.engine], describe(darknet.network, darknet.names, darknet.checksums)
    description = replace(
        description, layout=engine.layout, outputs="raw" if description.heads else description.outputs
    )
    graph = with_input(lower(darknet.network, darknet.weights, description))
    if engine.winograd and not engine_with_gpu():
        from yoloconv.formats.onnx.winograd import where_it_pays

        graph = where_it_pays(graph)
    file = ModelFile.of(graph, FORMATS[engine.converts_to])
    del graph  # it holds a copy of the weights
    return Model(file, open_runner(file, options), description, description.output_kind.essential)


def _rounded_up(size: SizeWH, step: int) -> SizeWH:
    return -(-size[0] // step) * step, -(-size[1] // step) * step


def _enlarged_darknet(darknet: DarknetModel, options: EngineOptions, size: SizeWH) -> Model | None:
    own = darknet.network
    larger = try_parse(darknet.cfg, _rounded_up(size, size_step(own)))
    if (
        larger is None
        or larger.parameters != own.parameters
        or any(head.decoding.kind == "detection" for head in own.heads)
    ):
        return None
    return _converted(replace(darknet, network=larger), options)


def _enlarged_export(model: Model, size: SizeWH) -> Model | None:
    own = model.description
    if not own.size_step or own.suppression:  # its limit on boxes was meant for a picture of the usual size
        return None
    return Model(model.file, model.runner, own.at_size(_rounded_up(size, own.size_step)), model.roles)


def _format_of(model: StrPath) -> Format:
    path = Path(model)
    if str(model) in ARCHITECTURES and not path.is_file() and not (path / SAVED_MODEL_FILE).exists():
        return CFG
    return WEIGHTS if path.suffix.lower() == ".weights" else recognise(path)


def _has_our_layers(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        return "config.json" in archive.namelist() and bool(
            re.search(rb'"conv_\d+_output"', archive.read("config.json"))
        )


def _refuse_foreign_options(given: Given) -> None:
    for option in given.foreign_options:
        raise UsageError(f"{given.model}: needs no {option}, which is for another tool's export. Drop it.")


def _open_file(file: ModelFile, given: Given, options: EngineOptions) -> Model:
    """Faults in the small files are reported before an engine takes seconds to load."""
    if given.cfg is not None:
        read_cfg(find_cfg(given.cfg))
    if description := file.description:
        _refuse_foreign_options(given)
        if given.trained_with not in (None, description.trained_with):
            raise UsageError(f"{given.model}: was converted without --trained-with. Convert it again with that option.")
        if description.size_step and (size := size_wh(given.size)):
            description = description.at_size(size)
        elif size_wh(given.size) not in (None, (description.width, description.height)):
            raise UsageError(
                f"this model's input is fixed at {description.width}x{description.height}. "
                "Drop --size, or convert it again with that size or with --size any."
            )
        description = _named(description, given.names)
        return Model(file, open_runner(file, options), description, description.output_kind.essential)
    if given.names is not None:
        file_size(find_names(given.names), NamesError)
    adapter, description = adapt(file, open_runner(file, options), given)
    return Model(file, adapter, _named(description, given.names), adapter.outputs)


def _named(description: Description, names: StrPath | None) -> Description:
    if names is None:
        return description
    return replace(
        description, names=read_names(names, len(description.names), allow_surplus=description.is_classifier)
    )
