"""The RAM that a model needs in TFLite Micro, from its tensors' lifetimes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from yoloconv.formats.tflite.metadata import SUPPRESSION_OP
from yoloconv.tensors import Array

RUNTIME = "TFLite Micro"
_ALIGNMENT = 16
# What the interpreter keeps beside the tensors, with 64-bit pointers. A 32-bit chip needs a little less.
_FIXED_BYTES = 2048
_BYTES_PER_TENSOR = 24
_BYTES_PER_OP = 192
_BYTES_PER_FILTER = 8  # a multiplier and a shift
_WITH_FILTERS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV")


class PlannedTensor(NamedTuple):
    name: str
    shape: Sequence[int]
    size_bytes: int
    is_constant: bool  # then it stays in flash


class PlannedOp(NamedTuple):
    name: str
    inputs: Sequence[int]  # -1 is one that is left out
    outputs: Sequence[int]


@dataclass(frozen=True)
class PeakRam:
    size_bytes: int
    at: str  # the tensor that is being made when the most is in use

    def __str__(self) -> str:
        return f"{self.size_bytes:,} bytes in {RUNTIME}, with the peak at {self.at}"


def peak_ram(
    tensors: Sequence[PlannedTensor], ops: Sequence[PlannedOp], inputs: Sequence[int], outputs: Sequence[int]
) -> PeakRam:
    first = dict.fromkeys(inputs, -1)
    last = dict(first)
    for step, op in enumerate(ops):
        for index in (*op.inputs, *op.outputs):
            if index >= 0 and not tensors[index].is_constant:
                first.setdefault(index, step)
                last[index] = step
    last |= dict.fromkeys(first.keys() & set(outputs), len(ops))
    spans = [(tensors[index].size_bytes, first[index], last[index]) for index in sorted(first)]
    spans += [(size, step, step) for step, op in enumerate(ops) for size in _scratch_bytes(op, tensors)]
    sizes, starts, ends = np.array(spans, np.int64).reshape(-1, 3).T
    sizes = -(-sizes // _ALIGNMENT) * _ALIGNMENT
    filters = sum(math.prod(tensors[op.outputs[0]].shape[-1:]) for op in ops if op.name in _WITH_FILTERS)
    kept = _FIXED_BYTES + _BYTES_PER_TENSOR * len(tensors) + _BYTES_PER_OP * len(ops) + _BYTES_PER_FILTER * filters
    in_use = {step: sizes[(starts <= step) & (step <= ends)].sum() for step, op in enumerate(ops) if len(op.outputs)}
    at = tensors[ops[max(in_use, key=in_use.__getitem__)].outputs[0]].name if in_use else "its input"
    return PeakRam(_packed_bytes(sizes, starts, ends) + kept, at)


def _scratch_bytes(op: PlannedOp, tensors: Sequence[PlannedTensor]) -> list[int]:
    if op.name in ("MEAN", "SUM", "TRANSPOSE_CONV"):  # they add up in 32 bits
        return [4 * math.prod(tensors[op.outputs[0]].shape), 64]
    if op.name == SUPPRESSION_OP:
        boxes, scores = (tensors[index] for index in op.inputs[:2])
        return [4 * math.prod(scores.shape), 16 * math.prod(boxes.shape)]
    return []


def _packed_bytes(sizes: Array, starts: Array, ends: Array) -> int:
    """As its greedy planner does: the largest first, each in the lowest gap that is free for its whole life."""
    offsets = np.full(len(sizes), -1, np.int64)
    for number in np.argsort(sizes, kind="stable")[::-1]:
        others = np.flatnonzero((offsets >= 0) & (starts <= ends[number]) & (ends >= starts[number]))
        offset = 0
        for other in others[np.argsort(offsets[others])]:
            if offsets[other] - offset >= sizes[number]:
                break
            offset = max(offset, offsets[other] + sizes[other])
        offsets[number] = offset
    return int((offsets + sizes).max(initial=0))
