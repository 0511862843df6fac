"""Ordinary commands and odd files that must end in a result, or in advice that works."""

import itertools
import os
import re
import textwrap
import warnings

import numpy as np
import onnx
import pytest
from PIL import Image

import yoloconv
from tests.support import CONV, DEMO, FAULTS, NET, SAMPLES, copies, files_in, head, make_model, python, records
from yoloconv.contract.readings import Rows
from yoloconv.detection import pipeline
from yoloconv.pictures.fitting import Placement

SCENE = SAMPLES / "scene-1.jpg"
DEEP = "[" * 5000 + "]" * 5000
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


def test_a_full_nms_export_says_so_once(cli, tmp_path):
    for limit, said in ((3, 1), (50, 0)):
        yoloconv.convert(
            DEMO, None, tmp_path / "m.tflite", outputs="nms", suppression=yoloconv.Suppression(0.25, 0.45, limit)
        )
        assert (
            cli("detect", tmp_path / "m.tflite", SAMPLES, "-o", tmp_path / "out").err.count("--max-detections") == said
        )


def test_python_and_the_command_fill_in_the_same_suppression(cli, tmp_path):
    cli("convert", DEMO, "--for", "opencv-model", "--iou", 0.5, "-o", tmp_path / "a.onnx", "--no-verify")
    asked = yoloconv.Suppression(iou_threshold=0.5)
    yoloconv.convert(DEMO, None, tmp_path / "b.onnx", target="opencv-model", suppression=asked, verify=False)
    assert (tmp_path / "a.onnx").read_bytes() == (tmp_path / "b.onnx").read_bytes()


def test_the_headline_of_int8_says_what_was_compared(tmp_path):
    Image.new("RGB", (64, 64), "gray").save(blank := tmp_path / "blank.png")
    (export,) = yoloconv.convert(DEMO, None, tmp_path / "m.tflite", quantize="int8", calibration=SAMPLES, size=160)
    assert "by its detections" in str(export.verification)
    assert "by the statistics of its rows alone" in str(yoloconv.verify(export.path, None, DEMO, images=blank))


def test_deep_brackets(cli, demo_exports, tmp_path):
    model = onnx.load(demo_exports[".onnx"])
    model.metadata_props[0].value = DEEP
    onnx.save(model, tmp_path / "described.onnx")
    del model.metadata_props[:]
    onnx.save(model, tmp_path / "flow.onnx")
    yoloconv.detect(DEMO, SCENE, tmp_path / "out")
    for name in ("coco.json", "flow.meta", "out/yoloconv-run.json"):
        (tmp_path / name).write_text(f'{{"a": {DEEP}}}')
    (tmp_path / "g.pbtxt").write_text("node { " + "a { " * 5000 + "}" * 5001)
    for name, command in {
        "coco.json": ("eval", DEMO, tmp_path / "coco.json"),
        "described.onnx": ("inspect", tmp_path / "described.onnx"),
        "flow.meta": ("detect", tmp_path / "flow.onnx", SCENE, "-o", tmp_path / "other"),
        "yoloconv-run.json": ("detect", DEMO, SCENE, "-o", tmp_path / "out", "--resume"),
        "g.pbtxt": ("inspect", tmp_path / "g.pbtxt"),
    }.items():
        status, _, err = cli(*command)
        assert status == 2 and name in err


@pytest.mark.parametrize("name", ["conv_0", "conv_0_bn", "conv_0_output"])
def test_a_name_that_a_keras_layer_has(name, tmp_path):
    with pytest.raises(yoloconv.UsageError, match="Choose another name"):
        yoloconv.convert(*make_model(tmp_path), tmp_path / "m.keras", rename={"output_boxes": name})


def test_a_very_wide_picture_takes_little_memory(demo_exports, tmp_path):
    Image.new("RGB", (3_000_000, 1)).save(tmp_path / "wide.png")
    code = "import sys, yoloconv; yoloconv.Detector(sys.argv[1])(sys.argv[2]); print(open('/proc/self/status').read())"
    assert int(re.search(r"VmHWM:\s*(\d+)", python(code, demo_exports[".tflite"], tmp_path / "wide.png"))[1]) < 400_000


def test_wide_pictures_are_resized_like_any_other():
    from yoloconv.darknet.layers import Shape
    from yoloconv.pictures.fitting import fit

    ramp = np.tile(np.linspace(0, 255, 4000, dtype=np.float32)[None, :, None], (8, 1, 3))
    np.testing.assert_allclose(fit(ramp, Shape(3, 8, 18), "stretch")[0][0, :, 1], np.arange(18) * 15, atol=0.01)


def test_a_picture_that_does_not_fit_in_memory_is_the_only_loss(demo_exports, tmp_path, monkeypatch):
    def fit(image, *rest, usual=pipeline.fit):
        if len(image) == 1:
            raise MemoryError
        return usual(image, *rest)

    monkeypatch.setattr(pipeline, "fit", fit)
    Image.new("RGB", (30, 1)).save(copies(tmp_path / "in", "a.jpg", "c.jpg") / "b.png")
    run = yoloconv.detect(demo_exports[".onnx"], tmp_path / "in", tmp_path / "out", batch=3)
    assert run.images == 2 and "b.png: does not fit in memory" in run.failures[0]


def test_a_class_as_numpy_gives_it(demo_exports):
    assert set(yoloconv.Detector(demo_exports[".tflite"], classes=np.int64(1))(SCENE).class_ids) <= {1}


def test_a_nan_objectness_is_left_out_and_said(demo_detector):
    rows = np.tile(np.float32([50, 50, 20, 20, 0.9, 1, 0, 0, 0, 0, 0]), (2, 1))
    rows[0, 4] = np.nan
    with pytest.warns(yoloconv.YoloconvWarning, match="gives NaN"):
        assert demo_detector._pipeline.candidates(Rows(rows), Placement((0, 0), (100, 100))).scores == pytest.approx(
            [0.9]
        )


def test_the_printed_lines_run_a_tflite_of_free_size(cli):
    lines = cli("inspect", FAULTS / "free.tflite").out.partition("import numpy")[2]
    python(textwrap.dedent(f"    import numpy{lines}") + "\nassert outputs[0].size > 1")


@pytest.mark.parametrize("words", [["yolo"], ["yolo", "csv"], ["csv,yolo"]])
def test_sources_after_the_formats(words, cli, demo_exports, tmp_path):
    assert (
        cli(
            "detect", demo_exports[".tflite"], "--format", *words, SCENE, SAMPLES / "scene-2.jpg", "-o", tmp_path
        ).status
        == 0
    )
    assert len(records(tmp_path)) == 2 and "labels/scene-2.txt" in files_in(tmp_path)
    assert "--images takes all the words after it" in cli("convert", "--images", SCENE, DEMO).err


def test_an_output_that_is_named_like_a_file(cli, demo_exports, tmp_path):
    status, _, err = cli("detect", demo_exports[".tflite"], SCENE, "-o", tmp_path / "out.jpg")
    assert status == 2 and "-o takes a folder" in err and files_in(tmp_path) == []
    assert cli("detect", demo_exports[".tflite"], SCENE, "-o", f"{tmp_path}/out.jpg/").status == 0


def test_a_gpu_driver_does_not_bring_tensorflow_in(tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").touch(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    code = "import sys, yoloconv; yoloconv.Detector(sys.argv[1], engine='onnxruntime'); print(*sys.modules)"
    assert not {"tensorflow", "keras"} & set(python(code, DEMO).split())


def test_advice_that_works(cli, tmp_path):
    err = cli("convert", DEMO, "--outputs", "nms", "--batch", 2, "-o", tmp_path / "m.tflite").err
    assert "ONNX" in err and "Keras" not in err
    (export,) = yoloconv.convert(DEMO, None, tmp_path / "x.weights", trained_with="pytorch-yolov4", verify=False)
    exec(export.python, made := {})
    assert made["detector"].description.trained_with == "pytorch-yolov4"


def test_a_one_channel_export_of_another_tool_is_called_gray(tmp_path):
    files = make_model(tmp_path, NET.replace("channels=3", "channels=1") + CONV + head())
    model = onnx.load(yoloconv.convert(*files, tmp_path / "m.onnx")[0].path)
    del model.metadata_props[:]
    onnx.save(model, tmp_path / "m.onnx")
    assert "takes gray from 0 to 255" in str(yoloconv.verify(tmp_path / "m.onnx", *files))


@pytest.mark.parametrize(("fine_first", "hinted"), [(True, True), (False, False)])
def test_the_hint_at_pytorch_yolov4_for_leaky_cfgs(fine_first, hinted, tmp_path):
    between = "[route]\nlayers=-3\n" + (CONV if fine_first else "[upsample]\nstride=2\n")
    with warnings.catch_warnings(record=True, action="always") as said:
        make_model(tmp_path, NET + CONV + head(extra="scale_x_y=1.05\n") + between + head(extra="scale_x_y=1.05\n"))
    assert any("u3_preview" in str(warning.message) for warning in said) == hinted
