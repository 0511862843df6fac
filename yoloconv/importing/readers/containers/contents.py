"""The tensors that every kind of checkpoint file gives, and the limits on the work that a file can ask for."""

import pickletools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

MOST_ENTRIES = 50_000  # tensors and groups
DEEPEST_GROUP = 32
_MOST_STEPS = 500_000  # YOLOv4 with its optimizer has a tenth of them
_MOST_NESTED = 1000  # values in a tuple, with those of the tuples in it
_KEEP_THEIR_OBJECT = ("BUILD", "APPENDS", "SETITEMS", "ADDITEMS")
_MARK = 0  # on the stack of sizes


class StoredTensor(NamedTuple):
    """It is read only once its shape has been found in a network, so no declared size takes memory before that."""

    shape: tuple[int, ...]
    read: Callable[[], NDArray[Any]]
    is_integer: bool = False


@dataclass(frozen=True)
class KerasModel:
    """A whole model, which describes its own computation."""

    config: dict[str, Any]
    version: str  # of the Keras that saved it
    weights: dict[str, dict[str, StoredTensor]]  # by the outermost layer, and then by their own names


@dataclass(frozen=True)
class Contents:
    tensors: dict[str, StoredTensor]
    kernels_hwio: bool
    signs: frozenset[str] = (
        frozenset()
    )  # what else tells ports apart: how it was packed, and the keys beside the weights
    key: str | None = None  # where it holds several sets of weights: that of `tensors`
    whole_model: KerasModel | None = None


def from_bfloat16(bits: NDArray[Any]) -> NDArray[Any]:
    """It is the upper half of a float32. NumPy has no such type."""
    return (bits.astype(np.uint32) << 16).view(np.float32)


def most_unpacked_bytes(path: Path) -> int:
    """Trained weights hardly compress."""
    return 2**26 + 8 * path.stat().st_size


def check_pickle(file: Any) -> None:
    """Walk the next pickle, and follow how large each tuple is. Python hashes those by recursion, with no limit."""
    sizes: list[int] = []
    memo: dict[int, int] = {}
    for steps, (code, argument, _) in enumerate(pickletools.genops(file)):
        if steps > _MOST_STEPS or code.name == "LONG4":
            raise ValueError("its pickle holds more values than a checkpoint does")
        if code.name == "MARK":
            sizes.append(_MARK)
        elif code.name.endswith("PUT") or code.name == "MEMOIZE":
            number = len(memo) if argument is None else int(argument)
            if number > _MOST_STEPS:  # the unpickler would take memory for that many
                raise ValueError("its pickle numbers more values than it holds")
            memo[number] = sizes[-1]
        elif code.name.endswith("GET"):
            sizes.append(memo[int(argument or 0)])
        elif code.name == "DUP":
            sizes.append(sizes[-1])
        else:
            taken = _popped(sizes, code.stack_before)
            size = 1
            if code.name.startswith(("TUPLE", "FROZENSET")):
                size += sum(taken)
            elif code.name in _KEEP_THEIR_OBJECT:
                size = taken[-1]
            if size > _MOST_NESTED:
                raise ValueError("its pickle nests more values than a checkpoint does")
            sizes += [size] * len(code.stack_after)


def _popped(sizes: list[int], wanted: list[Any]) -> list[int]:
    taken = []
    count = len(wanted)
    if pickletools.markobject in wanted:
        while size := sizes.pop():
            taken.append(size)
        count = wanted.index(pickletools.markobject)
    return taken + [sizes.pop() for _ in range(count)]
