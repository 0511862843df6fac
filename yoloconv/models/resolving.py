"""Make a `ModelSpec` of whatever the user calls a model: an export, another tool's graph, or Darknet files."""

import re
import zipfile
from dataclasses import replace
from pathlib import Path

from yoloconv.bundled import ARCHITECTURES, find_cfg
from yoloconv.choices import EngineName
from yoloconv.contract.description import Description, describe
from yoloconv.darknet.layers import SizeWH, size_wh
from yoloconv.darknet.loading import DarknetModel
from yoloconv.darknet.names import find_names, read_names
from yoloconv.darknet.parser import try_parse
from yoloconv.darknet.sections import read_cfg
from yoloconv.engines.table import ENGINES, engine_for_file, engine_for_network
from yoloconv.errors import NamesError, UsageError
from yoloconv.files import StrPath, file_size
from yoloconv.formats.checkpoint import CHECKPOINT
from yoloconv.formats.darknet.format import CFG, WEIGHTS
from yoloconv.formats.file import ModelFile
from yoloconv.formats.format import Format, ModelFormat
from yoloconv.formats.table import FORMATS, recognise
from yoloconv.formats.tensorflow.names import SAVED_MODEL_FILE
from yoloconv.graph.free_size import rounded_up, size_step
from yoloconv.graph.interface import with_input
from yoloconv.graph.lower import lower
from yoloconv.models.foreign import find_fit
from yoloconv.models.given import Given
from yoloconv.models.loading import load_model
from yoloconv.models.model import Model, ModelSpec, Runners, runners_for
from yoloconv.progress import Progress
from yoloconv.trainers.anchors import read_anchors
from yoloconv.trainers.checkpoints import checkpoint_files

_LARGE_BYTES = 2**27


def open_model(given: Given, threads: int | None = None, progress: Progress | None = None) -> Model:
    runners = runners_for(threads)
    return resolve(given, runners, progress).open(threads, runners)


def resolve(given: Given, runners: Runners, progress: Progress | None = None) -> ModelSpec:
    """Only another tool's file has to be run for this, which `runners` is for."""
    path, format = Path(given.model), _format_of(given.model)
    if isinstance(format, ModelFormat):
        file = ModelFile.open(path)
        tuned = format is FORMATS["keras"] and not file.description and not given.foreign_options
        if not (tuned and (given.cfg is None or _has_our_layers(path))):
            return _from_export(file, given, runners)
    _refuse_foreign_options(given)
    if format is CFG and given.cfg is not None:
        raise UsageError(f"{given.model}: is a cfg, and so is --cfg. Give the weights as the model.")
    files = (given.model, None) if format is CFG else (given.cfg, given.model)
    darknet = load_model(
        *files,
        names=given.names,
        size=given.size,
        progress=progress,
        trained_with=given.trained_with,
        anchors=given.anchors,
    )
    spec = _converted(darknet, given.engine or engine_for_network(darknet.network))
    size = _larger_size(given, spec.description, size_step(darknet.network))
    if size and (larger := _at_size(darknet, size)):
        return replace(spec, larger=_converted(larger, spec.engine))
    return spec


def _converted(darknet: DarknetModel, name: EngineName) -> ModelSpec:
    """It ends at the raw heads, so that only the few boxes that pass the threshold are ever decoded."""
    engine, own = ENGINES[name], describe(darknet.network, darknet.names, darknet.checksums)
    ends = replace(own, layout=engine.layout, outputs="raw" if own.heads else own.outputs)
    graph = with_input(lower(darknet.network, darknet.weights, ends))
    if engine.winograd and not engine.sees_gpu():
        from yoloconv.formats.onnx.winograd import where_it_pays

        graph = where_it_pays(graph)
    file, size_bytes = ModelFile.of(graph, FORMATS[engine.converts_to]), 4 * darknet.network.parameters
    return ModelSpec(file.on_disk() if engine.winograd and size_bytes > _LARGE_BYTES else file, own, name, size_bytes)


def _larger_size(given: Given, own: Description, step: int) -> SizeWH | None:
    wanted = (given.larger * own.width, given.larger * own.height) if isinstance(given.larger, int) else given.larger
    return wanted and rounded_up(wanted, step)


def _at_size(darknet: DarknetModel, size: SizeWH) -> DarknetModel | None:
    own, network = darknet.network, try_parse(darknet.cfg, size)
    if not network or network.parameters != own.parameters or any(h.decoding.kind == "detection" for h in own.heads):
        return None
    return replace(darknet, network=network)


def _format_of(model: StrPath) -> Format:
    path = Path(model)
    if str(model) in ARCHITECTURES and not path.is_file() and not (path / SAVED_MODEL_FILE).exists():
        return CFG
    if path.suffix == ".meta" and checkpoint_files(path):
        return CHECKPOINT
    return WEIGHTS if path.suffix.lower() == ".weights" else recognise(path)


def _has_our_layers(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        return "config.json" in archive.namelist() and bool(
            re.search(rb'"conv_\d+_output"', archive.read("config.json"))
        )


def _refuse_foreign_options(given: Given) -> None:
    for option in given.foreign_options:
        raise UsageError(f"{given.model}: needs no {option}, which is for another tool's export. Drop it.")


def _from_export(file: ModelFile, given: Given, runners: Runners) -> ModelSpec:
    """Faults in the small files are reported before an engine takes seconds to load."""
    if given.cfg is not None:
        read_cfg(find_cfg(given.cfg))
    if given.anchors is not None:
        read_anchors(given.anchors)
    if given.names is not None:
        file_size(find_names(given.names), NamesError)
    engine = engine_for_file(file, given.engine)
    if file.description:
        fit, own = None, _as_asked(file.description, given)
    else:
        fit, own = find_fit(file, runners(file, engine), given)
    spec = ModelSpec(file, _named(own, given.names), engine, file.size_bytes, fit)
    # A limit on boxes that is built in was meant for a picture of the usual size.
    if own.size_step and not own.suppression and (size := _larger_size(given, own, own.size_step)):
        return replace(spec, larger=replace(spec, description=spec.description.at_size(size)))
    return spec


def _as_asked(description: Description, given: Given) -> Description:
    _refuse_foreign_options(given)
    if given.anchors is not None:
        raise UsageError(f"{given.model}: has its anchors built in. Drop --anchors, or convert it again with them.")
    if given.trained_with not in (None, description.trained_with):
        raise UsageError(f"{given.model}: was converted without --trained-with. Convert it again with that option.")
    if description.size_step and (size := size_wh(given.size)):
        return description.at_size(size)
    if size_wh(given.size) not in (None, (description.width, description.height)):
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
