"""`detect` on real folders."""

import csv
import json
import os

import cv2
import numpy as np
import pytest
from PIL import Image

import yoloconv
from tests.support import (
    DEMO,
    NET,
    SAMPLES,
    copies,
    expects_warnings,
    files_in,
    head,
    informs,
    make_model,
    python,
    records,
    stop_after,
)
from yoloconv.detection import pipeline
from yoloconv.detection.results.writers import as_text
from yoloconv.images.image_files import read_image

SCENE = SAMPLES / "scene-1.jpg"


@pytest.fixture
def model(demo_exports):
    return demo_exports[".tflite"]


def make_video(path, frames=6):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 12, (416, 416))
    for _ in range(frames):
        writer.write(cv2.imread(str(SCENE)))
    writer.release()
    return path


def test_all_result_formats_agree(model, tmp_path, cli):
    assert cli("detect", model, SAMPLES, "-o", tmp_path).err == ""  # no bar in a log
    formats = "--format", "darknet,coco", "yolo", "--format", "csv"
    outcome = cli("detect", model, SAMPLES, "-o", tmp_path, *formats, on_terminal=True)
    assert outcome.status == 0
    assert "8 images" in outcome.out
    assert "images a second" in outcome.out
    assert "8/8" in outcome.err
    lines = records(tmp_path)
    assert [(line["image"], line["width"]) for line in lines] == [
        (str(SAMPLES / f"scene-{n}.jpg"), 416) for n in range(8)
    ]
    first, total = lines[1]["detections"][0], sum(len(line["detections"]) for line in lines)
    x0, y0, x1, y1 = first["box"]
    fractions = pytest.approx(np.array([(x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0]) / 416, abs=1e-4)

    frame = json.loads((tmp_path / "darknet.json").read_text())[1]
    assert (frame["frame_id"], frame["filename"], frame["objects"][0]["confidence"]) == (2, str(SCENE), first["score"])
    assert list(frame["objects"][0]["relative_coordinates"].values()) == fractions
    coco = json.loads((tmp_path / "coco.json").read_text())
    entry = next(entry for entry in coco if entry["image_id"] == 1)
    assert len(coco) == total
    assert entry["category_id"] == first["class_id"] + 1
    assert entry["bbox"] == pytest.approx([x0, y0, x1 - x0, y1 - y0])
    label = np.loadtxt(tmp_path / "labels" / "scene-1.txt")[0]
    assert label[0] == first["class_id"]
    assert label[1:] == fractions
    assert len(list(csv.DictReader((tmp_path / "detections.csv").read_text("utf-8-sig").splitlines()))) == total
    assert np.abs(read_image(tmp_path / "pictures" / "scene-1.jpg").astype(int) - read_image(SCENE)).max() > 100


def test_a_coco_model_gets_cocos_category_ids(tmp_path):
    def every_class_once(weights):
        weights[1]["kernel"][:], weights[1]["bias"][:] = 0, [0, 0, 0, 0, *[9] * 81]

    _, weights = make_model(tmp_path, NET + "[avgpool]\n" + head(80, "9,9", "0"), every_class_once)
    yoloconv.detect(yoloconv.Detector(weights, names="coco"), SCENE, tmp_path / "out", formats=["coco"])
    entries, found = (
        json.loads((tmp_path / "out" / "coco.json").read_text()),
        records(tmp_path / "out")[0]["detections"],
    )
    ids = {one["name"]: entry["category_id"] for one, entry in zip(found, entries, strict=True)}
    some = {"person": 1, "fire hydrant": 11, "stop sign": 13, "dog": 18, "backpack": 27, "toilet": 70, "toothbrush": 90}
    assert len(set(ids.values())) == 80
    assert {name: ids[name] for name in some} == some


@expects_warnings("the classes are unnamed")
def test_a_custom_model_of_80_classes_counts_from_1(tmp_path):
    def the_last_class(weights):
        weights[1]["kernel"][:], weights[1]["bias"][:] = 0, [0, 0, 0, 0, 9, *[-9] * 79, 9]

    _, weights = make_model(tmp_path, NET + "[avgpool]\n" + head(80, "9,9", "0"), the_last_class)
    (tmp_path / "own.names").write_text("\n".join(["person", *(f"part {number}" for number in range(79))]))
    for names in (None, tmp_path / "own.names"):
        yoloconv.detect(yoloconv.Detector(weights, names=names), SCENE, tmp_path / "out", formats=["coco"])
        assert [entry["category_id"] for entry in json.loads((tmp_path / "out" / "coco.json").read_text())] == [80]


@pytest.mark.parametrize(
    ("names", "ids", "warning"),
    [
        (["img_3.jpg", "img_7 (1).jpg", "img_7.jpg"], [3, 8, 7], r"img_7 \(1\).jpg, end in no number.*from 8 up"),
        (["a/0.jpg", "b/0.jpg"], [1, 2], "counts from 1"),
    ],
)
def test_image_ids_that_are_not_the_files_numbers_are_announced(names, ids, warning, demo_detector, tmp_path):
    with informs(warning):
        yoloconv.detect(demo_detector, copies(tmp_path / "in", *names), tmp_path / "out", formats=["coco"])
    entries = json.loads((tmp_path / "out" / "coco.json").read_text())
    assert list({entry["file_name"]: entry["image_id"] for entry in entries}.values()) == ids


@pytest.mark.parametrize(
    "value", ["March 1", "1 Mar", "SEPT2", "Dec-20", "3月1日", "12:30 PM", "1e5", "50%", "€5", "#N/A", "TRUE"]
)
def test_what_a_spreadsheet_would_convert_is_marked_as_text(value):
    assert as_text(value) == f"'{value}"


@pytest.mark.parametrize("value", ["march", "class_1", "marker 1", "5 euro", "photos/2024-01-02.jpg", "dog"])
def test_other_text_is_left_alone(value):
    assert as_text(value) == value


@pytest.mark.parametrize(("workers", "batch"), [(1, 3), (3, 1)])
def test_workers_and_batch_change_nothing(workers, batch, demo_exports, tmp_path):
    for name, options in (("a", {}), ("b", {"workers": workers, "batch": batch})):
        yoloconv.detect(demo_exports[".onnx"], SAMPLES, tmp_path / name, pictures=False, **options)
    assert records(tmp_path / "a") == records(tmp_path / "b")
    assert not (tmp_path / "a" / "pictures").exists()


def test_kinds_of_source(demo_detector, tmp_path):
    folder = copies(tmp_path / "in", "a.JPG", "deep/er/фото 猫.jpeg", "b[1].jpg", ".hidden.jpg", "notes.md")
    (folder / "deep" / "loop").symlink_to(folder)
    (tmp_path / "list.txt").write_bytes("in\\a.JPG\r\n\r\nin/deep/er/фото 猫.jpeg\r\n".encode("utf-8-sig"))
    for sources, count in (
        (folder, 3),
        (folder / "deep" / "er" / "*.jpeg", 1),
        (folder / "b[1].jpg", 1),
        (tmp_path / "list.txt", 2),
        ([folder, folder / "a.JPG"], 3),
    ):
        run = yoloconv.detect(demo_detector, sources, tmp_path / "out")
        assert (run.images, run.failures, len(records(tmp_path / "out"))) == (count, (), count)
    with pytest.raises(yoloconv.UsageError, match="no file matches"):
        yoloconv.detect(demo_detector, folder / "*.png", tmp_path / "out")


def test_equal_names_do_not_collide(demo_detector, tmp_path):
    copies(tmp_path, "a/x.jpg", "b/x.jpg", "b/x.png", "b/X.bmp")
    yoloconv.detect(demo_detector, [tmp_path / "a", tmp_path / "b"], tmp_path / "out", formats=["yolo"])
    assert files_in(tmp_path / "out" / "pictures") == ["a/x.jpg", "b/X.png", "b/x-2.jpg", "b/x-3.png"]
    assert len(files_in(tmp_path / "out" / "labels")) == 4 + 3  # each folder has its classes.txt


def test_damaged_images_are_reported_and_skipped(model, tmp_path, cli):
    folder = copies(tmp_path / "in", "good.jpg")
    for name, data in (
        ("cut.jpg", SCENE.read_bytes()[:9000]),
        ("empty.png", b""),
        ("text\x1b[2J.jpg", b"hello"),
        ("bad.mp4", b"no"),
    ):
        (folder / name).write_bytes(data)
    outcome = cli("detect", model, folder, "-o", tmp_path / "out")
    assert outcome.status == 1
    assert outcome.err.count("It was skipped") == 4
    assert "\x1b[2J" not in outcome.err
    assert [line["image"] for line in records(tmp_path / "out")] == [str(folder / "good.jpg")]


def test_sources_are_safe_and_results_are_not_read(demo_detector, tmp_path):
    folder = copies(tmp_path / "in", "a.jpg")
    for output in ("out", "out", "second"):
        assert yoloconv.detect(demo_detector, folder, folder / output).images == 1
    for source, output in ((folder, folder), (folder / "a.jpg", folder), (folder / "out" / "pictures", folder / "out")):
        with pytest.raises(yoloconv.UsageError, match="output folder"):
            yoloconv.detect(demo_detector, source, output)
    (tmp_path / "linked").mkdir()
    (tmp_path / "linked" / "pictures").symlink_to(folder)
    with pytest.raises(yoloconv.UsageError, match="would be overwritten"):
        yoloconv.detect(demo_detector, folder, tmp_path / "linked")
    assert (folder / "a.jpg").read_bytes() == SCENE.read_bytes()


def test_resume_loses_and_doubles_nothing(demo_detector, model, tmp_path, monkeypatch):
    yoloconv.detect(demo_detector, SAMPLES, tmp_path / "whole", formats=["csv"])
    with pytest.raises(KeyboardInterrupt):
        yoloconv.detect(demo_detector, SAMPLES, tmp_path / "out", progress=stop_after(3))
    with (tmp_path / "out" / "detections.jsonl").open("a") as file:
        file.write('{"image": "half a li')
    with pytest.raises(yoloconv.UsageError, match="differed in: threshold"):
        yoloconv.detect(yoloconv.Detector(model, threshold=0.5), SAMPLES, tmp_path / "out", resume=True)
    run = yoloconv.detect(demo_detector, SAMPLES, tmp_path / "out", resume=True, formats=["csv"])
    assert (run.already_done, run.images) == (3, 5)
    assert files_in(tmp_path / "out") == files_in(tmp_path / "whole")
    for name in ("detections.jsonl", "detections.csv"):
        assert (tmp_path / "out" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()
    monkeypatch.chdir(SAMPLES)
    assert yoloconv.detect(demo_detector, ".", tmp_path / "out", resume=True).images == 0


def test_resume_with_a_new_source_keeps_the_old_image(demo_detector, tmp_path):
    copies(tmp_path, "a/x.jpg", "b/x.jpg")
    for name in "ab":
        yoloconv.detect(demo_detector, tmp_path / name, tmp_path / "out", resume=True)
    assert len(records(tmp_path / "out")) == len(files_in(tmp_path / "out" / "pictures")) == 2


def test_video_and_its_resumption(demo_detector, tmp_path):
    sources = [SCENE, make_video(tmp_path / "clip é.avi")]
    with pytest.raises(KeyboardInterrupt):
        yoloconv.detect(demo_detector, sources, tmp_path / "out", progress=stop_after(4))
    assert not list((tmp_path / "out").rglob("*.mp4"))
    assert yoloconv.detect(demo_detector, sources, tmp_path / "out", resume=True).images == 6
    lines = records(tmp_path / "out")
    assert [line.get("frame") for line in lines] == [None, 0, 1, 2, 3, 4, 5]
    assert sorted(d["name"] for d in lines[-1]["detections"]) == sorted(d["name"] for d in lines[0]["detections"])
    written = cv2.VideoCapture(str(next((tmp_path / "out").rglob("clip é.mp4"))))
    assert (written.get(cv2.CAP_PROP_FRAME_COUNT), written.get(cv2.CAP_PROP_FPS)) == (6, 12)


@expects_warnings("is damaged")
def test_a_cut_off_video_is_reported(demo_detector, tmp_path):
    path = make_video(tmp_path / "clip.avi", 20)
    os.truncate(path, path.stat().st_size // 3)
    run = yoloconv.detect(demo_detector, path, tmp_path / "out", pictures=False)
    assert 0 < run.images < 20
    assert "may be cut off" in run.failures[0]


def test_names_stay_text(model, tmp_path, monkeypatch):
    names = ["a", "b", '=HYPERLINK("x"),\\', "007", "dont_show cross", '月"']
    (tmp_path / "n.names").write_text("\n".join(names), "utf-8")
    monkeypatch.chdir(copies(tmp_path, "@in.jpg"))
    yoloconv.detect(yoloconv.Detector(model, names="n.names"), "@in.jpg", "out", formats=["csv", "darknet"])
    objects = json.loads((tmp_path / "out" / "darknet.json").read_text())[0]["objects"]
    assert {entry["name"] for entry in objects} == {names[2], names[3], names[5]}
    rows = list(csv.DictReader((tmp_path / "out" / "detections.csv").read_text("utf-8-sig").splitlines()))
    assert {row["name"] for row in rows} == {f"'{names[2]}", "'007", names[5]}
    assert rows[0]["image"] == "'@in.jpg"


@pytest.mark.skipif(not os.path.exists("/proc/self/status"), reason="reads the peak memory from /proc")  # noqa: PTH110
def test_memory_stays_flat(tmp_path):
    model = yoloconv.convert(DEMO, None, tmp_path / "m.tflite", size=96)[0].path
    image = cv2.imencode(".jpg", cv2.resize(cv2.imread(str(SCENE)), (160, 160)))[1].tobytes()
    code = "import sys, yoloconv.cli as c; assert c.main(sys.argv[1:]) == 0; print(open('/proc/self/status').read())"
    peaks = []
    (tmp_path / "in").mkdir()
    for count in (500, 5000):
        for number in range(count):
            (tmp_path / "in" / f"{number}.jpg").write_bytes(image)
        status = python(
            code, "detect", model, tmp_path / "in", "-o", tmp_path / f"out{count}", "--format", "coco", "csv"
        )
        assert f"{count} images" in status
        peaks.append(int(status.split("VmHWM:")[1].split()[0]))
    print(f"peak kB: {peaks}")
    assert peaks[1] < 1.15 * peaks[0]


@expects_warnings("is empty")
def test_listing_a_large_folder_shows_progress(demo_detector, tmp_path):
    class Stages(list):
        def begin(self, stage, unit):
            self.append(stage)

        def __call__(self, done, total):
            self.append((done, total))
            if "" in self:
                raise KeyboardInterrupt

        def __bool__(self):
            return True

    (tmp_path / "in").mkdir()
    for number in range(2100):
        (tmp_path / f"in/{number}.jpg").touch()
    with pytest.raises(KeyboardInterrupt):
        yoloconv.detect(demo_detector, tmp_path / "in", tmp_path / "out", progress=(stages := Stages()))
    assert stages == [
        "listing",
        (1000, 0),
        (2000, 0),
        "naming",
        (1000, 2100),
        (2000, 2100),
        (2100, 2100),
        "",
        (1, 2100),
    ]


@expects_warnings("does not fit in memory")
def test_an_image_that_does_not_fit_in_memory_is_the_only_loss(demo_exports, tmp_path, monkeypatch):
    def fit(image, *rest, usual=pipeline.fit):
        if len(image) == 1:
            raise MemoryError
        return usual(image, *rest)

    monkeypatch.setattr(pipeline, "fit", fit)
    Image.new("RGB", (30, 1)).save(copies(tmp_path / "in", "a.jpg", "c.jpg") / "b.png")
    run = yoloconv.detect(demo_exports[".onnx"], tmp_path / "in", tmp_path / "out", batch=3)
    assert run.images == 2
    assert "b.png does not fit in memory" in run.failures[0]
