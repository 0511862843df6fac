import filecmp
import hashlib
import itertools
import json
import os
import signal
import subprocess
import sys

import cv2
import numpy as np
import pytest

import yoloconv
from tests.support import (
    DEMO,
    SAMPLES,
    SHARED,
    SUFFIXES,
    files_in,
    make_model,
    needs_shared,
    outputs_of,
    printed_lines,
    probe,
    python,
    trained,
)
from yoloconv.commands.verify import references
from yoloconv.darknet.layers import Shape
from yoloconv.formats.table import FORMATS
from yoloconv.formats.tensorflow.library import tf
from yoloconv.formats.tensorflow.reader import read_graph_def
from yoloconv.importing.loader import import_model
from yoloconv.reference.forward import run_maps
from yoloconv.reference.synthetic import builtin_image
from yoloconv.scratch import staged

TWO_HEADS = probe("yolo_two_heads")
IMAGES = [builtin_image(Shape(3, 32, 64), seed) for seed in range(3)]


def signature(tensors):
    return [(tensor.name, tensor.dtype, tensor.shape) for tensor in tensors]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_contract(suffix, demo_exports):
    summary, batch = yoloconv.inspect(demo_exports[suffix]), 1 if suffix == ".tflite" else None
    assert signature(summary.inputs) == [("inputs", "float32", (batch, 416, 416, 3))]
    assert signature(summary.outputs) == [
        (name, "float32", (batch, 10647, 11)) for name in ("detections", "output_boxes")
    ]
    description = summary.details["description"]
    assert description["format_version"] == 1
    assert description["names"][0] == "circle"
    assert description["sources"]["weights_sha256"] == hashlib.sha256(DEMO.read_bytes()).hexdigest()


def test_nodes_are_named_for_their_layers(demo_exports):
    names = [node.name for node in read_graph_def(demo_exports[".pb"]).node]
    assert (names[0], names[-1]) == ("inputs", "output_boxes")
    assert {"conv_0/output", "shortcut_5/output", "detections"} <= set(names)


@pytest.mark.parametrize(("suffix", "batch"), [(".pb", None), (".onnx", None), (".pb", 3), (".tflite", 3)])
def test_a_batch_equals_single_runs(suffix, batch, tmp_path):
    (export,) = yoloconv.convert(*TWO_HEADS, tmp_path / f"m{suffix}", batch=batch)
    assert export.inputs[0].shape[0] == batch == yoloconv.inspect(export.path).inputs[0].shape[0]
    together = outputs_of(export.path, *IMAGES)
    assert np.abs(together[0]["detections"] - together[1]["detections"]).max() > 0.01
    for image, outputs in zip(IMAGES, together, strict=True):
        for name, alone in outputs_of(export.path, image)[0].items():
            np.testing.assert_allclose(outputs[name], alone, rtol=1e-5, atol=1e-5)


def test_saved_model_serves_the_same_numbers(tmp_path):
    for _ in range(2):  # the second run replaces the first
        _, frozen = yoloconv.convert(*TWO_HEADS, [tmp_path / "served", tmp_path / "m.pb"], format="savedmodel")
    model = tf.saved_model.load(str(tmp_path / "served"))
    served = model.signatures["serving_default"](inputs=tf.constant(IMAGES[0][None], tf.float32))
    expected = outputs_of(frozen.path, IMAGES[0])[0]
    assert set(served) == set(expected) == {"detections", "output_boxes"}
    for name, values in expected.items():
        np.testing.assert_allclose(served[name][0], values, rtol=1e-5, atol=1e-5)
    assert len(yoloconv.Detector(tmp_path / "served")(IMAGES[0])) == len(yoloconv.Detector(frozen.path)(IMAGES[0])) > 0


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_size_rename_and_input_type(suffix, tmp_path, cli):
    path, renamed = tmp_path / f"m{suffix}", "detector/yolo-v3/detections"
    options = ("--size", "96x64", "--rename", f"detections={renamed}", "--rename", "inputs=x", "--input-type", "uint8")
    assert cli("convert", *TWO_HEADS, "-o", path, *options).status == 0
    summary = yoloconv.inspect(path)
    assert [(t.name, t.dtype, t.shape[1:]) for t in summary.inputs] == [("x", "uint8", (64, 96, 3))]
    assert [tensor.name for tensor in summary.outputs] == [renamed, "output_boxes"]
    assert yoloconv.verify(path, *TWO_HEADS).boxes == 2 * (8 * 12 + 16 * 24)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_raw_outputs_are_the_undecoded_heads(suffix, tmp_path):
    (export,) = yoloconv.convert(*TWO_HEADS, tmp_path / f"m{suffix}", outputs="raw")
    source = import_model(*TWO_HEADS)
    outputs = outputs_of(export.path, IMAGES[0])[0]
    assert list(outputs) == ["head_0", "head_1"]
    for found, wanted in zip(outputs.values(), run_maps(source.network, source.weights, IMAGES[0]), strict=True):
        np.testing.assert_allclose(found, wanted.transpose(1, 2, 0), atol=1e-4)


@pytest.mark.skipif(not hasattr(cv2.dnn, "readNetFromTensorflow"), reason="OpenCV 5 has no TensorFlow reader")
def test_raw_pb_runs_in_opencv_4(tmp_path):
    (export,) = yoloconv.convert(DEMO, None, tmp_path / "m.pb", outputs="raw")
    image, net = cv2.imread(str(SAMPLES / "scene-1.jpg"))[..., ::-1], cv2.dnn.readNetFromTensorflow(str(export.path))
    net.setInput(np.ascontiguousarray(image.transpose(2, 0, 1)[None], np.float32))
    expected = outputs_of(export.path, image)[0]
    for found, wanted in zip(net.forward(list(expected)), expected.values(), strict=True):
        np.testing.assert_allclose(found[0].transpose(1, 2, 0), wanted, atol=1e-3)


def test_onnx_runs_in_the_installed_opencv(demo_exports):
    image, net = (
        cv2.imread(str(SAMPLES / "scene-1.jpg"))[..., ::-1],
        cv2.dnn.readNetFromONNX(str(demo_exports[".onnx"])),
    )
    net.setInput(image[None].astype(np.float32))
    np.testing.assert_allclose(
        net.forward("detections")[0], outputs_of(demo_exports[".pb"], image)[0]["detections"], rtol=1e-3, atol=1e-3
    )


def test_a_byte_input_of_onnx_goes_straight_into_a_cast(tmp_path):
    path = yoloconv.convert(*TWO_HEADS, tmp_path / "m.onnx", input_type="uint8")[0].path
    assert [node["op"] for node in yoloconv.inspect(path, nodes="").details["nodes"] if "inputs" in node["inputs"]] == [
        "Cast"
    ]


def test_a_file_is_made_in_a_folder_of_ordinary_permissions(tmp_path):
    (tmp_path / "plain").mkdir()
    with staged(tmp_path / "m.pb") as scratch:
        scratch.touch()
        assert scratch.parent.stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_random_weights_are_seeded_and_well_scaled(tmp_path):
    paths = [tmp_path / f"{number}.tflite" for number in range(3)]
    for path, seed in zip(paths, (0, 0, 1), strict=True):
        yoloconv.convert(DEMO.with_suffix(".cfg"), None, path, random_weights=True, seed=seed, size=64)
    assert paths[0].read_bytes() == paths[1].read_bytes() != paths[2].read_bytes()
    assert 0.05 < outputs_of(paths[0], builtin_image(Shape(3, 64, 64)))[0]["detections"][:, 4:].std() < 0.35
    assert yoloconv.verify(paths[2], DEMO.with_suffix(".cfg"), random_weights=True, seed=1).passed


def test_default_output_and_report(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "yoloconv", "convert", *TWO_HEADS], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert [path.name for path in tmp_path.iterdir()] == ["yolo_two_heads.pb"]
    assert "[?, 320, 8]" in done.stdout
    assert "all 320 boxes" in done.stdout
    assert "0 to 255" in done.stdout


@pytest.mark.parametrize("name", ['it\'s "odd" \\ 名.pb', "a'.tflite", "b'.onnx", "c'"])
def test_the_printed_lines_run(name, tmp_path, cli):
    cli("convert", *TWO_HEADS, "-o", tmp_path / name, *(["--format", "savedmodel"] if "." not in name else []))
    scope = {}
    exec(printed_lines(cli, tmp_path / name), scope)
    assert len(scope["outputs"]) == 2


def test_a_failed_run_leaves_the_older_files_whole(tmp_path, monkeypatch):
    def write_then_fail(graph, path):
        path.write_bytes(b"half")
        raise OSError("disk full")

    (tmp_path / "m.pb").write_bytes(b"older")
    monkeypatch.setattr(FORMATS["onnx"], "write", write_then_fail)
    with pytest.raises(OSError, match="disk full"):
        yoloconv.convert(*TWO_HEADS, [tmp_path / "m.pb", tmp_path / "new" / "m.onnx"])
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("m.pb", b"older")]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_the_older_file_whole(number, tmp_path):
    (tmp_path / "m.tflite").write_bytes(b"older")
    code = f"""
import os, signal, sys, time
from yoloconv import cli
from yoloconv.commands.convert import job
signal.signal(signal.SIGINT, signal.default_int_handler)
job.check = lambda *_: (os.kill(os.getpid(), {int(number)}), time.sleep(5))
print(cli.main(sys.argv[1:]))
"""
    assert python(code, "convert", *TWO_HEADS, "-o", tmp_path / "m.tflite").strip() == "130"
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("m.tflite", b"older")]


def test_the_reference_runs_once_for_all_the_files(tmp_path, monkeypatch):
    run, seen = references.run, []
    monkeypatch.setattr(references, "run", lambda *arguments: seen.append(1) or run(*arguments))
    exports = yoloconv.convert(*TWO_HEADS, [tmp_path / f"m{suffix}" for suffix in SUFFIXES], images=SAMPLES)
    assert len(seen) == 8
    assert [export.verification.images for export in exports] == [8, 8, 8]


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_an_input_is_never_overwritten(link, tmp_path):
    cfg, weights = make_model(tmp_path)
    before = weights.read_bytes()
    link(weights, tmp_path / "alias.pb")
    for output, format in ((tmp_path / "alias.pb", None), (weights, None), (cfg, "onnx")):
        with pytest.raises(yoloconv.UsageError, match="would overwrite the input"):
            yoloconv.convert(cfg, weights, output, format=format)
    with pytest.raises(yoloconv.UsageError, match="something other than an earlier export"):
        yoloconv.convert(cfg, weights, tmp_path, format="savedmodel")
    assert weights.read_bytes() == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o m.h5", "names no format"),
        ("-o m.pb -o ./m.pb", "given twice"),
        ("-o m.pb --format onnx", "disagrees"),
        ("-o m.pb --quantize fp16", "only for TFLite"),
        ("-o m.tflite --quantize int8", "go together"),
        ("-o m.tflite --outputs nms --batch 2", "one image at a time"),
        ("--iou 0.5", "nms only"),
        ("-o m.pb --for opencv", "works only for ONNX.\n  help: Use -o NAME.onnx"),
        ("--for yolov8 --outputs raw", "Drop --outputs raw"),
        ("--for yolov5 --input-type uint8", "Drop --input-type uint8"),
        ("--for opencv-model --batch 2", "or use --for opencv"),
        ("-o m.tflite --size any", "works only for SavedModel, ONNX and .pb"),
        ("-o m.onnx --input-type encoded", "Use -o NAME.pb"),
        ("--input-type encoded --layout nchw", "fits images of any size itself"),
        ("--input-type encoded --quantize fp16", "--input-type encoded does not work. Drop one"),
        ("-o m.onnx --input-type uint8 --input-range 1", "works only for TFLite"),
        ("--batch 0", "batch size is 0"),
        ("--size 0", "outside the limits"),
        ("--size big", "is not a size"),
        ("--rename boxes=b", "'boxes' cannot be renamed"),
        ("--rename inputs=a;b", "cannot be a node name"),
        ("--rename inputs=detections", "share a name"),
        ("--rename inputs=conv_0/output", "within a scope"),
        ("--random-weights", "Drop one of them"),
        ("--tolerance nan", "tolerance is nan"),
        ("--images nowhere", "no such file"),
    ],
)
def test_bad_usage(options, message, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    outcome = cli("convert", *TWO_HEADS, *options.split())
    assert outcome.status == 2
    assert message in outcome.err
    assert not list(tmp_path.iterdir())


NAMES = ("a.pb", "a.keras", "a.tflite", "a.onnx", "a.weights")


@pytest.mark.parametrize(
    "pair",
    [
        pytest.param(pair, marks=[] if pair == NAMES[:2] else pytest.mark.sweep)
        for pair in itertools.permutations(NAMES, 2)
    ],
)
def test_each_pair_of_formats_in_a_fresh_process(pair, tmp_path):
    code = "import sys, yoloconv; print(len(yoloconv.convert(sys.argv[1], sys.argv[2], sys.argv[3:])))"
    assert python(code, *make_model(tmp_path), *pair, cwd=tmp_path) == "2\n"


IMAGE = builtin_image(Shape(3, 32, 48))


def test_default_graph_is_plain_and_runs_on_a_cpu(tmp_path):
    (export,) = yoloconv.convert(*make_model(tmp_path), tmp_path / "m.pb")
    nodes = read_graph_def(export.path).node
    assert {node.attr["data_format"].s for node in nodes if "data_format" in node.attr} == {b"NHWC"}
    assert not any(
        node.device or any(word in node.op for word in ("Var", "Switch", "Merge", "BatchNorm")) for node in nodes
    )
    first, other, again = (outputs["detections"] for outputs in outputs_of(export.path, IMAGE, 255 - IMAGE, IMAGE))
    np.testing.assert_allclose(first, again, atol=1e-5)
    assert np.abs(first - other).max() > 0.01


def test_json_for_a_build_pipeline(cli, tmp_path):
    done = cli("convert", DEMO, "-o", tmp_path / "m.onnx", "-o", tmp_path / "m.weights", "--json")
    first, second = json.loads(done.out)
    assert first["size_bytes"] == (tmp_path / "m.onnx").stat().st_size
    assert first["inputs"][0]["name"] == "inputs"
    assert first["recipe"]["anchors"]["origin"] == "given"
    assert second["verification"]["passed"]
    assert yoloconv.inspect(tmp_path / "m.onnx").description.verified is True


def test_a_file_records_its_calibration_and_that_it_was_not_verified(tmp_path):
    stored = []
    for number in (1, 2):
        images = [SAMPLES / "scene-0.jpg", SAMPLES / f"scene-{number}.jpg"]
        with pytest.warns(yoloconv.YoloconvWarning, match="(?s)has only 2.*at least 50 typical images"):
            yoloconv.convert(
                *make_model(tmp_path), tmp_path / "m.tflite", quantize="int8", calibration=images, verify=False
            )
        stored.append(yoloconv.inspect(tmp_path / "m.tflite").description)
    assert stored[0].verified is False
    assert stored[0].calibration.pictures == 2
    assert stored[0].calibration.sha256 != stored[1].calibration.sha256


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it needs two cores")
@pytest.mark.parametrize("name", ["demo", pytest.param("yolo-fastest-1.1", marks=[needs_shared, pytest.mark.sweep])])
def test_the_bytes_do_not_depend_on_the_cores(name, tmp_path, monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    code = """
import os, sys
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(sys.argv[1])])
import yoloconv
_, _, folder, weights, images, *suffixes = sys.argv
yoloconv.convert(weights, None, [f"{folder}/m{suffix}" for suffix in suffixes], verify=False, outputs="nms")
yoloconv.convert(weights, None, f"{folder}/m.keras", verify=False)
int8 = [f"{folder}/int8.tflite", f"{folder}/int8.onnx"]
yoloconv.convert(weights, None, int8, quantize="int8", calibration=images, verify=False)
"""
    files = (DEMO, SAMPLES) if name == "demo" else (trained(name), SHARED / "coco/calibration")
    for cores in "12":
        python(code, cores, tmp_path / cores, *files, *SUFFIXES)
    assert len(names := files_in(tmp_path / "1")) == 6
    assert filecmp.cmpfiles(tmp_path / "1", tmp_path / "2", names, shallow=False)[0] == names
