"""Translate a `Graph` to TFLite operators."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, assert_never

import numpy as np

from yoloconv.contract.decoding import Decoded
from yoloconv.contract.description import DESCRIPTION_KEY
from yoloconv.errors import warn
from yoloconv.formats.tflite import metadata, versions
from yoloconv.formats.tflite.container import Container
from yoloconv.formats.tflite.library import schema
from yoloconv.formats.tflite.memory import PeakRam
from yoloconv.formats.tflite.suppression import add_suppression, encode_inputs
from yoloconv.graph import ops
from yoloconv.graph.activations import expand
from yoloconv.graph.ops import Graph, Node
from yoloconv.tensors import Array

_BUILTINS = {"max": "MAXIMUM", "min": "MINIMUM"}
_REDUCERS = {"sum": "SUM", "mean": "MEAN", "max": "REDUCE_MAX"}
# The first version of each op that takes int8, where that is not 2 (TensorFlow's op_version.cc).
_INT8_VERSIONS = {"CONV_2D": 3, "DEPTHWISE_CONV_2D": 3, "RESHAPE": 1, "LEAKY_RELU": 1, "PRELU": 1, "QUANTIZE": 1}


def write_tflite(graph: Graph, path: Path) -> None:
    with path.open("w+b") as file:
        file.write(to_flatbuffer(graph, warn_of_age=True))
        if graph.description.suppression:
            metadata.append_labels(file, graph.description.names)


def to_flatbuffer(graph: Graph, *, warn_of_age: bool = False) -> memoryview:
    description = graph.description
    translator = _Translator(graph)
    entries = {DESCRIPTION_KEY: description.to_json().encode()}
    # TensorFlow's converter pads this entry to 16 bytes, and readers stop at the first zero.
    entries[versions.VERSION_ENTRY] = versions.oldest_runtime(translator.file.op_versions).encode().ljust(16, b"\0")
    if warn_of_age and (sentence := versions.too_new_for_coral(translator.file.op_versions)):
        warn(sentence, "Check your runtime's version.")
    if description.suppression and description.layout == "nhwc":  # the metadata knows no other layout
        entries[metadata.STANDARD_ENTRY] = metadata.detector_metadata(description)
    return translator.file.pack(translator.inputs, translator.outputs, entries, description.producer)


def peak_ram_of(graph: Graph) -> PeakRam:
    """Of the file that it would become."""
    translator = _Translator(graph)
    return translator.file.peak_ram(translator.inputs, translator.outputs)


class _Translator:
    def __init__(self, graph: Graph) -> None:
        graph = expand(graph, has_softplus=False)
        self.file = Container()
        self.indices: dict[str, int] = {}
        self._nodes = graph.by_name()
        self._description = graph.description
        self._batch = graph.description.batch or 1
        self._leaky_as_prelu = graph.leaky_as_prelu
        self._results: list[int] = []
        for node in graph.nodes:
            self.translate(node)
        self.inputs = [self.indices[node.name] for node in graph.nodes if isinstance(node.op, ops.Input)]
        self.outputs = [self.indices[name] for name in graph.outputs]

    def translate(self, node: Node) -> None:
        def emit(name: str, *constants: int, **options: Any) -> None:
            self._emit(node, name, [*(self.indices[producer] for producer in node.inputs), *constants], **options)

        def integers(label: str, values: Any) -> int:
            return self.file.constant(f"{node.name}/{label}", np.asarray(values, np.int32))

        op = node.op
        match op:
            case ops.Input():
                self._output_tensor(node)
            case ops.Constant():
                self.indices[node.name] = self._values(node.name, op.value[None] if op.value.ndim else op.value, node)
            case ops.Conv():
                self._conv(node, op)
            case ops.MaxPool():
                emit("MAX_POOL_2D", options="Pool2DOptions", filterHeight=op.size, filterWidth=op.size, **_window(op))
            case ops.Pad() if op.value == 0:
                emit("PAD", integers("paddings", [(0, 0), *op.pads]), options="PadOptions")
            case ops.Pad():
                value = self._values(f"{node.name}/value", np.array([op.value], np.float32), node)
                emit("PADV2", integers("paddings", [(0, 0), *op.pads]), value, options="PadV2Options")
            case ops.Upsample():
                # Sampling at cell centres keeps rounding from picking a neighbour at odd factors.
                centred = bool(op.factor & (op.factor - 1))
                options = {"options": "ResizeNearestNeighborOptions", "halfPixelCenters": centred}
                emit(
                    "RESIZE_NEAREST_NEIGHBOR", integers("size", node.shape[:2]), version=3 if centred else 1, **options
                )
            case ops.Leaky() if self._leaky_as_prelu:
                emit("PRELU", self._slopes(node, op.slope))
            case ops.Leaky():
                emit("LEAKY_RELU", options="LeakyReluOptions", alpha=op.slope)
            case ops.Unary():
                emit(op.function.upper())
            case ops.Binary() if op.function in _BUILTINS:
                emit(_BUILTINS[op.function], options="MaximumMinimumOptions")
            case ops.Binary("mul") if node.encoding:
                scales = (encoding.scale for name in node.inputs if (encoding := self._nodes[name].encoding))
                emit("MUL", version=3 if math.prod(scales) >= node.encoding.scale else 2, options="MulOptions")
            case ops.Binary():
                emit(op.function.upper(), options=f"{op.function.title()}Options")
            case ops.Concat():
                emit("CONCATENATION", options="ConcatenationOptions", axis=op.axis + 1)
            case ops.Slice() if set(op.step) == {1}:
                size = integers("size", [self._batch, *node.shape])
                emit("SLICE", integers("begin", [0, *op.begin]), size, options="SliceOptions")
            case ops.Slice():
                begin = integers("begin", [0, *op.begin])
                end = integers("end", [self._batch, *op.end])
                emit("STRIDED_SLICE", begin, end, integers("step", [1, *op.step]), options="StridedSliceOptions")
            case ops.Reshape():
                emit("RESHAPE", integers("shape", [self._batch, *node.shape]))
            case ops.Transpose():
                emit("TRANSPOSE", integers("axes", [0, *np.add(op.axes, 1)]), options="TransposeOptions")
            case ops.Reduce():
                emit(
                    _REDUCERS[op.function],
                    integers("axes", np.add(op.axes, 1)),
                    options="ReducerOptions",
                    keepDims=True,
                )
            case ops.Softmax():
                emit("SOFTMAX", options="SoftmaxOptions", beta=1.0)
            case ops.Convert() if node.encoding:
                emit("QUANTIZE")
            case ops.Convert():
                producer = self._nodes[node.inputs[0]].encoding
                emit("DEQUANTIZE", version=2 if producer and producer.dtype == "int8" else 1)
            case ops.Lookup():
                self._lookup(node, op.table)
            case ops.Suppress():
                self._suppress(node, op)
            case ops.Result():
                self.indices[node.name] = self._results[op.position]
            case (
                ops.Composite()
                | ops.DecodeImages()
                | ops.DetectionOutput()
                | ops.ArgMax()
                | ops.JoinBatch()
                | ops.Size()
                | ops.Cells()
                | ops.PerCell()
            ):
                raise ValueError(f"{op} has no TFLite form")
            case _:
                assert_never(op)

    def _suppress(self, node: Node, op: ops.Suppress) -> None:
        steps, names = encode_inputs(Decoded(*(self._nodes[name] for name in node.inputs)), self._description)
        for step in steps:
            self._nodes[step.name] = step
            self.translate(step)
        inputs = [self.indices[name] for name in names]
        self._results = add_suppression(self.file, inputs, self._description, op.settings)

    def _output_tensor(self, node: Node) -> int:
        shape = (self._batch, *node.shape)
        encoding = node.encoding
        if encoding:
            index = self.file.tensor(node.name, shape, encoding.dtype, encoding.scale, encoding.zero_point)
        else:
            index = self.file.tensor(node.name, shape, "float32")
        self.indices[node.name] = index
        return index

    def _emit(self, node: Node, name: str, inputs: Sequence[int], version: int = 1, **options: Any) -> None:
        if node.encoding:
            version = max(version, _INT8_VERSIONS.get(name, 2))
        self.file.operator(name, inputs, [self._output_tensor(node)], version, **options)

    def _values(self, name: str, values: Array, like: Node) -> int:
        """A constant in the encoding of the node `like`."""
        if encoding := like.encoding:
            return self.file.constant(name, encoding.encode(values), encoding.scale, encoding.zero_point)
        return self.file.constant(name, values)

    def _slopes(self, node: Node, slope: float) -> int:
        """One-dimensional, which is the form that the Edge TPU compiler takes."""
        if node.encoding:
            return self.file.constant(f"{node.name}/slopes", np.full(node.shape[-1], 127, np.int8), slope / 127)
        return self.file.constant(f"{node.name}/slopes", np.full(node.shape[-1], slope, np.float32))

    def _half_precision(self, name: str, values: Array) -> int:
        stored = self.file.constant(f"{name}_fp16", values.astype(np.float16))
        index = self.file.tensor(name, values.shape, "float32")
        self.file.operator("DEQUANTIZE", [stored], [index], version=3)
        return index

    def _conv(self, node: Node, op: ops.Conv) -> None:
        producer = self._nodes[node.inputs[0]]
        kernel = op.kernel_oihw.transpose((1, 2, 3, 0) if op.depthwise else (0, 2, 3, 1))
        if op.kernel_scales is not None and producer.encoding:
            weights = self.file.constant(f"{node.name}/kernel", kernel, op.kernel_scales, axis=3 if op.depthwise else 0)
            bias = self.file.constant(
                f"{node.name}/bias", op.bias, op.kernel_scales * np.float32(producer.encoding.scale)
            )
        else:
            store = self._half_precision if op.half else self.file.constant
            weights = store(f"{node.name}/kernel", kernel)
            bias = self.file.constant(f"{node.name}/bias", op.bias)
        inputs = [self.indices[producer.name], weights, bias]
        options = {"dilationHFactor": op.dilation, "dilationWFactor": op.dilation, **_window(op)}
        if op.depthwise:
            options |= {"options": "DepthwiseConv2DOptions", "depthMultiplier": node.shape[2] // op.groups}
            self._emit(node, "DEPTHWISE_CONV_2D", inputs, 2 if op.dilation > 1 else 1, **options)
        else:
            self._emit(node, "CONV_2D", inputs, 6 if op.groups > 1 else 1, options="Conv2DOptions", **options)

    def _lookup(self, node: Node, table: Array) -> None:
        shape = (self._batch, *node.shape)
        signed, position = (
            self.file.tensor(f"{node.name}/{label}", shape, "int32") for label in ("signed", "position")
        )
        self.file.operator("CAST", [self.indices[node.inputs[0]]], [signed], version=3)
        offset = self.file.constant(f"{node.name}/offset", np.array(128, np.int32))
        self.file.operator("ADD", [signed, offset], [position], options="AddOptions")
        self._emit(node, "GATHER", [self._values(f"{node.name}/table", table, node), position], options="GatherOptions")


def _window(op: ops.Conv | ops.MaxPool) -> dict[str, Any]:
    padding = schema.Padding.VALID if op.pads_yx == ops.NO_PADS else schema.Padding.SAME
    return {"padding": padding, "strideH": op.stride_yx[0], "strideW": op.stride_yx[1]}
