"""Two programs written for OpenCV 4's Darknet reader must find the same objects when given our file in its place.

Usage: python -m checks.opencv_programs record OBJECTS.json PHOTOS CFG WEIGHTS        (in OpenCV 4)
       python -m checks.opencv_programs compare OBJECTS.json PHOTOS CFG LOOP.onnx [MODEL.onnx]
"""

import json
import re
import sys
from pathlib import Path
from typing import Any

import cv2
import numpy as np

THRESHOLD, IOU = 0.3, 0.45
SCORE_LIMIT, PIXEL_LIMIT = 0.01, 3
Objects = list[list[float]]  # class, score, left, top, width, height


def forward_loop(weights: str, cfg: str, image: Any, size_wh: tuple[int, int]) -> Objects:
    net = cv2.dnn.readNet(weights, cfg)
    layers = net.getLayerNames()
    net.setInput(cv2.dnn.blobFromImage(image, 1 / 255, size_wh, swapRB=True, crop=False))
    found = []
    for output in net.forward([layers[number - 1] for number in net.getUnconnectedOutLayers()]):
        for row in output:
            class_id = int(np.argmax(row[5:]))
            if row[5 + class_id] > THRESHOLD:
                x, y, width, height = (row[:4] * np.tile(image.shape[1::-1], 2)).tolist()
                found.append([class_id, float(row[5 + class_id]), x - width / 2, y - height / 2, width, height])
    return [found[i] for i in cv2.dnn.NMSBoxes([o[2:] for o in found], [o[1] for o in found], THRESHOLD, IOU)]


def detection_model(weights: str, cfg: str, image: Any, size_wh: tuple[int, int]) -> Objects:
    model = cv2.dnn.DetectionModel(cv2.dnn.readNet(weights, cfg))
    model.setInputParams(size=size_wh, scale=1 / 255, swapRB=True)
    found = zip(*model.detect(image, THRESHOLD, IOU), strict=True)
    return [[int(class_id), float(score), *map(float, box)] for class_id, score, box in found]


def gaps(found: Objects, wanted: Objects) -> tuple[float, float]:
    """The worst difference in score, and in pixels."""
    if len(found) != len(wanted):
        sys.exit(f"found {found}, and OpenCV 4 {wanted}")
    if not found:
        return 0, 0
    errors = np.abs(np.array(found)[:, None] - np.array(wanted))
    best = errors[np.arange(len(found)), (errors * [1e6, 100, 1, 1, 1, 1]).sum(axis=2).argmin(axis=1)]
    if best[:, 0].any() or best[:, 1].max() > SCORE_LIMIT or best[:, 2:].max() > PIXEL_LIMIT:
        sys.exit(f"found {found}, and OpenCV 4 {wanted}")
    return best[:, 1].max(), best[:, 2:].max()


def main(action: str, record: str, photos: str, cfg: str, *files: str) -> None:
    width, height = (int(re.findall(rf"(?m)^{key} *= *(\d+)", Path(cfg).read_text())[0]) for key in ("width", "height"))
    images = [cv2.imread(str(path)) for path in sorted(Path(photos).glob("*.jpg"))]
    programs = forward_loop, detection_model
    if action == "record":
        objects = [[program(files[0], cfg, image, (width, height)) for image in images] for program in programs]
        Path(record).write_text(json.dumps(objects))
        return
    for program, file, wanted in zip(programs, files, json.loads(Path(record).read_text()), strict=False):
        # One file takes the place of both. Given a cfg, OpenCV takes any file for Darknet's.
        found = [program(file, "", image, (width, height)) for image in images]
        score, pixels = np.max(list(map(gaps, found, wanted)), axis=0)
        assert any(found)
        print(
            f"{file}: {program.__name__} finds the same {sum(map(len, found))} objects in OpenCV {cv2.__version__}, "
            f"within {score:.4f} and {pixels:.1f} pixels"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
