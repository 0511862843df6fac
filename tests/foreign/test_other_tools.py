"""verify, detect and eval on exports that yoloconv did not write."""

import json
import pickle

import numpy as np
import onnx
import pytest

import yoloconv
from tests.commands.verify.test_verify import as_foreign
from tests.helpers import stand_ins
from tests.helpers.stand_ins import Habits, darknet_files
from tests.support import (
    CONV,
    NET,
    SAMPLES,
    SHARED,
    expects_warnings,
    head,
    make_model,
    needs_shared,
)

SCENE = SAMPLES / "scene-1.jpg"
PIXELS = np.random.default_rng(0).integers(0, 256, (32, 48, 3), np.uint8)  # a resize would leave fractions
RIGHT = [
    ("m.pb", Habits()),
    ("m.pb", Habits("nchw", reverse=True, pixels=(0, 255), bgr=True)),
    ("m.pb", Habits("corners", pixels=(-1, 1))),
    ("m.pb", Habits("centres", pixels=(-128 / 255, 127 / 255))),
    ("m.pb", Habits("opencv", channels_first=True)),
    ("m.pb", Habits("deepstream", pixels=(0, 255), dtype="int32")),
    ("m.pb", Habits("pytorch", reverse=True)),
    ("served", Habits("cells", reverse=True, bgr=True)),
    ("served", Habits("centres", pixels=(0, 255), dtype="uint8")),
    ("m.tflite", Habits("yolov8", pixels=(-1, 1), bgr=True)),
    ("m.tflite", Habits("anchors", pixels=(-128, 127), dtype="int8")),
    ("m.onnx", Habits("nchw", channels_first=True)),
    ("m.onnx", Habits("nchw", channels_first=True, reverse=True)),
]


@pytest.fixture
def files(tmp_path):
    return darknet_files(tmp_path)


def assert_same_objects(detector, weights, best_only=False):
    found, wanted = detector(PIXELS), yoloconv.Detector(weights)(PIXELS)
    count = 1 if best_only else None
    assert len(wanted) > 3
    np.testing.assert_allclose(found.scores[:count], wanted.scores[:count], atol=1e-4)
    np.testing.assert_allclose(found.boxes_xyxy[:count], wanted.boxes_xyxy[:count], atol=0.05)


@expects_warnings("most of its boxes score above")
@pytest.mark.parametrize(("name", "habits"), RIGHT)
def test_a_right_file_passes_and_detects(name, habits, files, facts, tmp_path):
    path, order = stand_ins.write(tmp_path / name, files[1], habits), "bgr" if habits.bgr else "rgb"
    result = yoloconv.verify(path, *files)
    assert result.passed, result
    assert result.boxes == 240, result
    assert (result.found.input_range, result.found.channel_order) == (habits.pixels, order)
    assert f"{order.upper()} from {habits.pixels[0]:.3g} to {habits.pixels[1]:.3g}" in str(result)
    detector = yoloconv.Detector(path, cfg=files[0], weights=files[1])
    assert "by the weights, it takes" in facts()
    assert_same_objects(pickle.loads(pickle.dumps(detector)), files[1], habits.outputs == "deepstream")
    given = (
        None
        if "int" in habits.dtype
        else {-128 / 255: -128}.get(habits.pixels[0], habits.pixels[0] or habits.pixels[1])
    )
    detector = yoloconv.Detector(path, cfg=files[0], input_range=given, channel_order=order)
    assert_same_objects(detector, files[1], habits.outputs == "deepstream")


@pytest.mark.parametrize(
    ("name", "habits", "named"),
    [
        ("m.pb", Habits(epsilon=1e-3), ["epsilon of 1e-3"]),
        ("m.tflite", Habits("corners", slope=0.2, bgr=True), ["slope of 0.2"]),
        ("m.onnx", Habits(slope=0.3), ["slope of 0.3"]),
        ("served", Habits(same=True, pixels=(0, 255)), ["SAME padding"]),
        ("m.pb", Habits(header=16), ["4 bytes too short"]),
        ("m.onnx", Habits(header=24), ["4 bytes too long"]),
        ("m.pb", Habits("yolov8", epsilon=1e-3, same=True), ["epsilon of 1e-3", "SAME padding"]),
        ("m.pb", Habits(slope=0.25), []),
    ],
)
def test_a_mistake_fails_and_is_named(name, habits, named, files, tmp_path, cli):
    path = stand_ins.write(tmp_path / name, files[1], habits)
    done = cli("verify", path, "--cfg", files[0], "--weights", files[1], "--json")
    result = json.loads(done.out)
    assert done.status == 1, result
    assert len(result["mistakes"]) == len(named), result
    assert all(
        text in mistake and text in result["failure"] for text, mistake in zip(named, result["mistakes"], strict=True)
    )
    assert result["layer"] is None
    assert result["found"]["input"]


def test_a_quantized_file_is_judged_as_one(files, tmp_path):
    path = stand_ins.write(tmp_path / "m.tflite", files[1], Habits(), int8=True)
    result = yoloconv.verify(path, *files)
    assert result.passed, result
    assert result.agreement, result
    assert result.found.input_range == (0, 1), result
    other = make_model(tmp_path, stand_ins.CFG, lambda weights: weights[1]["kernel"].__imul__(-1), name="other")
    assert not yoloconv.verify(path, *other).passed
    with pytest.raises(yoloconv.ModelError, match="differs from .*other.weights"):
        yoloconv.Detector(path, cfg=other[0], weights=other[1])


def test_how_it_is_read_is_said_and_what_is_missing_is_named(files, tmp_path, cli):
    path, out = stand_ins.write(tmp_path / "m.onnx", files[1], Habits()), tmp_path / "out"
    assert "Give --cfg" in cli("detect", path, SCENE, "-o", out).err
    assert "'y3' [1, 16, 52, 52]" in cli("detect", path, SCENE, "--cfg", "yolov3-tiny", "-o", out).err
    done = cli("detect", path, SCENE, "--cfg", files[0], "-o", out)
    assert done.status == 2
    assert "In which range" in done.err
    done = cli("detect", path, SCENE, "--cfg", files[0], "-o", out, "--input-range", 1)
    assert done.status == 0
    assert "takes RGB from 0 to 1, channels first, by --input-range" in done.err
    assert (
        "cannot resume" in cli("detect", path, SCENE, "--cfg", files[0], "-o", out, "--resume", "--input-range", -1).err
    )
    assert "--channel-order applies only to" in cli("detect", files[1], SCENE, "--channel-order", "bgr").err
    assert (
        "cannot be compared" in yoloconv.verify(path, *make_model(tmp_path, NET + CONV + head(), name="other")).failure
    )


@expects_warnings("most of its boxes score above")
def test_darkflows_meta_file(tmp_path):
    region = (
        "[convolutional]\nfilters=14\nactivation=linear\n[region]\nclasses=2\nnum=2\nanchors=1,2,3,2.5\nsoftmax=1\n"
    )
    cfg, weights = make_model(tmp_path, NET + CONV + CONV + region)
    options = {"outputs": "raw", "input_range": 1, "rename": {"inputs": "input"}}
    path = as_foreign(yoloconv.convert(cfg, weights, tmp_path / "flow.pb", **options)[0].path)
    meta = {"type": "[region]", "anchors": [1, 2, 3, 2.5], "classes": 2, "num": 2, "labels": ["cat", "dog"]}
    (tmp_path / "flow.meta").write_text(json.dumps(meta | {"inp_size": [32, 48, 3], "out_size": [8, 12, 14]}))
    assert yoloconv.Detector(path).names == ("cat", "dog")
    assert_same_objects(yoloconv.Detector(path), weights)
    (tmp_path / "flow.meta").write_text(json.dumps(meta))
    with pytest.raises(yoloconv.ModelError, match="flow.meta is not a .meta file of darkflow"):
        yoloconv.Detector(path)


@needs_shared
@pytest.mark.parametrize(
    "name",
    [
        "blazeface_front_fp16.tflite",
        "kws_ds_cnn_s.pb",
        "ssd_mobilenet_v1_uint8_metadata.tflite",
        "faced_face_corrector.pb",
    ],
)
def test_a_model_that_is_no_yolo_gets_a_message(name, files, cli, tmp_path):
    for arguments in (("verify", "--weights", files[1]), ("detect", SCENE, "-o", tmp_path / "out")):
        assert cli(arguments[0], SHARED / "graphs" / name, *arguments[1:], "--cfg", files[0]).status in (1, 2)


def test_a_one_channel_export_of_another_tool_is_called_gray(tmp_path):
    files = make_model(tmp_path, NET.replace("channels=3", "channels=1") + CONV + head())
    model = onnx.load(yoloconv.convert(*files, tmp_path / "m.onnx")[0].path)
    del model.metadata_props[:]
    onnx.save(model, tmp_path / "m.onnx")
    assert "takes gray from 0 to 255" in str(yoloconv.verify(tmp_path / "m.onnx", *files))
