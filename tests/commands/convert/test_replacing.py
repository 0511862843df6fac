"""`convert` and `example` replace nothing that a user made, and leave nothing behind."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import yoloconv
from tests.support import CONV, DEMO, NET, SAMPLES, files_in, head, make_model
from yoloconv.images.image_files import read_image

QUICK = {"size": 96, "verify": False}


def test_without_a_name_only_our_own_export_is_replaced(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        yoloconv.convert(DEMO, target="yolov5", **QUICK)
    model = onnx.load("shapes.onnx")
    del model.metadata_props[:]
    for data in (model.SerializeToString(), b"mine"):
        Path("shapes.onnx").write_bytes(data)
        with pytest.raises(yoloconv.UsageError, match="Name the output with -o"):
            yoloconv.convert(DEMO, target="yolov5", **QUICK)
        assert Path("shapes.onnx").read_bytes() == data


@pytest.mark.parametrize(
    ("output", "edited", "options"),
    [("x.weights", "x.cfg", {}), ("x.weights", "x.names", {}), ("x.onnx", "x.onnx.labels.txt", {"target": "frigate"})],
)
def test_an_edited_companion_is_kept(output, edited, options, tmp_path):
    for classes in ("star,moon", "moon,star"):
        yoloconv.convert(DEMO, None, tmp_path / output, classes=classes, **options, **QUICK)
    (tmp_path / edited).write_text(text := "#" + (tmp_path / edited).read_text().replace("moon", "sun") + "#")
    with pytest.raises(yoloconv.UsageError, match="was edited"):
        yoloconv.convert(DEMO, None, tmp_path / output, classes="star,moon", **options, **QUICK)
    assert (tmp_path / edited).read_text() == text


def test_the_three_files_belong_together(demo_detector, tmp_path):
    yoloconv.convert(DEMO, None, tmp_path / "x.weights", classes="5,4,3,2,1,0", verify=False)
    yoloconv.convert(DEMO, None, tmp_path / "x.weights", verify=False)
    scene = SAMPLES / "scene-1.jpg"
    assert yoloconv.Detector(tmp_path / "x.weights")(scene).names == demo_detector(scene).names


def test_what_no_cfg_can_say_fails_verification(tmp_path):
    cfg, weights = make_model(tmp_path, NET + CONV * 2 + "[upsample]\nstride=2\n" + head())
    with pytest.raises(yoloconv.VerificationError, match="no cfg can say its bilinear upsampling"):
        yoloconv.convert(cfg, weights, tmp_path / "x.weights", trained_with="hunglc007")
    assert not list(tmp_path.glob("x.*"))
    (export,) = yoloconv.convert(cfg, weights, tmp_path / "x.weights", trained_with="hunglc007", tolerance=0.9)
    assert export.verification.max_score_error > 0.01


def test_the_next_run_clears_a_killed_ones_files_and_spares_a_running_ones(tmp_path):
    code = "import pathlib, sys, time; from yoloconv.scratch import staged\n"
    code += "with staged(pathlib.Path(sys.argv[1])) as x: x.touch(); print(flush=True); time.sleep(99)"
    with subprocess.Popen([sys.executable, "-c", code, tmp_path / "a.pb"], stdout=subprocess.PIPE) as other:
        try:
            other.stdout.readline()
            yoloconv.convert(DEMO, None, tmp_path / "m.onnx", **QUICK)
            assert list(tmp_path.rglob("a.pb"))
        finally:
            other.kill()
    yoloconv.convert(DEMO, None, tmp_path / "m.onnx", **QUICK)
    assert list(tmp_path.iterdir()) == [tmp_path / "m.onnx"]


def test_of_two_examples_in_one_folder_one_is_refused(demo_exports, tmp_path, monkeypatch):
    def meanwhile(*_):
        return yoloconv.example(demo_exports[".onnx"], tmp_path, language="cpp").checked

    monkeypatch.setattr("yoloconv.commands.example.job.check_program", meanwhile)
    with pytest.raises(yoloconv.UsageError, match="is there already"):
        yoloconv.example(demo_exports[".onnx"], tmp_path)
    assert "detect.cpp" in files_in(tmp_path)
    assert "detect.py" not in files_in(tmp_path)


def test_built_in_suppression_keeps_a_crowd(tmp_path):
    (export,) = yoloconv.convert(DEMO, None, tmp_path / "m.tflite", outputs="nms", size=832, verify=False)
    assert len(yoloconv.Detector(export.path)(np.tile(read_image(SAMPLES / "scene-1.jpg"), (2, 2, 1)))) >= 28


def test_what_opencv_does_otherwise_is_said_or_refused(cli, tmp_path):
    command = "convert", DEMO, "-o", tmp_path / "m.onnx", "--no-verify", "--for"
    said = cli(*command, "opencv").out
    assert "max(threshold, 0.2)" in said
    assert "Region" in said
    done = cli(*command, "opencv-model", "--quantize", "int8", "--calibration", tmp_path / "not even looked for")
    assert done.status == 2
    assert "OpenCV cannot load" in done.err
