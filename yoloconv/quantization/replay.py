"""Run a graph one node at a time on all the calibration images, with LiteRT's own kernels."""

from dataclasses import replace

import numpy as np

from yoloconv.contract.tensors import Array
from yoloconv.engines.litert import run_each
from yoloconv.formats.tflite.writer import to_flatbuffer
from yoloconv.graph import ops
from yoloconv.graph.ops import Graph, Node
from yoloconv.quantization.statistics import for_trials


class Replay:
    """`values` holds the tensors that are still needed, as stored: int8 ones are not decoded."""

    def __init__(self, graph: Graph, images_nhwc: Array) -> None:
        self.values: dict[str, Array] = {}
        self._nodes: dict[str, Node] = {}
        self._description = for_trials(graph.description)
        self._images = images_nhwc
        self._last_reader = {name: found[-1].name for name, found in graph.readers().items() if found}

    def run(self, node: Node) -> None:
        self._nodes[node.name] = node
        if isinstance(node.op, ops.Input):
            self.values[node.name] = (
                node.encoding.encode(self._images) if node.encoding else self._images.astype(np.float32)
            )
        elif not isinstance(node.op, ops.Constant):
            producers = [self._nodes[name] for name in dict.fromkeys(node.inputs)]
            fed = [producer.name for producer in producers if not isinstance(producer.op, ops.Constant)]
            producers = [
                replace(producer, op=ops.Input(), inputs=()) if producer.name in fed else producer
                for producer in producers
            ]
            model = bytes(to_flatbuffer(Graph((*producers, node), (node.name,), self._description)))
            self.values[node.name] = run_each(model, [self.values[name] for name in fed])
        for name in node.inputs:
            if self._last_reader[name] == node.name:
                self.values.pop(name, None)
