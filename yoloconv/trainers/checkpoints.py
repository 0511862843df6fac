"""Find a checkpoint's port, and its convolutions in Darknet's order."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from yoloconv import signatures
from yoloconv.choices import Trainer
from yoloconv.darknet.layers import Network
from yoloconv.darknet.sections import Cfg
from yoloconv.darknet.weights import LayerWeights, Weights, check_block
from yoloconv.errors import UsageError, WeightsError, YoloconvError, first_line
from yoloconv.files import read_bytes
from yoloconv.trainers.anchors import Pairs
from yoloconv.trainers.containers import hdf5, pytorch, tensorflow
from yoloconv.trainers.containers.tensors import Contents, Tensor
from yoloconv.trainers.convolutions import Convolution, convolutions_of, floats, shape_text, stock_cfgs
from yoloconv.trainers.namings import NAMINGS, Naming, Unit, place_of
from yoloconv.trainers.ports import PORTS, Port

_NORM = {"gamma", "beta", "mean", "variance"}
_SHADOW = "/ExponentialMovingAverage"


def checkpoint_files(path: Path) -> list[Path]:
    """An empty list, if it is no checkpoint."""
    if index := tensorflow.index_of(path):
        return tensorflow.files_of(index)
    start = read_bytes(path, WeightsError, 512) if path.is_file() else b""
    return [path] if signatures.is_hdf5(start) or signatures.is_pytorch(start) else []


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    port: Port
    convolutions: list[Convolution]
    anchors: list[Pairs]  # of each head, in pixels, where the file has them

    def stock(self) -> tuple[str, Cfg]:
        """The bundled architecture that it is."""
        first, last = self.convolutions[0].kernel.shape, self.convolutions[-1].kernel.shape
        misfits = []
        for name, cfg, network in stock_cfgs(first[1], last[0]):
            if not (misfit := self._misfit(network)):
                return name, cfg
            misfits.append(
                (misfit[0], -abs(len(convolutions_of(network, name)) - len(self.convolutions)), name, misfit[1])
            )
        closest = " The closest is {2}, but {3}.".format(*max(misfits)) if misfits else ""
        raise WeightsError(f"{self.path}: fits no bundled architecture.{closest} Give the cfg of its network.")

    def weights_for(self, network: Network) -> Weights:
        if misfit := self._misfit(network):
            raise WeightsError(f"{self.path}: does not fit {network.path}: {misfit[1]}. Give the cfg of the training.")
        weights: list[LayerWeights] = [{} for _ in network.layers]
        for layer, found in zip(convolutions_of(network, self.path), self.convolutions, strict=True):
            tensors = {"bias" if name == "beta" else name: x for name, x in found.vectors.items()} | {
                "kernel": found.kernel
            }
            for name in layer.blocks:
                weights[layer.index][name] = block = floats(tensors[name])
                check_block(block, name, f"{self.path}: {found.name!r}")
        return tuple(weights)

    def _misfit(self, network: Network) -> tuple[int, str] | None:
        """How many convolutions fit, and what is wrong with the next."""
        layers = convolutions_of(network, self.path)
        for number, (layer, found) in enumerate(zip(layers, self.convolutions, strict=False)):
            if found.index is not None and found.index != layer.index:
                return number, f"the file has {found.name!r} where {layer.origin} comes next"
            if found.kernel.shape != layer.kernel_shape:
                shapes = shape_text(layer.kernel_shape), shape_text(found.kernel.shape)
                return number, f"{layer.origin} has {shapes[0]}, and {found.name!r} has {shapes[1]}"
            wanted = _NORM if "gamma" in layer.blocks else {"bias"}
            for part in sorted(wanted ^ found.vectors.keys()):
                return (
                    number,
                    f"{found.name!r} {'lacks the' if part in wanted else 'has a'} {part}, unlike {layer.origin}",
                )
            for part in (part for part, tensor in found.vectors.items() if tensor.shape != found.kernel.shape[:1]):
                return number, f"the {part} of {found.name!r} does not have {layer.shape.channels} values"
        count = min(len(layers), len(self.convolutions))
        if len(layers) > count:
            return count, f"the file ends before {layers[count].origin}"
        return (
            (count, f"there is no layer for {self.convolutions[count].name!r}") if self.convolutions[count:] else None
        )


@contextmanager
def open_checkpoint(path: Path, trained_with: Trainer | None = None) -> Iterator[Checkpoint]:
    """Its tensors can be read within the block."""
    main = checkpoint_files(path)[0]
    container = (
        tensorflow
        if main.suffix == ".index"
        else hdf5
        if signatures.is_hdf5(read_bytes(main, WeightsError, 8))
        else pytorch
    )
    try:
        with container.opened(main) as contents:
            yield _recognised(path, contents, trained_with)
    except (YoloconvError, MemoryError):
        raise
    except Exception as cause:  # each library has errors of its own for a damaged file
        raise WeightsError(f"{path}: is damaged or cut off ({first_line(cause)}). Copy it again.") from None


def _recognised(path: Path, contents: Contents, trained_with: Trainer | None) -> Checkpoint:
    tensors = contents.tensors
    naming = max(NAMINGS, key=lambda naming: sum(place_of(name, naming) is not None for name in tensors))
    if not any(place_of(name, naming) for name in tensors):
        some = f", such as {next(iter(tensors))[:80]!r}," if tensors else ""
        raise WeightsError(
            f"{path}: its {len(tensors)} tensors{some} are not named as any known port names them. Export it with its "
            "own code to ONNX, TFLite or a SavedModel, and give that."
        )
    unknown = [name for name in tensors if not place_of(name, naming) and not re.fullmatch(naming.harmless, name)]
    if unknown:
        raise WeightsError(
            f"{path}: has {len(unknown)} tensors that no plain YOLO layer has: "
            f"{', '.join(n[:80] for n in unknown[:6])}. "
            "They may be attention blocks, and the model would be wrong without them. Export it with its own code."
        )
    port = PORTS[trained_with or naming.port(contents.form)]
    port = replace(port, dialect=replace(port.dialect, **contents.settings))
    if port.shadows:
        if not any(name.endswith(_SHADOW) for name in tensors):
            raise UsageError(f"{path}: holds no moving averages. Use --trained-with {port.name.removesuffix('-ema')}.")
        tensors = {name: tensors.get(name + _SHADOW, tensor) for name, tensor in tensors.items()}
    stored = (tensor for name, tensor in tensors.items() if name.endswith(".anchors") and tensor.shape[1:] == (2,))
    anchors = [tuple((width, height) for width, height in floats(tensor).tolist()) for tensor in stored]
    return Checkpoint(path, port, _in_order(path, tensors, naming, contents.kernels_hwio), anchors)


def _in_order(path: Path, tensors: dict[str, Tensor], naming: Naming, hwio: bool) -> list[Convolution]:
    units: dict[Unit, dict[str, Tensor]] = {}
    scopes: dict[Unit, str] = {}
    for name, tensor in tensors.items():
        if place := place_of(name, naming):
            unit, scopes[unit], part = place
            if units.setdefault(unit, {}).setdefault(part, tensor) is not tensor:
                raise WeightsError(f"{path}: holds two tensors for {name!r}. Save one model in a file.")
    for scope in naming.missing(scopes):
        raise WeightsError(f"{path}: lacks the layer {scope!r}. Save the whole model again.")
    # Keras numbers its batch norms apart. Each convolution without a bias has the next.
    norms = [unit for unit in sorted(units) if unit[0] == "batch_normalization"]
    ordered = []
    for unit in (unit for unit in sorted(units) if unit[0] != "batch_normalization"):
        parts = units[unit] | (units[norms.pop(0)] if norms and "bias" not in units[unit] else {})
        if (kernel := parts.pop("kernel", None)) is None or len(kernel.shape) != 4:
            raise WeightsError(f"{path}: its layer {scopes[unit]!r} lacks the kernel of a convolution. Save it again.")
        ordered.append(
            Convolution(scopes[unit], _oihw(kernel) if hwio else kernel, parts, unit[0] if naming.by_index else None)
        )
    for unit in norms:
        raise WeightsError(f"{path}: its batch norm {scopes[unit]!r} has no convolution. Save the whole model again.")
    return ordered


def _oihw(kernel: Tensor) -> Tensor:
    axes = (3, 2, 0, 1)
    return Tensor(tuple(kernel.shape[axis] for axis in axes), lambda: kernel.read().transpose(axes))
