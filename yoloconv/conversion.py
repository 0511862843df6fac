"""The `convert` job."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Literal, get_args

from yoloconv.darknet import limits
from yoloconv.darknet.layers import Size
from yoloconv.errors import UsageError, VerificationError, warn
from yoloconv.files import Sources, StrPath, as_paths, refuse_overwriting, staged
from yoloconv.formats.kinds import SAVED_MODEL_FILE, Format
from yoloconv.formats.summary import TensorInfo
from yoloconv.graph.description import Description, ResizeMode, Suppression
from yoloconv.graph.lower import check_renaming, describe, lower
from yoloconv.graph.ops import Graph
from yoloconv.loading import DarknetModel, load_darknet
from yoloconv.progress import Progress
from yoloconv.runtime.runner import EngineOptions, open_runner, usable_cores
from yoloconv.snippets import python_lines
from yoloconv.verification.check import check
from yoloconv.verification.job import check_tolerance, expectations, image_paths, network_inputs
from yoloconv.verification.references import Expected
from yoloconv.verification.report import Verification

_SUFFIXES: dict[str, Format] = {".pb": "pb", ".tflite": "tflite", ".onnx": "onnx"}


@dataclass(frozen=True)
class Export:
    """A file that `convert` wrote. `verification` is None if that was turned off."""

    path: Path
    format: str
    description: Description
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    size_bytes: int
    verification: Verification | None

    @property
    def python(self) -> str:
        """The few lines that load and run the file."""
        return python_lines(self.path, self.format, self.inputs, self.outputs)


@dataclass(frozen=True)
class _Target:
    path: Path
    format: Format

    @property
    def file(self) -> Path:
        return self.path / SAVED_MODEL_FILE if self.format == "savedmodel" else self.path


def convert(
    cfg: StrPath,
    weights: StrPath | None = None,
    output: Sources | None = None,
    *,
    format: Format | None = None,
    names: StrPath | None = None,
    size: Size | None = None,
    batch: int | None = None,
    outputs: Literal["boxes", "raw", "nms"] = "boxes",
    rename: Mapping[str, str] | None = None,
    resize: ResizeMode | None = None,
    input_type: Literal["float32", "uint8", "int8"] | None = None,
    quantize: Literal["fp16", "int8"] | None = None,
    calibration: Sources | None = None,
    leaky_as_prelu: bool = False,
    suppression: Suppression | None = None,
    random_weights: bool = False,
    seed: int = 0,
    verify: bool = True,
    images: Sources | None = None,
    tolerance: float | None = None,
    progress: Progress | None = None,
) -> list[Export]:
    """Convert a Darknet model to each path in `output`, whose suffix picks the format.

    `cfg` is a path, a bundled name such as "yolov3", or a .weights file alone. The other arguments
    are the options of `yoloconv convert`; `progress` follows a download. Either every file is
    written or none is: one that differs from the reference raises `VerificationError`.
    """
    _check_choices(
        format=(format, get_args(Format)),
        outputs=(outputs, ("boxes", "raw", "nms")),
        resize=(resize, get_args(ResizeMode)),
        input_type=(input_type, ("float32", "uint8", "int8")),
        quantize=(quantize, ("fp16", "int8")),
    )
    targets = [_target(path, format) for path in as_paths(output or ())]
    formats = {target.format for target in targets} or {format or "pb"}
    tflite_only = {"--quantize": quantize, "--outputs nms": outputs == "nms", "--leaky-as-prelu": leaky_as_prelu}
    for option, used in (tflite_only | {"--input-type int8": input_type == "int8"}).items():
        if used and formats != {"tflite"}:
            raise UsageError(
                f"{option} works only for TFLite. Use -o NAME.tflite, and write other formats in a second run."
            )
    if (quantize == "int8") != (calibration is not None):
        raise UsageError(
            "--quantize int8 and --calibration go together: int8 needs 50 or so images like those the model will see."
        )
    if batch is not None and not 1 <= batch <= limits.BATCH:
        raise UsageError(f"the batch size is {batch}. Use 1 to {limits.BATCH}.")
    if not verify and (images is not None or tolerance is not None):
        raise UsageError("--images and --tolerance serve the verification. Drop them, or drop --no-verify.")
    check_tolerance(tolerance)
    suppression = _suppression(outputs, suppression, batch)
    calibration_paths, test_paths = image_paths(calibration), image_paths(images)

    source = load_darknet(
        cfg, weights, names=names, size=size, seed=seed if random_weights else None, progress=progress
    )
    if not targets:
        suffix = "_savedmodel" if format == "savedmodel" else f".{format or 'pb'}"
        targets = [_target(Path(source.stem + suffix), format)]
    _check_targets(targets, [*source.files, *calibration_paths, *test_paths])
    if input_type is None:
        input_type = "uint8" if outputs == "nms" else "int8" if (quantize, outputs) == ("int8", "raw") else "float32"
    description = describe(
        source.network, source.names, sources=source.sources, renamed=dict(rename or {}), batch=batch
    )
    description = replace(description, precision=quantize or "float32", input_type=input_type, suppression=suppression)
    description = _with_outputs(replace(description, resize=resize or description.resize), outputs, source)

    graph = lower(source.network, source.weights, description)
    if quantize == "int8":
        from yoloconv.quantization.int8 import to_int8

        graph = to_int8(graph, lambda: network_inputs(calibration_paths, description))
    paths = test_paths or calibration_paths
    with ExitStack() as stack:
        if verify:  # the reference works on the first image while the files are written and loaded
            first = stack.enter_context(ThreadPoolExecutor(1)).submit(next, expectations(source, description, paths))
        scratch_files = [stack.enter_context(staged(target.file)) for target in targets]
        for target, scratch in zip(targets, scratch_files, strict=True):
            _write(graph, target.format, scratch, leaky_as_prelu)
        exports = [_export(graph, *pair) for pair in zip(targets, scratch_files, strict=True)]
        del graph  # it holds a copy of the weights, and the engines are about to make theirs
        if verify:
            pairs = zip(exports, scratch_files, strict=True)
            exports = [_verified(*pair, source, first, paths[1:], tolerance) for pair in pairs]
    return exports


def _check_choices(**arguments: tuple[str | None, Sequence[str]]) -> None:
    for name, (value, known) in arguments.items():
        if value is not None and value not in known:
            raise UsageError(f"{name} is {value!r}. Choose from: {', '.join(known)}.")


def _target(path: Path, format: Format | None) -> _Target:
    by_suffix = _SUFFIXES.get(path.suffix.lower())
    if by_suffix and format not in (None, by_suffix, "savedmodel"):
        raise UsageError(f"{path}: its suffix disagrees with --format {format}. Drop --format, or change the suffix.")
    if chosen := by_suffix or format:
        return _Target(path, chosen)
    raise UsageError(
        f"{path}: its suffix names no format. Use .pb, .tflite or .onnx, or --format savedmodel for a folder."
    )


def _check_targets(targets: Sequence[_Target], inputs: Sequence[Path]) -> None:
    if len({target.file.resolve() for target in targets}) < len(targets):
        raise UsageError("the same output was given twice. Give each -o its own path.")
    for target in targets:
        refuse_overwriting(target.file, inputs)
        if target.format == "savedmodel" and target.path.exists():
            others = (
                entry for entry in target.path.iterdir() if entry.name != SAVED_MODEL_FILE and entry.name[0] != "."
            )
            if target.path.is_file() or any(others):
                raise UsageError(f"{target.path}: holds something other than an earlier export. Choose a new folder.")


def _suppression(outputs: str, settings: Suppression | None, batch: int | None) -> Suppression | None:
    if outputs != "nms":
        if settings:
            raise UsageError(
                "--threshold, --iou and --max-detections are built into --outputs nms only. Add it, or drop them."
            )
        return None
    if batch not in (None, 1):
        raise UsageError("TFLite's suppression op takes one image at a time. Drop --batch, or drop --outputs nms.")
    settings = settings or Suppression()
    if not (
        0 <= settings.score_threshold < 1 and 0 < settings.iou_threshold <= 1 and 1 <= settings.max_detections <= 10_000
    ):
        raise UsageError("--threshold and --iou take fractions between 0 and 1, and --max-detections 1 to 10000.")
    return settings


def _with_outputs(
    description: Description, outputs: Literal["boxes", "raw", "nms"], source: DarknetModel
) -> Description:
    network = source.network
    if network.heads:
        description = replace(description, outputs=outputs)
    elif outputs != "boxes":
        raise UsageError(f"{network.path}: is a classifier, with no detection heads. Drop --outputs {outputs}.")
    if outputs == "nms" and description.channels not in (1, 3):
        raise UsageError(f"{network.path}: has {description.channels} channels, and --outputs nms is for 1 or 3.")
    if outputs == "nms" and description.resize == "letterbox":
        warn("this model expects letterboxed images, but the apps that take --outputs nms stretch theirs.")
    largest = max(shape.size for shape in (network.input_shape, *(layer.shape for layer in network.layers)))
    if largest * (description.batch or 1) > limits.TENSOR_VALUES:
        raise UsageError(
            f"at a batch of {description.batch}, a tensor has more than the limit of {limits.TENSOR_VALUES:,} "
            f"values. Use at most --batch {limits.TENSOR_VALUES // largest}."
        )
    check_renaming(description)
    return description


def _write(graph: Graph, format: Format, path: Path, leaky_as_prelu: bool) -> None:
    if format == "tflite":
        from yoloconv.formats.tflite.writer import write_tflite

        write_tflite(graph, path, leaky_as_prelu=leaky_as_prelu)
    elif format == "onnx":
        from yoloconv.formats.onnx.writer import write_onnx

        write_onnx(graph, path)
    else:
        from yoloconv.formats.tensorflow.writer import write_frozen_graph, write_saved_model

        (write_frozen_graph if format == "pb" else write_saved_model)(graph, path)


def _export(graph: Graph, target: _Target, scratch: Path) -> Export:
    description, nodes = graph.description, graph.by_name()
    batch = description.batch or (1 if target.format == "tflite" else None)

    def info(name: str) -> TensorInfo:
        node = nodes[name]
        return TensorInfo(name, node.encoding.dtype if node.encoding else "float32", (batch, *node.shape))

    if settings := description.suppression:
        named_shapes = zip(map(description.node, description.output_roles), settings.output_shapes, strict=True)
        outputs = tuple(TensorInfo(name, "float32", shape) for name, shape in named_shapes)
    else:
        outputs = tuple(map(info, graph.outputs))
    return Export(
        target.path, target.format, description, (info(graph.nodes[0].name),), outputs, scratch.stat().st_size, None
    )


def _verified(
    export: Export,
    scratch: Path,
    source: DarknetModel,
    first: Future[Expected],
    others: Sequence[Path],
    tolerance: float | None,
) -> Export:
    runner = open_runner(scratch, EngineOptions(usable_cores(), verifying=True))
    expected = chain([first.result()], expectations(source, export.description, others) if others else ())
    result = check(runner, runner.description or export.description, expected, "numpy", tolerance, source)
    if not result.passed:
        raise VerificationError(f"{export.path} was not written.\n{result}")
    return replace(export, verification=result)
