"""Run exports in another engine, and compare them with Darknet's rows.

Usage: python -m checks.same_rows ENGINE GOLDEN.npz MODEL...

A model's name says how it was exported: it ends in -yolov5, -yolov8, -opencv, -nms, -int8, -raw-int8, or none of them.
"""

from __future__ import annotations

import re
import sys
from pathlib import Path
from typing import Any

import numpy as np

from checks import engines


def assert_same_rows(found: Any, wanted: Any) -> None:
    np.testing.assert_allclose(found[:, 4:], wanted[:, 4:], rtol=0, atol=1e-4)
    np.testing.assert_allclose(found[:, :4], wanted[:, :4], rtol=1e-3, atol=1e-3)


def assert_alike(found: Any, wanted: Any) -> None:
    """Objectness after rounding to int8: high where Darknet's is high, and nowhere else."""
    assert found.shape == wanted.shape
    assert wanted.max() > 0.5
    assert np.corrcoef(found, wanted)[0, 1] > 0.99
    assert found[wanted.argmax()] > 0.5


def assert_among_rows(outputs: list[Any], corners: Any, scores: Any) -> None:
    """Each object is a row of Darknet's, and the best row is the first."""
    (boxes,), (classes,), (found,), (count,) = outputs
    assert count > 0
    assert abs(found[0] - scores.max()) < 1e-4
    for number in range(int(count)):
        row = np.abs(corners - boxes[number, [1, 0, 3, 2]]).max(axis=1).argmin()
        np.testing.assert_allclose(boxes[number, [1, 0, 3, 2]], corners[row], atol=1e-4)
        np.testing.assert_allclose(found[number], scores[row, int(classes[number])], atol=1e-4)


def check(engine: str, model: str, image: Any, rows: Any) -> str:
    run, size_wh = getattr(engines, engine), np.tile(image.shape[1::-1], 2)
    pixels = image[None].astype(np.float32)
    blob = np.ascontiguousarray(pixels.transpose(0, 3, 1, 2) / 255)
    corners = np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2])
    scores = rows[:, 4:5] * rows[:, 5:]
    (kind,) = re.findall("-(yolov5|yolov8|opencv|nms|raw-int8|int8)$", Path(model).stem) or [""]
    if kind == "yolov5":
        name, ((found,),) = run(model, blob, ["output0"])
        assert_same_rows(found, rows)
    elif kind == "yolov8":
        name, ((found,),) = run(model, blob, ["output0"])
        assert_same_rows(found.T, np.hstack([rows[:, :4], scores]))
    elif kind == "opencv":
        name, (found,) = run(model, blob, ["output"])
        assert_same_rows(np.hstack([found[:, :4] * size_wh, found[:, 4:]]), np.hstack([rows[:, :5], scores]))
    elif kind == "nms":
        name, outputs = run(model, pixels, ["boxes", "classes", "scores", "count"])
        assert_among_rows(outputs, corners / size_wh, scores)
    elif kind == "int8":
        name, ((found,),) = run(model, pixels, ["detections"])
        if engine == "web":  # it has ONNX Runtime's own integer kernels, so rounding excuses no difference
            assert_same_rows(found, engines.onnxruntime(model, pixels, ["detections"])[1][0][0])
            return f"{name}, through ONNX Runtime, in which it was verified"
        assert_alike(found[:, 4], rows[:, 4])
    elif kind == "raw-int8":
        name, heads = run(model, pixels, ["head_0", "head_1"])
        logits = np.concatenate([head.reshape(-1, rows.shape[1])[:, 4] for head in heads])
        assert_alike(1 / (1 + np.exp(-logits)), rows[:, 4])
    else:
        name, ((found,), (cornered,)) = run(model, pixels, ["detections", "output_boxes"])
        assert_same_rows(found, rows)
        assert_same_rows(cornered, np.hstack([corners, rows[:, 4:]]))
    return str(name)


def main(engine: str, golden_path: str, *models: str) -> None:
    golden = np.load(golden_path)
    for model in models:
        print(f"{model}: agrees with Darknet in {check(engine, model, golden['image'], golden['rows'])}")


if __name__ == "__main__":
    main(*sys.argv[1:])
