"""The exports of later YOLOs, with the demonstration model's boxes in their layouts."""

import json

import numpy as np
import onnx
import pytest

import yoloconv
from tests.foreign.test_endings import SCENE, assert_same_objects
from tests.helpers.endings import End, Graph, raw_export, with_ending
from tests.support import DEMO, SAMPLES, SHARED, needs_shared, trained
from yoloconv.boxes.geometry import corners, iou

NAMES = ("circle", "square", "triangle", "star", "cross", "moon")
SURE = {"threshold": 0.5}  # below it, a box counts for a second class, which some layouts cannot hold
SIDE = 320  # at which 300 rows pass for a head of 10x10 cells


@pytest.fixture(scope="module")
def raw(tmp_path_factory):
    return raw_export((DEMO, None), tmp_path_factory.mktemp("raw") / "m.onnx", size=SIDE)


def rewritten(raw, end, path, outputs_of, **metadata):
    """`outputs_of` takes the graph, and the name of its rows."""
    model = onnx.load(with_ending(raw, end, path))
    names = outputs_of(Graph(model.graph), model.graph.output[0].name)
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    onnx.helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    onnx.save(model, path)
    return path


def stored(task="detect", **more):
    return {"stride": 32, "task": task, "imgsz": [SIDE, SIDE], "names": dict(enumerate(NAMES)), **more}


def padded(g, rows, count):
    """With values that would pass for scores."""
    return g("Concat", rows, *[g("Add", g("Mul", g.columns(rows, 4, 5), 0.1), 0.9)] * count, axis=-1)


def columns(g, rows):
    return [g("Transpose", rows, perm=[0, 2, 1])]


def masks(g):
    return g("Identity", np.ones((1, 32, 80, 80)))


def best(g, rows):
    """The boxes, scores and classes of the 300 best rows."""
    scores = g.columns(rows, 4, 10**6)
    top = g("ReduceMax", scores, axes=[2])
    classes = g("Cast", g("ArgMax", scores, axis=2), to=onnx.TensorProto.FLOAT)
    g.graph.node.append(onnx.helper.make_node("TopK", [g("Reshape", top, [-1]), g.constant([300])], ["top", "order"]))
    return [g("Gather", x, "order", axis=1) for x in (g.columns(rows, 0, 4), top, classes)]


def dets_and_labels(g, rows):
    boxes, scores, classes = best(g, rows)
    labels = g("Cast", g("Reshape", classes, [1, -1]), to=onnx.TensorProto.INT64)
    return [g("Concat", boxes, scores, axis=2), labels]


def class_first(g, rows):
    return [g("Concat", *best(g, rows)[::-1], axis=2)]


def end_to_end(g, rows):
    return [g("Concat", *best(g, rows), axis=2)]


FINAL = End(scores="final")
CORNERS = End(scores="final", corners=True)
V5 = {"stride": 32, "names": list(NAMES)}
WITH_METADATA = {
    "v5": (End(), lambda g, rows: [rows], V5, ""),
    "v5 with masks": (End(), lambda g, rows: [padded(g, rows, 32), masks(g)], V5, "masks"),
    "v8": (FINAL, columns, stored(), ""),
    "in fractions": (End(scores="final", fractions=True), columns, stored(), ""),
    "pose": (FINAL, lambda g, rows: columns(g, padded(g, rows, 6)), stored("pose", kpt_shape=[2, 3]), "keypoints"),
    "segment": (FINAL, lambda g, rows: [*columns(g, padded(g, rows, 32)), masks(g)], stored("segment"), "masks"),
    "26": (CORNERS, end_to_end, stored(end2end=True), ""),
}


@pytest.mark.parametrize("kind", WITH_METADATA)
def test_ultralytics_exports_need_no_option(kind, raw, facts, tmp_path):
    end, outputs_of, metadata, left_out = WITH_METADATA[kind]
    path = rewritten(raw, end, tmp_path / "m.onnx", outputs_of, **metadata)
    detector = yoloconv.Detector(path, agnostic=kind == "26", **SURE)  # a real one has learnt to give no duplicates
    assert (detector.names, detector.description.resize) == (NAMES, "letterbox")
    assert_same_objects(detector(SCENE), yoloconv.Detector(raw.path, resize="letterbox", **SURE)(SCENE))
    said = facts()
    assert "by its metadata" in said
    assert (f"its {left_out} are left out" in said) == bool(left_out)


@pytest.mark.parametrize("task", ["obb", "classify"])
def test_other_tasks_are_refused_by_name(task, raw, tmp_path):
    with pytest.raises(yoloconv.ModelError, match=f"task '{task}'"):
        yoloconv.Detector(rewritten(raw, FINAL, tmp_path / "m.onnx", columns, **stored(task)))


@pytest.mark.parametrize("outputs_of", [end_to_end, dets_and_labels, class_first])
def test_the_best_boxes_without_metadata(outputs_of, raw, tmp_path):
    path = rewritten(raw, CORNERS, tmp_path / "m.onnx", outputs_of)
    detector = yoloconv.Detector(path, images=[SCENE], agnostic=True)  # mmdeploy's layout is taken to be suppressed
    assert_same_objects(detector(SCENE), yoloconv.Detector(raw.path, agnostic=True)(SCENE))


def test_an_output_that_nothing_explains_is_refused(raw, tmp_path):
    path = rewritten(raw, FINAL, tmp_path / "m.onnx", lambda g, rows: [*columns(g, padded(g, rows, 32)), masks(g)])
    with pytest.raises(yoloconv.ModelError, match=r"\[1, 32, 80, 80\]"):
        yoloconv.Detector(path, images=[SCENE])


def test_example_takes_only_our_exports(raw, cli, tmp_path):
    done = cli("example", rewritten(raw, FINAL, tmp_path / "m.onnx", columns, **stored()), "-o", tmp_path / "app")
    assert done.status == 2
    assert "only" in done.err
    assert "yoloconv convert" not in done.err


@needs_shared
@pytest.mark.parametrize("name", ["with-metadata", "pose", "end-to-end", "anchor-free"])
def test_files_that_others_wrote(name, cli, tmp_path):
    done = cli("detect", SHARED / f"faults/exports/{name}.onnx", SCENE, "-o", tmp_path, "--json", "--agnostic")
    found = np.array([each["box"] for each in json.loads(done.out)["detections"]])
    wanted = corners(np.loadtxt(SAMPLES / "scene-1.txt")[:, 1:]) * 416
    assert len(found) == 7
    assert iou(found[:, None], wanted).max(axis=0).min() > 0.6


@needs_shared
@pytest.mark.parametrize(
    "pattern", ["ultralytics_yolo11n*", pytest.param("ultralytics_yolov8n*", marks=pytest.mark.sweep)]
)
def test_real_tflite_files(pattern, cli):
    (path,) = (SHARED / "graphs").glob(pattern)
    done = cli("eval", path, SHARED / "coco/images", "--json")
    result = json.loads(done.out)
    assert result["map50"] > 0.58
    assert result["classes"][0]["name"] == "person"
    assert "warning" not in done.err
    assert "drops some boxes" not in done.err


@needs_shared
@pytest.mark.parametrize("photo", ["dog.jpg", "eagle.jpg"])
def test_one_photograph_gives_the_right_range_or_a_question(photo, tmp_path):
    raw = raw_export((trained("yolov4-tiny"), None), tmp_path / "raw.onnx", size=640)
    path = rewritten(raw, CORNERS, tmp_path / "m.onnx", end_to_end)
    photo = SHARED / "photos" / photo
    try:
        found = yoloconv.Detector(path, images=[photo])(photo)
    except yoloconv.OpenQuestionError as error:
        assert [question.fact for question in error.questions] == ["range"]
    else:
        assert_same_objects(found[:1], yoloconv.Detector(raw.path)(photo)[:1])


def rows_file(path, rows, **metadata):
    """A file that always gives these rows."""
    graph = onnx.helper.make_graph(
        [], "rows", [onnx.helper.make_tensor_value_info("images", 1, [1, 3, SIDE, SIDE])], []
    )
    g = Graph(graph)
    table = np.zeros((1, 300, 6))
    table[0, : len(rows)] = rows
    graph.output.add(name=g("Add", g("Mul", g("ReduceMax", "images", keepdims=0), 0.0), table))
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 13)], ir_version=8)
    onnx.helper.set_model_props(model, {key: str(value) for key, value in stored(**metadata).items()})
    onnx.save(model, path)
    return path


NEIGHBOURS = [(100, 100, 200, 300, 0.9, 0), (130, 100, 230, 300, 0.8, 0)]


def test_end_to_end_rows_are_final(tmp_path):
    assert len(yoloconv.Detector(rows_file(tmp_path / "m.onnx", NEIGHBOURS, end2end=True))(SCENE)) == 2


@pytest.mark.parametrize("options", [{"threshold": 0.05}, {"iou_threshold": 0.1}])
def test_options_that_ultralytics_nms_overrules_are_refused(options, tmp_path):
    path = rows_file(tmp_path / "m.onnx", NEIGHBOURS, args={"nms": True})
    with pytest.raises(yoloconv.UsageError, match="built in"):
        yoloconv.Detector(path, **options)


def test_a_lower_threshold_is_taken_where_the_rows_show_one(tmp_path):
    path = rows_file(tmp_path / "m.onnx", [*NEIGHBOURS, (0, 0, 50, 50, 0.1, 1)], args={"nms": True})
    assert len(yoloconv.Detector(path, threshold=0.05)(SCENE)) == 3
