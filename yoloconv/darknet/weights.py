"""Read and write .weights files."""

import math
import struct
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from yoloconv.darknet.layers import BATCH_NORM_EPSILON, Connected, Convolutional, Layer, Network
from yoloconv.darknet.sections import looks_like_weights
from yoloconv.errors import WeightsError, inform
from yoloconv.files import decode_syntax, file_size, read_bytes
from yoloconv.signatures import identify_impostor

Floats = NDArray[np.float32]
LayerWeights = dict[str, Floats]
Weights = tuple[LayerWeights, ...]  # by layer index; the keys are those of `Layer.blocks`

_EPSILON = np.float32(BATCH_NORM_EPSILON)  # so the slightly negative variances of ports from Caffe work
_HUGE = math.sqrt(np.finfo(np.float32).max)
HEADER_BYTES = 20  # of every file written since 2017


@dataclass(frozen=True)
class Header:
    version: tuple[int, int, int]
    images_seen: int
    header_bytes: int
    file_bytes: int
    doubtful: bool = False  # whether the bytes look like a header of the other length

    @property
    def payload_bytes(self) -> int:
        return self.file_bytes - self.header_bytes

    @property
    def predictions(self) -> tuple["Header", ...]:
        """As its version says, and where it is doubtful with the other length. Some ports write either one."""
        return (self, replace(self, header_bytes=36 - self.header_bytes)) if self.doubtful else (self,)

    def fitted_to(self, network: Network) -> "Header | None":
        return next((header for header in self.predictions if header.payload_bytes == 4 * network.parameters), None)

    @property
    def transposed(self) -> bool:
        """Whether [connected] matrices are stored as [inputs, outputs]."""
        return max(self.version[:2]) > 1000


def read_header(path: Path) -> Header:
    start = read_bytes(path, WeightsError, 4096)
    if impostor := identify_impostor(start):
        raise WeightsError(f"{path} {impostor.problem}", impostor.help)
    text = decode_syntax(start).lower()
    if not looks_like_weights(start) and ("[net" in text or "[conv" in text):
        raise WeightsError(
            f"{path} is a cfg, where weights were expected.", "Check whether the two are swapped: the cfg comes first."
        )
    if len(start) < 16:
        raise WeightsError(f"{path} has {len(start)} bytes, less than a header.", "Copy or download it again.")
    major, minor, revision = struct.unpack_from("<3i", start)
    if not all(0 <= part < 2**16 for part in (major, minor, revision)):
        raise WeightsError(f"{path} does not start like a Darknet weights file.", "Check that it is the right file.")
    header_bytes = 20 if 10 * major + minor >= 2 else 16
    # Bytes 16 to 20 are either the top half of a count, which is zero, or a bias, which is not. Without
    # that sign, a file that lost or gained four bytes at its end would be read one value out of step.
    doubtful = any(start[16:20]) == (header_bytes == 20)
    seen = int.from_bytes(start[12:16], "little")
    return Header((major, minor, revision), seen, header_bytes, file_size(path, WeightsError), doubtful)


def read_weights(path: Path, network: Network) -> Weights:
    stated = read_header(path)
    header = stated.fitted_to(network)
    if header is None:
        raise WeightsError(describe_mismatch(path, stated, network), "Use the cfg of the training.")
    if header is not stated:
        inform(
            f"{path}: its version {'.'.join(map(str, header.version))} means a header of {stated.header_bytes} bytes, "
            f"but only one of {header.header_bytes} fits the cfg, as some PyTorch ports write it. It is read that "
            "way. Darknet itself would misread this file."
        )
    used = {layer.index for layer in network.live_layers}
    used |= {
        layer.share_index
        for layer in network.live_layers
        if isinstance(layer, Convolutional) and layer.share_index is not None
    }
    values = np.fromfile(path, "<f4", offset=header.header_bytes)
    weights = []
    start = 0
    for layer in network.layers:
        blocks = {}
        for name, shape in layer.blocks.items():
            block = values[start : start + math.prod(shape)]
            start += block.size
            if layer.index in used:
                check_block(block, name, f"{path}: {layer.origin} (line {layer.origin.line} of the cfg)")
            if name == "kernel" and _stored_transposed(layer, header):
                block = block.reshape(-1, shape[0]).T
            blocks[name] = block.reshape(shape)
        weights.append(with_default_statistics(layer, blocks))
    return tuple(weights)


def with_default_statistics(layer: Layer, blocks: LayerWeights) -> LayerWeights:
    """Darknet's initial batch norm, for a layer that has dontloadscales=1."""
    if blocks and isinstance(layer, Convolutional | Connected) and layer.batch_normalize:
        zeros = np.zeros_like(blocks["bias"])
        return {"gamma": zeros + 1, "mean": zeros, "variance": zeros} | blocks
    return blocks


def write_weights(path: Path, network: Network, weights: Weights, images_seen: int = 0) -> None:
    with path.open("wb") as file:
        file.write(struct.pack("<3iQ", 0, 2, 0, images_seen))
        for layer, blocks in zip(network.layers, weights, strict=True):
            for name in layer.blocks:
                block = blocks[name]
                if name == "kernel" and isinstance(layer, Convolutional) and layer.flipped:
                    block = block.reshape(len(block), -1).T
                file.write(block.astype("<f4").tobytes())


def layer_at(network: Network, payload_bytes: int) -> tuple[Layer, bool] | None:
    """The first layer that a short file does not fill, and whether the file ends just before it."""
    start = 0
    for layer in network.layers:
        if start + 4 * layer.parameters > payload_bytes:
            return layer, start == payload_bytes
        start += 4 * layer.parameters
    return None


def describe_mismatch(path: Path, header: Header, network: Network) -> str:
    needed = header.header_bytes + 4 * network.parameters
    sizes = f"it has {header.file_bytes:,} bytes, and {network.path} needs {needed:,}"
    if end := layer_at(network, header.payload_bytes):
        layer, exactly = end
        where = f"{'just before' if exactly else 'inside'} {layer.origin} (line {layer.origin.line})"
        return f"{path} is too short: {sizes}. The file ends {where}."
    return f"{path} is too long: {sizes}. {header.file_bytes - needed:,} bytes are left after the last layer."


def _stored_transposed(layer: Layer, header: Header) -> bool:
    return layer.flipped if isinstance(layer, Convolutional) else isinstance(layer, Connected) and header.transposed


def refuse_huge_values(network: Network, weights: Weights, label: object) -> None:
    """The cause of a failed verification, if it lies in the weights. Engines differ in where such values overflow."""
    for layer in network.layers:
        for name, block in weights[layer.index].items():
            largest = np.abs(block).max()
            if name != "variance" and largest > _HUGE:
                raise WeightsError(
                    f"{label}: {layer.origin} has a value of size {largest:.0e} in its {name}, which overflows. "
                    "The file is damaged, or the training diverged.",
                    "Copy it again, or use an earlier checkpoint from the backup folder.",
                )


def check_block(block: Floats, name: str, where: str) -> None:
    lowest = block.min()
    highest = block.max()  # a NaN reaches both
    if not (np.isfinite(lowest) and (np.isfinite(highest) or name == "variance")):  # that only silences a filter
        found = f"{np.count_nonzero(~np.isfinite(block)):,} NaN or infinite values in its {name}"
    elif name == "variance" and lowest + _EPSILON <= 0:
        found = f"{np.count_nonzero(block + _EPSILON <= 0):,} negative variances"
    else:
        return
    raise WeightsError(
        f"{where} has {found}. The training diverged, or these weights belong to another cfg of the same size.",
        "Use an earlier checkpoint from the backup folder.",
    )
