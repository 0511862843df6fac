"""Train weights/shapes.cfg on generated scenes: `make train`, about 30 minutes on two cores."""

import argparse
import math
import tempfile
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

import keras
import numpy as np
from numpy.typing import NDArray

import yoloconv
from training.loss import loss
from training.scenes import CLASSES, SAMPLES, TRAINING, Scene, make_scene, write_scenes
from yoloconv.bundled import DEMO_FOLDER
from yoloconv.darknet import layers
from yoloconv.darknet.parser import parse
from yoloconv.darknet.sections import read_cfg

CFG = DEMO_FOLDER / "shapes.cfg"
ENTRIES = 5 + len(CLASSES)
SIDE = 256  # the network is fully convolutional, so small scenes teach it at a third of the cost
BATCH = 12
PEAK_RATE = 4e-3


def untrained(path: Path) -> Any:
    """yoloconv's Keras export of the cfg, with the usual starting values."""
    yoloconv.convert(CFG, None, path, random_weights=True, size=SIDE, outputs="raw")
    model, random = keras.saving.load_model(path), np.random.default_rng(0)
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.98
            layer.set_weights([np.full(layer.gamma.shape, value) for value in (1, 0, 0, 1)])
        elif isinstance(layer, keras.layers.Conv2D):
            spread = 0.01 if layer.use_bias else math.sqrt(1 / math.prod(layer.kernel.shape[:3]))
            layer.kernel.assign(random.normal(0, spread, layer.kernel.shape))
            if layer.use_bias:  # a head, few of whose cells hold an object
                layer.bias.assign(np.where(np.arange(layer.filters) % ENTRIES == 4, -5, 0))
    return model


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


def train(model: Any, steps: int) -> None:
    network = parse(read_cfg(CFG), (SIDE, SIDE))

    def batches() -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
        for start in count(0, BATCH):
            scenes = [make_scene(TRAINING, number, SIDE) for number in range(start, start + BATCH)]
            images = np.stack([scene.image_rgb for scene in scenes]).astype(np.float32)
            yield images, np.stack([targets(network, scene) for scene in scenes])

    rows = keras.layers.Concatenate(axis=1)([keras.layers.Reshape((-1, ENTRIES))(head) for head in model.outputs])
    rate = keras.optimizers.schedules.CosineDecay(
        0.0, steps, warmup_target=PEAK_RATE, warmup_steps=min(100, steps // 2)
    )
    trainer = keras.Model(model.input, rows)
    trainer.compile(keras.optimizers.AdamW(rate, weight_decay=0.02, beta_2=0.99, global_clipnorm=100.0), loss)
    trainer.fit(batches(), steps_per_epoch=steps, shuffle=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=4500)
    parser.add_argument("--folder", type=Path, default=DEMO_FOLDER)
    arguments = parser.parse_args()
    write_scenes(arguments.folder / "samples", 8, SAMPLES)
    with tempfile.TemporaryDirectory() as scratch:
        model = untrained(path := Path(scratch, "shapes.keras"))
        train(model, arguments.steps)
        model.save(path)
        yoloconv.convert(CFG, path, arguments.folder / "shapes.weights")


if __name__ == "__main__":
    main()
