"""What a user would run without yoloconv. Usage: python -m benchmarks.baselines NAME ARGUMENT..."""

import json
import os
import sys
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def tflite_converter(frozen_graph: str, output: str) -> None:
    import tensorflow as tf

    converter = tf.compat.v1.lite.TFLiteConverter.from_frozen_graph(
        frozen_graph, ["inputs"], ["detections", "output_boxes"], {"inputs": [1, 416, 416, 3]}
    )
    Path(output).write_bytes(converter.convert())


def onnxruntime_loop(model: str, folder: str) -> None:
    """One single-threaded call for each core."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import cv2
    import numpy as np
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    cv2.setNumThreads(1)
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    height, width = session.get_inputs()[0].shape[1:3]

    def detect(path: Path) -> None:
        if (image := cv2.imread(str(path))) is not None:
            pixels = cv2.cvtColor(cv2.resize(image, (width, height)), cv2.COLOR_BGR2RGB)
            rows = session.run(["detections"], {"inputs": pixels[None].astype(np.float32)})[0][0]
            rows = rows[rows[:, 4] > 0.25]
            scores = rows[:, 5:] * rows[:, 4:5]
            boxes = np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, 2:4]])
            cv2.dnn.NMSBoxesBatched(boxes.tolist(), scores.max(1).tolist(), scores.argmax(1).tolist(), 0.25, 0.45)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(detect, sorted(Path(folder).iterdir())))


def opencv_loop(cfg: str, weights: str, side: str, folder: str) -> None:
    import cv2

    model = cv2.dnn.DetectionModel(cfg, weights)
    model.setInputParams(1 / 255, (int(side), int(side)), swapRB=True)
    for path in sorted(Path(folder).iterdir()):
        if (image := cv2.imread(str(path))) is not None:
            model.detect(image, 0.25, 0.45)


def without_winograd(*arguments: str) -> None:
    from yoloconv.cli import main
    from yoloconv.formats.onnx import winograd

    winograd.gains_here = lambda: False
    sys.argv[1:] = arguments
    sys.exit(main())


def parse_lines(*paths: str) -> None:
    for path in paths:
        with Path(path).open() as file:
            deque(map(json.loads, file), maxlen=0)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
