"""Append nodes and constants to an ONNX graph, named for the node of ours that they stand for."""

from typing import IO, Any

import numpy as np

from yoloconv.formats.onnx.messages import ATTRIBUTE_TYPES, DTYPES, ModelProto


class Emitter:
    def __init__(self, target: Any, spill: IO[bytes] | None = None) -> None:
        """Constants go to `spill` at once, if it is given. Joined protocol buffers read as their merger."""
        self.target = target
        self.scope = ""
        self._spill = spill
        self._taken: set[str] = set()

    def __call__(self, op: str, *inputs: str, **attributes: Any) -> str:
        return self.several(op, 1, *inputs, **attributes)[0]

    def several(self, op: str, outputs: int, *inputs: str, **attributes: Any) -> list[str]:
        name = f"{self.scope}/{op}_{len(self.target.node)}"
        names = [name, *(f"{name}:{number}" for number in range(1, outputs))]
        node = self.target.node.add(op_type=op, input=inputs, output=names, name=name)
        for key, value in sorted(attributes.items()):
            _add_attribute(node, key, value)
        return names

    def constant(self, label: str, value: Any, dtype: Any = np.int64) -> str:
        array = np.asarray(value, dtype)
        name = f"{self.scope}/{label}"
        name = f"{name}_{len(self._taken)}" if name in self._taken else name
        self._taken.add(name)
        part = ModelProto()
        tensor = (part.graph if self._spill else self.target).initializer.add(name=name, dims=array.shape)
        tensor.data_type = DTYPES[array.dtype.name]
        tensor.raw_data = array.tobytes()
        if self._spill:
            self._spill.write(part.SerializeToString())
        return name

    def to_float(self, x: str) -> str:
        return self("Cast", x, to=DTYPES["float32"])

    def sizes(self, x: str, *axes: int) -> str:
        """Some of a tensor's sizes, as a vector."""
        return self("Gather", self("Shape", x), self.constant("axes", axes))

    def name_last(self, name: str) -> str:
        last = self.target.node[-1]
        last.name = last.output[0] = name
        return name


def _add_attribute(node: Any, name: str, value: Any) -> None:
    if isinstance(value, str):
        field = "s"
        value = value.encode()
    elif isinstance(value, float):
        field = "f"
    else:
        field = "ints" if np.ndim(value) else "i"
    node.attribute.add(name=name, type=ATTRIBUTE_TYPES[field], **{field: value})
