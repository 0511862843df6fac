"""Take the weights out of one of our Keras exports that has been trained."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from yoloconv.contract.inputs import InputEncoding
from yoloconv.contract.tensors import Array
from yoloconv.darknet.layers import Layer, Network
from yoloconv.darknet.parser import parse, try_parse
from yoloconv.darknet.sections import Cfg
from yoloconv.darknet.weights import Floats, Weights
from yoloconv.engines.runner import EngineOptions, Runner
from yoloconv.errors import WeightsError
from yoloconv.graph.lower import output_name
from yoloconv.reference.forward import result_of, run_layer, run_maps
from yoloconv.reference.heads import to_corners
from yoloconv.reference.synthetic import builtin_image

_LIMIT = 1e-4  # as a share of a layer's largest value


def read_keras(path: Path, cfg: Cfg) -> Weights:
    """Shapes would not show a changed activation or stride, so each layer is also run beside the reference."""
    from yoloconv.engines.keras import KerasRunner
    from yoloconv.formats.keras import reader

    model = reader.export_within(reader.load(path, path))
    runner = KerasRunner(model, str(path), EngineOptions(1, verifying=True))
    channels_first = any(layer.name == "pixels_fitted" for layer in model.layers)
    sides = (runner.input.shape or ())[2:4] if channels_first else (runner.input.shape or ())[1:3]
    network = (len(sides) == 2 and sides[0] and sides[1] and try_parse(cfg, (sides[1], sides[0]))) or parse(cfg)
    weights = reader.weights_of(model, network, path)
    encoding = InputEncoding(network.input_shape, layout="nchw" if channels_first else "nhwc")
    misfits = []
    for white in (255, 1):  # what --input-range was is no longer recorded
        if not (misfit := _first_misfit(runner, network, weights, encoding, white)):
            return weights
        misfits.append(misfit)
    layer, how = max(misfits, key=lambda misfit: misfit[0].index)
    raise WeightsError(
        f"{path}: {layer.origin} (line {layer.origin.line} of the cfg) does not fit: {how}. {reader.REMEDY}"
    )


def _first_misfit(
    runner: Runner, network: Network, weights: Weights, encoding: InputEncoding, white: int
) -> tuple[Layer, str] | None:
    image = builtin_image(network.input_shape) // 4 + np.uint8(96)  # dull, so that no sound model overflows
    batch = encoding.feed([image] * ((runner.input.shape or [1])[0] or 1)) * np.float32(white / 255)
    traced = runner.trace(batch, [output_name(layer) for layer in network.live_layers])
    misfits = []

    def following(layer: Layer, inputs: Sequence[Floats], weights: Weights) -> Floats:
        wanted = run_layer(layer, inputs, weights)
        if (found := traced.get(output_name(layer))) is None or found.ndim != 4 or layer in network.heads:
            return wanted
        if _alike(own := found[0].transpose(2, 0, 1), wanted):
            return np.ascontiguousarray(own)
        misfits.append((layer, "the Keras model computes something else there"))
        return wanted

    maps = run_maps(network, weights, image, following)
    result, outputs = result_of(network, maps), [x[0] for x in runner.run(batch, runner.outputs).values()]
    forms = [result, *([to_corners(result)] if network.heads else [])]
    forms += [form for x in maps for form in (x, x.transpose(1, 2, 0), x.reshape(1, 1, -1), x.reshape(-1, 1, 1))]
    for output in outputs:
        candidates = [form for form in forms if form.shape == output.shape]
        if candidates and not any(_alike(output, form, by_column=form.ndim == 2) for form in candidates):
            misfits.append(((network.heads or network.layers)[-1], "the outputs do not follow from the cfg's heads"))
    return next(iter(misfits), None)


def _alike(found: Array, wanted: Array, by_column: bool = False) -> bool:
    if found.shape != wanted.shape:
        return False
    finite = np.isfinite(wanted)
    scale = (
        10 * (1 + np.abs(wanted).max(axis=1, keepdims=True))
        if by_column
        else np.abs(wanted).max(where=finite, initial=1e-3)
    )
    with np.errstate(invalid="ignore"):
        return bool((~(np.abs(found - wanted) <= _LIMIT * scale) & finite & np.isfinite(scale)).sum() == 0)
