"""The `convert` job."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

from yoloconv.batch.sources import find_calibration_images, find_images
from yoloconv.choices import FormatName, InputType, Outputs, Quantize, ResizeMode, check_choice
from yoloconv.contract.description import Description
from yoloconv.contract.suppression import Suppression
from yoloconv.contract.tensors import TensorInfo
from yoloconv.conversion.request import Request
from yoloconv.conversion.targets import Target, check_targets, default_target, target_for
from yoloconv.darknet.layers import Size
from yoloconv.darknet.loading import DarknetModel, load_darknet
from yoloconv.detection.resize import network_inputs
from yoloconv.errors import VerificationError
from yoloconv.files import Paths, StrPath, as_paths, staged
from yoloconv.formats.file import ModelFile
from yoloconv.formats.summary import Summary
from yoloconv.formats.table import FORMATS
from yoloconv.graph.lower import lower
from yoloconv.graph.ops import Graph
from yoloconv.progress import Progress
from yoloconv.reference.synthetic import seeded
from yoloconv.verification.check import Terms, check, open_exactly
from yoloconv.verification.job import expectations
from yoloconv.verification.references import Expected, Shared
from yoloconv.verification.report import Verification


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
    made_from: tuple[Path, ...] = ()  # the cfg, weights and names, also those that were found and not named

    @property
    def python(self) -> str:
        """The few lines that load and run the file."""
        return FORMATS[cast(FormatName, self.format)].python(self.path, Summary(self.format, self.inputs, self.outputs))


def convert(
    cfg: StrPath,
    weights: StrPath | None = None,
    output: Paths | None = None,
    *,
    format: FormatName | None = None,
    names: StrPath | None = None,
    size: Size | None = None,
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
) -> list[Export]:
    """Convert a Darknet model to each path in `output`, whose suffix picks the format.

    `cfg` is a path, a bundled name such as "yolov3", or a .weights file alone. The other arguments
    are the options of `yoloconv convert`; `progress` follows a download. Either every file is
    written or none is: one that differs from the reference raises `VerificationError`.
    """
    check_choice("format", format, FormatName)
    targets = [target_for(path, format) for path in as_paths(output or ())]
    request = Request(
        formats=tuple(target.format for target in targets) or (FORMATS[format or "pb"],),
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
    darknet = load_darknet(cfg, weights, names=names, size=size, random=random, progress=progress)
    targets = targets or [default_target(darknet.stem, request.formats[0])]
    check_targets(targets, [*darknet.files, *pictures.calibration, *pictures.test])
    return _export(darknet, request, pictures, targets)


@dataclass(frozen=True)
class _Pictures:
    calibration: list[Path]
    test: list[Path]


def _export(darknet: DarknetModel, request: Request, pictures: _Pictures, targets: Sequence[Target]) -> list[Export]:
    description = request.description_of(darknet)
    graph = replace(lower(darknet.network, darknet.weights, description), leaky_as_prelu=request.leaky_as_prelu)
    if request.quantize == "int8":
        from yoloconv.quantization.int8 import to_int8

        if request.verify:
            _verify_unrounded(graph, darknet, (pictures.test or pictures.calibration)[:1], targets[0])
        graph = to_int8(graph, lambda: network_inputs(pictures.calibration, description))
    with ExitStack() as stack:
        expected: Iterable[Expected] = ()
        if request.verify:
            expected = _started(expectations(darknet, description, pictures.test or pictures.calibration), stack)
            if len(targets) > 1:
                expected = Shared(expected, stack.enter_context(tempfile.TemporaryFile()))
        scratch_files = [stack.enter_context(staged(target.file)) for target in targets]
        exports = [_write(graph, *pair) for pair in zip(targets, scratch_files, strict=True)]
        del graph  # it holds a copy of the weights, and the engines are about to make theirs
        if request.verify:
            pairs = zip(exports, scratch_files, strict=True)
            own_images = bool(pictures.test or pictures.calibration)
            terms = Terms("numpy", request.tolerance, darknet, not own_images, needs_objects=not pictures.test)
            exports = [_verified(*pair, expected, terms) for pair in pairs]
    return [replace(export, made_from=darknet.files) for export in exports]


def _started(results: Iterator[Expected], stack: ExitStack) -> Iterator[Expected]:
    """The reference works on the first image while the files are written and loaded."""
    first = stack.enter_context(ThreadPoolExecutor(1)).submit(next, results)

    def all_of_them() -> Iterator[Expected]:
        yield first.result()
        yield from results

    return all_of_them()


def _write(graph: Graph, target: Target, scratch: Path) -> Export:
    target.format.write(graph, scratch)
    ends = target.format.interface(graph)
    return Export(target.path, ends.format, graph.description, ends.inputs, ends.outputs, scratch.stat().st_size, None)


def _verify_unrounded(graph: Graph, darknet: DarknetModel, paths: Sequence[Path], target: Target) -> None:
    """int8 would hide a small mistake in a layer, so the float graph that it starts from is held to every row."""
    description = replace(graph.description, precision="float32")
    file = ModelFile.of(replace(graph, description=description), target.format)
    expected = expectations(darknet, description, paths)
    result = check(file, open_exactly(file), description, expected, Terms("numpy", None, darknet))
    if not result.passed:
        raise VerificationError(f"{target.path} was not written: it is wrong even before rounding.\n{result}")


def _verified(export: Export, scratch: Path, expected: Iterable[Expected], terms: Terms) -> Export:
    file = ModelFile.open(scratch)
    result = check(file, open_exactly(file), file.description or export.description, expected, terms)
    if not result.passed:
        raise VerificationError(f"{export.path} was not written.\n{result}")
    return replace(export, verification=result)
