"""`yoloconv example`, with its Python program. `make check-examples` runs the other languages."""

import json
import subprocess
import sys

import pytest

import yoloconv
from tests.helpers.example_cases import CASES, ONNX_CASES, assert_same_as_detect, exported, images
from tests.support import DEMO, SAMPLES, expects_warnings, files_in, needs_shared, python
from yoloconv.commands.example import constants

INT8 = {"quantize": "int8", "calibration": SAMPLES}
OTHERS = [
    ("m.tflite", "scale_x_y", {"outputs": "raw", **INT8}),
    ("m.tflite", "scale_x_y", {"outputs": "nms"}),
    ("m.onnx", "scale_x_y", {"target": "opencv-model"}),
    ("m.onnx", "gaussian", {"outputs": "raw"}),
    ("m.onnx", "yolov1", {"outputs": "raw"}),
    ("m.tflite", "classifier", {}),
    ("m.pb", "scale_x_y", {"input_type": "encoded", "resize": "letterbox"}),
    ("m", "scale_x_y", {"format": "savedmodel", "input_type": "encoded", "resize": "letterbox", "outputs": "nms"}),
    ("m.keras", "new_coords", {"input_range": 1}),
    *(("m.onnx", *case) for case in ONNX_CASES.values()),
]


@pytest.mark.parametrize("case", CASES)
def test_the_program_gives_detects_objects(case, tmp_path):
    model, paths = exported(CASES[case], tmp_path / "m.onnx"), images(tmp_path)
    folder = yoloconv.example(model, tmp_path / "out").folder
    done = subprocess.run([sys.executable, folder / "detect.py", "missing.jpg", *paths], capture_output=True, text=True)
    records = list(map(json.loads, done.stdout.splitlines()))
    assert done.returncode == 1
    assert list(records[0]) == ["image", "width", "height", "detections"]
    assert_same_as_detect(records, model, paths)


@expects_warnings("expects letterboxed images", "names for", "reached that limit")
@pytest.mark.parametrize(("name", "kind", "options"), OTHERS, ids=lambda value: str(value)[:40])
def test_every_kind_of_export(name, kind, options, tmp_path):
    model = exported((kind, options), tmp_path / name)
    made = yoloconv.example(model, tmp_path / "out", images=images(tmp_path)[:2])
    assert "gave the same" in made.checked
    assert "yoloconv" not in (text := (made.folder / "detect.py").read_text("utf-8"))
    assert ("def suppress" in text) == (
        kind != "classifier" and "nms" not in options.values() and "opencv-model" not in options.values()
    )
    lint = subprocess.run(
        [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", made.folder], capture_output=True, text=True
    )
    assert lint.returncode == 0, lint.stdout


def test_a_wrong_program_is_not_written(demo_exports, tmp_path, monkeypatch):
    usual = constants.traits_of
    monkeypatch.setattr("yoloconv.commands.example.job.traits_of", lambda *given: usual(*given) | {"to_1"})
    with pytest.raises(yoloconv.VerificationError, match="other objects"):
        yoloconv.example(demo_exports[".onnx"], tmp_path / "out")
    assert files_in(tmp_path) == []


def test_the_command(cli, demo_exports, tmp_path):
    for language in ("cpp", "web"):
        done = cli("example", demo_exports[".onnx"], "-o", tmp_path / language, "--language", language)
        assert done.status == 0
        assert "It was not" in done.out
        assert "model.onnx" in files_in(tmp_path / language)
    assert "is there already" in cli("example", demo_exports[".onnx"], "-o", tmp_path / "web").err
    assert "detect.py" not in files_in(tmp_path / "web")
    assert (
        "--outputs raw --quantize int8"
        in cli("example", demo_exports[".tflite"], "-o", tmp_path, "--language", "micro").err
    )
    assert "yoloconv convert" in cli("example", DEMO, "-o", tmp_path).err
    assert "yoloconv example" in cli("convert", DEMO, "-o", tmp_path / "m.onnx", "--no-verify").out.splitlines()[-2]
    assert "scale_x_y 1" in cli("inspect", tmp_path / "m.onnx").out
    lines = yoloconv.inspect(tmp_path / "m.onnx").details["python"]
    assert float(python(f"{lines}\nprint(outputs[0][..., 4].max())")) > 0.9


def test_the_program_switches_telemetry_off_before_the_import(demo_exports, tmp_path, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    folder = yoloconv.example(demo_exports[".onnx"], tmp_path).folder
    (folder / "onnxruntime.py").write_text("import os\nprint(os.environ.get('ORT_DISABLE_TELEMETRY'))\nos._exit(0)")
    done = subprocess.run([sys.executable, "-u", folder / "detect.py", "a.jpg"], capture_output=True, text=True)
    assert done.stdout == "1\n"


@needs_shared
def test_a_raw_int8_model_passes_on_the_bundled_image(tmp_path):
    options = {"outputs": "raw", "quantize": "int8", "calibration": images(tmp_path)[:8], "size": 160}
    model = exported(("trained", options), tmp_path / "m.tflite")
    assert "gave the same" in yoloconv.example(model, tmp_path / "out").checked


def test_an_arena_that_was_not_measured_is_the_computed_one(tmp_path, monkeypatch):
    monkeypatch.setattr("yoloconv.commands.example.constants._arena_bytes", lambda path: None)
    options = {"size": 96, "outputs": "raw", "quantize": "int8", "calibration": SAMPLES, "verify": False}
    with pytest.warns(yoloconv.YoloconvWarning, match="typical images"):
        (export,) = yoloconv.convert(DEMO, None, tmp_path / "fw.tflite", **options)
    yoloconv.example(export.path, tmp_path / "fw", language="micro")
    header = (tmp_path / "fw/yolo.h").read_text()
    assert f"YOLO_ARENA_BYTES = {yoloconv.inspect(export.path).details['peak_ram_bytes'] + 1024}," in header
    assert "plus a margin of 1024" in header
