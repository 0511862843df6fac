import json
import shutil

import numpy as np
import pytest

import yoloconv
from tests.support import DEMO, FAULTS, SAMPLES, SHARED, needs_shared, trained
from yoloconv.evaluation.job import average_precisions
from yoloconv.evaluation.truths import Truth


@pytest.fixture(scope="module")
def detector(demo_exports):
    return yoloconv.Detector(demo_exports[".tflite"], threshold=0.005)


@pytest.fixture
def dataset(tmp_path):
    for folder, pattern in (("images", "*.jpg"), ("labels", "*.txt")):
        (tmp_path / folder / "val").mkdir(parents=True)
        for path in SAMPLES.glob(pattern):
            shutil.copy(path, tmp_path / folder / "val")
    return tmp_path


def as_coco(names):
    """Category ids run backwards and have gaps, so only matching by name gives the right classes."""
    images = [{"id": 50 + n, "file_name": f"val/scene-{n}.jpg", "width": 416, "height": 416} for n in range(8)]
    annotations = [
        {"image_id": 50 + n, "category_id": 90 - 2 * int(kind), "bbox": [416 * v for v in (x - w / 2, y - h / 2, w, h)]}
        for n in range(8)
        for kind, x, y, w, h in np.loadtxt(SAMPLES / f"scene-{n}.txt", ndmin=2)
    ]
    return {
        "images": images,
        "annotations": annotations,
        "categories": [{"id": 90 - 2 * n, "name": name} for n, name in enumerate(names)],
    }


def test_average_precision_worked_out_by_hand():
    # A hit, a miss, and a hit at IoU 0.72: precision is 1 up to recall 0.5, and 2/3 beyond it.
    boxes = np.array([[0.1, 0.1, 0.2, 0.2], [0.9, 0.9, 0.1, 0.1], [0.5, 0.5, 0.2, 0.144]])
    found = yoloconv.Detections(boxes, np.array([0.9, 0.8, 0.7]), np.array([1, 1, 1]), (200, 100), ("a", "b", "c"))
    truths = [Truth(1, (0, 0, 0.2, 0.2)), Truth(1, (0.4, 0.4, 0.2, 0.2)), Truth(2, (0, 0, 1, 1))]
    b, c = average_precisions([(found, truths)], found.class_names)
    both, first_only = (51 + 50 * 2 / 3) / 101, 51 / 101
    assert (b.name, b.objects, b.map50, b.map) == ("b", 2, pytest.approx(both), pytest.approx((both + first_only) / 2))
    assert (c.name, c.map50) == ("c", 0)
    assert average_precisions([(found[:0], truths)], found.class_names)[0].map50 == 0


def test_every_label_layout_gives_the_same_result(detector, dataset):
    beside = yoloconv.evaluate(detector, SAMPLES)
    assert beside.images == 8 and 0.9 < beside.map50 <= 1 and 0.5 < beside.map < beside.map50
    (dataset / "valid.txt").write_text("".join(f"/content/data/images/val/scene-{n}.jpg\n" for n in range(8)))
    (dataset / "obj.data").write_text("classes=6\nvalid = data/valid.txt\n")
    (dataset / "coco.json").write_text(json.dumps(as_coco(detector.names)))
    for images, labels in (
        ("images", None),
        ("images", "labels"),
        ("obj.data", None),
        ("coco.json", None),
        ("images/val", "coco.json"),
    ):
        result = yoloconv.evaluate(detector, dataset / images, labels=labels and dataset / labels)
        assert (result.map50, result.map) == pytest.approx((beside.map50, beside.map)), (images, labels)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0 0.5 0.5 0.1", "five numbers"),
        ("0 0,5 0,5 0,1 0,1", "five numbers"),
        ("6 .5 .5 .1 .1", "classes are 0 to 5"),
        ("0 200 100 30 30", "not pixels"),
        ("0 nan .5 .1 .1", "outside 0 to 1"),
    ],
)
def test_a_malformed_label_names_its_file_and_line(line, message, detector, dataset):
    (dataset / "labels" / "val" / "scene-3.txt").write_text(f"1 .5 .5 .1 .1\r\n\r\n{line}\r\n", "utf-8-sig")
    with pytest.raises(yoloconv.LabelError, match=f"scene-3.txt:3: .*{message}"):
        yoloconv.evaluate(detector, dataset / "images")


def test_bad_coco_json_and_missing_labels(detector, dataset):
    stored = as_coco(detector.names)
    stored["annotations"][2]["bbox"].pop()
    for text, message in (
        ("{\n\n,", "coco.json:3: is not valid JSON"),
        (json.dumps(stored), "annotation 2"),
        (json.dumps(as_coco("uvwxyz+")), "not a class of the model"),
    ):
        (dataset / "coco.json").write_text(text)
        with pytest.raises(yoloconv.LabelError, match=message):
            yoloconv.evaluate(detector, dataset / "coco.json")
    (dataset / "labels" / "val" / "scene-3.txt").unlink()
    with pytest.warns(yoloconv.YoloconvWarning, match="1 of 8 images have no label file"):
        yoloconv.evaluate(detector, dataset / "images")
    shutil.rmtree(dataset / "labels")
    with pytest.raises(yoloconv.LabelError, match="no label files"):
        yoloconv.evaluate(detector, dataset / "images")


def test_the_command(demo_exports, cli):
    report = json.loads(cli("eval", demo_exports[".onnx"], SAMPLES, "--json").out)
    assert 0 < report["map"] < report["map50"] <= 1 and len(report["classes"]) == 6
    header, *rows = cli("eval", demo_exports[".onnx"], demo_exports[".tflite"], SAMPLES).out.splitlines()
    assert header.split() == ["model", "size", "images", "mAP50", "mAP50-95", "images/s"]
    assert [row.split()[4] for row in rows] == [f"{100 * report['map50']:.1f}"] * 2


@needs_shared
def test_yolov4_tiny_scores_as_measured_elsewhere():
    """48.8 is the AP50 of this model on these images by TensorFlow's converter and pycocotools."""
    assert yoloconv.evaluate(trained("yolov4-tiny"), SHARED / "coco" / "images").map50 == pytest.approx(0.488, abs=0.01)


def test_a_diverged_checkpoint_is_marked_and_the_others_are_measured(tmp_path, cli):
    data = bytearray(DEMO.read_bytes())
    data[20:24] = np.float32(np.nan).tobytes()
    (tmp_path / "nan.weights").write_bytes(data)
    command = ("eval", tmp_path / "nan.weights", DEMO, SAMPLES, "--cfg", DEMO.with_suffix(".cfg"))
    outcome = cli(*command)
    failed, measured = (line.split() for line in outcome.out.splitlines()[1:3])
    assert outcome.status == 1 and "diverged" in outcome.err and "failed" in failed and float(measured[4]) > 90
    assert ["error" in entry for entry in json.loads(cli(*command, "--json").out)] == [True, False]


def test_a_video_is_refused(cli):
    outcome = cli("eval", DEMO, FAULTS / "videos" / "intact" / "trimmed-90.mp4")
    assert outcome.status == 2 and "is a video" in outcome.err
