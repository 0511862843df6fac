"""The `convert` job."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path

from yoloconv.choices import (
    AnySize,
    FormatName,
    InputRange,
    InputType,
    Layout,
    Outputs,
    Quantize,
    ResizeMode,
    Target,
    Trainer,
    check_choice,
)
from yoloconv.contract.description import Description
from yoloconv.contract.suppression import Suppression
from yoloconv.conversion import weights_file
from yoloconv.conversion.destinations import Destination, check_destinations, default_destination, destination_for
from yoloconv.conversion.export import Export
from yoloconv.conversion.request import Request
from yoloconv.darknet.layers import Size
from yoloconv.darknet.loading import DarknetModel
from yoloconv.detection.settings import class_ids
from yoloconv.engines.table import ENGINES
from yoloconv.errors import CfgError, UsageError, VerificationError
from yoloconv.files import Paths, StrPath, as_paths, refuse_overwriting, staged
from yoloconv.formats.file import ModelFile
from yoloconv.formats.table import FORMATS
from yoloconv.graph.free_size import lower_free, rounded_up, size_step
from yoloconv.graph.interface import with_input
from yoloconv.graph.lower import lower
from yoloconv.graph.ops import Graph
from yoloconv.interrupts import uninterrupted
from yoloconv.models.cutting import with_only
from yoloconv.models.loading import load_model
from yoloconv.pictures.inputs import network_inputs
from yoloconv.progress import Progress, Staged, begin
from yoloconv.quantization.fp16 import to_fp16
from yoloconv.reference.synthetic import seeded
from yoloconv.sources.finding import find_calibration_images, find_images
from yoloconv.trainers.anchors import Anchors
from yoloconv.verification.check import Terms, check, open_exactly
from yoloconv.verification.job import at_another_size, expectations
from yoloconv.verification.references import Expected, Shared


def convert(
    cfg: StrPath,
    weights: StrPath | None = None,
    output: Paths | None = None,
    *,
    format: FormatName | None = None,
    names: StrPath | None = None,
    size: Size | AnySize | None = None,
    batch: int | None = None,
    outputs: Outputs = "boxes",
    rename: Mapping[str, str] | None = None,
    resize: ResizeMode | None = None,
    input_type: InputType | None = None,
    quantize: Quantize | None = None,
    calibration: Paths | None = None,
    leaky_as_prelu: bool = False,
    suppression: Suppression | None = None,
    random_weights: bool = False,
    seed: int = 0,
    verify: bool = True,
    images: Paths | None = None,
    tolerance: float | None = None,
    progress: Progress | None = None,
    target: Target | None = None,
    layout: Layout | None = None,
    input_range: InputRange | None = None,
    trained_with: Trainer | None = None,
    anchors: Anchors | None = None,
    classes: Iterable[int | str] | int | str | None = None,
    partial: bool = False,
) -> list[Export]:
    """Convert a Darknet model to each path in `output`, whose suffix picks the format.

    `cfg` is a path, a bundled name such as "yolov3", or weights alone, which may be a trainer's checkpoint or
    another tool's export. The other arguments
    are the options of `yoloconv convert`, with `target` for --for. `progress` follows a download, and
    then int8 in hundredths. Either every file is written or none is: one that differs from the reference
    raises `VerificationError`.
    """
    check_choice("format", format, FormatName)
    if isinstance(size, str):
        check_choice("size", size, AnySize)
    paths = as_paths(output or ())
    weights_paths = [path for path in paths if weights_file.is_weights_path(path)]
    destinations = [destination_for(path, format) for path in paths if path not in weights_paths]
    shaping = (
        target,
        layout,
        input_range,
        batch,
        rename,
        resize,
        input_type,
        quantize,
        outputs != "boxes",
        size == "any",
    )
    if weights_paths and not destinations and any(shaping):
        raise UsageError(f"{weights_paths[0]}: holds only the trained values. Drop the options that shape a model.")
    request = Request(
        formats=tuple(each.format for each in destinations) or (FORMATS[format or ("onnx" if target else "pb")],),
        target=target,
        any_size=size == "any",
        layout=layout,
        input_range=input_range,
        batch=batch,
        outputs=outputs,
        rename=rename or {},
        resize=resize,
        input_type=input_type,
        quantize=quantize,
        calibration=calibration,
        leaky_as_prelu=leaky_as_prelu,
        suppression=suppression,
        verify=verify,
        images=images,
        tolerance=tolerance,
    )
    pictures = _Pictures(find_calibration_images(request.calibration), find_images(request.images))
    random = seeded(seed) if random_weights else None
    darknet = load_model(
        cfg,
        weights,
        names=names,
        size=None if isinstance(size, str) else size,
        random=random,
        progress=progress,
        trained_with=trained_with,
        anchors=anchors,
        partial=partial,
    )
    darknet = darknet if classes is None else with_only(darknet, class_ids(classes, darknet.names))
    if request.any_size:  # its usual size has to be one of those that it promises to take
        step, (_, height, width) = size_step(darknet.network), darknet.network.input_shape
        with suppress(CfgError):  # then it is refused below, with the layer
            darknet = darknet.at_size(rounded_up((width, height), step))
    destinations = destinations if paths else [default_destination(darknet.stem, request.formats[0])]
    check_destinations(destinations, [*darknet.files, *pictures.calibration, *pictures.test])
    with ExitStack() as stack:
        exports = []
        for path in weights_paths:
            refuse_overwriting(path, darknet.files)
            terms = Terms("numpy", tolerance, darknet, not pictures.test) if verify else None
            exports.append(weights_file.write(darknet, path, pictures.test, terms, stack))
        exports += _export(darknet, request, pictures, destinations, progress) if destinations else []
    return sorted(exports, key=lambda export: paths.index(export.path) if paths else 0)


@dataclass(frozen=True)
class _Pictures:
    calibration: list[Path]
    test: list[Path]

    @property
    def to_verify_on(self) -> list[Path]:
        return self.test or self.calibration


def _export(
    darknet: DarknetModel,
    request: Request,
    pictures: _Pictures,
    destinations: Sequence[Destination],
    progress: Progress | None,
) -> list[Export]:
    common = request.description_of(darknet)
    descriptions = [request.in_format(common, destination.format) for destination in destinations]
    with ExitStack() as stack:
        expected: Iterable[Expected] = ()
        if request.verify:
            if any(destination.format.name in ENGINES["tensorflow"].formats for destination in destinations):
                _import_tensorflow(stack, meanwhile=all(each.format.name != "keras" for each in destinations))
            expected = _started(expectations(darknet, descriptions[0], pictures.to_verify_on), stack)
            if len(destinations) > 1:
                expected = Shared(expected, stack.enter_context(tempfile.TemporaryFile()))
        written, graph = [], None
        for destination, description in zip(destinations, descriptions, strict=True):
            if graph is None or graph.description != description or request.quantize == "int8":
                graph = _graph(darknet, description, request, pictures, destination, progress)
            written.append(_write(graph, destination, darknet, stack))
        del graph  # it holds a copy of the weights, and the engines are about to make theirs
        if not request.verify:
            return [export for export, _ in written]
        terms = Terms("numpy", request.tolerance, darknet, not pictures.to_verify_on, needs_objects=not pictures.test)
        return [
            _verified(*pair, _shown(expected, len(pictures.to_verify_on), progress), pictures.to_verify_on, terms)
            for pair in written
        ]


def _graph(
    darknet: DarknetModel,
    description: Description,
    request: Request,
    pictures: _Pictures,
    destination: Destination,
    progress: Progress | None,
) -> Graph:
    graph = (
        lower_free(darknet, description) if request.any_size else lower(darknet.network, darknet.weights, description)
    )
    graph = replace(graph, leaky_as_prelu=request.leaky_as_prelu)
    if request.quantize == "fp16":
        graph = to_fp16(graph)
    elif request.quantize == "int8":
        from yoloconv.quantization.int8 import to_int8
        from yoloconv.quantization.statistics import Images

        if request.verify:
            _verify_unrounded(with_input(graph), darknet, pictures.to_verify_on[:1], destination)
        images = Images(
            len(pictures.calibration),
            lambda: network_inputs(pictures.calibration, description.input_shape, description.resize),
        )
        graph = to_int8(graph, images, destination.format.abilities.int8, progress or (lambda done, total: None))
    return with_input(graph)


def _import_tensorflow(stack: ExitStack, meanwhile: bool) -> None:
    """It takes longer than all the rest. If it fails, the import where it is needed says why.

    Two threads that enter a circle of imports at once can each see half a module. So nothing that they share may be
    left to import, and Keras, which is such a circle with TensorFlow, rules the thread out.
    """
    if not ENGINES["tensorflow"].installed:
        raise UsageError(
            "a .pb or SavedModel is verified in TensorFlow, which is not installed. Run `pip install tensorflow`, "
            "write a .tflite or .onnx instead, or add --no-verify."
        )
    if meanwhile:
        import_module("yoloconv.formats.tensorflow.writer")
        stack.enter_context(ThreadPoolExecutor(1)).submit(ENGINES["tensorflow"].load)


def _shown(expected: Iterable[Expected], count: int, progress: Progress | None) -> Iterator[Expected]:
    begin(progress, "verifying", "image")
    for done, result in enumerate(expected):
        if count > 1 and isinstance(progress, Staged):
            progress(done, count)
        yield result
    if count > 1 and isinstance(progress, Staged):
        progress(count, count)


def _started(results: Iterator[Expected], stack: ExitStack) -> Iterator[Expected]:
    """The reference works on the first image while the files are written and loaded."""
    first = stack.enter_context(ThreadPoolExecutor(1)).submit(next, results)

    def all_of_them() -> Iterator[Expected]:
        with uninterrupted():
            expected = first.result()
        yield expected
        yield from results

    return all_of_them()


def _write(graph: Graph, destination: Destination, darknet: DarknetModel, stack: ExitStack) -> tuple[Export, Path]:
    """Under a scratch name, which is returned too. The files take their places when `stack` closes."""
    format, scratch = destination.format, stack.enter_context(staged(destination.file))
    format.write(graph, scratch)
    companions = format.companions(destination.path, graph.description)
    for path, data in companions.items():
        refuse_overwriting(path, darknet.files)
        stack.enter_context(staged(path)).write_bytes(data)
    ends, size_bytes = format.interface(graph), scratch.stat().st_size
    files = darknet.files, tuple(companions)
    return Export(
        destination.path, format.name, graph.description, ends.inputs, ends.outputs, size_bytes, None, *files
    ), scratch


def _verify_unrounded(graph: Graph, darknet: DarknetModel, paths: Sequence[Path], destination: Destination) -> None:
    """int8 would hide a small mistake in a layer, so the float graph that it starts from is held to every row."""
    description = replace(graph.description, precision="float32")
    file = ModelFile.of(replace(graph, description=description), destination.format)
    expected = expectations(darknet, description, paths)
    result = check(file, open_exactly(file), description, expected, Terms("numpy", None, darknet))
    if not result.passed:
        raise VerificationError(f"{destination.path} was not written: it is wrong even before rounding.\n{result}")


def _verified(
    export: Export, scratch: Path, expected: Iterable[Expected], paths: Sequence[Path], terms: Terms
) -> Export:
    file = ModelFile.open(scratch)
    runner = open_exactly(file)
    result = check(file, runner, file.description or export.description, expected, terms)
    result = at_another_size(result, file, runner, paths, terms)
    if not result.passed:
        raise VerificationError(f"{export.path} was not written.\n{result}")
    return replace(export, verification=result)
