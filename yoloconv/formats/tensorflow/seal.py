"""Record a graph's output shapes in it, with a checksum that shows whether they still hold.

TensorFlow's own `_output_shapes` would make it refuse the graph once a user has edited it.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from yoloconv.formats.tensorflow.messages import DTYPES

Shapes = Mapping[str, tuple[int | None, ...]]

_ATTRIBUTE = "_yoloconv_outputs"


class Seal:
    def __init__(self) -> None:
        self._digest = hashlib.sha256()

    def add(self, nodes: Iterable[Any]) -> None:
        for node in nodes:
            is_weights = node.op == "Const" and node.attr["dtype"].type == DTYPES["float32"]  # only their shape counts
            part = node.attr["value"].tensor.tensor_shape if is_weights else node
            self._digest.update(node.name.encode() + part.SerializeToString(deterministic=True))

    def put_on(self, last_node: Any, shapes: Shapes) -> None:
        last_node.attr[_ATTRIBUTE].s = self.text(shapes)

    def text(self, shapes: Shapes) -> bytes:
        return json.dumps({"shapes": shapes, "sha256": self._digest.hexdigest()}).encode()


def take_shapes(graph_def: Any) -> Shapes | None:
    """Remove the seal. None if there was none, or if the graph has changed since."""
    with suppress(IndexError, KeyError, TypeError, ValueError, AttributeError, RecursionError):
        stored = graph_def.node[-1].attr[_ATTRIBUTE].s
        del graph_def.node[-1].attr[_ATTRIBUTE]
        shapes = {name: tuple(shape) for name, shape in json.loads(stored)["shapes"].items()}
        seal = Seal()
        seal.add(graph_def.node)
        return shapes if seal.text(shapes) == stored else None
    return None
