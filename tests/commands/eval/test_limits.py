"""Is it worse than what we ship, and which thresholds keep a promise?"""

import json
import shlex
import shutil
from collections import Counter

import numpy as np
import pytest
from bs4 import BeautifulSoup

import yoloconv
from tests.support import DEMO, SAMPLES, SHARED, make_model, needs_shared, records, trained
from training.scenes import TESTING, write_scenes
from yoloconv.boxes.thresholds import Thresholds
from yoloconv.commands.eval.thresholds import _share

NAMES = DEMO.with_suffix(".names").read_text().split()


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    folder = write_scenes(tmp_path_factory.mktemp("scenes"), 32, TESTING)
    shutil.copy(DEMO.with_suffix(".names"), folder / "classes.txt")
    return folder


def overlap(a, b):
    common = max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
    return common / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - common)


def counted(results, labels):
    """Recall and precision by class, in percent. It shares nothing with `eval`."""
    objects, reported, true = Counter(), Counter(), Counter()
    for record in records(results):
        free = []
        path = labels / record["output_name"].replace(".jpg", ".txt")
        for line in path.read_text().splitlines() if path.exists() else ():
            class_id, x, y, w, h = map(float, line.split())
            corners = np.array([x - w / 2, y - h / 2, x + w / 2, y + h / 2]) * ([record["width"], record["height"]] * 2)
            free.append((int(class_id), corners.tolist()))
        objects.update(class_id for class_id, _ in free)
        for found in record["detections"]:
            reported[found["class_id"]] += 1
            own = [(overlap(box, found["box"]), (n, box)) for n, box in free if n == found["class_id"]]
            if own and max(own)[0] >= 0.5:
                free.remove(max(own)[1])
                true[found["class_id"]] += 1
    return {n: (100 * true[n] / objects[n], 100 * true[n] / max(reported[n], 1)) for n in objects}


def promised(cli, folder, model, images, labels, recall, precision, *more):
    asked = ["--min-recall", recall] * bool(recall) + ["--min-precision", precision] * bool(precision)
    done = cli("eval", model, images, *asked, *more)
    assert done.status == 0, done.err
    (line,) = (line for line in done.out.splitlines() if line.startswith("  --threshold "))
    size = more[more.index("--size") :][:2] if "--size" in more else ()
    assert cli("convert", model, *size, *shlex.split(line), "-o", folder / "m.onnx").status == 0
    assert cli("detect", folder / "m.onnx", images, "-o", folder / "out", "--no-pictures").status == 0
    return counted(folder / "out", labels)


@pytest.mark.parametrize(("recall", "precision"), [(60, 0), (0, 95), (40, 80)])
def test_the_printed_threshold_keeps_the_promise(recall, precision, scenes, cli, tmp_path):
    figures = promised(cli, tmp_path, DEMO, scenes, scenes, recall, precision, "--size", 224)
    assert len(figures) == 6
    assert min(own for own, _ in figures.values()) >= recall
    assert min(own for _, own in figures.values()) >= precision
    assert min(own for own, _ in figures.values()) < 100


@needs_shared
@pytest.mark.parametrize(("recall", "precision"), [(35, 0), pytest.param(0, 80, marks=pytest.mark.sweep)])
def test_it_does_so_for_a_real_model(recall, precision, cli, tmp_path):
    places = SHARED / "coco/images/val", SHARED / "coco/labels/val"
    figures = promised(cli, tmp_path, trained("yolo-fastest-1.1-xl"), *places, recall, precision, "--classes", "0,2")
    for class_id in (0, 2):
        assert recall <= figures[class_id][0]
        assert precision <= figures[class_id][1]


def test_a_class_that_cannot_reach_it_fails_with_its_best(scenes, cli):
    done = cli("eval", DEMO, scenes, "--size", 128, "--min-recall", 99, "--json")
    assert done.status == 1
    result = json.loads(done.out)
    short = [each for each in result["class_thresholds"] if not each["is_reached"]]
    assert f"At best it has a recall of {100 * short[0]['recall']['value']:.1f}" in done.err
    everything = yoloconv.rank(DEMO, scenes, sizes=[128], at=0.005).entries[0].evaluation
    assert short[0]["recall"]["value"] == pytest.approx(
        everything.classes[short[0]["class_id"]].darknet.recall, abs=0.05
    )
    assert result["thresholds"].startswith("0.25,")


def test_the_uncertainty_is_given(cli):
    done = cli("eval", DEMO, SAMPLES, "--min-recall", 80)
    assert "too few objects to promise much: " + ", ".join(NAMES) in done.out
    share = _share(8, 10)
    assert (share.value, share.low, share.high) == pytest.approx((0.8, 0.4902, 0.9433), abs=1e-4)


def test_any_names_can_be_pasted():
    names = "a,b", "x=1,y", "twin", "twin", "", "3d", " pad"
    chosen = Thresholds(0.25, {number: (number + 1) / 10 for number in range(len(names))})
    assert Thresholds().with_given(chosen.in_words(names), names) == chosen


def test_floors_by_class(scenes, cli):
    result = yoloconv.rank(DEMO, scenes, sizes=[160]).entries[0].evaluation
    weakest = min(result.classes, key=lambda each: each.map50)
    command = "eval", DEMO, scenes, "--size", 160, "--min-map50"
    assert cli(*command, f"1,{weakest.name}={100 * weakest.map50 - 0.1}").status == 0
    done = cli(*command, f"1,{weakest.name}={100 * weakest.map50 + 0.1}")
    assert (done.status, done.out.splitlines()[-1].partition(": ")[2]) == (1, f"AP50 of {weakest.name}.")
    done = cli(*command, "1,cirle=5")
    assert done.status == 2
    assert "'circle'" in done.err
    assert cli(*command, "1,circle=5", "--classes", "triangle").status == 1


@pytest.mark.parametrize("words", ["--min-recall 0.9", "--min-map50 1,circle=0.6", "--min-map50 x", "--max-drop 2"])
def test_a_doubtful_limit_is_refused(words, cli):
    assert cli("eval", DEMO, SAMPLES, *words.split()).status == 2


def test_a_drop_from_the_baseline_fails(scenes, demo_exports, cli):
    assert yoloconv.evaluate(DEMO, scenes, baseline=demo_exports[".onnx"], max_drop=0)
    ranking = yoloconv.rank(DEMO, scenes, sizes=[128], baseline=DEMO)
    result = ranking.entries[0].evaluation
    assert not ranking
    assert result.baseline.map50 == pytest.approx(yoloconv.evaluate(DEMO, scenes).map50)
    assert result.baseline.difference.map50 == pytest.approx(result.map50 - result.baseline.map50)
    assert result.baseline.can_tell
    assert next(iter(result.baseline.fallen)) == min(result.classes, key=lambda each: each.map50).name
    drop = -100 * result.baseline.difference.map50
    done = cli("eval", DEMO, scenes, "--size", 128, "--baseline", DEMO, "--max-drop", drop + 0.1)
    assert done.status == 0
    assert "A set of 32 images is too small to tell" in done.out


def test_a_poor_baseline_lets_nothing_pass(scenes, cli, tmp_path):
    _, untrained = make_model(tmp_path, DEMO.with_suffix(".cfg").read_text())
    assert cli("eval", DEMO, scenes, "--baseline", untrained, "--threshold", 0.9).status == 1
    yoloconv.convert(DEMO, None, tmp_path / "one.onnx", classes="circle", verify=False)
    assert "on the 1 class that both know" in cli("eval", DEMO, scenes, "--baseline", tmp_path / "one.onnx").out
    assert cli("eval", tmp_path / "one.onnx", scenes, "--baseline", DEMO).status == 1


def test_the_baseline_keeps_its_own_cfg(scenes, tmp_path):
    (tmp_path / "new.cfg").write_text(DEMO.with_suffix(".cfg").read_text().replace("=416", "=128"))
    assert not yoloconv.rank(DEMO, scenes, cfg=tmp_path / "new.cfg", baseline=DEMO)


@needs_shared
def test_a_real_model_passes_against_itself_and_fails_when_small(cli):
    command = "eval", trained("yolov4-tiny"), SHARED / "coco/images", "--baseline", trained("yolov4-tiny")
    assert cli(*command).status == 0
    done = cli(*command, "--size", 160)
    assert done.status == 1
    assert "These classes fell: " in done.err


def page_of(path):
    return BeautifulSoup(path.read_text("utf-8"), "html.parser")


def test_the_report_starts_with_the_checks_and_has_thresholds_to_copy(scenes, cli, tmp_path):
    done = cli(
        "eval", DEMO, scenes, "--size", 160, "--baseline", DEMO, "--min-recall", 30, "--report", tmp_path / "r.html"
    )
    page = page_of(tmp_path / "r.html")
    assert page.h1.find_next("div").b.text == done.out.splitlines()[-1]
    assert "--max-drop is 1" in page.select_one(".verdict.failed").text
    chosen, best = (code.text for code in page.select("code") if code.text.startswith("--threshold"))
    assert f"  {chosen}\n" in done.out
    assert cli("detect", DEMO, SAMPLES, *shlex.split(best), "-o", tmp_path / "out").status == 0


def test_the_reports_table_ranks_as_its_verdict_does(scenes, cli, tmp_path):
    yoloconv.convert(DEMO, None, tmp_path / "one.onnx", classes="circle", size=160, verify=False)
    yoloconv.convert(DEMO, None, tmp_path / "all.onnx", size=160, verify=False)
    cli("eval", tmp_path / "one.onnx", tmp_path / "all.onnx", scenes, "--report", tmp_path / "r.html")
    page = page_of(tmp_path / "r.html")
    first, second = ([cell.text for cell in row.select("td")[:3]] for row in page.select(".models tbody tr"))
    assert first == second
    assert "only the 1 labelled class that every model knows" in page.text
    assert "TFLite Micro" in page.select_one(".note").text


def test_the_report_of_compare(cli, tmp_path):
    photos = shutil.copytree(SAMPLES, tmp_path / "<b>photos")
    yoloconv.detect(yoloconv.Detector(DEMO, threshold=0.9), photos, tmp_path / "out", pictures=False)
    done = cli("compare", DEMO, tmp_path / "out", "--report", tmp_path / "r.html")
    page = page_of(tmp_path / "r.html")
    assert done.status == 1
    assert page.select_one(".verdict b").text == done.out.splitlines()[-1]
    assert "Its score threshold is about 0.9" in page.text
    assert "<b>photos" in page.h3.text
    assert all(len(pair.select("img")) == 2 for pair in page.select(".pair"))
    assert cli("compare", tmp_path / "out", tmp_path / "out", "--report", tmp_path / "r.html").status == 0
    assert page_of(tmp_path / "r.html").h1.text == "The two sides agree"
