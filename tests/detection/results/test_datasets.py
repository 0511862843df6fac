"""Results for the next tool: labels, data sets and crops."""

import csv
import re
import unicodedata

import pytest
import yaml

import yoloconv
from tests.support import (
    DEMO,
    FAULTS,
    SAMPLES,
    copies,
    files_in,
    records,
    stop_after,
)
from yoloconv.result_names import crop_name


def test_a_model_scores_full_marks_on_its_own_labels(demo_detector, tmp_path):
    photos = copies(copies(tmp_path / "in", "a.jpg", "sub/a.jpg"), "classes.jpg", image=SAMPLES / "scene-2.jpg")
    yoloconv.detect(demo_detector, photos, tmp_path / "out", formats=["voc", "yolo"])
    assert {"classes.txt", "labels/classes.txt", "labels/sub/classes.txt", "voc/sub/a.xml"} <= set(
        files_in(tmp_path / "out")
    )
    assert yoloconv.evaluate(demo_detector, photos, labels=tmp_path / "out/voc").map50 > 0.99
    assert yoloconv.evaluate(demo_detector, tmp_path / "out").map50 > 0.99
    video = FAULTS / "videos/intact/slow-motion-40.mp4"
    yoloconv.detect(demo_detector, [photos, video], tmp_path / "out", formats=["dataset", "csv"], max_frames=2)
    result = yoloconv.evaluate(demo_detector, tmp_path / "out")
    assert result.images == 5
    assert result.map50 > 0.99
    assert result.darknet.fp == 0
    assert next(csv.reader((tmp_path / "out/detections.csv").read_text().splitlines()))[-1] == "seconds"


def test_crops_and_empty_images_through_a_resumed_run(demo_detector, tmp_path):
    from PIL import Image

    Image.new("RGB", (300, 300), "gray").save(copies(tmp_path / "in", "a.jpg", "c.jpg") / "b.jpg")
    options = {"crops": True, "skip_empty": True, "formats": ["dataset"], "resume": True}
    with pytest.raises(KeyboardInterrupt):
        yoloconv.detect(demo_detector, tmp_path / "in", tmp_path / "out", progress=stop_after(1), **options)
    yoloconv.detect(demo_detector, tmp_path / "in", tmp_path / "out", **options)
    names, found = files_in(tmp_path / "out"), records(tmp_path / "out")[0]["detections"]
    assert sum(name.startswith("crops/") for name in names) == 2 * len(found)
    assert not any("/b." in name for name in names)
    x0, y0, x1, y1 = found[0]["box"]
    assert Image.open(tmp_path / f"out/crops/{found[0]['name']}/a-1.jpg").size == pytest.approx(
        (x1 - x0, y1 - y0), abs=2
    )
    yoloconv.detect(demo_detector, tmp_path / "in", tmp_path / "out", pictures=False, overwrite=True)
    assert files_in(tmp_path / "out") == ["detections.jsonl", "yoloconv-run.json"]


def test_a_data_set_has_its_names_and_keeps_training_and_validation_apart(demo_detector, tmp_path):
    video = FAULTS / "videos/intact/slow-motion-40.mp4"
    folder = yoloconv.detect(demo_detector, [SAMPLES, video], tmp_path, formats=["dataset"], max_frames=10).folder
    folder /= "dataset"
    for name in ("classes.txt", "labels/classes.txt"):
        assert tuple((folder / name).read_text().split()) == demo_detector.names
    stored = yaml.safe_load((folder / "data.yaml").read_text())
    train, val = ({folder / line for line in (folder / stored[key]).read_text().split()} for key in ("train", "val"))
    assert "nc" not in stored
    assert train.isdisjoint(val)
    assert train | val == set((folder / "images").iterdir())
    held_out = sorted(re.search(r"scene-\d|\d{6}$", path.stem)[0] for path in val)
    assert held_out == ["000008", "000009", "scene-1", "scene-6"]
    assert yoloconv.evaluate(demo_detector, folder / "data.yaml").images == 4


def test_each_class_has_a_folder_of_crops_that_windows_allows():
    names = ("🐱", "🐶", "ข้าว", "ข่าว", "A+", "A*", "A?", "a_", "CON", "nul.txt", "..", "", "é", "e\u0301", "x" * 99)
    folders = [crop_name("a", 1, number, names).split("/")[1] for number in range(len(names))]
    assert folders[:5] == list(names[:5])
    assert len({unicodedata.normalize("NFC", folder.casefold()) for folder in folders}) == len(names)
    for folder in folders:
        assert folder.partition(".")[0].upper() not in ("CON", "NUL")
        assert re.fullmatch(r"[^*?]*[^*?. ]", folder)


@pytest.mark.parametrize("escape", [r"\n", r"\r", r"\ud83d"])
def test_a_name_that_no_file_can_hold_is_refused(escape, tmp_path):
    (tmp_path / "data.yaml").write_text(f'names: ["a{escape}b", b, c, d, e, f]')
    with pytest.raises(yoloconv.NamesError, match="line break or half a character"):
        yoloconv.Detector(DEMO, names=tmp_path / "data.yaml")
