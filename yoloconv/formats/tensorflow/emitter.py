"""Make TensorFlow nodes directly as protocol buffers, which is far quicker than through a `tf.Graph`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from yoloconv.formats.tensorflow.messages import DTYPES, GraphDef
from yoloconv.formats.wire import Piece, field


@dataclass(frozen=True)
class Type:
    number: int


@dataclass(frozen=True)
class Shape:
    sizes: Sequence[int | None] | None


FLOAT, INT, BYTE, STRING, INT64, BOOL, DOUBLE = (Type(number) for number in DTYPES.values())
# The attributes that name the type of an op's indices.
_INDEX_TYPES = {
    **dict.fromkeys(("Sum", "Mean", "Max", "ConcatV2", "ArgMax"), "Tidx"),
    **dict.fromkeys(("Pad", "PadV2"), "Tpaddings"),
    **{"Reshape": "Tshape", "Transpose": "Tperm", "StridedSlice": "Index", "Shape": "out_type", "Tile": "Tmultiples"},
}
_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


def set_shape(proto: Any, sizes: Sequence[int | None] | None) -> None:
    proto.SetInParent()
    proto.unknown_rank = sizes is None
    for size in sizes or ():
        proto.dim.add(size=-1 if size is None else size)


def set_attributes(node: Any, attributes: dict[str, Any]) -> None:
    """For our own message classes, and for TensorFlow's."""
    for key, value in attributes.items():
        attribute = node.attr[key]
        if isinstance(value, Type):
            attribute.type = value.number
        elif isinstance(value, Shape):
            set_shape(attribute.shape, value.sizes)
        elif isinstance(value, str):
            attribute.s = value.encode()
        elif isinstance(value, bool):
            attribute.b = value
        elif isinstance(value, int):
            attribute.i = value
        elif isinstance(value, float):
            attribute.f = value
        else:
            attribute.list.i.extend(value)


class Emitter:
    """The TensorFlow nodes for one of ours. An input that is not a name becomes a constant of the op's type."""

    def __init__(self, scope: str) -> None:
        self.part = GraphDef()
        self.scope = scope
        self._taken: set[str] = set()
        self._weights: dict[int, memoryview] = {}  # by node: the library would copy them three times

    def __call__(self, op: str, *inputs: Any, T: Type | None = FLOAT, **attributes: Any) -> str:
        dtype = {FLOAT: np.float32, BYTE: np.uint8}.get(T or INT, np.int32)
        names = [x if isinstance(x, str) else self.constant("value", x, dtype) for x in inputs]
        attributes |= ({"T": T} if T else {}) | ({_INDEX_TYPES[op]: INT} if op in _INDEX_TYPES else {})
        node = self.part.node.add(name=self._name(op), op=op, input=names)
        set_attributes(node, attributes)
        return str(node.name)

    def constant(self, label: str, value: Any, dtype: Any = np.int32) -> str:
        array = np.asarray(value, dtype)
        node = self.part.node.add(name=self._name(label), op="Const")
        tensor = node.attr["value"].tensor
        tensor.dtype = node.attr["dtype"].type = DTYPES[array.dtype.name]
        set_shape(tensor.tensor_shape, array.shape)
        if array.ndim and array.dtype == np.float32:
            self._weights[len(self.part.node) - 1] = array.ravel().data
        elif array.ndim:
            tensor.tensor_content = array.tobytes()
        else:
            (tensor.float_val if array.dtype == np.float32 else tensor.int_val).append(array.item())
        return str(node.name)

    def serialized(self) -> Iterator[Piece]:
        """As a GraphDef. The numbers are those of the fields that lead to a tensor's content."""
        for number, node in enumerate(self.part.node):
            value: list[Piece] = []
            if number in self._weights:
                tensor = field(8, node.attr["value"].tensor.SerializeToString(), *field(4, self._weights[number]))
                value = field(5, *field(1, b"value"), *field(2, *tensor))
                del node.attr["value"]
            yield from field(1, node.SerializeToString(deterministic=True), *value)

    def name_last(self, name: str) -> str:
        self.part.node[-1].name = name
        return name

    def cast(self, x: str, old: Type, new: Type = FLOAT) -> str:
        return self("Cast", x, T=None, SrcT=old, DstT=new)

    def concat(self, parts: Sequence[Any], axis: int, T: Type = FLOAT) -> str:
        return self("ConcatV2", *parts, self.constant("axis", axis), T=T, N=len(parts))

    def gather(self, x: str, indices: Any, axis: int = 0, T: Type = FLOAT) -> str:
        indices = indices if isinstance(indices, str) else self.constant("indices", indices)
        return self("GatherV2", x, indices, self.constant("axis", axis), T=None, Tparams=T, Tindices=INT, Taxis=INT)

    def sizes(self, x: str, axes: Any, T: Type = FLOAT) -> str:
        """One of a tensor's sizes, or a vector of several."""
        return self.gather(self("Shape", x, T=T), axes, T=INT)

    def reshape(self, x: str, shape: Any, T: Type = FLOAT) -> str:
        return self("Reshape", x, shape if isinstance(shape, str) else self.constant("shape", shape), T=T)

    def count_to(self, end: str) -> str:
        return self("Range", 0, end, 1, T=None, Tidx=INT)

    def strided_slice(self, x: str, begin: Any, end: Any, step: Any, whole: int, T: Type = FLOAT) -> str:
        """`whole` has a bit for each axis whose `begin` and `end` are ignored."""
        labelled = {"begin": begin, "end": end, "step": step}
        bounds = [value if isinstance(value, str) else self.constant(label, value) for label, value in labelled.items()]
        return self("StridedSlice", x, *bounds, T=T, **dict.fromkeys(_MASKS, 0) | dict.fromkeys(_MASKS[:2], whole))

    def _name(self, label: str) -> str:
        name = f"{self.scope}/{label}"
        name = f"{name}_{len(self._taken)}" if name in self._taken else name
        self._taken.add(name)
        return name
