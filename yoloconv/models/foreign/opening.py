"""Open another tool's model for `detect` and `eval`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from yoloconv.contract.description import Description, describe
from yoloconv.darknet.bundled import find_cfg
from yoloconv.darknet.layers import size_wh
from yoloconv.darknet.names import numbered_names
from yoloconv.darknet.parser import parse
from yoloconv.darknet.sections import read_cfg
from yoloconv.engines.runner import Runner
from yoloconv.errors import ModelError, UsageError, warn
from yoloconv.formats.file import ModelFile
from yoloconv.models.foreign import darkflow
from yoloconv.models.foreign.adapter import Fit
from yoloconv.models.foreign.conventions import Convention, conventions, layout_of, size_of
from yoloconv.models.foreign.layouts import OutputLayout, Port
from yoloconv.models.foreign.trials import Trials
from yoloconv.models.given import Given
from yoloconv.models.tuned import load_model
from yoloconv.reference.forward import run
from yoloconv.reference.synthetic import builtin_image

_CLOSE = 0.05  # a mean relative error. Rounding to int8 stays below it, and other weights are far above.


def find_fit(file: ModelFile, runner: Runner, given: Given) -> tuple[Fit, Description]:
    layout = layout_of(runner.input, file.format.name, file.label)
    fixed_size, channels = size_of(runner.input, layout)
    if fixed_size and size_wh(given.size) not in (None, fixed_size):
        raise UsageError("this model's input is fixed at {}x{}. Drop --size.".format(*fixed_size))
    size = fixed_size or size_wh(given.size)
    darknet = None
    if given.weights is not None:
        darknet = load_model(given.cfg, given.weights, size=size, trained_with=given.trained_with)
        description: Description | None = describe(darknet.network, darknet.names)
    elif given.cfg is not None:
        network = parse(read_cfg(find_cfg(given.cfg), given.trained_with), size)
        description = describe(network, numbered_names(network.classes))
    else:
        description = darkflow.description_beside(Path(given.model))
    # These two names promise our own contract, as they do in tensorflow-yolo-v3.
    promised = runner.input.name == "inputs" and runner.has("output_boxes") and layout == "nhwc" and not darknet
    channels = channels or (description.channels if description else 3)
    ways = conventions(
        runner.input, layout, channels, given.input_range or (255 if promised else None), given.channel_order
    )
    if promised:
        fit, description = _promised(file, runner, ways[0], description, size, channels)
    elif description is None:
        raise ModelError(
            f"{file.label}: was not made by yoloconv and has no `inputs` and `output_boxes` nodes, so its outputs "
            "have no known meaning. Give --cfg, and --weights if you have them."
        )
    else:
        image = builtin_image(description.input_shape)
        try:
            trials = Trials(runner, description, ways if darknet else ways[:1], image)
        except ModelError as error:
            raise ModelError(f"{file.label}: {str(error).removeprefix(f'{file.label}: ')}") from None
        fit = Fit(ways[0], trials.layouts[0])
        if darknet:
            fit, distance = trials.closest(run(darknet.network, darknet.weights, image))
            doubt = "" if distance < _CLOSE else " Even so it differs from them: `yoloconv verify` says how."
            warn(f"{file.label}: by the weights, it takes {fit.convention} and gives {fit.layout}.{doubt}")
        else:
            certain = len(ways) == 1 or (given.input_range and given.channel_order)
            warn(
                f"{file.label}: is {'given' if certain else 'assumed to take'} {fit.convention}, and is assumed "
                f"to give {fit.layout}. Give --weights to find out, or else --input-range and --channel-order."
            )
    sources = {"model_sha256": file.checksum()}
    if not promised or given.input_range or given.channel_order:
        sources["reading"] = f"{fit.convention}; {fit.layout}; {description.heads}"  # so that --resume notices another
    return fit, replace(fit.described(description), sources=sources)


def _promised(
    file: ModelFile,
    runner: Runner,
    convention: Convention,
    from_cfg: Description | None,
    size: tuple[int, int] | None,
    channels: int,
) -> tuple[Fit, Description]:
    size = size or ((from_cfg.width, from_cfg.height) if from_cfg else None)
    if size is None or min(size) < 1:
        raise UsageError(f"{file.label}: does not record its input size. Give it with --size.")
    blank = np.zeros(((runner.input.shape or [1])[0] or 1, size[1], size[0], channels), np.float32)
    shape = runner.run(blank, ["output_boxes"])["output_boxes"].shape[1:]
    if len(shape) != 2 or shape[1] <= 5:
        raise ModelError(
            f"{file.label}: `output_boxes` has shape {list(shape)} for each image, not [boxes, 5 + classes]."
        )
    description = Description(*size, channels, numbered_names(shape[1] - 5))
    if from_cfg:
        description = replace(
            description, resize=from_cfg.resize, nms_kind=from_cfg.nms_kind, beta_nms=from_cfg.beta_nms
        )
    port = Port("output_boxes", "output_boxes", shape)
    return Fit(convention, OutputLayout("boxes", (port,), "rows with corners")), description
