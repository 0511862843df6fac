"""Fit a device's RAM and flash. Both are worked out from an outline of the file, before the slow work."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from yoloconv.commands.convert.request import Request
from yoloconv.contract.description import Calibration
from yoloconv.darknet.parser import try_parse
from yoloconv.errors import UsageError, YoloconvError, inform, recording_warnings
from yoloconv.formats.format import ExportFormat
from yoloconv.formats.table import FORMATS
from yoloconv.formats.tflite.memory import PeakRam
from yoloconv.graph.free_size import size_step
from yoloconv.graph.ops import Graph
from yoloconv.importing.class_subset import with_only
from yoloconv.importing.imported_model import ImportedModel
from yoloconv.options.values import SizeWH, byte_count
from yoloconv.quantization.outline import outline


def within_ram(imported: ImportedModel, request: Request) -> ImportedModel:
    """At the largest size that fits. A size that was given is only checked."""
    limit = byte_count(request.max_ram)
    if limit is None:
        return imported
    sizes = list(_smaller_sizes(imported))
    number = bisect_left(sizes, True, key=lambda size: _ram(imported.at_size(size), request).size_bytes <= limit)
    size = sizes[min(number, len(sizes) - 1)]
    ram = _ram(imported.at_size(size), request)
    if number == len(sizes):
        raise UsageError(
            f"--max-ram {limit:,} bytes cannot be met: even at {size[0]}x{size[1]}, the model needs {ram}.",
            _what_helps(imported.at_size(size), request, lambda *given: _ram(*given).size_bytes),
        )
    if number and request.size is not None:
        width, height = sizes[0]
        raise UsageError(
            f"--max-ram {limit:,} bytes cannot be met at {width}x{height}, where the model needs "
            f"{_ram(imported, request)}.",
            f"Use --size {size[0]}x{size[1]}, which needs {ram.size_bytes:,}.",
        )
    chosen = "is the largest size that fits" if request.size is None else "fits"
    inform(f"{size[0]}x{size[1]} {chosen} --max-ram {limit:,}. It needs {ram}.")
    return imported.at_size(size)


def check_bytes_beforehand(imported: ImportedModel, request: Request, calibration: Calibration | None) -> None:
    """Only int8 is slow to write."""
    if request.max_bytes is not None and request.quantize == "int8":
        for format in request.formats:
            check_bytes(_bytes(format, calibration, imported, request), imported, request, format)


def check_bytes(size_bytes: int, imported: ImportedModel, request: Request, format: ExportFormat) -> None:
    limit = byte_count(request.max_bytes)
    if limit is not None and size_bytes > limit:
        helps = ""
        if "int8" in format.abilities.precisions:
            helps = _what_helps(imported, request, partial(_bytes, format, None))
        raise UsageError(
            f"--max-bytes {limit:,} cannot be met: the {format.title} takes {size_bytes:,} bytes.",
            helps or "A .tflite or .onnx with --quantize int8 is about a quarter of that.",
        )


def _smaller_sizes(imported: ImportedModel) -> Iterator[SizeWH]:
    """From its own down, a step of one side at a time, and as near its proportions as that allows."""
    network = imported.network
    width, height = network.input_shape.size_wh
    shape = width / height
    yield width, height
    step = size_step(network)
    while True:
        narrower = (width - 1) // step * step, height // step * step
        lower = width // step * step, (height - 1) // step * step
        options = [size for size in (lower, narrower) if min(size) > 0]
        if not options:
            return
        width, height = min(options, key=lambda size: round(abs(math.log(size[0] / size[1] / shape)), 9))
        smaller = try_parse(imported.cfg, (width, height))
        if smaller and smaller.parameters == network.parameters:
            yield width, height


def _outline(imported: ImportedModel, request: Request, format: ExportFormat, calibration: Calibration | None) -> Graph:
    with recording_warnings(silently=True):  # the conversion itself gives them
        description = request.in_format(replace(request.description_of(imported), calibration=calibration), format)
        return outline(imported.network, description, format.abilities.int8, request.leaky_as_prelu)


def _ram(imported: ImportedModel, request: Request) -> PeakRam:
    from yoloconv.formats.tflite.writer import peak_ram_of

    return peak_ram_of(_outline(imported, request, FORMATS["tflite"], None))


def _bytes(format: ExportFormat, calibration: Calibration | None, imported: ImportedModel, request: Request) -> int:
    return len(format.to_bytes(_outline(imported, request, format, calibration)))


def _what_helps(imported: ImportedModel, request: Request, measure: Callable[[ImportedModel, Request], int]) -> str:
    """Each further option that lowers the figure, with the figure that they reach together."""
    sentences: list[str] = []
    least = measure(imported, request)
    for words in ("--quantize int8", "--outputs raw", "--classes with one class"):
        with suppress(YoloconvError):  # it does not suit this model or the other options
            model = with_only(imported, (0,)) if "classes" in words and not imported.whole else imported
            asked = replace(request, quantize="int8", calibration=()) if "int8" in words else request
            asked = replace(asked, outputs="raw") if "raw" in words else asked
            if (figure := measure(model, asked)) < least:
                sentences.append(f"{'and then ' if sentences else ''}{words} makes it about {figure:,}")
                imported, request, least = model, asked, figure
    return f"{', '.join(sentences)}." if sentences else "It takes a smaller network."
