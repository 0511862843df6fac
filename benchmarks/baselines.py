"""What a user would run without yoloconv. Usage: python -m benchmarks.baselines NAME ARGUMENT..."""

import sys
from pathlib import Path


def tflite_converter(frozen_graph: str, output: str) -> None:
    import tensorflow as tf

    converter = tf.compat.v1.lite.TFLiteConverter.from_frozen_graph(
        frozen_graph, ["inputs"], ["detections", "output_boxes"], {"inputs": [1, 416, 416, 3]}
    )
    Path(output).write_bytes(converter.convert())


def opencv_loop(cfg: str, weights: str, side: str, folder: str) -> None:
    import cv2

    model = cv2.dnn.DetectionModel(cfg, weights)
    model.setInputParams(1 / 255, (int(side), int(side)), swapRB=True)
    for path in sorted(Path(folder).iterdir()):
        if (image := cv2.imread(str(path))) is not None:
            model.detect(image, 0.25, 0.45)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
