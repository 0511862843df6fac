"""Recover a network's weights from an export, and prove them by running the original beside the reference."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from yoloconv.boxes.geometry import Candidates
from yoloconv.choices import ForeignRange
from yoloconv.contract.description import WEIGHTS_FILE, describe
from yoloconv.contract.predictions import Rows
from yoloconv.contract.recipe import Fact, Recipe, recipe_of_heads
from yoloconv.darknet.layers import Decoding, Network, Shape
from yoloconv.darknet.names import numbered_names
from yoloconv.darknet.parser import parse_again
from yoloconv.darknet.sections import Cfg
from yoloconv.darknet.weights import Floats, Weights
from yoloconv.engines.runner import EngineOptions, Runner
from yoloconv.engines.table import open_runner
from yoloconv.errors import ModelError, WeightsError
from yoloconv.foreign.adapter import best_of, run_one
from yoloconv.foreign.conventions import RANGES, Convention, layout_of, possible_conventions, size_of
from yoloconv.foreign.output_layouts import cells_of
from yoloconv.foreign.trials import Trials, hints_of
from yoloconv.formats.file import ModelFile
from yoloconv.formats.table import FORMATS
from yoloconv.importing.derivation.folding import Trial
from yoloconv.importing.derivation.nodes import End
from yoloconv.importing.readers.graph_convolutions import (
    GraphConvolution,
    convolutions_in,
    divides_by_255,
    nearest,
    steps_of,
)
from yoloconv.importing.readers.graph_weights import (
    PROOF_LIMIT,
    TRIAL_SIZE_WH,
    GraphWeights,
    proven_recipe,
    refuse_other_range,
    scaled_input,
    variants,
)
from yoloconv.importing.readers.proof import compare_layers
from yoloconv.importing.recipe.given_anchors import rounded
from yoloconv.importing.recipe.ports import port_of_export
from yoloconv.importing.recipe.recorded import kept_sources, recorded_ports, with_recorded
from yoloconv.options.values import SizeWH
from yoloconv.options.weights import ImportOptions
from yoloconv.parallel import usable_cores
from yoloconv.reference.activations import ACTIVATIONS, softmax
from yoloconv.reference.forward import result_of
from yoloconv.reference.synthetic import builtin_image
from yoloconv.tensors import Array

_LOW_GAIN = 0.1  # of a first convolution that holds the division by 255
_SAME = 2e-3  # closer than this to the cfg's value, a measured one is that value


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
                f"{file.label} is rounded to int8, so the trained values are lost and no result could be proved.",
                "Give the float export or the checkpoint. `yoloconv detect` runs this file as it is.",
            )
        self.path = Path(file.label)
        self.files = [stamp[0] for stamp in file.stamps]
        self.recorded = own
        self.sources = {WEIGHTS_FILE: "export"} | kept_sources(own)
        graph = replace(as_one_graph(file), description=None)
        self.steps = steps_of(graph, file.label)
        self.convolutions = convolutions_in(self.steps, file.label)
        self._runner = open_runner(graph, EngineOptions(usable_cores(), verifying=True))
        if own:
            self.ports = recorded_ports(own)
            self.size_wh = own.input_shape.size_wh
        else:
            port = port_of_export(file.format.main_file(file.content))
            self.ports = (port,) if port else ()
            self._layout = layout_of(self._runner.input, file.format.name, file.label)
            self.size_wh, _ = size_of(self._runner.input, self._layout)

    @cached_property
    def _trial_input(self) -> tuple[Array, Convention]:
        """An image, and a way to feed it that keeps the graph's values lively."""
        first = next(each for each in self.convolutions if not each.feeders)
        width, height = self.size_wh or TRIAL_SIZE_WH
        if own := self.recorded:
            return builtin_image(own.input_shape), Convention(own.layout, RANGES[own.input_range], "rgb", own.channels)
        channels = size_of(self._runner.input, self._layout)[1] or first.kernel.oihw.shape[1]
        scale, _ = first.folded()
        gain = np.median(np.abs(scale) * np.linalg.norm(first.kernel.oihw.reshape(len(scale), -1), axis=1))
        takes_bytes = gain < _LOW_GAIN or "int" in self._runner.input.dtype or divides_by_255(self.steps)
        convention = Convention(self._layout, RANGES[255 if takes_bytes else 1], "rgb", channels)
        return builtin_image(Shape(channels, height, width)), convention

    def trial(self) -> Trial:
        image, convention = self._trial_input
        copies = [image] * ((self._runner.input.shape or [1])[0] or 1)
        batch = self.recorded.input_encoding.feed(copies) if self.recorded else convention.apply(np.stack(copies))

        def trace(names: Sequence[str]) -> dict[str, Array]:
            made = {name for step in self.steps for name in step.outputs}
            return self._traced(batch, [name for name in names if name in made])

        return Trial(convention.normalization.apply(image).transpose(2, 0, 1), trace)

    def gives_probabilities(self, end: End) -> bool:
        wanted = softmax(ACTIVATIONS[end.activation](end.values_chw).mean(axis=(1, 2)), axis=0)
        image, convention = self._trial_input
        outputs = run_one(self._runner, convention, image, self._runner.outputs).values()
        return any(x.size == wanted.size and np.allclose(x.ravel(), wanted, atol=1e-4) for x in outputs)

    def heads_by_outputs(self, cfg: Cfg, ends: Sequence[End]) -> list[Decoding] | None:
        network = parse_again(cfg)
        with np.errstate(all="ignore"):
            activations = (getattr(network.layers[head.index - 1], "activation", "linear") for head in network.heads)
            rows = result_of(
                network, [ACTIVATIONS[name](end.values_chw) for name, end in zip(activations, ends, strict=True)]
            )
        image, convention = self._trial_input
        found = decoded_boxes(self._runner, network, convention, image, rows)
        if found is None:
            return None
        if not np.allclose(found.scores, best_of(Rows(rows)).scores, rtol=1e-2, atol=1e-3):
            return []
        return heads_shown(found, network, rows)

    def read(self, cfg: Cfg, network: Network, options: ImportOptions) -> tuple[Weights, Recipe]:
        """The proof runs at the file's own size, where that is fixed."""
        size = self.size_wh or network.input_shape.size_wh
        cfg = self.with_own_epsilon(cfg)
        network = parse_again(cfg, size)
        found = self.by_layer(network)
        weights = self.weights_of(network, found)
        image = builtin_image(network.input_shape) // 2 + np.uint8(64)  # dull, so that no sound model overflows
        copies = [image] * ((self._runner.input.shape or [1])[0] or 1)
        if own := self.recorded:
            source_range = Fact[ForeignRange](own.input_range, "stored", "the export's description")
            refuse_other_range(self.path, source_range, options)
            weights = scaled_input(weights, found, own.input_range)  # our first kernel holds the division
            cfg, network, _, _ = self._proven(cfg, size, weights, found, image, [own.input_encoding.feed(copies)])
            return weights, replace(
                with_recorded(proven_recipe(cfg, network), own, network, self.path), source_range=source_range
            )

        conventions = possible_conventions(self._runner.input, self._layout, network.input_shape.channels, None, None)
        batches = [convention.apply(np.stack(copies).astype(np.float32)) for convention in conventions]
        try:
            cfg, network, number, maps = self._proven(cfg, size, weights, found, image, batches)
            source_range, factor = self.source_range(conventions[number].normalization, options, found, network)
            rows = result_of(network, maps)
            weights = scaled_input(weights, found, factor)
        except WeightsError:
            if "int" not in self._runner.input.dtype:
                raise
            source_range = Fact(255, "stored", "its integer input")  # so its first kernel may hold the division
            refuse_other_range(self.path, source_range, options)
            weights = scaled_input(weights, found, 255)
            cfg, network, number, maps = self._proven(cfg, size, weights, found, image, batches)
            rows = result_of(network, maps)
        boxes = decoded_boxes(self._runner, network, conventions[number], image, rows)
        heads = [] if boxes is None else heads_shown(boxes, network, rows)
        facts = proven_recipe(cfg, network).facts | recipe_of_heads(heads, "stored", "its graph").facts
        return weights, Recipe(**facts, source_range=source_range)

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
            f"{self.path} has the convolutions of {cfg.path}, but computes something else with them: its heads differ "
            f"by {smallest:.1e} of their largest value. Its activations, padding or routes are not the cfg's.",
            "Give the cfg of its network. `yoloconv detect` runs the file as it is.",
        )

    def _results(self, batch: Array, names: Sequence[str]) -> list[Array]:
        arrays = self._traced(batch, names)
        if lost := set(names) - arrays.keys():
            raise ModelError(
                f"{self.path}: its tensor {min(lost)!r} cannot be read, so its weights cannot be proved.",
                "Export it again without graph optimizations.",
            )
        return [arrays[name] for name in names]

    def _traced(self, batch: Array, names: Sequence[str]) -> dict[str, Array]:
        """For the first image of the batch."""
        inner = [name for name in names if name not in self._runner.outputs]
        outer = [name for name in names if name in self._runner.outputs]
        arrays: dict[str, Array] = {}
        if inner:
            arrays |= self._runner.trace(batch, inner)
        if outer:
            arrays |= self._runner.run(batch, outer)
        return {name: array[0] for name, array in arrays.items() if array.ndim and len(array)}


class _Proof(NamedTuple):
    cfg: Cfg
    network: Network
    batch_number: int  # the way of feeding that agreed
    head_maps: list[Floats]


def decoded_boxes(
    runner: Runner, network: Network, convention: Convention, image: Array, wanted: Array
) -> Candidates | None:
    """Every box as the graph itself decodes it, if it does. `wanted` are the network's rows for the image."""
    if not network.heads or any(head.decoding.kind != "yolo" for head in network.heads):
        return None
    known = hints_of(describe(network, numbered_names(network.classes)))
    try:
        adapter, _ = Trials(runner, known, [convention], image, False).closest(wanted)
    except ModelError:
        return None
    if not (adapter.table.is_whole and adapter.output_layout and not adapter.output_layout.needs_anchors):
        return None
    return best_of(adapter.read(run_one(runner, convention, image, adapter.table.names), as_rows=True))


def heads_shown(found: Candidates, network: Network, wanted: Array) -> list[Decoding]:
    """With the anchors and scales that turn the network's rows into those boxes. It is empty if none do."""
    heads = [head.decoding for head in network.heads]
    cells_xy, cell_wh = cells_of(heads, network.input_shape)
    with np.errstate(all="ignore"):
        offsets = [boxes[:, :2] / cell_wh - cells_xy - 0.5 for boxes in (found.boxes_cxcywh, wanted)]
        ratios = np.hstack([offsets[0] / offsets[1], found.boxes_cxcywh[:, 2:] / wanted[:, 2:4]])
    shown = []
    for head, own in zip(heads, np.split(ratios, np.cumsum([head.rows for head in heads])[:-1]), strict=True):
        sizes = own[:, 2:].reshape(-1, head.boxes_per_cell, 2)
        factors = np.nanmedian(sizes, axis=0)
        if not (np.abs(sizes / factors - 1) < 1e-2).mean() > 0.9:  # its boxes are clipped, or decoded otherwise
            return []
        anchors = head.anchors_wh
        if np.abs(factors - 1).max() > _SAME:
            anchors = rounded(factors * head.anchors_wh, digits=5)
        scale_x_y = round(float(np.nanmedian(own[:, :2])) * head.scale_x_y, 3)
        if abs(scale_x_y - head.scale_x_y) < _SAME:
            scale_x_y = head.scale_x_y
        shown.append(replace(head, anchors_wh=anchors, scale_x_y=scale_x_y))
    return shown
