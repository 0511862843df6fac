"""Recover a network's weights from an exported graph, and prove them by running the original beside the reference."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from yoloconv.contract.description import describe
from yoloconv.contract.tensors import Array
from yoloconv.darknet.layers import Convolutional, Layer, Network, SizeWH
from yoloconv.darknet.loading import DarknetModel
from yoloconv.darknet.names import numbered_names
from yoloconv.darknet.parser import parse, try_parse
from yoloconv.darknet.sections import Cfg
from yoloconv.darknet.weights import Floats, Weights
from yoloconv.engines.runner import EngineOptions, usable_cores
from yoloconv.engines.table import open_runner
from yoloconv.errors import ModelError, WeightsError
from yoloconv.foreign.adapter import best_of, run_one
from yoloconv.foreign.conventions import Convention, conventions, layout_of, size_of
from yoloconv.foreign.endings import cells_of
from yoloconv.foreign.trials import Trials, known_of
from yoloconv.formats.file import ModelFile
from yoloconv.formats.table import FORMATS
from yoloconv.models.matching import Found, convolutions_in, matched
from yoloconv.reference.forward import result_of, run_layer, run_maps
from yoloconv.reference.synthetic import builtin_image
from yoloconv.trainers.anchors import Pairs, listed
from yoloconv.trainers.convolutions import stock_cfgs
from yoloconv.trainers.editing import with_head_anchors, with_values
from yoloconv.trainers.ports import Port, port_of_export

_LIMIT = 1e-3  # as a share of a head's largest value. Deep float networks stay below 1e-4.
_FAINT = 0.01  # a first layer that varies less than this on a dull picture of 0 to 1 was made for 0 to 255


def as_one_graph(file: ModelFile) -> ModelFile:
    if file.format is not FORMATS["savedmodel"]:
        return file
    from yoloconv.formats.tensorflow.flow import frozen

    assert isinstance(file.content, Path)
    return ModelFile(FORMATS["pb"], frozen(file.format.main_file(file.content).parent, file.label), None, file.label)


class Recovery:
    def __init__(self, file: ModelFile, port: Port | None) -> None:
        assert isinstance(file.content, Path)
        self._own, self._label, self.notes = file.description, file.label, list[str]()
        if (self._own.precision if self._own else file.format.precision_of(file.content)) == "int8":
            raise WeightsError(
                f"{file.label}: is rounded to int8, so the trained values are lost and no result could be proved. "
                "Give the float export or the checkpoint. `yoloconv detect` runs this file as it is."
            )
        self.port = port or (None if self._own else port_of_export(file.format.main_file(file.content)))
        self.has_anchors = False
        graph = replace(as_one_graph(file), description=None)
        self._found = convolutions_in(graph.format.steps(graph.content, file.label), file.label)
        self._runner = open_runner(graph, EngineOptions(usable_cores(), verifying=True))
        self._layout = layout_of(self._runner.input, file.format.name, file.label)
        self.size, _ = size_of(self._runner.input, self._layout)

    def stock(self) -> tuple[str, Cfg]:
        fed = {name for each in self._found for name in each.feeders}
        first = next(each for each in self._found if not each.feeders)
        last = next(each for each in self._found if each.name not in fed)
        errors = []
        for name, cfg, network in stock_cfgs(first.kernel.oihw.shape[1], len(last.kernel.oihw)):
            try:
                matched(self._found, network, self._label)
            except WeightsError as error:
                count = sum(isinstance(layer, Convolutional) for layer in network.layers)
                errors.append((abs(count - len(self._found)), name, str(error).rpartition(".cfg: ")[2]))
            else:
                return name, cfg
        closest = " The closest is {1}, but {2}".format(*min(errors)) if errors else ""
        raise WeightsError(f"{self._label}: fits no bundled architecture.{closest} Give the cfg of its network.")

    def proven(self, cfg: Cfg, size: SizeWH | None, keeps_anchors: bool) -> DarknetModel:
        """The proof runs at the file's own size, where that is fixed."""
        network = try_parse(cfg, self.size or size) or parse(cfg, self.size or size)
        found = matched(self._found, network, self._label)
        image = builtin_image(network.input_shape) // 2 + np.uint8(64)  # dull, so that no sound model overflows
        weights = self._weights(network, found, image)
        ends = [self._end_before(head.index, network, found) for head in network.heads or network.layers[-1:]]
        ways = conventions(self._runner.input, self._layout, network.input_shape.channels, None, None)
        batch = np.stack([image] * ((self._runner.input.shape or [1])[0] or 1)).astype(np.float32)
        results = {way: self._results(way.apply(batch), [found[index].result for index in ends]) for way in ways}
        errors = []
        for variant, network in self._variants(cfg, self.size or size):
            maps, wanted = self._reference(network, weights, image, ends)
            for way, own in results.items():
                errors.append(max(_error(*pair) for pair in zip(own, wanted, strict=True)))
                if errors[-1] < _LIMIT:
                    variant = self._with_its_decoding(
                        variant, network, way, image, result_of(network, maps), keeps_anchors
                    )
                    return DarknetModel(
                        parse(variant, size), weights, self._own.names if self._own else (), "", (), {}, variant
                    )
        raise WeightsError(
            f"{self._label}: has the convolutions of {cfg.path}, but computes something else with them: its heads "
            "differ "
            f"by {min(errors):.1e} of their largest value. Its activations, padding or routes are not the cfg's. "
            "Give the cfg of its network. `yoloconv detect` runs the file as it is."
        )

    def _weights(self, network: Network, found: dict[int, Found], image: Array) -> Weights:
        weights = tuple(
            found[layer.index].weights_for(layer, self._label)
            if isinstance(layer, Convolutional) and layer.blocks
            else {}
            for layer in network.layers
        )
        if isinstance(first := network.layers[0], Convolutional):
            pixels = np.ascontiguousarray(image.transpose(2, 0, 1), np.float32) / np.float32(255)
            if np.median(run_layer(replace(first, activation="linear"), [pixels], weights).std(axis=(1, 2))) < _FAINT:
                weights[0]["kernel"] *= 255
                self.notes += (
                    [] if self._own else ["Its first kernel is so faint that it is taken to hold the division by 255."]
                )
        return weights

    def _end_before(self, index: int, network: Network, found: dict[int, Found]) -> int:
        return index if index in found else self._end_before(network.layers[index].input_layers[0], network, found)

    def _results(self, batch: Array, names: Sequence[str]) -> list[Array]:
        inner = [name for name in names if name not in self._runner.outputs]
        arrays = self._runner.trace(batch, inner) if inner else {}
        arrays |= self._runner.run(batch, outer) if (outer := [name for name in names if name not in inner]) else {}
        if lost := set(names) - arrays.keys():
            raise ModelError(
                f"{self._label}: its tensor {min(lost)!r} cannot be read, so its weights cannot be proved."
            )
        return [arrays[name][0] for name in names]

    def _variants(self, cfg: Cfg, size: SizeWH | None) -> Iterator[tuple[Cfg, Network]]:
        """What no cfg says is found by trying. The port's own habits come first."""
        tried, own = [], cfg.dialect
        for border, bilinear in product((own.zero_border, not own.zero_border), (own.bilinear, not own.bilinear)):
            variant = replace(cfg, dialect=replace(own, zero_border=border, bilinear=bilinear))
            if (network := try_parse(variant, size)) and network not in tried:
                tried.append(network)
                yield variant, network

    def _reference(
        self, network: Network, weights: Weights, image: Array, ends: list[int]
    ) -> tuple[list[Floats], list[Floats]]:
        """The heads' inputs, and the results of the last convolutions before their activations."""
        kept = {}

        def keeping(layer: Layer, inputs: Sequence[Floats], weights: Weights) -> Floats:
            if isinstance(layer, Convolutional) and layer.index in ends:
                kept[layer.index] = run_layer(replace(layer, activation="linear"), inputs, weights)
            return run_layer(layer, inputs, weights)

        return run_maps(network, weights, image, keeping), [kept[index] for index in ends]

    def _with_its_decoding(
        self, cfg: Cfg, network: Network, way: Convention, image: Array, wanted: Array, keeps: bool
    ) -> Cfg:
        """A graph that decodes every box shows its anchors and scale_x_y."""
        if not (shown := self._decoding_shown(network, way, image, wanted)):
            return cfg
        self.has_anchors = True
        pairs = zip(shown, (head.decoding for head in network.heads), strict=True)
        if all(
            np.allclose(own[0], head.anchors_wh, 2e-3) and abs(own[1] - head.scale_x_y) < 2e-3 for own, head in pairs
        ):
            return cfg
        told = "; ".join(f"anchors {listed(anchors)} with scale_x_y={scale:g}" for anchors, scale in shown)
        self.notes.append(
            f"Its own decoding has {told}. "
            f"{'That differs from what you gave, which is used' if keeps else 'That is used'}."
        )
        if keeps:
            return cfg
        cfg = with_head_anchors(cfg, network, [anchors for anchors, _ in shown])
        return with_values(
            cfg, {head.index: {"scale_x_y": own[1]} for head, own in zip(network.heads, shown, strict=True)}
        )

    def _decoding_shown(
        self, network: Network, way: Convention, image: Array, wanted: Array
    ) -> list[tuple[Pairs, float]]:
        heads = [head.decoding for head in network.heads]
        if not heads or any(head.kind != "yolo" for head in heads):
            return []
        if self._own and len(self._own.heads) == len(heads):
            return [(head.anchors_wh, head.scale_x_y) for head in self._own.heads]
        try:
            fit, _ = Trials(
                self._runner, known_of(describe(network, numbered_names(network.classes))), [way], image, False
            ).closest(wanted)
        except ModelError:
            return []
        if not (fit.table.is_whole and fit.ending and not fit.ending.needs_anchors):
            return []
        found = best_of(fit.read(run_one(self._runner, way, image, fit.table.names), as_rows=True))
        cells_xy, cell_wh = cells_of(heads, network.input_shape)
        with np.errstate(all="ignore"):
            offsets = [boxes[:, :2] / cell_wh - cells_xy - 0.5 for boxes in (found.boxes, wanted)]
            ratios = np.hstack([offsets[0] / offsets[1], found.boxes[:, 2:] / wanted[:, 2:4]])
        shown = []
        for head, own in zip(heads, np.split(ratios, np.cumsum([head.rows for head in heads])[:-1]), strict=True):
            sizes = own[:, 2:].reshape(-1, head.boxes_per_cell, 2)
            factors = np.nanmedian(sizes, axis=0)
            if not (np.abs(sizes / factors - 1) < 1e-2).mean() > 0.9:  # its boxes are clipped, or decoded otherwise
                return []
            anchors = tuple((float(f"{w:.5g}"), float(f"{h:.5g}")) for w, h in factors * head.anchors_wh)
            shown.append((anchors, round(float(np.nanmedian(own[:, :2])) * head.scale_x_y, 3)))
        return shown


def _error(found: Array, wanted_chw: Array) -> float:
    """`found` may have its channels first or last."""
    forms = [x for x in (wanted_chw, wanted_chw.transpose(1, 2, 0)) if x.shape == found.shape]
    with np.errstate(all="ignore"):
        errors = [np.abs(found - x).max() / max(np.abs(x).max(), 1e-3) for x in forms]
    return float(np.nan_to_num(min(errors, default=np.inf), nan=np.inf, posinf=np.inf))
