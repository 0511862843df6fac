"""Open whatever the user calls a model: an export, another tool's graph, or Darknet files."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from yoloconv.contract.description import Description, describe
from yoloconv.darknet.bundled import ARCHITECTURES, find_cfg
from yoloconv.darknet.layers import Network, Size, size_wh
from yoloconv.darknet.loading import load_darknet
from yoloconv.darknet.names import find_names, numbered_names, read_names
from yoloconv.darknet.parser import parse
from yoloconv.darknet.sections import read_cfg
from yoloconv.detection.model import Model
from yoloconv.engines.runner import EngineOptions, Runner
from yoloconv.engines.table import choose_engine, open_runner
from yoloconv.errors import ModelError, NamesError, UsageError
from yoloconv.files import StrPath, file_size, sha256_of
from yoloconv.formats.darknet.format import CFG, WEIGHTS
from yoloconv.formats.file import ModelFile
from yoloconv.formats.format import Format, ModelFormat
from yoloconv.formats.table import FORMATS, recognise
from yoloconv.formats.tensorflow.names import SAVED_MODEL_FILE
from yoloconv.graph.lower import lower
from yoloconv.progress import Progress

FOREIGN_ROLES = ("output_boxes",)  # in another tool's graph, nothing else has a known meaning


@dataclass(frozen=True)
class Given:
    """What the user says of a model."""

    model: StrPath
    cfg: StrPath | None = None
    names: StrPath | None = None
    size: Size | None = None


def open_model(given: Given, options: EngineOptions, progress: Progress | None) -> tuple[Model, int]:
    """The model, and the size of its file in bytes."""
    path, format = Path(given.model), _format_of(given.model)
    if isinstance(format, ModelFormat):
        return _open_file(given, options), format.main_file(path).stat().st_size
    if format is CFG and given.cfg is not None:
        raise UsageError(f"{given.model}: is a cfg, and so is --cfg. Give the weights as the model.")
    files = (given.model, None) if format is CFG else (given.cfg, given.model)
    darknet = load_darknet(*files, names=given.names, size=given.size, progress=progress)
    description = describe(darknet.network, darknet.names, darknet.checksums)
    file = ModelFile.of(lower(darknet.network, darknet.weights, description), FORMATS[choose_engine(None).converts_to])
    model = Model(file, open_runner(file, options), description, description.output_kind.essential)
    return model, 4 * darknet.network.parameters


def _format_of(model: StrPath) -> Format:
    path = Path(model)
    if str(model) in ARCHITECTURES and not path.is_file() and not (path / SAVED_MODEL_FILE).exists():
        return CFG
    return WEIGHTS if path.suffix.lower() == ".weights" else recognise(path)


def _open_file(given: Given, options: EngineOptions) -> Model:
    """Faults in the small files are reported before an engine takes seconds to load."""
    file = ModelFile.open(Path(given.model))
    network = None if given.cfg is None else parse(read_cfg(find_cfg(given.cfg)), size_wh(given.size))
    if description := file.description:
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
    runner = open_runner(file, options)
    return Model(file, runner, _named(_foreign(file, runner, network, given), given.names), FOREIGN_ROLES)


def _named(description: Description, names: StrPath | None) -> Description:
    if names is None:
        return description
    return replace(
        description, names=read_names(names, len(description.names), allow_surplus=description.is_classifier)
    )


def _foreign(file: ModelFile, runner: Runner, network: Network | None, given: Given) -> Description:
    """Describe another tool's graph from its input's shape, one trial run, and its cfg if that is given."""
    if not runner.has("output_boxes"):
        raise ModelError(
            f"{file.label}: was not made by yoloconv and has no `output_boxes` node, so its outputs have no known "
            "meaning. Convert the Darknet files, or see its outputs with `yoloconv inspect`."
        )
    shape = runner.input.shape or (None,) * 4
    if len(shape) != 4 or shape[3] not in (None, 1, 3):
        raise ModelError(f"{file.label}: its input has shape {list(shape)}, not [batch, height, width, 1 or 3].")
    known = size_wh(given.size) or (network and (network.input_shape.width, network.input_shape.height))
    width, height = (shape[2], shape[1]) if shape[1] and shape[2] else known or (0, 0)
    if min(width, height) < 1:
        raise UsageError(f"{file.label}: does not record its input size. Give it with --size.")
    checksums = {"model_sha256": sha256_of(file.format.main_file(Path(given.model)))}
    channels = shape[3] or (network.input_shape.channels if network else 3)
    description = Description(width, height, channels, (), sources=checksums)
    blank = np.zeros(description.input_encoding.dims)
    rows = next(Model(file, runner, description, FOREIGN_ROLES).outputs([blank]))["output_boxes"]
    if rows.ndim != 2 or rows.shape[1] <= 5:
        raise ModelError(
            f"{file.label}: `output_boxes` has shape {list(rows.shape)} for each image, not [boxes, 5 + classes]."
        )
    description = replace(description, names=numbered_names(rows.shape[1] - 5))
    if network:
        from_cfg = describe(network, description.names)
        description = replace(
            description, resize=from_cfg.resize, nms_kind=from_cfg.nms_kind, beta_nms=from_cfg.beta_nms
        )
    return description
