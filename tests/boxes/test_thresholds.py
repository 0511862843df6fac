"""Thresholds by class, from `convert` to `detect` and `example`."""

import pytest

import yoloconv
from tests.support import DEMO, SAMPLES
from yoloconv.options.values import split_threshold

SCENE = SAMPLES / "scene-1.jpg"


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("0.3", (0.3, {})),
        (" .3, traffic light = 0.5,2=1e-2", (0.3, {"traffic light": 0.5, "2": 0.01})),
        ("a,b=0.5,x=y=0.1", (None, {"a,b": 0.5, "x=y": 0.1})),
    ],
)
def test_how_they_are_written(text, wanted):
    assert split_threshold(text) == wanted


@pytest.mark.parametrize("text", ["", "0,3", "0.3,star", "star=", "star=50", "star=.1,star=.2", "dog=0.5", "nan"])
def test_a_bad_one_is_refused(text, demo_exports):
    with pytest.raises(yoloconv.UsageError):
        yoloconv.Detector(demo_exports[".tflite"], threshold=text)


@pytest.mark.parametrize("outputs", ["boxes", "nms"])
def test_a_file_keeps_them_for_detect_and_example(outputs, tmp_path):
    (export,) = yoloconv.convert(DEMO, None, tmp_path / "m.onnx", outputs=outputs, threshold="0.9,star=1,circle=0.001")
    (plain,) = yoloconv.convert(DEMO, None, tmp_path / "plain.onnx", outputs=outputs, threshold=0.001, verify=False)
    every = yoloconv.Detector(plain.path)(SCENE)
    wanted = [each for each in every if each.score > {"star": 1, "circle": 0.001}.get(each.name, 0.9)]
    assert list(yoloconv.Detector(export.path)(SCENE)) == wanted
    assert "star" in every.names
    if outputs == "boxes":
        assert "star" in yoloconv.Detector(export.path, threshold={"star": 0.5})(SCENE).names
    else:
        with pytest.raises(yoloconv.UsageError, match="threshold of 1 built in for 'star'"):
            yoloconv.Detector(export.path, threshold={"star": 0.5})
    made = yoloconv.example(export.path, tmp_path / "app")
    assert f"the same {len(wanted)} objects" in made.checked
    assert "0.9,circle=0.001,star=1" in made.checked
    assert "threshold of 0.5,moon=1." in yoloconv.example(plain.path, tmp_path / "b", threshold="0.5,moon=1").checked
