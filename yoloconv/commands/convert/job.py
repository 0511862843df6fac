"""The `convert` job."""

import hashlib
import tempfile
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path

from yoloconv.choices import CALIBRATION_IMAGES
from yoloconv.commands.convert import weights_file
from yoloconv.commands.convert.budget import check_bytes, check_bytes_beforehand, within_ram
from yoloconv.commands.convert.destinations import (
    Destination,
    check_destinations,
    default_destination,
    destination_for,
    refuse_replacing_edits,
    refuse_same_output,
)
from yoloconv.commands.convert.export import Export
from yoloconv.commands.convert.options import ConvertOptions
from yoloconv.commands.convert.request import Request
from yoloconv.commands.verify.check import Criteria, check, open_exactly
from yoloconv.commands.verify.job import at_another_size, expectations
from yoloconv.commands.verify.references import Expected, SpooledResults
from yoloconv.commands.verify.result import remedy_for
from yoloconv.contract.description import Calibration, Description
from yoloconv.darknet.names import class_ids
from yoloconv.darknet.parser import parse_again
from yoloconv.engines.table import ENGINES
from yoloconv.errors import CfgError, ImageError, UsageError, VerificationError, warn
from yoloconv.files import as_paths, file_size, refuse_overwriting, sha256_of
from yoloconv.formats.file import ModelFile
from yoloconv.formats.table import FORMATS
from yoloconv.graph.free_size import lower_free, rounded_up, size_step
from yoloconv.graph.interface import with_input
from yoloconv.graph.lower import lower
from yoloconv.graph.ops import Graph
from yoloconv.images.image_set import ImageSet
from yoloconv.importing.class_subset import with_only
from yoloconv.importing.identify import open_export
from yoloconv.importing.imported_model import ImportedModel
from yoloconv.libraries import tested_install_command
from yoloconv.models.questions import confirm_anchors
from yoloconv.models.weights import open_imported, read_model
from yoloconv.options.declarations import Scope, keywords_of, refuse_options
from yoloconv.options.keywords import takes
from yoloconv.progress import Progress, tracked
from yoloconv.quantization.fp16 import to_fp16
from yoloconv.scratch import staged


@takes(ConvertOptions)
def convert(options: ConvertOptions) -> list[Export]:
    """Convert a Darknet model to each path in `output`, whose suffix picks the format.

    `cfg` is a path, a bundled name such as "yolov3", or weights alone, which may be a trainer's checkpoint or
    another tool's export. The other arguments
    are the options of `yoloconv convert`, with `target` for --for. `progress` follows a download, and
    then int8 in hundredths. Either every file is written or none is: one that differs from the reference
    raises `VerificationError`.
    """
    paths = as_paths(options.output or ())
    weights_paths = [path for path in paths if weights_file.is_weights_path(path)]
    destinations = [destination_for(path, options.format) for path in paths if path not in weights_paths]
    refuse_same_output([*weights_paths, *(destination.file for destination in destinations)])
    if weights_paths and not destinations:
        refuse_options(options, weights_paths[0], Scope.RUNNABLE_FILE)
        if options.size == "any":
            raise UsageError(f"{weights_paths[0]}: its cfg needs a size in numbers.", "Drop --size any.")
    usual_format = FORMATS[options.format or ("onnx" if options.target else "pb")]
    formats = tuple(destination.format for destination in destinations) or (usual_format,)
    request = Request(**keywords_of(options, ConvertOptions), formats=formats)
    image_sets = _ImageSets(
        replace(ImageSet.of(request.calibration), is_for_calibration=True), ImageSet.of(request.images)
    )
    image_files = [*image_sets.calibration.paths, *image_sets.test.paths]
    imported = _imported(request, image_sets.test + image_sets.calibration, image_sets.record)
    if not paths:
        destinations = [default_destination(imported.path.absolute().stem, usual_format)]
    check_destinations(destinations, [*imported.files, *image_files])
    with ExitStack() as stack:
        exports = []
        for path in weights_paths:
            refuse_overwriting(path, imported.files)
            criteria = Criteria("numpy", request.tolerance, imported, not image_sets.test) if request.verify else None
            exports.append(weights_file.write(imported, path, image_sets.test, criteria, stack))
        if destinations:
            exports += _export(imported, request, image_sets, destinations, request.progress)
    return sorted(exports, key=lambda export: paths.index(export.path) if paths else 0)


def _imported(request: Request, images: ImageSet, calibration: Calibration | None) -> ImportedModel:
    imported = read_model(
        request.cfg,
        request.weights,
        request,
        images,
        resize=request.resize,
        names=request.names,
        size=None if isinstance(request.size, str) else request.size,
        random_seed=request.random_seed,
        partial=request.partial,
        progress=request.progress,
    )
    whole = imported
    if request.classes is not None:
        imported = with_only(imported, class_ids(request.classes, imported.names))
    imported = within_ram(imported, request)
    check_bytes_beforehand(imported, request, calibration)
    is_trained = not (request.random_weights or request.partial)
    anchors = imported.recipe.anchors
    is_measured_now = anchors and anchors.origin == "measured" and not (imported.recorded and request.anchors is None)
    if images and request.verify and is_trained and anchors and not is_measured_now:
        model = open_imported(whole, request.resize)
        imported = replace(imported, anchor_check=confirm_anchors(model, request.anchors, images, request.progress))
    if request.any_size:  # its usual size has to be one of those that it promises to take
        size = rounded_up(imported.network.input_shape.size_wh, size_step(imported.network))
        with suppress(CfgError):  # then it is refused later, with the layer
            imported = imported.at_size(size)
    return imported


@dataclass(frozen=True)
class _ImageSets:
    calibration: ImageSet
    test: ImageSet

    @cached_property
    def record(self) -> Calibration | None:
        return _calibration_of(self.calibration.paths)

    @property
    def to_verify_on(self) -> ImageSet:
        return self.test or self.calibration


def _export(
    imported: ImportedModel,
    request: Request,
    image_sets: _ImageSets,
    destinations: Sequence[Destination],
    progress: Progress | None,
) -> list[Export]:
    common = replace(request.description_of(imported), calibration=image_sets.record)
    descriptions = [request.in_format(common, destination.format) for destination in destinations]
    with ExitStack() as stack:
        expected: Iterable[Expected] = ()
        if request.verify:
            if any(destination.format.name in ENGINES["tensorflow"].formats for destination in destinations):
                _import_tensorflow(stack, meanwhile=all(each.format.name != "keras" for each in destinations))
            expected = expectations(imported, descriptions[0], image_sets.to_verify_on)
            if len(destinations) > 1:
                expected = SpooledResults(expected, stack.enter_context(tempfile.TemporaryFile()))
        written = []
        graph = None
        for destination, description in zip(destinations, descriptions, strict=True):
            if graph is None or graph.description != description or request.quantize == "int8":
                graph = _graph(imported, description, request, image_sets, destination, progress)
            written.append(_write(graph, destination, imported, stack))
            check_bytes(written[-1][0].size_bytes, imported, request, destination.format)
        del graph  # it holds a copy of the weights, and the engines are about to make theirs
        if not request.verify:
            return [export for export, _ in written]
        criteria = Criteria(
            "numpy", request.tolerance, imported, not image_sets.to_verify_on, needs_objects=not image_sets.test
        )
        return [
            _verified(
                *pair,
                tracked(expected, progress, "verifying", "image", image_sets.to_verify_on.count or 1),
                image_sets.to_verify_on,
                criteria,
            )
            for pair in written
        ]


def _calibration_of(paths: Sequence[Path]) -> Calibration | None:
    if not paths:
        return None
    if len(paths) < CALIBRATION_IMAGES:
        warn(
            f"--calibration has only {len(paths)}, and with so few images int8 can lose accuracy that no check on "
            "them shows.",
            f"Give --calibration at least {CALIBRATION_IMAGES} typical images.",
        )
    for path in paths:
        file_size(path, ImageError)
    return Calibration(len(paths), hashlib.sha256("".join(map(sha256_of, paths)).encode()).hexdigest())


def _graph(
    imported: ImportedModel,
    description: Description,
    request: Request,
    image_sets: _ImageSets,
    destination: Destination,
    progress: Progress | None,
) -> Graph:
    if request.any_size:
        graph = lower_free(partial(parse_again, imported.cfg), imported.weights, description)
    else:
        graph = lower(imported.network, imported.weights, description)
    graph = replace(graph, leaky_as_prelu=request.leaky_as_prelu)
    if request.quantize == "fp16":
        graph = to_fp16(graph)
    elif request.quantize == "int8":
        from yoloconv.quantization.int8 import to_int8

        if request.verify:
            _verify_unrounded(with_input(graph), imported, image_sets.to_verify_on.first(), destination)
        scheme = destination.format.abilities.int8
        graph = to_int8(graph, image_sets.calibration, scheme, progress or (lambda done, total: None))
    return with_input(graph)


def _import_tensorflow(stack: ExitStack, meanwhile: bool) -> None:
    """Start TensorFlow's slow import early. If it fails, the import where it is needed says why.

    Two threads that enter a circle of imports at once can each see half a module. So nothing that they share may be
    left to import, and Keras, which is such a circle with TensorFlow, rules the thread out.
    """
    if not ENGINES["tensorflow"].installed:
        raise UsageError(
            "a .pb or SavedModel is verified in TensorFlow, which is not installed.",
            "Write a .tflite or .onnx instead, or add --no-verify, or install it:\n  "
            f"{tested_install_command('tensorflow')}",
        )
    if meanwhile:
        import_module("yoloconv.formats.tensorflow.writer")
        stack.enter_context(ThreadPoolExecutor(1)).submit(ENGINES["tensorflow"].load)


def _write(graph: Graph, destination: Destination, imported: ImportedModel, stack: ExitStack) -> tuple[Export, Path]:
    """Write the export under a scratch name, which is returned too. It takes its place when `stack` closes."""
    format = destination.format
    scratch = stack.enter_context(staged(destination.file))
    format.write(graph, scratch)
    companions = format.companions(destination.path, graph.description)
    refuse_replacing_edits(destination, companions)
    for path, data in companions.items():
        refuse_overwriting(path, imported.files)
        stack.enter_context(staged(path)).write_bytes(data)
    ends = format.interface(graph)
    size_bytes = scratch.stat().st_size
    files = imported.files, tuple(companions)
    return Export(
        destination.path, format.name, graph.description, ends.inputs, ends.outputs, size_bytes, None, *files
    ), scratch


def _verify_unrounded(graph: Graph, imported: ImportedModel, images: ImageSet, destination: Destination) -> None:
    """int8 would hide a small mistake in a layer, so the float graph that it starts from is held to every row."""
    description = replace(graph.description, precision="float32")
    file = ModelFile.of(replace(graph, description=description), destination.format)
    expected = expectations(imported, description, images)
    result = check(file, open_exactly(file), description, expected, Criteria("numpy", None, imported))
    if not result.passed:
        raise VerificationError(
            f"{destination.path} was not written: it is wrong even before rounding.\n{result}",
            "This is a fault in yoloconv. Report it, and try another format.",
        )


def _verified(
    export: Export, scratch: Path, expected: Iterable[Expected], images: ImageSet, criteria: Criteria
) -> Export:
    file = open_export(scratch)
    runner = open_exactly(file)
    result = check(file, runner, file.description or export.description, expected, criteria)
    result = at_another_size(result, file, runner, images, criteria)
    if not result.passed:
        raise VerificationError(f"{export.path} was not written.\n{result}", remedy_for(export.description.precision))
    return replace(export, verification=result)
