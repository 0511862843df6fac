"""Status 0 means that every check saw all its input and passed."""

import json
import os
import shutil

import numpy as np
import pytest

import yoloconv
from tests.support import DEMO, SAMPLES, expects_warnings
from yoloconv.darknet.weights import write_weights
from yoloconv.importing.loader import import_model

NAMES = DEMO.with_suffix(".names").read_text().split()
# Each passes as it stands, and reads the inputs that are named after it.
COMMANDS = {
    "convert m.weights --names m.names --images set -o new.onnx": {"image", "weights", "cfg"},
    "convert m.weights --quantize int8 --calibration set/scene-3.jpg set/scene-1.jpg -o new.tflite": {"one image"},
    "verify m.onnx --weights m.weights --images set": {"image", "export", "weights", "cfg"},
    "eval m.onnx set": {"image", "export", "label"},
    "eval m.onnx set --min-map50 50": {"image", "export", "label", "set"},
    "eval m.weights m.onnx set --min-map50 50": {"image", "export", "weights", "cfg", "label", "set", "name"},
    "eval backup set --cfg m.cfg --min-map50 50": {"image", "checkpoint", "cfg", "label", "set"},
    "compare m.weights m.onnx set": {"image", "export", "weights", "cfg", "name"},
    "compare m.onnx printed.jsonl set": {"image", "export", "line"},
    "compare printed.jsonl results set": {"line", "added image"},
    "example m.onnx -o app --images set": {"image", "export"},
    "detect m.onnx set -o out --no-pictures": {"image", "export"},
}


def replaced(name, old, new):
    def spoil(folder):
        text = (folder / name).read_text()
        assert old in text
        (folder / name).write_text(text.replace(old, new, 1))

    return spoil


def cut_off(name):
    return lambda folder: os.truncate(folder / name, (folder / name).stat().st_size // 2)


def with_objectness(bias, path):
    model = import_model(DEMO, None)
    weights = [{name: block.copy() for name, block in layer.items()} for layer in model.weights]
    for head in model.network.heads:
        weights[head.index - 1]["bias"][4::11] = bias
    write_weights(path, model.network, weights)


def without_last_line(folder):
    lines = (folder / "printed.jsonl").read_text().splitlines(keepends=True)
    (folder / "printed.jsonl").write_text("".join(lines[:-1]))


SPOILS = {
    "junk for an image": (("image", "one image"), lambda folder: (folder / "set/scene-3.jpg").write_text("junk")),
    "half an image": (("image",), cut_off("set/scene-3.jpg")),
    "an unread format": (("image",), lambda folder: (folder / "set/scene-3.jpg").rename(folder / "set/scene-3.jxl")),
    "an unreadable folder": (("image",), lambda folder: (folder / "set/locked").mkdir()),
    "an image that no side has": (
        ("added image",),
        lambda folder: shutil.copy(SAMPLES / "scene-5.jpg", folder / "set"),
    ),
    "a missing image": (("set",), lambda folder: (folder / "set/scene-3.jpg").unlink()),
    "a broken label": (("label",), replaced("set/scene-3.txt", " 0.", " O.")),
    "a label of no class": (("label",), replaced("set/scene-3.txt", "\n", "\n9 0.5 0.5 0.1 0.1\n")),
    "a misspelt class of the set": (("set",), replaced("set/classes.txt", "star", "starr")),
    "a misspelt class of the model": (("name",), replaced("m.names", "star", "starr")),
    "a cut line": (("line",), cut_off("printed.jsonl")),
    "a missing line": (("line",), without_last_line),
    "a misspelt class in a line": (("line",), replaced("printed.jsonl", "star", "starr")),
    "half an export": (("export",), cut_off("m.onnx")),
    "half the weights": (("weights",), cut_off("m.weights")),
    "NaN in the weights": (("weights",), lambda folder: with_objectness([np.nan, -5, -5], folder / "m.weights")),
    "half a checkpoint": (("checkpoint",), cut_off("backup/m_1000.weights")),
    "a broken cfg": (("cfg",), replaced("m.cfg", "filters=", "filters=1")),
}


@pytest.fixture(scope="module")
def clean(demo_exports, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    for suffix in (".weights", ".cfg", ".names"):
        shutil.copy(DEMO.with_suffix(suffix), folder / f"m{suffix}")
    shutil.copy(demo_exports[".onnx"], folder)
    for name in ("set", "backup"):
        (folder / name).mkdir()
    for path in SAMPLES.glob("scene-[013].*"):
        shutil.copy(path, folder / "set")
    shutil.copy(folder / "m.names", folder / "set/classes.txt")
    for number in (1000, 2000):
        shutil.copy(DEMO, folder / f"backup/m_{number}.weights")
    yoloconv.detect(folder / "m.onnx", folder / "set", folder / "results", pictures=False)
    shutil.copy(folder / "results/detections.jsonl", folder / "printed.jsonl")
    return folder


@pytest.fixture
def work(clean, tmp_path, monkeypatch):
    """Root can read any folder, so the refusal is made here."""
    scandir = os.scandir

    def guarded(path="."):
        if not isinstance(path, int) and os.fspath(path).endswith("locked"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.chdir(shutil.copytree(clean, tmp_path / "work"))
    monkeypatch.setattr(os, "scandir", guarded)
    return tmp_path / "work"


@pytest.mark.parametrize("command", COMMANDS)
def test_it_passes_and_its_last_line_says_so(command, work, cli):
    done = cli(*command.split())
    assert done.status == 0, done.err
    assert command.startswith("detect") or done.out.splitlines()[-1].startswith("Passed ")


@pytest.mark.parametrize(
    ("command", "spoil"),
    [(command, spoil) for command, reads in COMMANDS.items() for spoil in SPOILS if reads & set(SPOILS[spoil][0])],
)
def test_one_spoilt_input_is_never_status_0(command, spoil, work, cli):
    SPOILS[spoil][1](work)
    done = cli(*command.split())
    assert done.status in (1, 2)
    assert "error: " in done.err
    assert "Passed" not in done.out


@pytest.mark.parametrize("command", [command for command in COMMANDS if command.startswith(("verify", "eval", "comp"))])
def test_the_json_has_the_checks(command, work, cli):
    (work / "set/scene-3.jpg").write_text("junk")
    done = cli(*command.replace("--images set", "--tolerance 0").split(), "--json")
    printed = json.loads(done.out)
    for result in printed if isinstance(printed, list) else [printed]:
        assert all(check.keys() == {"name", "figure", "limit", "passed", "text", "help"} for check in result["checks"])
        assert result["passed"] == all(check["passed"] for check in result["checks"]) == (done.status == 0)


@expects_warnings("It was skipped")
def test_the_truth_of_a_result_is_its_verdict(work):
    assert yoloconv.verify("m.onnx", "m.cfg", "m.weights")
    assert yoloconv.compare("m.onnx", "m.weights", "set")
    assert yoloconv.evaluate("m.onnx", "set", min_map50=50)
    assert yoloconv.rank("m.onnx", "set", min_map50=50)
    assert not yoloconv.verify("m.onnx", "m.cfg", "m.weights", anchors=np.arange(20, 38))
    (work / "set/scene-3.jpg").write_text("junk")
    assert not yoloconv.evaluate("m.onnx", "set")
    assert not yoloconv.rank("m.onnx", "set")
    assert "1 of 3 images could not be read" in yoloconv.compare("m.onnx", "m.onnx", "set").failure


def test_two_models_must_call_their_classes_alike(work, cli):
    (work / "animals.names").write_text("cat\ndog\ncow\npig\nhen\nfox\n")
    yoloconv.convert("m.weights", None, "animals.onnx", names="animals.names", verify=False)
    done = cli("compare", "m.onnx", "animals.onnx", "set")
    assert done.status == 1
    assert f"{NAMES[0]!r}" in done.err
    yoloconv.convert("m.weights", None, "one.onnx", classes="star", verify=False)
    assert cli("compare", "m.onnx", "one.onnx", "set", "--allow", 99).status == 1
    assert cli("compare", "m.onnx", "one.onnx", "set", "--classes", "star").status == 0


def test_each_named_model_and_the_best_of_each_folder_is_held(work):
    yoloconv.convert("m.weights", None, "weak.onnx", size=96, verify=False)
    (work / "poor").mkdir()
    for folder in ("backup", "poor"):
        with_objectness(-99, work / folder / "m_0500.weights")
        for suffix in (".cfg", ".names"):
            shutil.copy(f"m{suffix}", folder)
    for models, weak in ((["backup"], []), (["backup", "weak.onnx"], ["weak"]), (["backup", "poor"], ["poor"])):
        ranking = yoloconv.rank(models, "set", min_map50=90)
        assert [entry.label[:4] for entry in ranking.too_weak] == weak
        assert ranking.passed == (not weak)


def test_a_limit_holds_only_with_every_class_scored(work, cli):
    yoloconv.convert("m.weights", None, "one.onnx", classes="star", verify=False)
    assert cli("eval", "one.onnx", "set").status == 0
    assert cli("eval", "one.onnx", "set", "--min-map50", 90).status == 1
    assert cli("eval", "one.onnx", "set", "--min-map50", 90, "--classes", "star").status == 0
    (work / "set/classes.txt").write_text("\n".join([*NAMES, "other"]).replace("star", "starr"))
    for more, nearest in (((), "star"), (("--classes", "star,triangle"), "starr")):
        done = cli("eval", "m.onnx", "set", "--min-map50", 10, *more)
        assert done.status == 1
        assert f"Is it {nearest!r}?" in done.err


def test_an_example_that_compared_nothing_fails(work, cli):
    yoloconv.convert("m.weights", None, "sure.onnx", outputs="nms", threshold=0.99999999, verify=False)
    assert cli("example", "sure.onnx", "-o", "app").status == 1
