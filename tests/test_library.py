"""The Python API, as a newcomer and an editor meet it."""

import ast
import json
import re
import shutil
import sys

import cv2
import jedi
import numpy as np
import pytest
from mypy import api as mypy

import yoloconv
from checks import stub
from tests.support import DEMO, ROOT, SAMPLES, records

CFG = DEMO.with_suffix(".cfg")
SCENE = SAMPLES / "scene-1.jpg"
LETTERS = list("abcdef")
EXAMPLES = "\n".join(re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/python.md").read_text("utf-8")))


def test_a_cfg_and_its_weights(demo_detector, tmp_path):
    weights = shutil.copy(DEMO, tmp_path / "other.weights")
    found = yoloconv.Detector(CFG, weights, names=LETTERS)(SCENE)
    np.testing.assert_allclose(found.scores, demo_detector(SCENE).scores, atol=1e-4)
    assert found.names == [LETTERS[number] for number in found.class_ids]


def test_names_as_a_list(tmp_path):
    (export,) = yoloconv.convert(CFG, DEMO, tmp_path / "m.onnx", names=LETTERS, verify=False)
    assert yoloconv.Detector(export.path).names == tuple(LETTERS)
    assert yoloconv.Detector(export.path, names=LETTERS[::-1]).names == tuple(LETTERS[::-1])


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (LETTERS[1:], "has 5 names"),
        (set(LETTERS), "in their order"),
        ([*range(6)], "list of text"),
        (["a\nb"] * 6, "line break"),
    ],
)
def test_a_wrong_list_of_names(names, cause):
    with pytest.raises(yoloconv.NamesError, match=cause):
        yoloconv.Detector(DEMO, names=names)


def test_a_threshold_and_classes_for_one_call(demo_detector):
    usual = demo_detector(SCENE)
    assert 0 < len(demo_detector(SCENE, threshold=0.999)) == (usual.scores > 0.999).sum() < len(usual)
    assert len(demo_detector(SCENE, threshold=0.001)) > len(usual)
    assert demo_detector(SCENE, classes="star").names == ["star"] * usual.names.count("star")
    assert len(demo_detector(SCENE)) == len(usual)


def test_one_call_cannot_go_below_built_in_nms(tmp_path):
    (export,) = yoloconv.convert(DEMO, None, tmp_path / "m.onnx", outputs="nms", verify=False)
    with pytest.raises(yoloconv.UsageError, match="built in"):
        yoloconv.Detector(export.path)(SCENE, threshold=0.1)


def test_what_opencv_reads(demo_detector):
    assert demo_detector(cv2.imread(str(SCENE)), bgr=True).to_dict() == demo_detector(SCENE).to_dict()
    assert demo_detector(cv2.imread(str(SCENE))).to_dict() != demo_detector(SCENE).to_dict()
    with pytest.raises(yoloconv.UsageError, match="for an array"):
        demo_detector(SCENE, bgr=True)
    with pytest.raises(yoloconv.ImageError, match="cv2.imread"):
        demo_detector(cv2.imread("missing.jpg"), bgr=True)


def test_a_dict_is_in_the_journals_form(demo_detector, tmp_path):
    yoloconv.detect(demo_detector, SCENE, tmp_path, pictures=False)
    plain = json.loads(json.dumps(demo_detector(SCENE).to_dict()))
    assert len(plain["detections"]) == 7
    assert plain.items() <= records(tmp_path)[0].items()


def test_supervision_is_asked_for_only_when_it_is_needed(demo_detector, monkeypatch):
    monkeypatch.setitem(sys.modules, "supervision", None)
    monkeypatch.setattr("yoloconv.libraries.find_spec", lambda name: None)
    with pytest.raises(yoloconv.UsageError, match="needs the package supervision"):
        demo_detector(SCENE).to_supervision()


def test_every_result_is_short(demo_detector, tmp_path):
    (export,) = yoloconv.convert(DEMO, None, tmp_path / "m.onnx")
    results = [
        export,
        export.verification,
        demo_detector,
        demo_detector(SCENE, threshold=0),
        next(yoloconv.stream(demo_detector, SCENE)),
        yoloconv.detect(demo_detector, SCENE, tmp_path / "out"),
        yoloconv.evaluate(demo_detector, SAMPLES),
        yoloconv.rank([export.path, DEMO], SAMPLES),
        yoloconv.compare(demo_detector, export.path, SCENE),
        yoloconv.inspect(export.path),
        yoloconv.example(export.path, tmp_path / "app"),
    ]
    for result in results:
        text = repr(result).replace(str(tmp_path), "").replace(str(ROOT), "")
        assert re.fullmatch(rf"<{type(result).__name__}.{{10,150}}>", text)
    assert "map50=1, map=0.8" in str(results[6])


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"treshold": 0.3}, "has no keyword 'treshold'.*Did you mean threshold?"),
        ({"iou": 0.3}, "Did you mean iou_threshold?"),
        ({"conf": 0.3}, "Did you mean threshold?"),
        ({"imgsz": 320}, "Did you mean size?"),
        ({"zzz": 1}, "See help"),
        ({"size": "320"}, "size='320'.*a whole number or a pair"),
        ({"iou_threshold": "0.5"}, "a number"),
        ({"tile": "no"}, "True or False"),
    ],
)
def test_a_wrong_keyword_or_type(keywords, message):
    with pytest.raises(TypeError, match=rf"(?s)^Detector\(\) .*{message}") as raised:
        yoloconv.Detector(DEMO, **keywords)
    assert isinstance(raised.value, yoloconv.UsageError)


def test_numpys_values_will_do():
    detector = yoloconv.Detector(
        DEMO, size=[320, 256], threshold=np.float32(0.5), classes=np.array([1, 2]), agnostic=np.True_
    )
    assert (detector.description.width, detector.description.height) == (320, 256)


def test_the_nearest_choice_and_flag(cli):
    assert "Did you mean keras-yolo3?" in cli("convert", CFG, DEMO, "--trained-with", "keras-yolov3").err
    assert "Did you mean --threshold?" in cli("detect", DEMO, SAMPLES, "--conf", 0.3).err
    with pytest.raises(yoloconv.UsageError, match="Did you mean keras-yolo3"):
        yoloconv.Detector(DEMO, trained_with="keras-yolov3")


def definitions(text):
    """Without the layout, and the order of the imports."""
    tree = ast.parse(text)
    kept = [node for node in tree.body if not isinstance(node, ast.ImportFrom)]
    imported = {(node.module, each.name) for node in tree.body if node not in kept for each in node.names}
    return imported, [ast.unparse(node).split() for node in kept]


def test_the_stub_is_current():
    assert definitions(stub.PATH.read_text("utf-8")) == definitions(stub.stub_text()), "Run `make stub`."


@pytest.mark.parametrize("name", [name for name in yoloconv.__all__ if hasattr(getattr(yoloconv, name), "__wrapped__")])
def test_help_explains_every_keyword(name):
    function = getattr(yoloconv, name)
    for keyword in function.__signature__.parameters:
        assert re.search(rf"\n    {keyword}: \S", function.__doc__), keyword


@pytest.mark.parametrize(
    ("call", "keyword"), [("convert('a', quan", "quantize="), ("Detector('a', iou", "iou_threshold=")]
)
def test_an_editor_completes_the_keywords(call, keyword):
    script = jedi.Script(
        f"import yoloconv\nyoloconv.{call}", project=jedi.Project(ROOT), environment=jedi.InterpreterEnvironment()
    )
    assert keyword in [completion.name for completion in script.complete()]


def test_a_type_checker_passes_the_manual_and_rejects_mistakes(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    (tmp_path / "manual.py").write_text(EXAMPLES)
    (tmp_path / "wrong.py").write_text(
        "import yoloconv\nyoloconv.Detector('a', treshold=1)\nyoloconv.convert('a', quantize='int4')"
    )
    report, _, _ = mypy.run(["--follow-imports=silent", str(tmp_path / "manual.py"), str(tmp_path / "wrong.py")])
    assert re.findall(r"(\w+)\.py:(\d+): error", report) == [("wrong", "2"), ("wrong", "3")], report


def test_the_manuals_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(CFG, "my.cfg")
    shutil.copy(DEMO, "my.weights")
    shutil.copytree(SAMPLES, "photos", ignore=shutil.ignore_patterns("*.names", "classes.txt"))
    shutil.copy(SCENE, "photos/dog.jpg")
    shutil.copy(SCENE.with_suffix(".txt"), "photos/dog.txt")
    (tmp_path / "my.names").write_text("a\nb\nc\ndog\ne\nf\n")
    names = {}
    exec(EXAMPLES, names)
    assert set(names["dogs"].names) == {"dog"}
    assert "Verified" in capsys.readouterr().out
