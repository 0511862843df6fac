"""A whole Keras model: its graph is matched with the cfg's, and then run beside the reference."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from yoloconv.choices import ForeignRange
from yoloconv.contract.description import WEIGHTS_FILE
from yoloconv.contract.recipe import Fact, Recipe
from yoloconv.darknet import limits
from yoloconv.darknet.layers import Layer, Network, Shape
from yoloconv.darknet.parser import parse_again
from yoloconv.darknet.sections import Cfg
from yoloconv.darknet.weights import Weights
from yoloconv.errors import WeightsError
from yoloconv.foreign.conventions import PLAIN_RANGES, RANGES, Normalization
from yoloconv.formats.flow import Affine
from yoloconv.importing.derivation.folding import Trial
from yoloconv.importing.readers.containers.contents import Contents, KerasModel
from yoloconv.importing.readers.graph_convolutions import GraphConvolution, convolutions_in, divides_by_255, upstream
from yoloconv.importing.readers.graph_weights import (
    PROOF_LIMIT,
    TRIAL_SIZE_WH,
    GraphWeights,
    proven_recipe,
    scaled_input,
    variants,
)
from yoloconv.importing.readers.keras.calls import Call, calls_of
from yoloconv.importing.readers.keras.operations import Operation, operations_of
from yoloconv.importing.readers.proof import compare_layers, map_error
from yoloconv.importing.readers.tensor_names import best_naming, ports_of, unexplained
from yoloconv.importing.recipe.ports import PORTS, Port
from yoloconv.options.values import SizeWH
from yoloconv.options.weights import ImportOptions
from yoloconv.reference.synthetic import builtin_image
from yoloconv.tensors import Array

_SPREAD = 4  # of each convolution's result in the proof: wide enough to reach every bend of an activation


class WholeKerasModel(GraphWeights):
    def __init__(self, path: Path, contents: Contents) -> None:
        model = contents.whole_model
        assert model
        self.parameters = sum(math.prod(tensor.shape) for tensor in contents.tensors.values())
        if 4 * self.parameters > limits.MODEL_BYTES:
            raise WeightsError(
                f"{path} declares more weights than a model file can hold.", "Check that it is the right file."
            )
        self.path = path
        self.files = [path]
        self.sources = {WEIGHTS_FILE: "checkpoint"}
        self.ports = _ports(contents)
        calls = calls_of(model)
        _refuse_unused(path, model, calls)
        operations = [operation for call in calls for operation in operations_of(call, model.version)]
        self.steps = [operation.step for operation in operations]
        self.convolutions = convolutions_in(self.steps, str(path))
        self._operations = {operation.step.outputs[0]: operation for operation in operations}
        self._needed = self._before([each.result for each in self.convolutions])
        self.size_wh = self._own_size()
        self.is_derivable = not any(each.run is None and each.call.kind == "Lambda" for each in self._needed)

    def stated(self, network: Network) -> Recipe:
        epsilon = self.own_epsilon()
        methods = {
            each.call.settings.get("interpolation", "nearest")
            for each in self._needed
            if each.call.kind == "UpSampling2D"
        }
        is_plain = methods in ({"nearest"}, {"bilinear"})
        return Recipe(
            epsilon=Fact(epsilon, "stored", "its graph") if epsilon else None,
            upsampling=Fact(methods.pop(), "stored", "its graph") if is_plain else None,
        )

    def trial(self) -> Trial:
        self._can_be_followed(ImportOptions())
        width, height = self.size_wh or TRIAL_SIZE_WH
        first = next(each for each in self.convolutions if not each.feeders)
        declared = self._input_shape()[3:]
        image = builtin_image(Shape(declared[0] if any(declared) else first.kernel.oihw.shape[1], height, width))
        image_chw = self._feeding(None).apply(image).transpose(2, 0, 1)

        def trace(names: Sequence[str]) -> dict[str, Array]:
            maps: dict[str, Array] = {}
            with suppress(ValueError):  # maps that do not line up show at their step
                for operation in self._needed:
                    assert operation.run
                    inputs = [maps[name] for name in operation.step.inputs]
                    maps[operation.step.outputs[0]] = operation.run(*inputs or [image_chw])
            return {name: maps[name] for name in names if name in maps}

        return Trial(image_chw, trace)

    def read(self, cfg: Cfg, network: Network, options: ImportOptions) -> tuple[Weights, Recipe]:
        size = self.size_wh or network.input_shape.size_wh
        cfg = self.with_own_epsilon(cfg)
        network = parse_again(cfg, size)
        found = self.by_layer(network)
        feeding = self._feeding(options.source_range if self.derived else None)
        if self._can_be_followed(options):
            cfg, network = self._proven(cfg, network, found, feeding)
            stated = proven_recipe(cfg, network)
        else:
            stated = self.stated(network)
        source_range, factor = self.source_range(feeding, options, found, network)
        weights = scaled_input(self.weights_of(network, found), found, factor)
        return weights, replace(stated, source_range=source_range)

    def _inputs_of(self, name: str) -> tuple[str, ...]:
        return self._operation(name).step.inputs

    def _operation(self, name: str) -> Operation:
        """The operation for a call. One that is not supported stands for all of its outputs."""
        return self._operations.get(name) or self._operations[name.rpartition(":")[0]]

    def _before(self, names: Sequence[str], ends: Collection[str] = ()) -> list[Operation]:
        """The operations between `ends` and these tensors, in their order."""
        tensors = upstream(names, self._inputs_of, ends.__contains__) - set(ends)
        passed = {self._operation(name).step.outputs[0] for name in tensors}
        return [operation for name, operation in self._operations.items() if name in passed]

    def _input_shape(self) -> list[Any]:
        settings = self._needed[0].call.settings
        shape: Any = settings.get("batch_input_shape") or settings.get("batch_shape") or ()
        return list(shape["items"] if isinstance(shape, dict) else shape)  # a tuple, as tf.keras writes one

    def _own_size(self) -> SizeWH | None:
        shape = self._input_shape()
        if len(shape) == 4 and shape[1] and shape[2]:
            return shape[2], shape[1]
        return None

    def _feeding(self, source_range: ForeignRange | None) -> Normalization:
        if source_range and source_range not in PLAIN_RANGES:
            return RANGES[source_range]
        return RANGES[255 if divides_by_255(self.steps) else 1]

    def _can_be_followed(self, options: ImportOptions) -> bool:
        """Where a layer's code is its own, only the user can say that it computes what the cfg says."""
        unknown = [operation.call for operation in self._needed if operation.run is None]
        others = [call for call in unknown if call.kind != "Lambda"]
        if others:
            raise WeightsError(
                f"{self.path}: its layer {others[0]} computes something that no cfg can say, or that yoloconv does "
                "not know.",
                "Export the model to ONNX or TFLite, which `yoloconv detect` runs as it is.",
            )
        if unknown and not options.trained_with:
            port = self.ports[0].name if self.ports else "darknet"
            raise WeightsError(
                f"{self.path}: its layer {unknown[0]} holds Python code, which yoloconv never runs.",
                "Export the model to ONNX or TFLite, and give that. If you know that it does what the cfg says, add "
                f"--trained-with {port}.",
            )
        return not unknown

    def _proven(
        self, cfg: Cfg, network: Network, found: Mapping[int, GraphConvolution], feeding: Normalization
    ) -> tuple[Cfg, Network]:
        image = builtin_image(network.input_shape)
        maps, spreadings = self._run(feeding.apply(image).transpose(2, 0, 1), {each.result for each in found.values()})
        spread = {
            index: replace(each, after=(*each.after, spreadings[each.result]))
            for index, each in found.items()
            if each.result in maps
        }
        weights = self.weights_of(network, dict(found) | spread)

        def shown(layer: Layer) -> list[Array]:
            if layer.index not in found:
                return []
            return [maps.get(found[layer.index].result, np.zeros(0))]

        faults = []
        for variant, network in variants(cfg, network.input_shape.size_wh):  # noqa: B020
            errors, head_maps = compare_layers(network, weights, image, shown, PROOF_LIMIT, before_activation=True)
            agreeing = {each.layer.index for each in errors if each.error <= PROOF_LIMIT}
            wrong = [layer for layer in network.live_layers if layer.index in found and layer.index not in agreeing]
            if not wrong:
                self._check_heads(network, found, maps, head_maps)
                return variant, network
            faults.append(wrong[0])
        layer = max(faults, key=lambda layer: layer.index)
        results = {each.result for each in self.convolutions} - {found[layer.index].result}
        calls = dict.fromkeys(
            str(each.call) for each in self._before([found[layer.index].name], results) if each.step.inputs
        )
        raise WeightsError(
            f"{self.path} computes something else than {network.place(layer)}. The cause is among its layers "
            f"{', '.join(list(calls)[-6:])}.",
            "Give the cfg of its network, or no cfg at all.",
        )

    def _run(self, image_chw: Array, results: set[str]) -> tuple[dict[str, Array], dict[str, Affine]]:
        """Run the graph. Gives each convolution's result, spread evenly around zero, and the scaling that did so.

        Trained weights may never reach the top of a relu6 on a test image, or the negative side at a pool's border.
        """
        readers = Counter(name for operation in self._needed for name in operation.step.inputs)
        maps: dict[str, Array] = {}
        spreadings = {}
        with np.errstate(all="ignore"), suppress(ValueError):  # maps that do not line up show at the next convolution
            for operation in self._needed:
                assert operation.run
                name = operation.step.outputs[0]
                x = operation.run(*[maps[each] for each in operation.step.inputs] or [image_chw])
                if name in results:
                    scale = _SPREAD / max(float(x.std()), 1e-3 * float(np.abs(x).max()), 1e-12)
                    spreadings[name] = Affine(scale, -scale * float(x.mean()))
                    x = x * np.float32(scale) + np.float32(spreadings[name].shift)
                maps[name] = x
                readers.subtract(operation.step.inputs)
                for each in set(operation.step.inputs) - results:
                    if not readers[each]:
                        del maps[each]
        return maps, spreadings

    def _check_heads(
        self,
        network: Network,
        found: Mapping[int, GraphConvolution],
        maps: Mapping[str, Array],
        head_maps: Sequence[Array],
    ) -> None:
        """Decoding and losses may follow a head. An activation of all its values must be the cfg's."""
        for head, wanted in zip(network.heads, head_maps, strict=False):
            last = found.get(head.input_layers[0])
            readers = [each for each in self._operations.values() if last and last.result in each.step.inputs]
            if last and len(readers) == 1 and readers[0].is_activation:
                run = readers[0].run
                if run is None or map_error(run(maps[last.result]), wanted) > PROOF_LIMIT:
                    raise WeightsError(
                        f"{self.path}: its layer {readers[0].call} is not the activation that {network.place(head)} "
                        "is given.",
                        "Give the cfg of its network.",
                    )


def _ports(contents: Contents) -> tuple[Port, ...]:
    """Only if all its names are that port's: a model that merely shares Keras's default names follows its cfg."""
    if any(name.startswith("predict_conv_") for name in contents.tensors):
        return (PORTS["david8862"],)
    naming, tensors = best_naming(contents.tensors)
    return () if unexplained(tensors, naming) else ports_of(contents, naming)


def _refuse_unused(path: Path, model: KerasModel, calls: Sequence[Call]) -> None:
    used = {id(tensor) for call in calls for tensor in call.weights.values()}
    for group, tensors in model.weights.items():
        for name, tensor in tensors.items():
            if id(tensor) not in used and tensor.shape:
                raise WeightsError(
                    f"{path}: its tensor {f'{group}/{name}'[:120]!r} belongs to no layer of its graph.",
                    "Save it again.",
                )
