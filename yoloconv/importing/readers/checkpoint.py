"""A port's checkpoint: its tensors are matched with the layers by their names."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from yoloconv.contract.description import WEIGHTS_FILE, WEIGHTS_KEY
from yoloconv.contract.recipe import Recipe, recipe_of_heads
from yoloconv.darknet.layers import Convolutional, Network
from yoloconv.darknet.sections import Cfg
from yoloconv.darknet.weights import LayerWeights, Weights, check_block
from yoloconv.errors import UsageError, WeightsError, as_damage, inform
from yoloconv.files import file_size
from yoloconv.importing.identify import Identified
from yoloconv.importing.readers.containers import hdf5, pytorch, safetensors, tensorflow
from yoloconv.importing.readers.containers.contents import Contents, StoredTensor
from yoloconv.importing.readers.convolutions import Convolution, convolutions_of, floats, shape_text
from yoloconv.importing.readers.tensor_names import Naming, Unit, best_naming, place_of, ports_of, unexplained
from yoloconv.importing.readers.weights_reader import Misfit, WeightsReader
from yoloconv.importing.recipe.given_anchors import rounded
from yoloconv.importing.recipe.ports import Port
from yoloconv.importing.stock import with_ends
from yoloconv.options.weights import ImportOptions

_NORM = {"gamma", "beta", "mean", "variance"}
_SHADOW = "/ExponentialMovingAverage"


@contextmanager
def open_contents(found: Identified, weights_key: str | None) -> Iterator[tuple[Contents, list[Path]]]:
    """A checkpoint's tensors and its files. The tensors can be read only within the block."""
    files = tensorflow.files_of(found.index) if found.index else [found.path]
    for file in files:
        file_size(file, WeightsError)  # reading a pipe would wait for ever
    if found.container == "pytorch":
        opened = pytorch.opened(found.path, weights_key)
    else:
        container = {"hdf5": hdf5, "safetensors": safetensors, "tensorflow": tensorflow}[str(found.container)]
        opened = container.opened(files[0])
    with as_damage(found.path, found.title, WeightsError), opened as contents:
        yield contents, files


class Checkpoint(WeightsReader):
    def __init__(self, path: Path, files: Sequence[Path], contents: Contents, named_port: Port | None) -> None:
        naming, tensors = best_naming(contents.tensors)
        _refuse_unexplained(path, tensors, naming)
        self.path = path
        self.files = files
        self.ports = ports_of(contents, naming)
        self.sources = {WEIGHTS_FILE: "checkpoint"} | ({WEIGHTS_KEY: contents.key} if contents.key else {})
        self.convolutions = _in_order(
            path, _plain_or_averaged(path, tensors, named_port), naming, contents.kernels_hwio
        )
        self._anchors = [x for name, x in tensors.items() if name.endswith(".anchors") and x.shape[1:] == (2,)]

    def adapted(self, cfg: Cfg, network: Network) -> Cfg:
        return with_ends(cfg, network, self.convolutions[0].kernel.shape[1], self.convolutions[-1].kernel.shape[0])

    def misfit(self, network: Network) -> Misfit | None:
        layers = convolutions_of(network, self.path)
        difference = abs(len(layers) - len(self.convolutions))
        for number, (layer, found) in enumerate(zip(layers, self.convolutions, strict=False)):
            if reason := _why_not(layer, found):
                return Misfit((number, -difference), reason)
        count = min(len(layers), len(self.convolutions))
        if len(layers) > count:
            return Misfit((count, -difference), f"the file ends before {layers[count].origin}")
        if len(self.convolutions) > count:
            return Misfit((count, -difference), f"there is no layer for {self.convolutions[count].name!r}")
        return None

    def stated(self, network: Network) -> Recipe:
        heads = [head.decoding for head in network.heads]
        if not heads or [tensor.shape[0] for tensor in self._anchors] != [head.boxes_per_cell for head in heads]:
            return Recipe()
        held = [rounded(floats(tensor).tolist(), digits=7) for tensor in self._anchors]
        heads = [replace(head, anchors_wh=anchors) for head, anchors in zip(heads, held, strict=True)]
        return replace(recipe_of_heads(heads, "stored", "its anchor buffers"), decoding=None)

    def read(self, cfg: Cfg, network: Network, options: ImportOptions) -> tuple[Weights, Recipe]:
        if misfit := self.misfit(network):
            raise WeightsError(
                f"{self.path} does not fit {network.path}: {misfit.reason}.", "Give the cfg of the training."
            )
        weights: list[LayerWeights] = [{} for _ in network.layers]
        for layer, found in zip(convolutions_of(network, self.path), self.convolutions, strict=True):
            tensors = found.vectors | {"kernel": found.kernel}
            if "beta" in tensors:
                tensors["bias"] = tensors["beta"]
            for name in layer.blocks:
                block = floats(tensors[name])
                check_block(block, name, f"{self.path}: {found.name!r}")
                weights[layer.index][name] = block
        return tuple(weights), self.stated(network)


def _why_not(layer: Convolutional, found: Convolution) -> str | None:
    if found.index is not None and found.index != layer.index:
        return f"the file has {found.name!r} where {layer.origin} comes next"
    if found.kernel.shape != layer.kernel_shape:
        theirs = shape_text(found.kernel.shape)
        return f"{layer.origin} has {shape_text(layer.kernel_shape)}, and {found.name!r} has {theirs}"
    wanted = _NORM if "gamma" in layer.blocks else {"bias"}
    if odd := sorted(wanted ^ found.vectors.keys()):
        return f"{found.name!r} {'lacks the' if odd[0] in wanted else 'has a'} {odd[0]}, unlike {layer.origin}"
    for part, tensor in found.vectors.items():
        if tensor.shape != found.kernel.shape[:1]:
            return f"the {part} of {found.name!r} does not have {layer.shape.channels} values"
    return None


def _refuse_unexplained(path: Path, tensors: Mapping[str, StoredTensor], naming: Naming) -> None:
    unknown = unexplained(tensors, naming)
    if any(re.match(r"predict_conv_\d|.*depthwise_kernel$", name) for name in unknown):
        raise WeightsError(
            f"{path} holds only weights, and their names do not tell the order of the layers.",
            'Load them into their Keras model, save that with model.save("whole.h5"), and give that file.',
        )
    if not any(place_of(name, naming) for name in tensors):
        some = f", such as {next(iter(tensors))[:80]!r}," if tensors else ""
        raise WeightsError(
            f"{path}: its {len(tensors)} tensors{some} are not named as any known port names them.",
            "Export it with its own code to ONNX, TFLite, a SavedModel or a whole-model .h5, and give that.",
        )
    if unknown:
        names = ", ".join(name[:80] for name in unknown[:6])
        raise WeightsError(
            f"{path} has {len(unknown)} tensors that no plain YOLO layer has: {names}. They may be attention blocks, "
            "and the model would be wrong without them.",
            "Export it with its own code.",
        )


def _plain_or_averaged(
    path: Path, tensors: dict[str, StoredTensor], named_port: Port | None
) -> dict[str, StoredTensor]:
    has_shadows = any(name.endswith(_SHADOW) for name in tensors)
    if named_port and named_port.shadows:
        if not has_shadows:
            raise UsageError(
                f"{path} holds no moving averages.", f"Use --trained-with {named_port.name.removesuffix('-ema')}."
            )
        return {name: tensors.get(name + _SHADOW, tensor) for name, tensor in tensors.items()}
    if has_shadows and named_port is None:
        inform(
            f"{path}: its plain values are used, as by its port's freeze script. For the moving averages, which its "
            "evaluation uses, add --trained-with yunyang1994-ema."
        )
    return tensors


def _in_order(path: Path, tensors: dict[str, StoredTensor], naming: Naming, hwio: bool) -> list[Convolution]:
    units: dict[Unit, dict[str, StoredTensor]] = {}
    scopes: dict[Unit, str] = {}
    for name, tensor in tensors.items():
        if place := place_of(name, naming):
            unit, scope, part = place
            if part == "kernel" or unit not in scopes:
                scopes[unit] = scope
            if units.setdefault(unit, {}).setdefault(part, tensor) is not tensor:
                raise WeightsError(f"{path} holds two tensors for {name!r}.", "Save one model in a file.")
    if missing := next(naming.missing(scopes), None):
        raise WeightsError(f"{path} lacks the layer {missing!r}.", "Save the whole model again.")
    # Keras numbers its batch norms apart. Each convolution without a bias has the next.
    norms = [unit for unit in sorted(units) if unit[0] == "batch_normalization"]
    ordered = []
    for unit in sorted(units.keys() - set(norms)):
        parts = dict(units[unit])
        if norms and "bias" not in parts:
            parts |= units[norms.pop(0)]
        kernel = parts.pop("kernel", None)
        if kernel is None or len(kernel.shape) != 4:
            raise WeightsError(
                f"{path}: its layer {scopes[unit]!r} lacks the kernel of a convolution.", "Save it again."
            )
        ordered.append(
            Convolution(scopes[unit], _oihw(kernel) if hwio else kernel, parts, unit[0] if naming.by_index else None)
        )
    if norms:
        raise WeightsError(
            f"{path}: its batch norm {scopes[norms[0]]!r} has no convolution.", "Save the whole model again."
        )
    return ordered


def _oihw(kernel: StoredTensor) -> StoredTensor:
    axes = (3, 2, 0, 1)
    return StoredTensor(tuple(kernel.shape[axis] for axis in axes), lambda: kernel.read().transpose(axes))
