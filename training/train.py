"""Train weights/shapes.cfg on generated scenes: `make train`, about 30 minutes on two cores."""

import argparse
import math
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray
from tqdm import trange

from training.scenes import SAMPLES, TRAINING, Scene, make_scene
from yoloconv.darknet import layers
from yoloconv.darknet.bundled import DEMO_FOLDER
from yoloconv.darknet.parser import parse
from yoloconv.darknet.sections import read_cfg
from yoloconv.darknet.weights import Weights, write_weights

SIDE = 256  # the network is fully convolutional, so small scenes teach it at a third of the cost
BATCH = 12
PEAK_RATE = 4e-3


class Trainee:
    """The cfg's network with trainable parameters and Darknet's batch norm."""

    def __init__(self, network: layers.Network) -> None:
        self.network = network
        self.variables: list[dict[str, Any]] = []
        random = np.random.default_rng(0)
        for layer in network.layers:
            values = {
                name: np.full(shape, float(name in ("gamma", "variance"))) for name, shape in layer.blocks.items()
            }
            if isinstance(layer, layers.Convolutional):
                filters, inputs, size, _ = layer.kernel_shape
                spread = math.sqrt(1 / (inputs * size**2)) if layer.batch_normalize else 0.01
                values["kernel"] = random.normal(0, spread, (size, size, inputs, filters))
                if not layer.batch_normalize:
                    values["bias"][4 :: 5 + network.classes] = -5  # few cells hold an object
            self.variables.append(
                {
                    name: tf.Variable(value, dtype=tf.float32, trainable=name not in ("mean", "variance"))
                    for name, value in values.items()
                }
            )

    def logits(self, images: Any) -> Any:
        """[batch, rows, 5 + classes], in the order of Darknet's rows."""
        outputs = {layers.INPUT: tf.cast(images, tf.float32) / 255}
        for layer, own in zip(self.network.layers, self.variables, strict=True):
            inputs = [outputs[earlier] for earlier in layer.input_layers]
            match layer:
                case layers.Convolutional():
                    outputs[layer.index] = self._convolve(inputs[0], layer, own)
                case layers.Shortcut():
                    outputs[layer.index] = tf.add_n(inputs)
                case layers.Upsample():
                    outputs[layer.index] = tf.image.resize(inputs[0], layer.shape[1:], "nearest")
                case layers.Route() | layers.Head():
                    outputs[layer.index] = tf.concat(inputs, axis=3)
                case _:
                    raise NotImplementedError(f"cannot train {layer.origin}")
        heads = self.network.heads
        return tf.concat([tf.reshape(outputs[h.index], [-1, h.decoding.rows, h.decoding.entries]) for h in heads], 1)

    @staticmethod
    def _convolve(x: Any, layer: layers.Convolutional, own: dict[str, Any]) -> Any:
        border = [layer.padding] * 2
        x = tf.nn.conv2d(x, own["kernel"], layer.stride_yx, [[0, 0], border, border, [0, 0]])
        if not layer.batch_normalize:
            return x + own["bias"]
        x, mean, variance = tf.compat.v1.nn.fused_batch_norm(x, own["gamma"], own["bias"], epsilon=1e-5)
        own["mean"].assign_add(0.02 * (mean - own["mean"]))
        own["variance"].assign_add(0.02 * (variance - own["variance"]))
        return tf.nn.leaky_relu(x, 0.1)

    def weights(self) -> Weights:
        return tuple(
            {name: v.numpy().transpose(3, 2, 0, 1) if name == "kernel" else v.numpy() for name, v in own.items()}
            for own in self.variables
        )


def targets(network: layers.Network, scene: Scene) -> NDArray[np.float32]:
    """Per row: x, y, log w, log h, objectness, classes; then the weights of the box and objectness losses.

    Anchors of about an object's size answer for it in its centre cell. Their neighbours learn
    its size and class but no objectness, so that a near miss is suppressed, not reported twice.
    """
    grids = []
    for head in network.heads:
        decoding = head.decoding
        grid = np.zeros((*decoding.grid_hw, decoding.boxes_per_cell, decoding.entries + 2), np.float32)
        grid[..., -1] = 1
        for class_id, box in zip(scene.class_ids, scene.boxes_xyxy, strict=True):
            centre = (box[:2] + box[2:] + 1) / 2 * decoding.grid_hw[0] / SIDE
            for slot, anchor in enumerate(decoding.anchors_wh):
                log_size = np.log((box[2:] - box[:2] + 1) / anchor)
                if abs(log_size.mean()) > 0.3:
                    continue
                nearby = {tuple((centre + shift).astype(int)) for shift in np.mgrid[-1:2, -1:2].reshape(2, -1).T * 0.15}
                for column, row in nearby:
                    if max(column, row) < decoding.grid_hw[0]:
                        cell, central = grid[row, column, slot], (column, row) == tuple(centre.astype(int))
                        cell[:] = 0
                        cell[:5] = [*(centre - (column, row)).clip(0, 1), *log_size, 1]
                        cell[[5 + class_id, -2, -1]] = 1, 1, 2 * central
        grids.append(grid.reshape(decoding.rows, -1))
    return np.concatenate(grids)


def loss(logits: Any, wanted: Any) -> Any:
    entropy = tf.nn.sigmoid_cross_entropy_with_logits(wanted[..., :-2], logits)
    size_error = tf.abs(logits[..., 2:4] - wanted[..., 2:4])
    per_box = tf.reduce_sum(entropy[..., :2] + size_error, -1) + tf.reduce_sum(entropy[..., 5:], -1)
    return tf.reduce_sum(per_box * wanted[..., -2] + entropy[..., 4] * wanted[..., -1]) / BATCH


def train(network: layers.Network, steps: int) -> Weights:
    trainee = Trainee(network)
    trained = [variable for own in trainee.variables for variable in own.values() if variable.trainable]
    optimizer = tf.keras.optimizers.AdamW(weight_decay=0.02, beta_2=0.99, global_clipnorm=100.0)
    optimizer.build(trained)

    def step(images: Any, wanted: Any) -> Any:
        with tf.GradientTape() as tape:
            value = loss(trainee.logits(images), wanted)
        optimizer.apply(tape.gradient(value, trained), trained)
        return value

    compiled_step = tf.function(step, autograph=False)
    for number in (progress := trange(steps, mininterval=20)):
        warm_up, decay = min(1, (number + 1) / 100), (1 + math.cos(math.pi * number / steps)) / 2
        optimizer.learning_rate = PEAK_RATE * warm_up * decay
        scenes = [make_scene(TRAINING, number * BATCH + index, SIDE) for index in range(BATCH)]
        value = compiled_step(
            np.stack([scene.image_rgb for scene in scenes]), np.stack([targets(network, scene) for scene in scenes])
        )
        progress.set_postfix(loss=float(value), refresh=False)
    return trainee.weights()


def write_samples(folder: Path, count: int = 8) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        scene = make_scene(SAMPLES, number)
        cv2.imwrite(str(folder / f"scene-{number}.jpg"), scene.image_rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 88])
        boxes = scene.boxes_xyxy
        fractions = np.hstack([(boxes[:, :2] + boxes[:, 2:] + 1) / 2, boxes[:, 2:] - boxes[:, :2] + 1]) / 416
        np.savetxt(folder / f"scene-{number}.txt", np.column_stack([scene.class_ids, fractions]), "%d" + " %.5f" * 4)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=4500)
    parser.add_argument("--folder", type=Path, default=DEMO_FOLDER)
    arguments = parser.parse_args()
    write_samples(arguments.folder / "samples")
    network = parse(read_cfg(DEMO_FOLDER / "shapes.cfg"), (SIDE, SIDE))
    weights = train(network, arguments.steps)
    write_weights(arguments.folder / "shapes.weights", network, weights, arguments.steps * BATCH)


if __name__ == "__main__":
    main()
