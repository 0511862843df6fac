"""Results for the next tool: labels, data sets and crops."""

import csv

import pytest

import yoloconv
from tests.support import (
    FAULTS,
    SAMPLES,
    copies,
    expects_warnings,
    files_in,
    records,
    stop_after,
)


@expects_warnings("validation split is used")
def test_a_model_scores_full_marks_on_its_own_labels(demo_detector, tmp_path):
    photos = copies(copies(tmp_path / "in", "a.jpg", "sub/a.jpg"), "classes.jpg", picture=SAMPLES / "scene-2.jpg")
    yoloconv.detect(demo_detector, photos, tmp_path / "out", formats=["voc", "yolo"])
    assert {"classes.txt", "labels/classes.txt", "voc/sub/a.xml"} <= set(files_in(tmp_path / "out"))
    assert yoloconv.evaluate(demo_detector, photos, labels=tmp_path / "out/voc").map50 > 0.99
    assert yoloconv.evaluate(demo_detector, tmp_path / "out").map50 > 0.99
    video = FAULTS / "videos/intact/slow-motion-40.mp4"
    yoloconv.detect(demo_detector, [photos, video], tmp_path / "out", formats=["dataset", "csv"], max_frames=2)
    result = yoloconv.evaluate(demo_detector, tmp_path / "out/dataset/data.yaml")
    assert result.images == 5 and result.map50 > 0.99 and result.darknet.fp == 0
    assert next(csv.reader((tmp_path / "out/detections.csv").read_text().splitlines()))[-1] == "seconds"


def test_crops_and_empty_pictures_through_a_resumed_run(demo_detector, tmp_path):
    from PIL import Image

    Image.new("RGB", (300, 300), "gray").save(copies(tmp_path / "in", "a.jpg", "c.jpg") / "b.jpg")
    options = {"crops": True, "skip_empty": True, "formats": ["dataset"], "resume": True}
    with pytest.raises(KeyboardInterrupt):
        yoloconv.detect(demo_detector, tmp_path / "in", tmp_path / "out", progress=stop_after(1), **options)
    yoloconv.detect(demo_detector, tmp_path / "in", tmp_path / "out", **options)
    names, found = files_in(tmp_path / "out"), records(tmp_path / "out")[0]["detections"]
    assert sum(name.startswith("crops/") for name in names) == 2 * len(found) and not any(
        "/b." in name for name in names
    )
    x0, y0, x1, y1 = found[0]["box"]
    assert Image.open(tmp_path / f"out/crops/{found[0]['name']}/a-1.jpg").size == pytest.approx(
        (x1 - x0, y1 - y0), abs=2
    )
    yoloconv.detect(demo_detector, tmp_path / "in", tmp_path / "out", pictures=False)
    assert files_in(tmp_path / "out") == ["detections.jsonl", "yoloconv-run.json"]
