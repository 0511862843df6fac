"""The report carries all that qualifies its figures. `make check-report` looks at it in a browser."""

import json
import shutil
import time
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from bs4 import BeautifulSoup

import yoloconv
from tests.support import CONV, DEMO, SAMPLES, copies, expects_warnings, head, make_model
from yoloconv.commands.eval.report import _matrix
from yoloconv.darknet.weights import write_weights
from yoloconv.importing.loader import import_model

CFG = DEMO.with_suffix(".cfg")


@pytest.fixture
def report(cli, tmp_path):
    def run(*arguments):
        done = cli("eval", *arguments, "--report", tmp_path / "r.html")
        return done, BeautifulSoup((tmp_path / "r.html").read_text("utf-8"), "html.parser")

    return run


def backup(folder, *biases):
    """A checkpoint for each value that is added to the heads' biases."""
    (folder / "backup").mkdir(exist_ok=True)
    for number, bias in enumerate(biases, 1):
        model = import_model(CFG, DEMO)
        weights = [{name: np.array(block) for name, block in layer.items()} for layer in model.weights]
        for layer in model.network.heads:
            weights[layer.index - 1]["bias"] += bias
        write_weights(folder / f"backup/m_{number}000.weights", model.network, weights)
    return folder / "backup", SAMPLES, "--cfg", CFG


def test_a_failed_checkpoint_is_listed_with_its_reason(report, tmp_path):
    done, page = report(*backup(tmp_path, -6, np.nan, 0))
    assert done.status == 1
    assert page.h1.text == "3 models compared, of which 1 failed"
    assert "NaN" in page.select_one(".warning").text
    assert "m_2000" in page.select(".models tbody tr")[1].text
    assert "highest Darknet mAP50" in page.text
    assert page.select("code")[1].text in done.out
    done, page = report(*backup(tmp_path, *[np.nan] * 3))
    assert page.h1.text == "3 models compared, of which 3 failed"
    assert "No model could be measured" in page.text
    assert "shows an earlier run" in report(DEMO, tmp_path / "missing")[0].err


def test_where_nothing_is_found_none_is_the_best(report, tmp_path):
    done, page = report(*backup(tmp_path, -99, -99))
    assert "Nothing was found" in page.text
    assert "Nothing was found" in done.out
    assert "convert" not in done.out + page.body.text
    assert "<- best" not in done.out
    assert not page.select(".best")


@expects_warnings("no label file")
def test_the_command_the_settings_and_the_warnings(report, tmp_path):
    shutil.copytree(SAMPLES, tmp_path / "set")
    (tmp_path / "set/scene-1.txt").unlink()
    yoloconv.convert(DEMO, None, tmp_path / "m.tflite", outputs="nms", verify=False)
    done, page = report(tmp_path / "m.tflite", tmp_path / "set", "--classes", "star")
    said = [line.partition("warning: ")[2] for line in done.err.splitlines() if "warning: " in line]
    assert said
    assert all(warning in page.text for warning in said)
    assert "--classes star" in page.code.text
    assert "Only the classes star" in page.text
    assert "at most 10" in page.text
    yoloconv.evaluate(DEMO, tmp_path / "set", report=tmp_path / "r.html")
    assert "no label file for 1 of 8 images" in (tmp_path / "r.html").read_text()


def test_the_counts_add_up_and_figures_have_units(report, tmp_path):
    shutil.copytree(SAMPLES, tmp_path / "set")
    for path in (tmp_path / "set").glob("*.txt"):  # class 0 has no objects, and 1 and 2 are exchanged
        lines = [line for line in path.read_text().splitlines() if line[0] != "0"]
        path.write_text("\n".join({"1": "2", "2": "1"}.get(line[0], line[0]) + line[1:] for line in lines))
    done, page = report(DEMO, tmp_path / "set", "--json")
    *rows, total = ([cell.text for cell in row.select("th, td")] for row in page.select(".classes tr")[1:])
    wanted = json.loads(done.out)["darknet"]
    for column, key in ((4, "tp"), (5, "fp"), (6, "fn")):
        assert sum(int(row[column]) for row in rows) == int(total[column]) == wanted[key]
    assert rows[0][2] == rows[1][2] == "0.0%"
    assert sum(map(int, rows[0][5:7])) >= sum(map(int, rows[1][5:7]))
    assert page.select_one(".cards b").text.endswith("%")
    assert len(page.select(".image li")) == len(page.select(".image .box")) > 20


def test_mix_ups_among_the_other_classes_are_not_right(demo_detector):
    result = yoloconv.evaluate(demo_detector, SAMPLES)
    confusion = {(n, n + 1): 9 for n in range(0, 16, 2)} | {(20, 20): 5, (20, 21): 3}
    evidence = replace(result.evidence, confusion=confusion, names=tuple(map(str, range(22))))
    wrong = Counter({pair: count for pair, count in confusion.items() if pair[0] != pair[1]})
    assert _matrix(evidence, wrong)["cells"][-2][-2][:2] == (5, 3)
    assert sum(each["count"] for each in result.to_dict()["confusions"]) == result.darknet.fp + result.darknet.fn > 0


def test_like_warnings_are_counted(report, tmp_path):
    folder = shutil.copytree(SAMPLES, tmp_path / "set")
    for number in range(25):
        (folder / f"bad-{number}.jpg").write_text("no image")
        (folder / f"bad-{number}.txt").touch()
    _, page = report(DEMO, folder)
    (warning,) = page.select(".warning")
    assert "And 24 more like it" in warning.text
    assert len(page.select("#warnings + ul li")) == 25


@expects_warnings("")
def test_an_untrained_model_takes_no_quadratic_time(tmp_path):
    cfg, _ = make_model(tmp_path, "[net]\nwidth=128\nheight=128\nchannels=3\n" + CONV * 3 + head(classes=100))
    (export,) = yoloconv.convert(cfg, None, tmp_path / "m.onnx", random_weights=True, verify=False)
    folder = copies(tmp_path / "set", "a.jpg")
    shutil.copy(SAMPLES / "scene-1.txt", folder / "a.txt")
    started = time.process_time()
    assert yoloconv.evaluate(export.path, folder, report=tmp_path / "r.html").darknet.fp > 5000
    assert "gave the same" in yoloconv.example(export.path, tmp_path / "app").checked
    assert time.process_time() - started < 15
    assert (tmp_path / "r.html").stat().st_size < 10**6
