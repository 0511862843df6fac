"""Give a raw ONNX export the endings that other converters have. The decoding here shares nothing with ours."""

from dataclasses import dataclass

import numpy as np
import onnx

import yoloconv


@dataclass(frozen=True)
class End:
    stage: str = "decoded"  # or raw, scores, centres, placed
    layout: str = "rows"  # or cells, anchors, nchw, each, apart, unbatched, filtered, objects, indices
    corners: bool = False
    fractions: bool = False
    y_first: bool = False
    scores: str = "separate"  # or multiplied, final
    anchors_first: bool = False
    reverse: bool = False


class Graph:
    def __init__(self, graph):
        self.graph = graph

    def __call__(self, op, *inputs, **attributes):
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.graph.node.append(onnx.helper.make_node(op, names, [name := f"n{len(self.graph.node)}"], **attributes))
        return name

    def constant(self, value):
        value = np.asarray(value)
        value = value.astype(np.float32) if value.dtype.kind == "f" else value
        self.graph.initializer.append(onnx.numpy_helper.from_array(value, name := f"c{len(self.graph.initializer)}"))
        return name

    def columns(self, x, start, end):
        return self("Slice", x, [start], [end], [-1])


def raw_export(files, path, **options):
    return yoloconv.convert(*files, path, outputs="raw", input_range=1, verify=False, **options)[0]


def with_ending(raw, end, path):
    model, own = onnx.load(raw.path), raw.description
    g, size = Graph(model.graph), np.array([own.width, own.height], float)
    parts = [one_head(g, f"head_{n}", head, size, end) for n, head in enumerate(own.heads)][:: -1 if end.reverse else 1]
    outputs = (
        parts
        if end.layout in ("cells", "anchors", "nchw", "each")
        else joined(g, g("Concat", *parts, axis=1), end, size)
    )
    del model.graph.output[:], model.metadata_props[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
    onnx.save(model, path)
    return path


def one_head(g, x, head, size, end):
    (rows, columns), slots = head.grid_hw, head.boxes_per_cell
    x = g("Reshape", x, [1, rows, columns, slots, -1])
    centre, wh, scores = g.columns(x, 0, 2), g.columns(x, 2, 4), g.columns(x, 4, 10**6)
    unit = size if end.fractions else 1
    scores = scores if end.stage == "raw" else g("Sigmoid", scores)
    centre = centre if end.stage in ("raw", "scores") else g("Sigmoid", centre)
    if end.stage in ("placed", "decoded"):
        cells = np.stack(np.meshgrid(range(columns), range(rows)), -1)[:, :, None] - (head.scale_x_y - 1) / 2
        centre = g("Mul", g("Add", g("Mul", centre, float(head.scale_x_y)), cells), size / (columns, rows) / unit)
    box = [centre, wh]
    if end.stage == "decoded":
        wh = g("Mul", g("Exp", wh), np.array(head.anchors_wh, float) / unit)
        box = [g(op, centre, g("Mul", wh, 0.5)) for op in ("Sub", "Add")] if end.corners else [centre, wh]
        box = [g("Gather", pair, [1, 0], axis=-1) for pair in box] if end.y_first else box
        objectness = g.columns(scores, 0, 1)
        final = g("Mul", g.columns(scores, 1, 10**6), objectness)
        scores = {"separate": scores, "multiplied": g("Concat", objectness, final, axis=-1), "final": final}[end.scores]
    x = g("Concat", *box, scores, axis=-1)
    if end.layout == "nchw":
        return g("Transpose", g("Reshape", x, [1, rows, columns, -1]), perm=[0, 3, 1, 2])
    if end.layout == "anchors" or (end.anchors_first and end.layout != "cells"):
        x = g("Transpose", x, perm=[0, 3, 1, 2, 4])
    return x if end.layout in ("cells", "anchors") else g("Reshape", x, [1, head.rows, -1])


def joined(g, rows, end, size):
    boxes, scores = g.columns(rows, 0, 4), g.columns(rows, 4, 10**6)
    if end.layout == "rows":
        return [rows]
    if end.layout in ("apart", "unbatched"):
        return [boxes, scores] if end.layout == "apart" else [g("Squeeze", x, [0]) for x in (scores, boxes)]
    if end.layout == "filtered":
        best = g("ReduceMax", scores, axes=[0, 2], keepdims=0)
        return [g("Compress", rows, g("Greater", best, 0.2), axis=1)]
    by_class = g("Transpose", scores, perm=[0, 2, 1])
    kept = g("NonMaxSuppression", boxes, by_class, [100], [0.45], [0.25], center_point_box=int(not end.corners))
    if end.layout == "indices":  # as in the ONNX model zoo
        g.graph.input.append(onnx.helper.make_tensor_value_info("image_shape", 1, [1, 2]))
        scale = g("Div", "image_shape", size[::-1])
        return [g("Mul", boxes, g("Concat", scale, scale, axis=1)), by_class, kept]
    classes, numbers = (g("Gather", kept, column, axis=1) for column in (1, 2))
    return [g("Gather", boxes, numbers, axis=1), classes, g("GatherND", by_class, kept)]
