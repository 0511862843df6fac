"""Find objects in images, and print a line of JSON for each. Usage: python detect.py IMAGE..."""

import glob
import json
import os  # @ onnxruntime
import sys
from pathlib import Path

import cv2
import keras  # @ keras
import numpy as np
import tensorflow as tf  # @ pb|savedmodel
from ai_edge_litert.interpreter import Interpreter  # @ tflite

MODEL_FILE = "model.onnx"  # @= model
NAMES = ["cat", "dog"]  # @= names
WIDTH = 416  # @= width
HEIGHT = 416  # @= height
INPUT = "inputs"  # @= input
OUTPUTS = ["detections"]  # @= outputs
# @if batch
BATCH = 2  # @= batch
# @end
# @if !probabilities
THRESHOLD = 0.25  # @= lowest_threshold
# @end
# @if by_class
CLASS_THRESHOLDS = [0.25, 0.5]  # @= class_thresholds For each class. None may be below THRESHOLD.
# @end
TOP_CLASSES = 5  # @ probabilities
IOU_THRESHOLD = 0.45  # @ suppress
# @if distance
DISTANCE_POWER = 0.6  # @= power
# @end
# @if raw !detection
ANCHORS = [[[10, 14]]]  # @= anchors For each head: widths and heights, in pixels.
SCALES_X_Y = [1]  # @= scales
# @end
# @if raw detection
GRID_AND_BOXES = [7, 7, 2]  # @= grid
# @end


def load():
    """A function from a batch to the model's outputs."""
    path = Path(__file__).with_name(MODEL_FILE)
    # @if onnxruntime
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # before its import, or it reports its use to Microsoft
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(path.read_bytes(), providers=["CPUExecutionProvider"])
    return lambda batch: session.run(OUTPUTS, {INPUT: batch})
    # @end
    # @if opencv|opencv-model
    net = cv2.dnn.readNetFromONNX(np.fromfile(path, np.uint8))

    def forward(batch):
        net.setInput(batch)
        return net.forward(OUTPUTS)

    return forward
    # @end
    # @if tflite
    signature = Interpreter(model_content=path.read_bytes()).get_signature_runner()

    def invoke(batch):
        outputs = signature(**{INPUT: batch})
        # @if integer_outputs
        for name, details in signature.get_output_details().items():
            scale, zero_point = details["quantization"]
            outputs[name] = (outputs[name].astype(np.float32) - zero_point) * scale
        # @end
        return [outputs[name] for name in OUTPUTS]

    return invoke
    # @end
    # @if pb
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(path.read_bytes()), name="")
    session = tf.compat.v1.Session(graph=graph)
    return lambda batch: session.run([f"{name}:0" for name in OUTPUTS], {f"{INPUT}:0": batch})
    # @end
    # @if savedmodel
    saved = tf.saved_model.load(str(path))

    def serve(batch):
        outputs = saved.signatures["serving_default"](**{INPUT: tf.constant(batch)})
        return [outputs[name].numpy() for name in OUTPUTS]

    return serve
    # @end
    # @if keras
    model = keras.saving.load_model(path)
    return lambda batch: keras.tree.flatten(model.predict_on_batch(batch))[: len(OUTPUTS)]
    # @end


# @if !encoded
def taps(old, new):
    """For each new pixel: the old one before it, the one after, and the share of the second."""
    positions = np.arange(new, dtype=np.float32) * (np.float32(old - 1) / np.float32(max(new - 1, 1)))
    before = positions.astype(int).clip(max=old - 1)
    return before, (before + 1).clip(max=old - 1), positions % 1


def resize(image, width, height):
    """As Darknet does. cv2.resize samples elsewhere, which can move a score by more than 0.1."""
    above, below, share = taps(image.shape[0], height)
    lower = np.append(share[:-1], np.float32(0))  # Darknet's last row has no lower term
    image = image[above] * (1 - share)[:, None, None] + image[below] * lower[:, None, None]
    left, right, share = taps(image.shape[1], width)
    left[-1] = right[-1] = image.shape[1] - 1
    return image[:, left] + (image[:, right] - image[:, left]) * share[:, None]


# @end
# @if !stretch
def fitted_size(width, height):
    """Of the image in the network's input, with its proportions kept."""
    # @if letterbox
    return min(max(width * HEIGHT // height, 1), WIDTH), min(max(height * WIDTH // width, 1), HEIGHT)
    # @end
    # @if crop
    return max(width * HEIGHT // height, WIDTH), max(height * WIDTH // width, HEIGHT)
    # @end


# @end
# @if !encoded
def prepare(image_bgr):
    """The model's input."""
    image = image_bgr[..., ::-1]  # @ colour
    image = cv2.cvtColor(image_bgr, cv2.COLOR_BGR2GRAY)[..., None]  # @ gray
    image = cv2.cvtColor(image_bgr, cv2.COLOR_BGRA2RGBA)  # @ alpha
    pixels = resize(image, WIDTH, HEIGHT)  # @ stretch
    # @if !stretch
    width, height = fitted_size(image.shape[1], image.shape[0])
    left, top = abs(WIDTH - width) // 2, abs(HEIGHT - height) // 2
    # @end
    pixels = resize(image, width, height)[top : top + HEIGHT, left : left + WIDTH]  # @ crop
    # @if letterbox
    pixels = np.full((HEIGHT, WIDTH, image.shape[2]), 127.5, np.float32)
    pixels[top : top + height, left : left + width] = resize(image, width, height)
    # @end
    pixels = pixels.transpose(2, 0, 1)  # @ nchw
    pixels = pixels / 255  # @ to_1
    pixels = pixels.round().astype(np.uint8)  # @ uint8
    pixels = (pixels.round() - 128).astype(np.int8)  # @ int8
    return np.ascontiguousarray(pixels[None])  # @ !batch
    return np.stack([pixels] * BATCH)  # @ batch


# @end
# @if raw
def decode_head(head, number):
    """A row for each box: centre x, centre y, width and height in the input's pixels; objectness; classes."""
    head = head.transpose(1, 2, 0)  # @ nchw
    # @if detection
    rows, columns, slots = GRID_AND_BOXES
    classes, objectness, box = np.split(head.ravel(), np.cumsum([len(NAMES), slots]) * rows * columns)
    classes = classes.reshape(rows, columns, 1, -1).repeat(slots, axis=2)
    objectness, box = objectness.reshape(rows, columns, slots, 1), box.reshape(rows, columns, slots, 4)
    offset = box[..., :2]
    size = box[..., 2:] ** 2 * (WIDTH, HEIGHT)  # @ sqrt
    size = box[..., 2:] * (WIDTH, HEIGHT)  # @ !sqrt
    # @end
    # @if !detection
    anchors, scale, (rows, columns, _) = np.array(ANCHORS[number]), SCALES_X_Y[number], head.shape
    values = head.reshape(rows, columns, len(anchors), -1)
    # @if gaussian_yolo
    certainty = 1 - (1 / (1 + np.exp(-values[..., 1:8:2]))).mean(axis=-1, keepdims=True)
    values = np.delete(values, [1, 3, 5, 7], axis=-1)
    # @end
    squashed = 1 / (1 + np.exp(-values))  # @ !new_coords
    squashed = values  # the model has applied the logistic  # @ new_coords
    offset = squashed[..., :2] * scale - (scale - 1) / 2
    size = np.exp(values[..., 2:4]) * anchors  # @ !new_coords
    size = 4 * values[..., 2:4] ** 2 * anchors  # @ new_coords
    objectness = squashed[..., 4:5]
    objectness = objectness * (objectness >= 0.5)  # @ zero_weak_objectness
    classes = squashed[..., 5:]  # @ yolo
    classes = squashed[..., 5:] * certainty  # @ gaussian_yolo
    classes = values[..., 5:]  # @ region
    # @end
    # @if softmax
    classes = np.exp(classes - classes.max(axis=-1, keepdims=True))
    classes /= classes.sum(axis=-1, keepdims=True)
    # @end
    cells = np.stack(np.meshgrid(range(columns), range(rows)), axis=-1)[:, :, None]
    centre = (cells + offset) * (WIDTH / columns, HEIGHT / rows)
    centre += size / 2  # @ left_top
    centre -= size / 2  # @ right_bottom
    return np.concatenate([centre, size, objectness, classes], axis=-1).reshape(-1, 5 + len(NAMES))


# @end
# @if !probabilities
def candidates(outputs):
    """Corners in fractions of the network's input, scores and classes."""
    # @if rows
    rows = np.vstack([decode_head(head[0], number) for number, head in enumerate(outputs)])  # @ raw
    rows = outputs[0][0]  # @ boxes|yolov5
    rows = outputs[0][0].T  # @ yolov8
    rows = outputs[0]  # @ opencv !batch
    rows = np.split(outputs[0], BATCH)[0]  # @ opencv batch
    scores = rows[:, 4:5] * rows[:, 5:]  # @ raw|boxes|yolov5
    scores = rows[:, 4:]  # @ yolov8
    scores = rows[:, 5:]  # @ opencv
    numbers, class_ids = np.nonzero(scores > THRESHOLD)  # a box can count for several classes
    centres, sizes = rows[numbers, :2], rows[numbers, 2:4]
    boxes = np.hstack([centres - sizes / 2, centres + sizes / 2])
    boxes = boxes / (WIDTH, HEIGHT, WIDTH, HEIGHT)  # @ !opencv
    return boxes, scores[numbers, class_ids], class_ids
    # @end
    # @if deepstream
    rows = outputs[0][0][outputs[0][0, :, 4] > THRESHOLD]
    return rows[:, :4] / (WIDTH, HEIGHT, WIDTH, HEIGHT), rows[:, 4], rows[:, 5].astype(int)
    # @end
    # @if nms
    boxes, class_ids, scores, count = (output[0] for output in outputs)
    kept = np.flatnonzero(scores[: int(count)] > THRESHOLD)
    return boxes[kept][:, [1, 0, 3, 2]], scores[kept], class_ids[kept].astype(int)
    # @end
    # @if opencv-model
    rows = outputs[0].reshape(-1, 7)
    rows = rows[rows[:, 2] > THRESHOLD]
    return rows[:, 3:], rows[:, 2], rows[:, 1].astype(int)
    # @end


# @end
# @if suppress
def overlap(box, others):
    low, high = np.maximum(box[:2], others[:, :2]), np.minimum(box[2:], others[:, 2:])
    common = (high - low).clip(min=0).prod(axis=1)
    union = (box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(axis=1) - common
    iou = common / union.clip(min=1e-30)
    # @if distance
    distance = (((others[:, :2] + others[:, 2:] - box[:2] - box[2:]) / 2) ** 2).sum(axis=1)
    diagonal = ((np.maximum(box[2:], others[:, 2:]) - np.minimum(box[:2], others[:, :2])) ** 2).sum(axis=1)
    iou -= (distance / diagonal.clip(min=1e-30)) ** DISTANCE_POWER  # as the cfg's nms_kind asks
    # @end
    return iou


def suppress(boxes, scores, class_ids):
    """The numbers of the boxes that no better one of their class overlaps, best first."""
    order = np.argsort(-scores, kind="stable")
    is_kept = np.zeros(len(scores), bool)
    for class_id in np.unique(class_ids):
        waiting = order[class_ids[order] == class_id]
        while waiting.size:
            best, waiting = waiting[0], waiting[1:]
            is_kept[best] = True
            waiting = waiting[overlap(boxes[best], boxes[waiting]) <= IOU_THRESHOLD]
    return order[is_kept[order]]


# @end
def detect(run, path):
    data = Path(path).read_bytes()
    # @if !alpha
    image = cv2.imdecode(np.frombuffer(data or b" ", np.uint8), cv2.IMREAD_COLOR)
    # @end
    image = cv2.imdecode(np.frombuffer(data or b" ", np.uint8), cv2.IMREAD_UNCHANGED)  # @ alpha
    if image is None:
        raise OSError("it is no image in a known format")
    height, width = image.shape[:2]
    outputs = run(prepare(image))  # @ !encoded
    outputs = run(np.array([data], object))  # the model decodes and resizes it  # @ encoded !batch
    outputs = run(np.array([data] * BATCH, object))  # @ encoded batch
    # @if probabilities
    scores = outputs[0][0]
    class_ids, boxes = np.arange(len(scores)), np.tile([0.0, 0, 1, 1], (len(scores), 1))
    kept = np.argsort(-scores, kind="stable")[:TOP_CLASSES]
    # @end
    # @if !probabilities
    boxes, scores, class_ids = candidates(outputs)
    # @if by_class
    passed = scores > np.float32(CLASS_THRESHOLDS)[class_ids]
    boxes, scores, class_ids = boxes[passed], scores[passed], class_ids[passed]
    # @end
    # @if !stretch !encoded|!nms
    boxes = (boxes - 0.5) * np.tile(np.divide((WIDTH, HEIGHT), fitted_size(width, height)), 2) + 0.5
    # @end
    kept = suppress(boxes, scores, class_ids)  # @ suppress
    kept = np.argsort(-scores, kind="stable")  # @ !suppress
    # @end
    kept = [n for n in kept if not NAMES[class_ids[n]].startswith("dont_show")]  # @ dont_show
    boxes = (boxes.astype(float).clip(0, 1) * (width, height, width, height)).round(2).tolist()
    detections = [
        {"class_id": int(class_ids[n]), "name": NAMES[class_ids[n]], "score": float(scores[n]), "box": boxes[n]}
        for n in kept
    ]
    return {"image": path, "width": width, "height": height, "detections": detections}


def expanded(paths):
    """No shell expands *.jpg on Windows."""
    for path in paths:
        matches = [] if Path(path).exists() else sorted(glob.glob(path))
        yield from matches or [path]


def main(paths):
    if not paths:
        return __doc__
    run, status = load(), 0
    for path in expanded(paths):
        try:
            print(json.dumps(detect(run, path)), flush=True)
        except OSError as error:
            print(f"{path}: cannot be read: {error}", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
