"""Take the weights out of one of our Keras exports that has been trained."""

import re
import zipfile
from pathlib import Path

import numpy as np

from yoloconv.contract.inputs import InputEncoding
from yoloconv.contract.recipe import Recipe
from yoloconv.darknet.layers import Head, Layer, Network
from yoloconv.darknet.parser import parse_again, try_parse
from yoloconv.darknet.sections import Cfg
from yoloconv.darknet.weights import Weights
from yoloconv.engines.runner import EngineOptions, Runner
from yoloconv.errors import WeightsError
from yoloconv.formats.file import ModelFile
from yoloconv.graph.lower import output_name
from yoloconv.importing.readers.proof import compare_layers, map_error
from yoloconv.importing.readers.weights_reader import FoundCfg, WeightsReader
from yoloconv.importing.recipe.cfg_edits import with_recipe_applied
from yoloconv.importing.recipe.merge import merge
from yoloconv.importing.recipe.ports import DARKNET, PORTS
from yoloconv.importing.recipe.recorded import kept_sources, recorded_ports, with_recorded
from yoloconv.options.weights import ImportOptions
from yoloconv.reference.forward import result_of
from yoloconv.reference.heads import to_corners
from yoloconv.reference.synthetic import builtin_image
from yoloconv.tensors import Array

_LIMIT = 1e-4  # as a share of a layer's largest value
_ROW_LIMIT = 1e-3  # times 1 + a row's largest value


def has_our_layers(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        if "config.json" not in archive.namelist():
            return False
        return bool(re.search(rb'"conv_\d+_output"', archive.read("config.json")))


class TunedKeras(WeightsReader):
    def __init__(self, file: ModelFile) -> None:
        self.path = Path(file.label)
        self.files = [self.path]
        self.recorded = file.description  # Keras drops it when it saves
        self.ports = recorded_ports(file.description) if file.description else (DARKNET,)
        self.sources = kept_sources(file.description)
        self.size_wh = file.description.input_shape.size_wh if file.description else None

    def stated(self, network: Network) -> Recipe:
        if self.recorded is None:
            return Recipe()
        return with_recorded(Recipe(), self.recorded, network, self.path)

    def read(self, cfg: Cfg, network: Network, options: ImportOptions) -> tuple[Weights, Recipe]:
        """Shapes would not show a changed activation or stride, so each layer is also run beside the reference."""
        from yoloconv.engines.keras import KerasRunner
        from yoloconv.formats.keras import reader

        model = reader.export_within(reader.load(self.path, self.path))
        runner = KerasRunner(model, str(self.path), EngineOptions(1, verifying=True))
        channels_first = any(layer.name == "pixels_fitted" for layer in model.layers)
        shape = runner.input.shape or ()
        sides_hw = shape[2:4] if channels_first else shape[1:3]
        stated = self.stated(network)
        # Its outputs are compared too, so the proof needs the anchors that it was made with.
        ports = (PORTS[options.trained_with],) if options.trained_with else self.ports
        made_with = stated if self.recorded else merge(options, FoundCfg(cfg, "given"), network, ports, stated)
        cfg = with_recipe_applied(cfg, network, made_with)
        network = parse_again(cfg, network.input_shape.size_wh)
        if len(sides_hw) == 2 and sides_hw[0] and sides_hw[1]:
            network = try_parse(cfg, (sides_hw[1], sides_hw[0])) or network
        weights = reader.weights_of(model, network, self.path)
        encoding = InputEncoding(network.input_shape, layout="nchw" if channels_first else "nhwc")
        misfits = []
        for source_range in (255, 1):  # what --input-range was is no longer recorded
            misfit = _first_misfit(runner, network, weights, encoding, source_range)
            if misfit is None:
                return weights, stated
            misfits.append(misfit)
        layer, how = max(misfits, key=lambda misfit: misfit[0].index)
        raise WeightsError(
            f"{self.path}: {layer.origin} (line {layer.origin.line} of the cfg) does not fit: {how}.", reader.REMEDY
        )


def _first_misfit(
    runner: Runner, network: Network, weights: Weights, encoding: InputEncoding, source_range: int
) -> tuple[Layer, str] | None:
    image = builtin_image(network.input_shape) // 4 + np.uint8(96)  # dull, so that no sound model overflows
    batch = encoding.feed([image] * ((runner.input.shape or [1])[0] or 1)) * np.float32(source_range / 255)
    traced = runner.trace(batch, [output_name(layer) for layer in network.live_layers])

    def shown(layer: Layer) -> list[Array]:
        found = traced.get(output_name(layer))
        if found is None or found.ndim != 4 or isinstance(layer, Head):
            return []
        return [found[0].transpose(2, 0, 1)]

    errors, maps = compare_layers(network, weights, image, shown, _LIMIT)
    for each in errors:
        if each.error > _LIMIT:
            return each.layer, "the Keras model computes something else there"
    result = result_of(network, maps)
    forms = [result, to_corners(result)] if network.heads else [result]
    for x in maps:
        forms += [x, x.transpose(1, 2, 0), x.reshape(1, 1, -1), x.reshape(-1, 1, 1)]
    for output in runner.run(batch, runner.outputs).values():
        candidates = [form for form in forms if form.shape == output[0].shape]
        if candidates and not any(_alike(output[0], form) for form in candidates):
            return (network.heads or network.layers)[-1], "the outputs do not follow from the cfg's heads"
    return None


def _alike(found: Array, wanted: Array) -> bool:
    if wanted.ndim != 2:
        return map_error(found, wanted) <= _LIMIT
    finite = np.isfinite(wanted).all(axis=1)
    scales = 1 + np.abs(wanted[finite]).max(axis=1, keepdims=True, initial=0)
    return bool((np.abs(found[finite] - wanted[finite]) <= _ROW_LIMIT * scales).all())
