"""Run an .onnx in OpenCV 5, or a .tflite in tflite-runtime, and compare it with Darknet's rows.

Usage: python -m checks.same_rows MODEL GOLDEN.npz
"""

import sys
from typing import Any

import numpy as np


def in_opencv(model: str, pixels: Any) -> tuple[str, list[Any]]:
    import cv2

    net = cv2.dnn.readNetFromONNX(model)
    net.setInput(pixels)
    return f"OpenCV {cv2.__version__}", list(net.forward(["detections", "output_boxes"]))


def in_tflite_runtime(model: str, pixels: Any) -> tuple[str, list[Any]]:
    import tflite_runtime
    from tflite_runtime.interpreter import Interpreter

    outputs = Interpreter(model).get_signature_runner()(inputs=pixels)
    engine = f"tflite-runtime {tflite_runtime.__version__} with NumPy {np.__version__}"
    return engine, [outputs["detections"], outputs["output_boxes"]]


def main(model: str, golden_path: str) -> None:
    golden = np.load(golden_path)
    run = in_opencv if model.endswith(".onnx") else in_tflite_runtime
    engine, outputs = run(model, golden["image"][None].astype(np.float32))
    rows = golden["rows"]
    corners = np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2, rows[:, 4:]])
    for (found,), wanted in zip(outputs, (rows, corners), strict=True):
        np.testing.assert_allclose(found[:, 4:], wanted[:, 4:], rtol=0, atol=1e-4)
        np.testing.assert_allclose(found[:, :4], wanted[:, :4], rtol=1e-3, atol=1e-3)
    print(f"{model}: all {len(rows)} boxes match Darknet in {engine}")


if __name__ == "__main__":
    main(*sys.argv[1:])
