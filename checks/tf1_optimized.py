"""In TensorFlow 1.15, load a graph and what `optimize` made of it, and compare their outputs.

Usage: python -m checks.tf1_optimized ORIGINAL.pb OPTIMIZED.pb. This runs on Python 3.7.
"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf


def load(path: str) -> Any:
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(Path(path).read_bytes()), name="")
    return graph


def main(original: str, optimized: str) -> None:
    before, after = load(original), load(optimized)
    first, *_, last = (op.outputs[0] for op in after.get_operations())
    feeds = {first.name: np.random.RandomState(0).rand(2, *first.shape.as_list()[1:])}
    wanted = tf.compat.v1.Session(graph=before).run(last.name, {**feeds, "training:0": False})
    np.testing.assert_allclose(tf.compat.v1.Session(graph=after).run(last.name, feeds), wanted, rtol=1e-4, atol=1e-4)
    print(f"{optimized}: loads in TensorFlow {tf.__version__}, and agrees with the original")


if __name__ == "__main__":
    main(*sys.argv[1:])
