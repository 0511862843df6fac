"""Other tools' exports, built here from the weights file alone, with the habits and mistakes of those tools."""

from dataclasses import dataclass

import numpy as np
import onnx
import tensorflow as tf

from tests.support import CONV, NET, head, make_model

ANCHORS = np.array([[[20, 14], [9, 24]], [[6, 8], [12, 9]]], np.float32)
LISTED = "20,14, 9,24, 6,8, 12,9"
CFG = NET + CONV + CONV + CONV + head(anchors=LISTED) + "[route]\nlayers=1\n" + head(anchors=LISTED, mask="2,3")


def darknet_files(folder):
    def small_variances(weights):  # as trained models have them
        for own in weights:
            if "variance" in own:
                own["variance"] *= 0.02
                own["gamma"] *= 0.14
                own["mean"] = np.abs(own["mean"])

    return make_model(folder, CFG, small_variances)


@dataclass(frozen=True)
class Habits:
    outputs: str = "nhwc"
    reverse: bool = False  # the order of the heads
    pixels: tuple = (0, 1)
    bgr: bool = False
    dtype: str = "float32"
    channels_first: bool = False
    epsilon: float = 1e-5
    slope: float = 0.1
    same: bool = False
    header: int = 20


def blocks(weights, habits):
    """For each convolution: its kernel as OIHW, and the scale and shift after it."""
    values = np.frombuffer(weights.read_bytes() + bytes(4), "<f4", offset=habits.header)
    for filters, depth, size in ((8, 3, 3), (8, 8, 3), (8, 8, 3), (16, 8, 1), (16, 8, 1)):
        small, kernel, values = np.split(
            values, np.cumsum([filters * (4 if size == 3 else 1), filters * depth * size**2])
        )
        shift, scale = small[:filters], np.ones(filters, np.float32)
        if size == 3:
            _, gamma, mean, variance = small.reshape(4, -1)
            with np.errstate(invalid="ignore"):
                scale = gamma / np.sqrt(variance + np.float32(habits.epsilon))
            shift = shift - mean * scale
        yield kernel.reshape(filters, depth, size, size), scale, shift


def forward(x, weights, habits):
    x = tf.cast(tf.transpose(x, (0, 2, 3, 1)) if habits.channels_first else x, tf.float32)
    x = (x[..., ::-1] if habits.bgr else x) - habits.pixels[0]
    maps, (*body, first, second) = [x / float(np.ptp(habits.pixels))], blocks(weights, habits)
    for kernel, scale, shift in body:
        x = maps[-1] if habits.same else tf.pad(maps[-1], [[0, 0], [1, 0], [1, 0], [0, 0]])
        x = tf.nn.conv2d(x, kernel.transpose(2, 3, 1, 0), 2, "SAME" if habits.same else "VALID")
        maps.append(tf.nn.leaky_relu(x * scale + shift, habits.slope))
    heads = [
        tf.nn.conv2d(x, k.transpose(2, 3, 1, 0), 1, "VALID") + b
        for x, (k, _, b) in ((maps[3], first), (maps[2], second))
    ]
    results = [arranged(x, anchors, habits.outputs) for x, anchors in zip(heads, ANCHORS, strict=True)]
    results = results[::-1] if habits.reverse else results
    return (
        results
        if habits.outputs in ("nhwc", "nchw", "cells", "anchors")
        else [joined(tf.concat(results, 1), habits.outputs)]
    )


def arranged(x, anchors, kind):
    height, width = x.shape[1:3]
    cells = tf.reshape(x, [-1, height, width, 2, 8])
    raw = {"nhwc": x, "nchw": tf.transpose(x, (0, 3, 1, 2)), "cells": cells}
    if kind in raw:
        return raw[kind]
    if kind != "anchors":
        grid = np.stack(np.meshgrid(range(width), range(height)), -1)[:, :, None].astype(np.float32)
        centres = (tf.sigmoid(cells[..., :2]) + grid) * (48 / width)
        cells = tf.concat([centres, tf.exp(cells[..., 2:4]) * anchors, tf.sigmoid(cells[..., 4:])], -1)
    cells = tf.transpose(cells, (0, 3, 1, 2, 4)) if kind in ("anchors", "pytorch") else cells
    return cells if kind == "anchors" else tf.reshape(cells, [-1, height * width * 2, 8])


def joined(rows, kind):
    centre, size, objectness, classes = tf.split(rows, [2, 2, 1, 3], 2)
    corners, scores = [centre - size / 2, centre + size / 2], objectness * classes
    if kind == "opencv":
        return tf.reshape(tf.concat([centre / (48, 32), size / (48, 32), objectness, scores], 2), [-1, 8])
    if kind == "yolov8":
        return tf.transpose(tf.concat([centre, size, scores], 2), (0, 2, 1))
    if kind == "deepstream":
        return tf.concat(
            [*corners, tf.reduce_max(scores, 2, True), tf.cast(tf.argmax(scores, 2), tf.float32)[..., None]], 2
        )
    return tf.concat([*corners, objectness, classes], 2) if kind == "corners" else rows


def write(path, weights, habits, int8=False):
    shape = [1, 3, 32, 48] if habits.channels_first else [1, 32, 48, 3]
    if path.suffix == ".onnx":
        onnx.save(as_onnx(weights, habits), path)
        return path
    with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
        if path.suffix == ".pb":
            tf.compat.v1.placeholder(tf.bool, [], "is_training")
        x = tf.compat.v1.placeholder(habits.dtype, shape, "input_1")
        outputs = [tf.identity(y, f"Identity_{n}") for n, y in enumerate(forward(x, weights, habits))]
        if path.suffix == ".pb":
            names = [y.op.name for y in outputs] + ["is_training"]
            path.write_bytes(tf.compat.v1.graph_util.extract_sub_graph(graph.as_graph_def(), names).SerializeToString())
        elif path.suffix == ".tflite":
            converter = tf.compat.v1.lite.TFLiteConverter.from_session(session, [x], outputs)
            if int8:
                samples = np.random.default_rng(0).uniform(*habits.pixels, (40, 1, 1, 4, 6, 3)).astype(np.float32)
                converter.optimizations, converter.inference_input_type = [tf.lite.Optimize.DEFAULT], tf.int8
                converter.representative_dataset = lambda: (list(s.repeat(8, 2).repeat(8, 3)) for s in samples)
            path.write_bytes(converter.convert())
        else:
            tf.compat.v1.saved_model.simple_save(session, str(path), {"image": x}, {y.op.name: y for y in outputs})
    return path


def as_onnx(weights, habits):
    """As PyTorch ports export: channels first, with raw heads, and here with a free size."""
    nodes, stored, make = [], [], onnx.helper.make_node
    for n, (kernel, scale, shift) in enumerate(blocks(weights, habits)):
        stored += [
            onnx.numpy_helper.from_array(kernel * scale[:, None, None, None], f"k{n}"),
            onnx.numpy_helper.from_array(shift, f"b{n}"),
        ]
        options = {"strides": [2, 2], "pads": [0, 0, 1, 1] if habits.same else [1] * 4} if n < 3 else {}
        nodes.append(make("Conv", [f"x{min(n, 3) if n < 4 else 2}", f"k{n}", f"b{n}"], [f"y{n}"], **options))
        nodes += [make("LeakyRelu", [f"y{n}"], [f"x{n + 1}"], alpha=habits.slope)] if n < 3 else []
    names = ["y4", "y3"] if habits.reverse else ["y3", "y4"]
    ports = [
        onnx.helper.make_tensor_value_info(name, 1, ["n", 3, "h", "w"] if name == "x0" else None)
        for name in ("x0", *names)
    ]
    graph = onnx.helper.make_graph(nodes, "torch_jit", ports[:1], ports[1:], stored)
    return onnx.helper.make_model(graph, ir_version=7, opset_imports=[onnx.helper.make_opsetid("", 13)])
