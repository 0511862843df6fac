"""Recover a network's weights from an export, and prove them by running the original beside the reference."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from yoloconv.contract.description import WEIGHTS_FILE
from yoloconv.contract.recipe import Fact, Recipe, recipe_of_heads
from yoloconv.contract.tensors import Array
from yoloconv.darknet.layers import Network
from yoloconv.darknet.parser import parse_again
from yoloconv.darknet.sections import Cfg
from yoloconv.darknet.weights import Floats, Weights
from yoloconv.engines.runner import EngineOptions, usable_cores
from yoloconv.engines.table import open_runner
from yoloconv.errors import ModelError, WeightsError
from yoloconv.foreign.conventions import conventions, layout_of, size_of
from yoloconv.formats.file import ModelFile
from yoloconv.formats.table import FORMATS
from yoloconv.importing.graphs import (
    PROOF_LIMIT,
    GraphWeights,
    proven_recipe,
    refuse_other_range,
    scaled_input,
    variants,
)
from yoloconv.importing.matching import GraphConvolution, convolutions_in, nearest, steps_of
from yoloconv.importing.ports import port_of_export
from yoloconv.importing.proof import compare_layers
from yoloconv.importing.recorded import kept_sources, recorded_ports, with_recorded
from yoloconv.importing.shown_heads import heads_shown
from yoloconv.options.reading import ReadingOptions
from yoloconv.options.values import SizeWH
from yoloconv.reference.forward import result_of
from yoloconv.reference.synthetic import builtin_image


def as_one_graph(file: ModelFile) -> ModelFile:
    if file.format is not FORMATS["savedmodel"]:
        return file
    from yoloconv.formats.tensorflow.flow import frozen

    assert isinstance(file.content, Path)
    return ModelFile(FORMATS["pb"], frozen(file.format.main_file(file.content).parent, file.label), None, file.label)


class RecoveredExport(GraphWeights):
    def __init__(self, file: ModelFile) -> None:
        assert isinstance(file.content, Path)
        own = file.description
        if (own.precision if own else file.format.precision_of(file.content)) == "int8":
            raise WeightsError(
                f"{file.label}: is rounded to int8, so the trained values are lost and no result could be proved. "
                "Give the float export or the checkpoint. `yoloconv detect` runs this file as it is."
            )
        self.path = Path(file.label)
        self.files = [stamp[0] for stamp in file.stamps]
        self.recorded = own
        self.sources = {WEIGHTS_FILE: "export"} | kept_sources(own)
        graph = replace(as_one_graph(file), description=None)
        self.convolutions = convolutions_in(steps_of(graph, file.label), file.label)
        self._runner = open_runner(graph, EngineOptions(usable_cores(), verifying=True))
        if own:
            self.ports = recorded_ports(own)
            self.size_wh = own.input_shape.size_wh
        else:
            port = port_of_export(file.format.main_file(file.content))
            self.ports = (port,) if port else ()
            self._layout = layout_of(self._runner.input, file.format.name, file.label)
            self.size_wh, _ = size_of(self._runner.input, self._layout)

    def read(self, cfg: Cfg, network: Network, options: ReadingOptions) -> tuple[Weights, Recipe]:
        """The proof runs at the file's own size, where that is fixed."""
        size = self.size_wh or network.input_shape.size_wh
        cfg = self.with_own_epsilon(cfg)
        network = parse_again(cfg, size)
        found = self.by_layer(network)
        weights = self.weights_of(network, found)
        image = builtin_image(network.input_shape) // 2 + np.uint8(64)  # dull, so that no sound model overflows
        copies = [image] * ((self._runner.input.shape or [1])[0] or 1)
        if own := self.recorded:
            white = Fact[int](own.input_range, "stored", "the export's description")
            refuse_other_range(self.path, white, options)
            weights = scaled_input(weights, found, white.value)  # our first kernel holds the division
            cfg, network, _, _ = self._proven(cfg, size, weights, found, image, [own.input_encoding.feed(copies)])
            return weights, replace(
                with_recorded(proven_recipe(cfg, network), own, network, self.path), source_range=white
            )

        ways = conventions(self._runner.input, self._layout, network.input_shape.channels, None, None)
        batches = [way.apply(np.stack(copies).astype(np.float32)) for way in ways]
        try:
            cfg, network, number, maps = self._proven(cfg, size, weights, found, image, batches)
            by_ops = 1 if ways[number].black_white == (0, 1) else 255
            white = self.source_range(by_ops, options, found, network)
            rows = result_of(network, maps)
            weights = scaled_input(weights, found, white.value / by_ops)
        except WeightsError:
            if "int" not in self._runner.input.dtype:
                raise
            white = Fact(255, "stored", "its integer input")  # so its first kernel may hold the division
            refuse_other_range(self.path, white, options)
            weights = scaled_input(weights, found, 255)
            cfg, network, number, maps = self._proven(cfg, size, weights, found, image, batches)
            rows = result_of(network, maps)
        heads = heads_shown(self._runner, network, ways[number], image, rows)
        facts = proven_recipe(cfg, network).facts | recipe_of_heads(heads, "stored", "its graph").facts
        return weights, Recipe(**facts, source_range=white)

    def _proven(
        self,
        cfg: Cfg,
        size: SizeWH,
        weights: Weights,
        found: Mapping[int, GraphConvolution],
        image: Array,
        batches: Sequence[Array],
    ) -> "_Proof":
        """`batches` hold the image in each way in which the file may take it."""
        network = parse_again(cfg, size)
        last_layers = [layer.index for layer in network.heads or network.layers[-1:]]
        ends = sorted(nearest(last_layers, network.inputs_of, found.__contains__))
        shown: dict[int, list[Array]] = {index: [] for index in ends}
        for batch in batches:
            for index, result in zip(ends, self._results(batch, [found[index].result for index in ends]), strict=True):
                shown[index] += [result, np.moveaxis(result, -1, 0)]  # its channels may be first or last
        smallest = np.inf
        for variant, network in variants(cfg, size):
            errors, maps = compare_layers(
                network, weights, image, lambda layer: shown.get(layer.index, ()), PROOF_LIMIT, before_activation=True
            )
            worst = max(each.error for each in errors) if len(errors) == len(ends) else np.inf
            if worst <= PROOF_LIMIT:
                return _Proof(variant, network, errors[0].candidate // 2, maps)
            smallest = min(smallest, worst)
        raise WeightsError(
            f"{self.path}: has the convolutions of {cfg.path}, but computes something else with them: its heads differ "
            f"by {smallest:.1e} of their largest value. Its activations, padding or routes are not the cfg's. "
            "Give the cfg of its network. `yoloconv detect` runs the file as it is."
        )

    def _results(self, batch: Array, names: Sequence[str]) -> list[Array]:
        inner = [name for name in names if name not in self._runner.outputs]
        outer = [name for name in names if name in self._runner.outputs]
        arrays: dict[str, Array] = {}
        if inner:
            arrays |= self._runner.trace(batch, inner)
        if outer:
            arrays |= self._runner.run(batch, outer)
        if lost := set(names) - arrays.keys():
            raise ModelError(f"{self.path}: its tensor {min(lost)!r} cannot be read, so its weights cannot be proved.")
        return [arrays[name][0] for name in names]


class _Proof(NamedTuple):
    cfg: Cfg
    network: Network
    batch_number: int  # the way of feeding that agreed
    head_maps: list[Floats]
