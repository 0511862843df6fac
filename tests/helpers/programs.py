"""A user's program around an ONNX export, with mistakes to switch on. It uses nothing of yoloconv."""

import json

import cv2
import numpy as np
import onnxruntime


def darknets_resize(image, width, height):
    for axis, new in ((0, height), (1, width)):
        old = image.shape[axis]
        at = np.arange(new, dtype="f4") * (np.float32(old - 1) / np.float32(new - 1))
        before = at.astype(int)
        share, lower = at - before, at - before
        if axis == 0:
            lower[-1] = 0
        shape = (-1, 1, 1) if axis == 0 else (-1, 1)
        after = np.minimum(before + 1, old - 1)
        image = image.take(before, axis) * (1 - share).reshape(shape) + image.take(after, axis) * lower.reshape(shape)
    return image


def write_output(model, images, path, *habits, threshold=0.25, iou=0.45):
    session = onnxruntime.InferenceSession(model)
    side = session.get_inputs()[0].shape[1]
    with path.open("w") as file:
        for image_path in images:
            image = cv2.imread(str(image_path), cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION * ("exif" in habits))
            found = list(objects_in(session, side, image, habits, threshold, iou))
            print(json.dumps({"image": f"C:\\app\\photos\\{image_path.name}", "detections": found}), file=file)
    return path


def objects_in(session, side, image, habits, threshold, iou):
    height, width = image.shape[:2]
    image = image if "bgr" in habits else image[..., ::-1]
    inner = np.array([side, side])
    if "letterbox" in habits:
        inner = np.array([width, height]) * side / max(width, height)
        inner = (inner.round() if "opencv" in habits else inner + 1e-6).astype(int)
    left, top = (side - inner) // 2
    pixels = np.full((side, side, 3), 127.5, "f4")
    small = cv2.resize(image, inner.tolist()) if "opencv" in habits else darknets_resize(image, *inner)
    pixels[top : top + inner[1], left : left + inner[0]] = small
    pixels *= 255 if "large" in habits else 1 / 255 if "small" in habits else 1
    rows = session.run(["detections"], {"inputs": pixels[None]})[0][0]
    rows = rows[rows[:, 4] > threshold].astype(float)
    scores = rows[:, 5:] if "objectness" in habits else rows[:, 5:] * rows[:, 4:5]
    numbers, classes = np.nonzero(scores > threshold)
    scores = scores[numbers, classes]
    if "opencv" not in habits and "whole" not in habits:
        left, top = (side - inner) / 2  # as in Darknet
    if "bars" in habits:
        left, top, inner = 0, 0, np.array([side, side])
    boxes = (rows[numbers, :4] - [left, top, 0, 0]) * np.tile([width, height] / inner, 2)
    cut = np.trunc if "int" in habits else np.asarray
    boxes = cut(boxes)
    boxes[:, :2] = cut(boxes[:, :2] - boxes[:, 2:] / 2)
    groups = classes * ("agnostic" not in habits)
    for group in set(groups):
        own = np.flatnonzero(groups == group)
        for number in own[cv2.dnn.NMSBoxes(boxes[own].tolist(), scores[own].tolist(), threshold, iou)]:
            x, y, w, h = boxes[number].tolist()
            box = [x + w / 2, y + h / 2, w, h] if "centres" in habits else [x, y, x + w, y + h]
            box = [box[n] for n in (1, 0, 3, 2)] if "swapped" in habits else box
            yield {"class_id": int(classes[number]) + ("one" in habits), "score": scores[number], "box": box}
