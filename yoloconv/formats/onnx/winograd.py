"""3x3 convolutions by Winograd's method, as matrix products.

A square of m x m results takes (m + 2)^2 multiplications for each pair of channels, where the plain way takes 9 m^2.
ONNX Runtime has no such kernel of its own. It is only for models that stay in memory: the kernels grow, and other
programs want a Conv.
"""

import math
import platform
import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from yoloconv.formats.onnx.emitter import Emitter
from yoloconv.graph import ops
from yoloconv.graph.ops import Graph, Node
from yoloconv.tensors import Array, Dims

# Where the polynomials are evaluated, besides infinity. These keep float32's rounding small.
_POINTS = {3: (0, 1, -1, 0.5), 4: (0, 0.625, -0.625, 1.5, -1.5)}
_ZEN_3_AND_4 = 25  # AMD's number for that family of processors
_LEAST_SQUARES = 64  # with fewer, fetching the larger kernels costs what the arithmetic saves
_LEAST_CHANNELS = 40  # of inputs * outputs / (inputs + outputs); below it, the transforms cost as much


def gains_here() -> bool:
    """Only where `make bench` has shown it to gain a tenth. On Intel's Xeons it loses up to a fifth."""
    cpuinfo = Path("/proc/cpuinfo")
    about = cpuinfo.read_text()[:200] if cpuinfo.is_file() else platform.processor()
    return "AuthenticAMD" in about and bool(re.search(rf"(?i)family\s*:?\s*{_ZEN_3_AND_4}\b", about))


def where_it_pays(graph: Graph) -> Graph:
    def marked(node: Node) -> Node:
        op = node.op
        if not isinstance(op, ops.Conv) or node.free_axes or op.shape_oihw[2:] != (3, 3):
            return node
        outputs, inputs = op.shape_oihw[:2]
        is_plain = (op.stride_yx, op.pads_yx, op.dilation, op.groups) == ((1, 1), ((1, 1), (1, 1)), 1, 1)
        if not is_plain or inputs * outputs < _LEAST_CHANNELS * (inputs + outputs):
            return node
        tile = next((side for side in (4, 3) if np.prod(_squares(node.shape[:2], side)) >= _LEAST_SQUARES), 0)
        return replace(node, op=replace(op, winograd_tile=tile))

    return replace(graph, nodes=tuple(map(marked, graph.nodes)))


def convolve(emit: Emitter, x_nchw: str, op: ops.Conv, size_hw: Dims) -> str:
    tile = op.winograd_tile
    (outputs, inputs) = op.shape_oihw[:2]
    (height, width) = size_hw
    (down, across) = _squares(size_hw, tile)
    taps = (tile + 2) ** 2
    of_window, of_kernel, to_square = _transforms(tile)
    tap_y, tap_x, square_y, square_x = np.indices((tile + 2, tile + 2, down, across)).reshape(4, -1)
    windows = (square_y * tile + tap_y) * (across * tile + 2) + square_x * tile + tap_x
    row, column = np.indices(size_hw)
    places = ((row % tile * tile + column % tile) * down + row // tile) * across + column // tile
    kernels = of_kernel @ op.kernel_oihw.reshape(outputs, inputs, 9).transpose(2, 1, 0).reshape(9, -1)

    def reshaped(x: str, *shape: int) -> str:
        return emit("Reshape", x, emit.constant("shape", [0, *shape]))

    def floats(label: str, values: Array) -> str:
        return emit.constant(label, values, np.float32)

    pads = [0, 1, 1, 0, 0, down * tile + 1 - height, across * tile + 1 - width, 0]
    x = emit("Pad", emit("Transpose", x_nchw, perm=(0, 2, 3, 1)), emit.constant("pads", pads))
    x = emit("Gather", reshaped(x, -1, inputs), emit.constant("windows", windows), axis=1)
    x = emit("MatMul", floats("of_window", of_window), reshaped(x, taps, -1))
    x = emit("MatMul", reshaped(x, taps, -1, inputs), floats("kernels", kernels.reshape(taps, inputs, outputs)))
    x = emit("MatMul", floats("to_square", to_square), reshaped(x, taps, -1))
    x = emit("Gather", reshaped(x, -1, outputs), emit.constant("places", places), axis=1)
    return emit("Transpose", emit("Add", x, floats("bias", op.bias)), perm=(0, 3, 1, 2))


def _squares(size_hw: Dims, tile: int) -> Dims:
    return tuple(math.ceil(size / tile) for size in size_hw)


@cache
def _transforms(tile: int) -> tuple[Array, ...]:
    """For the window, the kernel and the result, each flattened. They are Toom and Cook's product, transposed."""

    def evaluation(terms: int) -> Array:
        return np.vstack([np.vander(_POINTS[tile], terms, increasing=True), np.eye(terms)[-1]])

    in_one_axis = np.linalg.inv(evaluation(tile + 2)).T, evaluation(3), evaluation(tile).T
    return tuple(np.kron(matrix, matrix).astype(np.float32) for matrix in in_one_axis)
