"""Several models in one table."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import yoloconv
from tests.helpers import manual
from tests.support import DEMO, SAMPLES, SHARED, TINYS_MASK, expects_warnings, needs_shared, trained
from yoloconv.commands.eval.figures import Standings
from yoloconv.commands.eval.intervals import differences_from_best
from yoloconv.darknet.weights import write_weights
from yoloconv.importing.loader import import_model

CFG = DEMO.with_suffix(".cfg")


def cut(folder, classes):
    return yoloconv.convert(DEMO, None, folder / f"{classes}.tflite", classes=classes, size=96, verify=False)[0].path


@expects_warnings("has no class names")
def test_models_are_ranked_on_the_same_classes(tmp_path, cli):
    folder = shutil.copytree(SAMPLES, tmp_path / "set")
    for path in folder.glob("*.txt"):
        path.write_text("".join(line for line in path.read_text().splitlines(True) if line[0] == "0"))
    ranking = yoloconv.rank([DEMO, cut(tmp_path, "circle")], folder, report=tmp_path / "r.html")
    whole, weaker = (entry.evaluation for entry in ranking.entries)
    assert whole.darknet.map50 < weaker.darknet.map50 < whole.map50
    assert ranking.best.model == str(DEMO)
    assert "On the 1 labelled class that they share" in ranking.remark
    assert "shapes.weights (best)" in (tmp_path / "r.html").read_text()


def test_a_fixed_size_and_foreign_classes_stop_no_other_model(tmp_path, cli):
    folder = shutil.copytree(SAMPLES, tmp_path / "set")
    shutil.copy(DEMO.with_suffix(".names"), folder / "classes.txt")
    (tmp_path / "other.names").write_text("\n".join("uvwxyz"))
    (other,) = yoloconv.convert(DEMO, None, tmp_path / "other.tflite", names=tmp_path / "other.names", verify=False)
    done = cli("eval", DEMO, cut(tmp_path, "star"), other.path, folder, "--size", 320, "--json")
    assert done.status == 1
    assert ["error" in entry for entry in json.loads(done.out)] == [False, False, True]
    lines = [line for line in done.err.splitlines() if "lacks" in line or line.startswith(("warning", "error"))]
    assert len(lines) > 1
    assert all("star.tflite" in line or "other.tflite" in line for line in lines)


@expects_warnings("gives NaN")
def test_cut_off_checkpoints_and_one_that_gives_nan_have_failed(tmp_path):
    model = import_model(CFG, DEMO)
    weights = [{name: np.array(block) for name, block in layer.items()} for layer in model.weights]
    for layer in weights[:3]:
        layer["kernel"] *= 1e30
    write_weights(tmp_path / "m_1.weights", model.network, weights)
    (tmp_path / "m_2.weights").write_bytes(DEMO.read_bytes()[:20])
    shutil.copy(DEMO, tmp_path / "m_3.weights")
    errors = {Path(entry.model).stem: entry.error for entry in yoloconv.rank(tmp_path, SAMPLES, cfg=CFG).entries}
    assert "gives NaN" in errors["m_1"]
    assert errors["m_2"]
    assert errors["m_3"] is None
    (tmp_path / "port").mkdir()
    (tmp_path / "port/ep001.h5").touch()
    (tmp_path / "port/ep002.pt").write_bytes(bytes(range(20)))
    assert [bool(entry.error) for entry in yoloconv.rank(tmp_path / "port", SAMPLES, cfg=CFG).entries] == [True, True]


def test_the_command_for_the_best_builds_what_was_scored(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("backup").mkdir()
    shutil.copy(DEMO, "backup/m_1.weights")
    shutil.copy(CFG, "m.cfg")
    Path("data.yaml").write_text(f"val: {SAMPLES}\nnames: [a, b, c, d, e, f]")
    ranking = yoloconv.rank("backup", "data.yaml", cfg="m.cfg", classes=[3, 0], resize="letterbox")
    assert cli(*shlex.split(ranking.convert_command)[1:], "-o", "m.onnx").status == 0
    made = yoloconv.inspect("m.onnx").description
    assert (made.names, made.resize) == (("d", "a"), "letterbox")
    assert made.thresholds.default == ranking.best.evaluation.best_threshold


@pytest.mark.parametrize("twice", ["--resize letterbox --resize stretch", "--anchors default --anchors measure"])
def test_an_option_of_one_value_is_not_given_twice(twice, cli):
    done = cli("eval", DEMO, SAMPLES, *twice.split())
    assert done.status == 2
    assert "is given twice" in done.err


def test_a_least_map(demo_exports, cli):
    command = "eval", demo_exports[".tflite"], SAMPLES, "--min-map50"
    assert cli(*command, 90).status == 0
    assert cli(*command, 140).status == 2
    done = cli(*command, 90, "--threshold", 0.9999)
    assert done.status == 1
    assert "is below --min-map50 90" in done.err


def test_the_interval_holds_0_for_a_model_against_itself_and_not_for_a_worse_one(demo_exports, tmp_path, cli):
    (worse,) = yoloconv.convert(DEMO, None, tmp_path / "worse.tflite", size=96, verify=False)
    done = cli(
        "eval", demo_exports[".tflite"], shutil.copy(demo_exports[".tflite"], tmp_path), worse.path, SAMPLES, "--json"
    )
    best, twin, worse = json.loads(done.out)
    assert twin["difference"] == {"map50": 0, "low": 0, "high": 0, "is_clear": False}
    gap = worse["difference"]
    assert gap["low"] < gap["map50"] == pytest.approx(worse["map50"] - best["map50"])
    assert gap["high"] < 0
    assert 0 < worse["network_ms"] < best["network_ms"]
    assert 0 < worse["peak_ram_bytes"] < best["peak_ram_bytes"]


@needs_shared
@expects_warnings(TINYS_MASK, "not those of its training")
def test_the_interval_tells_tinys_masks_apart():
    weights = trained("yolov3-tiny")
    detectors = {str(cfg): yoloconv.Detector(weights, cfg=cfg, threshold=0.005) for cfg in ("yolov3-tiny", None)}
    results = {name: yoloconv.evaluate(each, SHARED / "coco/images") for name, each in detectors.items()}
    (gap,) = differences_from_best(results, Standings.of(results)).values()
    assert gap.map50 == pytest.approx(0.290 - 0.439, abs=0.002)
    assert gap.low < gap.map50 < gap.high < -0.05


def test_objects_are_counted_at_the_files_own_thresholds(tmp_path):
    (export,) = yoloconv.convert(DEMO, None, tmp_path / "m.onnx", threshold="0.6,triangle=0.95", verify=False)
    result = yoloconv.evaluate(export.path, SAMPLES)
    found = yoloconv.detect(export.path, SAMPLES, tmp_path / "out").objects
    assert {each.name: each.darknet.tp + each.darknet.fp for each in result.classes} == found
    assert result.darknet.tp + result.darknet.fp == sum(found.values())
    assert result.map == yoloconv.evaluate(DEMO, SAMPLES).map


def test_a_detector_without_a_threshold_is_scored_as_its_path(tmp_path):
    (export,) = yoloconv.convert(DEMO, None, tmp_path / "m.onnx", size=128, verify=False)
    by_path = yoloconv.evaluate(export.path, SAMPLES).map50
    assert yoloconv.evaluate(yoloconv.Detector(export.path), SAMPLES).map50 == by_path
    assert yoloconv.evaluate(yoloconv.Detector(export.path, threshold=0.25), SAMPLES).map50 < by_path


def test_the_printed_command_measures_on_the_same_data_set(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(SAMPLES, "images/val")
    (tmp_path / "data.yaml").write_text("val: images/val\n")
    ranking = yoloconv.rank(DEMO, "data.yaml", sizes=[320, 416], anchors="measure")
    assert manual.run(cli, f"{ranking.convert_command} -o m.onnx").status == 0


def test_a_cfg_and_weights_are_taken_as_convert_takes_them(cli, tmp_path):
    cfg = shutil.copy(DEMO.with_suffix(".cfg"), tmp_path / "my.cfg")
    (tmp_path / "my.weights").write_text("these are not meant")
    weights = shutil.copy(DEMO, tmp_path / "other.weights")
    assert cli("eval", cfg, weights, SAMPLES, "--min-map50", 90).status == 0
    assert "44 objects" in cli("detect", cfg, weights, SAMPLES, "-o", tmp_path / "out").out
    assert cli("convert", weights, "--cfg", cfg, "-o", tmp_path / "m.onnx").status == 0
