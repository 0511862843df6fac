import json
import re
import shlex
import shutil
from dataclasses import astuple
from itertools import product

import numpy as np
import pytest
from bs4 import BeautifulSoup
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import yoloconv
from tests.support import DEMO, FAULTS, SAMPLES, SHARED, expects_warnings, needs_shared, python, trained
from yoloconv.boxes.thresholds import Thresholds
from yoloconv.commands.eval.matching import match
from yoloconv.commands.eval.tally import Tally
from yoloconv.images.datasets.loader import read_dataset
from yoloconv.images.datasets.truths import Truth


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


def tallied(pairs, names, at=0.25):
    tally = Tally(names, 0.005, Thresholds(at), 100)
    for found, truths in pairs:
        tally.add("", found, truths)
    return tally.result("", None)


def average_precisions(pairs, names):
    return tallied(pairs, names).classes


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
    result = tallied([(found, truths)], found.class_names, at=0.75)
    assert astuple(result.darknet) == pytest.approx((0.75, 1, 1, 2, 1 / 2, 1 / 3, 0.4, 1 / 2, (1 / 2 + 1 / 3) / 3))
    best = result.at_best_threshold
    assert (best.tp, best.fp, best.f1) == (2, 1, pytest.approx(2 / 3))
    assert 0.005 <= result.best_threshold < 0.7
    assert result.evidence.confusion == {(1, 1): 1, (-1, 1): 1, (1, -1): 1, (2, -1): 1}
    assert c.best_threshold is None
    assert "counts the 1 class " in result.why_they_differ


def test_darknets_rule_gives_a_second_box_no_other_object_and_a_mix_up_is_told():
    boxes = np.array([[0.5, 0.5, 0.4, 0.4], [0.51, 0.5, 0.4, 0.4], [0.1, 0.1, 0.2, 0.2]])
    found = yoloconv.Detections(boxes, np.array([0.9, 0.8, 0.7]), np.array([0, 0, 0]), (100, 100), ("a", "b"))
    result = tallied(
        [(found, [Truth(0, (0.3, 0.3, 0.4, 0.4)), Truth(0, (0.35, 0.3, 0.4, 0.4)), Truth(1, (0, 0, 0.2, 0.2))])], "ab"
    )
    assert (result.classes[0].map50, result.classes[0].darknet.map50) == (1, 0.5)
    assert result.evidence.confusion == {(0, 0): 1, (-1, 0): 1, (0, -1): 1, (1, 0): 1}


def by_pycocotools(pairs, classes):
    def indexed(annotations):
        collection = COCO()
        numbered = [
            entry | {"id": n, "area": entry["bbox"][2] * entry["bbox"][3]} for n, entry in enumerate(annotations, 1)
        ]
        images, categories = ([{"id": n} for n in range(count)] for count in (len(pairs), classes))
        collection.dataset = {"images": images, "categories": categories, "annotations": numbered}
        collection.createIndex()
        return collection

    wanted = [
        {"image_id": n, "category_id": kind, "bbox": list(np.tile(found.image_wh, 2) * box), "iscrowd": crowd}
        for n, (found, truths) in enumerate(pairs)
        for kind, box, crowd, *_ in truths
    ]
    reported = [
        {"image_id": n, "category_id": kind, "bbox": [x0, y0, x1 - x0, y1 - y0], "score": score}
        for n, (found, _) in enumerate(pairs)
        for kind, _, score, (x0, y0, x1, y1) in found
    ]
    evaluation = COCOeval(indexed(wanted), indexed(reported), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    precision = np.ma.masked_less(evaluation.eval["precision"][..., -1], 0)  # by IoU, recall, class and size
    return [precision[..., 0].mean(), *precision[0].mean(axis=(0, 1)).compressed()]


def assert_equals_pycocotools(pairs, classes):
    result = tallied(pairs, [str(n) for n in range(classes)])
    ours = [result.map, result.map50, *(size.map50 for size in result.sizes)]
    assert ours == pytest.approx(by_pycocotools(pairs, classes), abs=1e-12)
    return result


def test_coco_figures_equal_pycocotools_with_crowds_ties_and_over_100_boxes():
    random, pairs = np.random.default_rng(0), []
    for count in (0, 3, 9, 20, 30):
        boxes = np.hstack([random.uniform(0, 0.7, (count, 2)), random.uniform(0.02, 0.4, (count, 2))])
        truths = [Truth(int(random.integers(3)), tuple(box), random.random() < 0.15) for box in boxes]
        near = np.tile(np.vstack([boxes, [0.4, 0.4, 0.2, 0.2]]), (14, 1))
        near = np.hstack([near[:, :2] + near[:, 2:] / 2, near[:, 2:]]) * random.normal(1, 0.06, near.shape)
        scores = np.sort(random.uniform(0.01, 1, len(near)).round(2).astype(np.float32))[::-1]
        pairs.append(
            (yoloconv.Detections(near, scores, random.integers(4, size=len(near)), (500, 300), tuple("abcd")), truths)
        )
    result = assert_equals_pycocotools(pairs, 4)
    assert 0.05 < result.map50 < 0.9
    assert len(result.sizes) == 3
    others = [tallied(pairs, "abcd", at).darknet.f1 for at in np.arange(0.505, 1, 0.02)]
    assert max(others) <= result.at_best_threshold.f1 == tallied(pairs, "abcd", result.best_threshold).darknet.f1


@needs_shared
def test_darknets_own_figures_and_cocos_on_real_photos():
    detector, images = yoloconv.Detector(trained("yolo-fastest-1.1-xl"), threshold=0.005), SHARED / "coco" / "images"
    result, dataset = yoloconv.evaluate(detector, images), read_dataset(images, None, len(detector.names))
    print(result.darknet)
    assert 100 * result.darknet.map50 == pytest.approx(40.26, abs=0.05)
    assert (result.darknet.tp, result.darknet.fp) == pytest.approx((375, 403), abs=2)
    pairs = [(detector(source.path), truths) for source, truths in zip(dataset.sources, dataset.truths, strict=True)]
    assert assert_equals_pycocotools(pairs, 80).map == pytest.approx(result.map, abs=1e-6)


def test_a_training_folder(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "back up").mkdir()
    values = np.fromfile(DEMO, "<f4", offset=20)
    for ending, seen, kept in (
        ("10000", 640, 0.9),
        ("2000", 128, 0.8),
        ("best", 320, 1),
        ("final", 640, 0.9),
        ("last", 640, 0.9),
    ):
        (tmp_path / f"back up/my_{ending}.weights").write_bytes(
            np.array([0, 2, 5, seen, 0], "<i4").tobytes() + (values * kept).tobytes()
        )
    (tmp_path / "back up/my_3000.weights").touch()
    (tmp_path / "valid.txt").write_text("".join(f"{path}\n" for path in SAMPLES.glob("*.jpg")))
    (tmp_path / "obj.data").write_text(f"valid=valid.txt\nnames={DEMO.with_suffix('.names')}\n")
    command = ("eval", "back up", "obj.data", "--cfg", DEMO.with_suffix(".cfg"))
    done = cli(*command, "--report", "r.html", on_terminal=True)
    assert re.findall(r"my_(\w+)\.weights ", done.out) == ["2000", "3000", "best", "10000", "last", "final"]
    assert done.status == 1
    assert "3/6 my_best.weights" in done.err
    assert re.search(r"my_best.* <- best", done.out)
    assert "Accuracy over the training" in (tmp_path / "r.html").read_text()
    assert cli(*shlex.split(re.search(r"yoloconv (convert .*)", done.out)[1])).status == 0
    assert yoloconv.inspect("my_best.pb").description.names[0] == "circle"
    assert [entry["is_best"] for entry in json.loads(cli(*command, "--json").out)].index(True) == 2
    assert "holds no .weights" in cli("eval", SAMPLES, SAMPLES).err


def test_the_report_keeps_names_and_paths_as_text(dataset, cli):
    names = ["<script>alert(1)</script>", "$\\frac$", "猫", 'a"b', "{{ 7*7 }}", "&amp;"]
    (dataset / "n.names").write_text("\n".join(names), "utf-8")
    (dataset / "labels/val/scene-1.txt").unlink()
    shutil.move(dataset / "images/val/scene-1.jpg", dataset / "images/val/<img src=x>.jpg")
    command = ("eval", DEMO, dataset / "images", "--names", dataset / "n.names", "--report")
    assert json.loads(cli(*command, dataset / "new" / "r.html", "--json").out)["darknet"]["fp"] >= 7
    page = BeautifulSoup((dataset / "new" / "r.html").read_text("utf-8"), "html.parser")
    assert set(names) <= {cell.text for cell in page.select("tbody th, tr th")}
    assert not page.select("script")
    assert "7 false" in page.select_one(".image").text
    assert "<img src=x>.jpg" in page.select_one(".image").text
    assert all(tag.get(key, "data:").startswith(("data:", "#")) for tag in page.select("*") for key in ("src", "href"))
    assert "ends in .html" in cli(*command, dataset / "n.names").err


@pytest.mark.sweep
@needs_shared
def test_memory_hardly_grows_with_the_images(tmp_path):
    def peak(copies):
        (folder := tmp_path / str(copies)).mkdir()
        for number, path in product(range(copies), (SHARED / "coco").glob("*/val/*")):
            shutil.copy(path, folder / f"{number}-{path.name}")
        code = "import sys, yoloconv; yoloconv.evaluate(*sys.argv[1:]); print(open('/proc/self/status').read())"
        return int(re.search(r"VmHWM:\s*(\d+)", python(code, model, folder))[1])

    model = yoloconv.convert(trained("yolo-fastest-1.1-xl"), None, tmp_path / "m.tflite")[0].path
    small, large = peak(2), peak(20)
    print(small, large)
    assert large < 1.5 * small


def test_every_label_layout_gives_the_same_result(detector, dataset):
    beside = yoloconv.evaluate(detector, SAMPLES)
    assert beside.images == 8
    assert 0.9 < beside.map50 <= 1
    assert 0.5 < beside.map < beside.map50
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
    with pytest.raises(yoloconv.LabelError, match=f"(?s)scene-3.txt:3: .*{message}"):
        yoloconv.evaluate(detector, dataset / "images")


def test_bad_coco_json_and_missing_labels(detector, dataset):
    stored = as_coco(detector.names)
    stored["annotations"][2]["bbox"].pop()
    for text, message in (
        ("{\n\n,", "coco.json:3 is not valid JSON"),
        (json.dumps(stored), "annotation 2"),
        (json.dumps(as_coco("uvwxyz+")), "not a class of the model"),
    ):
        (dataset / "coco.json").write_text(text)
        with pytest.raises(yoloconv.LabelError, match=message):
            yoloconv.evaluate(detector, dataset / "coco.json")
    (dataset / "labels" / "val" / "scene-3.txt").unlink()
    with pytest.warns(yoloconv.YoloconvWarning, match="no label file for 1 of 8 images"):
        yoloconv.evaluate(detector, dataset / "images")
    shutil.rmtree(dataset / "labels")
    (dataset / "coco.json").unlink()
    with pytest.raises(yoloconv.LabelError, match="no label files"):
        yoloconv.evaluate(detector, dataset / "images")


def test_the_command(demo_exports, cli):
    report = json.loads(cli("eval", demo_exports[".onnx"], SAMPLES, "--json").out)
    assert 0 < report["map"] < report["map50"] <= 1
    assert len(report["classes"]) == 6
    header, *rows = cli("eval", demo_exports[".onnx"], demo_exports[".tflite"], SAMPLES).out.splitlines()[:3]
    assert header.split()[:6] == ["model", "size", "images", "mAP50", "mAP50-95", "images/s"]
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
    assert outcome.status == 1
    assert "diverged" in outcome.err
    assert "failed" in failed
    assert float(measured[4]) > 90
    assert ["error" in entry for entry in json.loads(cli(*command, "--json").out)] == [True, False]


def test_a_video_is_refused(cli):
    outcome = cli("eval", DEMO, FAULTS / "videos" / "intact" / "trimmed-90.mp4")
    assert outcome.status == 2
    assert "is a video" in outcome.err


@expects_warnings("repeated label")
def test_repeated_lines_and_capital_suffixes(detector, dataset):
    wanted = yoloconv.evaluate(detector, SAMPLES).map50
    for number, path in enumerate(list((dataset / "labels/val").iterdir())):
        path.write_text(2 * (path.read_text().strip() + "\n"))
        path.rename(path.with_suffix(".TXT" if number % 2 else ".txt"))
    with pytest.warns(yoloconv.YoloconvWarning, match="39 repeated labels"):
        assert yoloconv.evaluate(detector, dataset / "images").map50 == wanted
    stored = as_coco(detector.names)
    (dataset / "coco.json").write_text(json.dumps(stored | {"annotations": 2 * stored["annotations"]}))
    assert yoloconv.evaluate(detector, dataset / "coco.json").map50 == pytest.approx(wanted)
    (dataset / "coco.json").write_text(json.dumps(stored | {"annotations": [], "images": []}))
    with pytest.raises(yoloconv.LabelError, match="lists no images"):
        yoloconv.evaluate(detector, dataset / "coco.json")


def test_coco_matches_the_clipped_box_and_darknet_the_whole_one():
    found = yoloconv.Detections(np.array([[0, 0.5, 0.9, 0.4]]), np.float32([0.9]), np.array([0]), (100, 100), ("a",))
    (outcome,) = match(found, [Truth(0, (0, 0.3, 0.43, 0.4))], None).outcomes
    assert outcome["hits"] & 1 == 1
    assert outcome["iou"] == 0
