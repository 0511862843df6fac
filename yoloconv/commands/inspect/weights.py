"""Summarise Darknet's weights and trainers' checkpoints."""

import math
from contextlib import suppress

from yoloconv.commands.inspect.options import InspectOptions
from yoloconv.contract.recipe import Recipe
from yoloconv.errors import CfgError, WeightsError, recording_warnings
from yoloconv.formats.summary import Details, Summary
from yoloconv.importing.companion_files import cfg_for
from yoloconv.importing.identify import Identified
from yoloconv.importing.loader import open_weights, read_without_weights
from yoloconv.importing.readers.checkpoint import Checkpoint
from yoloconv.importing.readers.darknet_weights import DarknetWeights
from yoloconv.importing.readers.weights_reader import WeightsReader
from yoloconv.importing.stock import search_stock


def summarize_weights(found: Identified, options: InspectOptions) -> Summary:
    with open_weights(found, options) as reader:
        fits, _ = search_stock(reader)
        details: Details = {
            "bytes": sum(file.stat().st_size for file in reader.files),
            "fits": [{"architecture": fit.architecture, "classes": fit.classes} for fit in fits],
        }
        recipe = None
        with suppress(WeightsError, CfgError), recording_warnings(silently=True):  # no cfg may be known for it
            _, recipe = read_without_weights(cfg_for(reader), options, reader.size_wh, reader)
        if isinstance(reader, DarknetWeights):
            return _of_darknet_weights(reader, details, recipe)
        details["trained_with"] = reader.ports[0].name if reader.ports else None
        kernels, parameters = _kernels(reader)
    if options.nodes is not None:
        details["nodes"] = [
            {"name": name, "op": f"kernel {list(shape)}", "inputs": []} for name, shape in kernels.items()
        ]
    return Summary(
        "checkpoint", ops={"convolutional": len(kernels)}, parameters=parameters, details=details, recipe=recipe
    )


def _of_darknet_weights(reader: DarknetWeights, details: Details, recipe: Recipe | None) -> Summary:
    header = reader.header
    if header.payload_bytes <= 0 or header.payload_bytes % 4:
        raise WeightsError(
            f"{reader.path} is cut off: its {header.file_bytes:,} bytes are not a header and whole floats.",
            "Copy it again.",
        )
    details["version"] = ".".join(map(str, header.version))
    details["images_seen"] = header.images_seen
    return Summary("weights", parameters=header.payload_bytes // 4, details=details, recipe=recipe)


def _kernels(reader: WeightsReader) -> tuple[dict[str, tuple[int, ...]], int]:
    """Their shapes by name, and the number of all the parameters."""
    if isinstance(reader, Checkpoint):
        tensors = [tensor for each in reader.convolutions for tensor in (each.kernel, *each.vectors.values())]
        return {each.name: each.kernel.shape for each in reader.convolutions}, sum(math.prod(x.shape) for x in tensors)
    from yoloconv.importing.readers.keras.whole_model import WholeKerasModel

    assert isinstance(reader, WholeKerasModel)
    return {each.name: each.kernel.oihw.shape for each in reader.convolutions}, reader.parameters
