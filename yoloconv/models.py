"""Open any model as a `Detector`, and the `detect` job."""

import importlib.util
import shutil
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np

from yoloconv.darknet.bundled import ARCHITECTURES, find_cfg
from yoloconv.darknet.layers import Network, Size, size_wh
from yoloconv.darknet.names import find_names, numbered_names, read_names
from yoloconv.darknet.parser import parse
from yoloconv.darknet.sections import read_cfg
from yoloconv.detection.detector import BaseDetector
from yoloconv.detection.folder import DetectionRun, check_formats, detect_into
from yoloconv.detection.outputs import run_images
from yoloconv.detection.sources import find_sources
from yoloconv.errors import ModelError, NamesError, UsageError, warn
from yoloconv.files import Sources, StrPath, file_size, sha256_of
from yoloconv.formats.kinds import SAVED_MODEL_FILE, kind_of, model_file, peek_description
from yoloconv.graph.description import Description, NmsKind, ResizeMode
from yoloconv.graph.lower import describe, lower
from yoloconv.graph.ops import Graph
from yoloconv.loading import load_darknet
from yoloconv.progress import Progress
from yoloconv.runtime.runner import EngineOptions, Runner, open_runner, usable_cores


class Detector(BaseDetector):
    """Finds objects with an exported model, or with Darknet files converted in memory.

    `model` is a .pb, SavedModel, .tflite, .onnx, .weights or .cfg file, or a bundled name such as
    "yolov3". Size, names, resize mode and NMS kind come from the model; the arguments override
    them, and supply them for another tool's graph. `top` is how many classes a classifier reports.
    """

    def __init__(
        self,
        model: StrPath,
        *,
        cfg: StrPath | None = None,
        names: StrPath | None = None,
        size: Size | None = None,
        threshold: float | None = None,
        iou_threshold: float | None = None,
        resize: ResizeMode | None = None,
        nms_kind: NmsKind | None = None,
        top: int = 5,
        threads: int | None = None,
        progress: Progress | None = None,
    ) -> None:
        for name, value, known in (("resize", resize, ResizeMode), ("nms_kind", nms_kind, NmsKind)):
            if value not in (None, *get_args(known)):
                raise UsageError(f"{name} is {value!r}. Choose from: {', '.join(get_args(known))}.")
        if top < 1 or (threads is not None and threads < 1):
            raise UsageError("top and threads must be at least 1.")
        path, options = Path(model), EngineOptions(threads or usable_cores())
        bundled = str(model) in ARCHITECTURES and not path.is_file() and not (path / SAVED_MODEL_FILE).exists()
        kind = "cfg" if bundled else "weights" if path.suffix.lower() == ".weights" else kind_of(path)
        if kind == "cfg" and cfg is not None:
            raise UsageError(f"{model}: is a cfg, and so is --cfg. Give the weights as the model.")
        if kind in ("cfg", "weights"):
            files = (model, None) if kind == "cfg" else (cfg, model)
            source = load_darknet(*files, names=names, size=size, progress=progress)
            description = describe(source.network, source.names, sources=source.sources)
            runner = _in_memory(lower(source.network, source.weights, description), options)
            self._model_bytes = 4 * source.network.parameters
        else:
            runner, description = _open_export(path, options, cfg, names, size)
            self._model_bytes = model_file(path).stat().st_size
        description = replace(
            description, resize=resize or description.resize, nms_kind=nms_kind or description.nms_kind
        )
        if built_in := description.suppression:
            threshold = built_in.score_threshold if threshold is None else threshold
            if threshold < built_in.score_threshold or nms_kind or iou_threshold not in (None, built_in.iou_threshold):
                warn(
                    f"{model}: has its suppression built in (scores above {built_in.score_threshold}, IoU "
                    f"{built_in.iou_threshold}, {built_in.max_detections} boxes at most). "
                    "Only converting again changes that."
                )
        threshold = 0.25 if threshold is None else threshold
        super().__init__(runner, description, threshold, 0.45 if iou_threshold is None else iou_threshold, top)


def detect(
    model: StrPath | Detector,
    sources: Sources,
    output: StrPath,
    *,
    formats: Iterable[str] = (),
    pictures: bool = True,
    resume: bool = False,
    workers: int | None = None,
    batch: int | None = None,
    progress: Progress | None = None,
) -> DetectionRun:
    """Detect in files, folders, globs, list files and videos, and write the results into the folder `output`.

    Pass a `Detector` as `model` to set thresholds and the like. `formats` adds any of "darknet",
    "coco", "yolo" and "csv" to detections.jsonl. An unreadable source is skipped and listed in the result.
    """
    folder, wanted = Path(output), check_formats(formats)
    found = find_sources(sources, folder)
    detector = model if isinstance(model, Detector) else Detector(model)
    return detect_into(
        folder,
        detector,
        found,
        formats=wanted,
        pictures=pictures,
        resume=resume,
        workers=workers,
        batch=batch,
        progress=progress,
    )


def _in_memory(graph: Graph, options: EngineOptions) -> Runner:
    """On a GPU if an engine sees one, and otherwise under LiteRT, the quickest of the three on a CPU."""
    if shutil.which("nvidia-smi") or shutil.which("rocm-smi"):  # asking TensorFlow costs seconds
        if importlib.util.find_spec("onnxruntime") and importlib.util.find_spec("onnx"):
            from yoloconv.formats.onnx.writer import to_model
            from yoloconv.runtime.onnxruntime import OnnxRunner, gpu_providers

            if gpu_providers():
                return OnnxRunner(to_model(graph).SerializeToString(), options)
        from yoloconv.formats.tensorflow.writer import to_graph_def
        from yoloconv.runtime.tensorflow import TensorFlowRunner, sees_gpu

        if sees_gpu():
            return TensorFlowRunner.of(to_graph_def(graph), options)
    from yoloconv.formats.tflite.writer import to_flatbuffer
    from yoloconv.runtime.litert import LiteRtRunner

    return LiteRtRunner(bytes(to_flatbuffer(graph)), options)


def _open_export(
    path: Path, options: EngineOptions, cfg: StrPath | None, names: StrPath | None, size: Size | None
) -> tuple[Runner, Description]:
    def named(description: Description) -> Description:
        if names is None:
            return description
        classifier = description.outputs == "probabilities"
        return replace(description, names=read_names(names, len(description.names), allow_surplus=classifier))

    # Faults in the small files are reported before an engine takes seconds to load.
    network = None if cfg is None else parse(read_cfg(find_cfg(cfg)), size_wh(size))
    if names is not None:
        file_size(find_names(names), NamesError)
        if peeked := peek_description(path):
            named(peeked)
    runner = open_runner(path, options)
    return runner, named(_own(runner.description or _foreign(runner, model_file(path), network, size), size))


def _own(description: Description, size: Size | None) -> Description:
    if size_wh(size) not in (None, (description.width, description.height)):
        raise UsageError(
            f"this model's input is fixed at {description.width}x{description.height}. "
            "Drop --size, or convert it again."
        )
    return description


def _foreign(runner: Runner, file: Path, network: Network | None, size: Size | None) -> Description:
    """Describe another tool's graph from its input's shape, one trial run, and its cfg if that is given."""
    if not runner.has("output_boxes"):
        raise ModelError(
            f"{file}: was not made by yoloconv and has no `output_boxes` node, so its outputs have no known "
            "meaning. Convert the Darknet files, or see its outputs with `yoloconv inspect`."
        )
    shape = runner.input.shape or (None,) * 4
    if len(shape) != 4 or shape[3] not in (None, 1, 3):
        raise ModelError(f"{file}: its input has shape {list(shape)}, not [batch, height, width, 1 or 3].")
    known = size_wh(size) or (network and (network.input_shape.width, network.input_shape.height))
    width, height = (shape[2], shape[1]) if shape[1] and shape[2] else known or (0, 0)
    if min(width, height) < 1:
        raise UsageError(f"{file}: does not record its input size. Give it with --size.")
    blank = np.zeros((height, width, shape[3] or (network.input_shape.channels if network else 3)), np.float32)
    rows = next(run_images(runner, [blank], {"rows": "output_boxes"}))["rows"]
    if rows.ndim != 2 or rows.shape[1] <= 5:
        raise ModelError(
            f"{file}: `output_boxes` has shape {list(rows.shape)} for each image, not [boxes, 5 + classes]."
        )
    names, sources = numbered_names(rows.shape[1] - 5), {"model_sha256": sha256_of(file)}
    description = Description(width, height, blank.shape[2], names, sources=sources)
    if network:
        from_cfg = describe(network, names)
        description = replace(
            description, resize=from_cfg.resize, nms_kind=from_cfg.nms_kind, beta_nms=from_cfg.beta_nms
        )
    return description
