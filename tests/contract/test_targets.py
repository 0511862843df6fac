"""The layouts of `--for`, against Darknet's own rows, and with nothing of ours to read them."""

import ast
import configparser

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
import yaml

import yoloconv
from tests.support import (
    DATA,
    DEMO,
    ODD_PROBES,
    PROBES,
    SAMPLES,
    expects_warnings,
    printed_lines,
    probe,
    write_seeded_weights,
)
from yoloconv.formats.onnx.tracing import with_outputs

SCENE = SAMPLES / "scene-1.jpg"
TARGETS = ("opencv", "opencv-model", "yolov5", "yolov8", "frigate", "deepstream")
NAMES = {"yolov5": ("images", "output0"), "yolov8": ("images", "output0"), "deepstream": ("input", "output")}


def assert_has_the_layout(path, target, golden, slack=1):
    rows, size_wh = golden["rows"], np.tile(golden["image"].shape[1::-1], 2)
    scores, boxes = rows[:, 5:] * rows[:, 4:5], rows[:, :4]
    corners = np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])
    blob = golden["image"].transpose(2, 0, 1)[None].astype(np.float32) / 255
    if target == "opencv-model":  # what enters OpenCV's layer
        session = onnxruntime.InferenceSession(with_outputs(path, ["nms/corners", "nms/scores"])[0])
        fractions, best = (array[0] for array in session.run(None, {"inputs": blob}))
        found, wanted = (
            np.hstack([fractions * size_wh, best.max(axis=1)[:, None]]),
            [corners, scores.max(axis=1)[:, None]],
        )
        assert not ((best > 0) & (scores < scores.max(axis=1, keepdims=True) - 1e-4 * slack)).any()
        wanted[1] = wanted[1].clip(min=0)
    else:
        session = onnxruntime.InferenceSession(path)
        ((first,), (last,)) = session.get_inputs(), session.get_outputs()
        assert (first.name, last.name) == NAMES.get(target, (first.name, last.name))
        (output,) = session.run(None, {first.name: np.concatenate([1 - blob, blob])})
        if target == "opencv":
            found, wanted = output[len(rows) :] * np.r_[size_wh, np.ones(rows.shape[1] - 4)], [rows[:, :5], scores]
        elif target == "deepstream":
            found, wanted = output[1][:, :5], [corners, scores.max(axis=1)[:, None]]
            named = scores[np.arange(len(rows)), output[1][:, 5].astype(int)]
            np.testing.assert_allclose(named, scores.max(axis=1), atol=1e-4 * slack)
        else:
            found, wanted = (output[1], [rows]) if target == "yolov5" else (output[1].T, [boxes, scores])
    wanted = np.hstack(wanted)
    assert found.shape == wanted.shape
    np.testing.assert_allclose(found[:, 4:], wanted[:, 4:], rtol=0, atol=1e-4 * slack)
    assert (np.abs(found - wanted)[:, :4] <= 1e-3 * slack * (1 + np.abs(boxes).max(axis=1, keepdims=True))).all()


@expects_warnings(*ODD_PROBES)
@pytest.mark.parametrize("name", sorted(path.stem for path in PROBES.glob("*.npz")))
def test_each_layout_on_each_probe(name, tmp_path):
    golden = np.load(PROBES / f"{name}.npz")
    for target in TARGETS:
        (export,) = yoloconv.convert(*probe(name), tmp_path / "m.onnx", target=target)
        assert export.verification.boxes == len(golden["rows"])
        assert export.description.format_version == 2
        assert export.verification.engine == ("OpenCV" if target.startswith("opencv") else "ONNX Runtime")
        assert_has_the_layout(export.path, target, golden)


@expects_warnings("COCO's names are assumed")
@pytest.mark.parametrize(
    "target", [pytest.param(t, marks=pytest.mark.sweep if t == "frigate" else ()) for t in TARGETS]
)
def test_each_layout_on_yolov3(target, tmp_path):
    golden = np.load(DATA / "stock" / "yolov3.npz")
    weights = write_seeded_weights(golden, tmp_path / "yolov3.weights")
    assert_has_the_layout(
        yoloconv.convert("yolov3", weights, tmp_path / "m.onnx", target=target, verify=False)[0].path, target, golden, 5
    )
    for path in tmp_path.iterdir():
        path.unlink()


@expects_warnings("suppression built in")
@pytest.mark.parametrize("target", TARGETS)
def test_every_command_reads_it_with_no_options(target, tmp_path, demo_detector, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = cli("convert", DEMO, "--for", target)
    assert outcome.status == 0
    assert "all 10647 boxes" in outcome.out
    found, wanted = yoloconv.Detector("shapes.onnx")(SCENE), demo_detector(SCENE)
    assert sorted(found.names) == sorted(wanted.names)
    np.testing.assert_allclose(np.sort(found.boxes_xyxy, axis=0), np.sort(wanted.boxes_xyxy, axis=0), atol=0.01)
    assert yoloconv.evaluate("shapes.onnx", SAMPLES).map50 > 0.9
    assert yoloconv.verify("shapes.onnx", weights=DEMO).passed
    assert "RGB, 0 to 1, channels first" in cli("inspect", "shapes.onnx").out
    if target != "opencv-model" or cv2.__version__ >= "5":
        exec(printed_lines(cli, "shapes.onnx"), scope := {})
        assert len(scope["outputs"]) == (3 if target == "opencv-model" else 1)


@pytest.mark.parametrize("target", TARGETS)
def test_a_wrong_file_fails(target, tmp_path):
    (export,) = yoloconv.convert(*probe("yolo_two_heads"), tmp_path / "m.onnx", target=target)
    model = onnx.load(export.path)
    next(node for node in model.graph.node if node.op_type == "LeakyRelu").attribute[0].f = 0.2
    onnx.save(model, export.path)
    result = yoloconv.verify(export.path, *probe("yolo_two_heads"))
    assert (result.passed, result.layer) == (False, 0)


def test_names_stay_text_in_metadata_labels_and_configuration(tmp_path):
    names = ["no", "50 kmh", "it's \"x\"; __import__('os')", "犬", "a: b #c", "1"]
    (tmp_path / "n.names").write_text("\n".join(names), "utf-8")
    options = {"names": tmp_path / "n.names", "size": (96, 64), "resize": "letterbox", "verify": False}
    v8, frigate, deepstream = (
        yoloconv.convert(DEMO, None, tmp_path / f"{t}.onnx", target=t, **options)[0]
        for t in ("yolov8", "frigate", "deepstream")
    )
    metadata = onnxruntime.InferenceSession(v8.path).get_modelmeta().custom_metadata_map
    assert [ast.literal_eval(metadata[key]) for key in ("names", "imgsz", "stride")] == [
        dict(enumerate(names)),
        [64, 96],
        32,
    ]
    assert (
        yaml.safe_load(v8.instructions)["classes"] == names == yaml.safe_load(frigate.instructions)["objects"]["track"]
    )
    model = yaml.safe_load(frigate.instructions)["model"]
    assert (model["width"], model["height"], model["labelmap_path"].rpartition("/")[2]) == (
        96,
        64,
        frigate.companions[0].name,
    )
    assert frigate.companions[0].read_text("utf-8").splitlines()[1] == "1 50 kmh"
    (settings := configparser.ConfigParser()).read_string(deepstream.instructions)
    assert [settings["property"][key] for key in ("infer-dims", "num-detected-classes", "maintain-aspect-ratio")] == [
        "3;64;96",
        "6",
        "1",
    ]
    assert len((tmp_path / settings["property"]["labelfile-path"]).read_text("utf-8").splitlines()) == 6


@expects_warnings(*ODD_PROBES)
@pytest.mark.parametrize("name", sorted(path.stem for path in PROBES.glob("*.npz")))
def test_borders_are_attributes_of_their_windows(name, tmp_path):
    graph = onnx.load(yoloconv.convert(*probe(name), tmp_path / "m.onnx", verify=False)[0].path).graph
    padded = {node.output[0] for node in graph.node if node.op_type == "Pad"}
    assert not [node.name for node in graph.node if node.op_type in ("Conv", "MaxPool") and node.input[0] in padded]


def test_a_program_that_counts_layers_from_one_finds_the_output(tmp_path):
    (export,) = yoloconv.convert(DEMO, None, tmp_path / "m.onnx", target="opencv")
    net = cv2.dnn.readNet(str(export.path))
    counted = [net.getLayerNames()[number - 1] for number in net.getUnconnectedOutLayers()]
    net.setInput(cv2.dnn.blobFromImage(cv2.imread(str(SCENE)), 1 / 255, (416, 416), swapRB=True))
    (rows,), (named,) = net.forward(counted), net.forward(net.getUnconnectedOutLayersNames())
    assert rows.shape == (10647, 11)
    assert np.array_equal(rows, named)


def test_the_keys_that_the_programs_read(tmp_path):
    def made_for(target, name="m.onnx"):
        return yoloconv.convert(DEMO, None, tmp_path / name, target=target, names=tmp_path / "n.names", verify=False)[0]

    (tmp_path / "n.names").write_text("motorbike\nb\nc\nd\ne\nf\n")
    labeling = yaml.safe_load(made_for("yolov8", "my model (2).onnx").instructions)
    wanted = {"name": "my-model-2", "conf_threshold": 0.25, "iou_threshold": 0.45, "input_width": 416}
    assert labeling | wanted == labeling
    assert {"engine-create-func-name=NvDsInferYoloCudaEngineGet", "model-engine-file=model_b1_gpu0_fp32.engine"} <= set(
        made_for("deepstream").instructions.splitlines()
    )
    frigate = made_for("frigate")
    assert "0.16" in frigate.instructions
    assert frigate.companions[0].read_text().startswith("0 motorcycle\n")
