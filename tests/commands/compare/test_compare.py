"""What `compare` reads, counts and says."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import yoloconv
from tests.support import DEMO, SAMPLES, SHARED, TINYS_MASK, copies, expects_warnings, needs_shared, records, trained

STAR = {"class_id": 3, "score": 0.9, "box": [10, 10, 50, 50]}


def journal(path, *lines, encoding="utf-8"):
    """A line is an image's name, and its objects."""
    path.write_text("".join(json.dumps({"image": name, "detections": own}) + "\r\n" for name, own in lines), encoding)
    return path


def counts(tmp_path, first, second, **options):
    sides = (journal(tmp_path / f"{n}.jsonl", ("a.jpg", own)) for n, own in enumerate((first, second)))
    result = yoloconv.compare(*sides, **options)
    return result.passed, result.same, result.changed, result.lost, result.new


@pytest.mark.parametrize(
    ("change", "wanted"),
    [
        ({"score": 0.909, "box": [11.4, 10, 50, 50]}, (True, 1, 0, 0, 0)),
        ({"score": 0.912}, (False, 0, 1, 0, 0)),
        ({"box": [10, 10, 50, 51.6]}, (False, 0, 1, 0, 0)),
        ({"box": [40, 40, 90, 90]}, (False, 0, 0, 1, 1)),
        ({"class_id": 2}, (False, 0, 0, 1, 1)),
    ],
)
def test_the_limits(change, wanted, tmp_path):
    assert counts(tmp_path, [STAR], [STAR | change]) == wanted


def test_the_threshold_twins_and_wider_limits(tmp_path):
    faint = STAR | {"class_id": 1}
    assert counts(tmp_path, [STAR, faint | {"score": 0.255}], [STAR]) == (True, 1, 0, 0, 0)
    assert counts(tmp_path, [STAR], [STAR, faint | {"score": 0.1}]) == (False, 1, 0, 0, 1)
    assert counts(tmp_path, [STAR], [STAR, faint | {"score": 0.1}], threshold=0.25)[0]
    assert counts(tmp_path, [STAR], [STAR, STAR]) == (False, 1, 0, 0, 1)
    assert counts(tmp_path, [STAR], [STAR | {"score": 0.85}], score_tolerance=0.06)[0]
    assert [counts(tmp_path, [STAR, faint], [STAR], allow=share)[0] for share in (49, 50)] == [False, True]


def test_comparing_nothing_fails_and_a_lacking_image_is_reported(tmp_path, cli):
    assert not counts(tmp_path, [], [])[0]
    first = journal(tmp_path / "a.jsonl", ("/x/day1/0.jpg", [STAR]), ("/x/day2/0.jpg", []))
    done = cli("compare", first, journal(tmp_path / "b.jsonl", ("D:\\day1\\0.jpg", [STAR]), encoding="utf-16"))
    assert done.status == 1
    assert "1 same" in done.out
    assert "lacks 1 image: /x/day2/0.jpg" in done.out
    done = cli("compare", first, journal(tmp_path / "b.jsonl", ("other.jpg", [STAR])))
    assert done.status == 1
    assert "no image in common" in done.out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"image": "b.jpg", "detections": [{"cla', "is cut off"),
        ("Loading the model", "is cut off, or is not JSON"),
        ('{"image": "b.jpg"}', "lacks the key 'detections'"),
        ('{"image": "a.jpg", "detections": []}', "listed a second time"),
        (json.dumps({"image": "b.jpg", "detections": [STAR | {"score": 90}]}), "not from 0 to 1"),
        (json.dumps({"image": "b.jpg", "detections": [STAR | {"box": [1, 2, 3]}]}), "four numbers"),
    ],
)
def test_a_bad_line_is_named(line, message, tmp_path):
    path = journal(tmp_path / "a.jsonl", ("a.jpg", [STAR]))
    path.write_text(path.read_text() + line)
    with pytest.raises(yoloconv.UsageError, match=f"a.jsonl:2\\b.*{message}"):
        yoloconv.compare(path, path)


def test_every_kind_of_side_is_the_same(demo_exports, demo_detector, tmp_path, cli):
    folder = yoloconv.detect(demo_detector, SAMPLES, tmp_path / "out", formats=["darknet"]).folder
    by_name = [
        (Path(each["image"]).name, [{k: x[k] for k in ("name", "score", "box")} for x in each["detections"]])
        for each in records(folder)
    ]
    (backwards,) = yoloconv.convert(DEMO, None, tmp_path / "b.onnx", classes="5,4,3,2,1,0", verify=False)
    recorded = folder, folder / "detections.jsonl", folder / "darknet.json", journal(tmp_path / "n.txt", *by_name)
    for other in (*demo_exports.values(), DEMO, backwards.path, *recorded):
        done = cli("compare", demo_exports[".tflite"], other, SAMPLES, "--json")
        assert (done.status, json.loads(done.out)["same"]) == (0, sum(len(own) for _, own in by_name)), other
    assert yoloconv.compare(folder, demo_detector).passed
    assert yoloconv.compare(*recorded[:1:-1], SAMPLES).passed
    (folder / "darknet.json").write_bytes((folder / "darknet.json").read_bytes()[:-300])
    assert "darknet.json:9 is cut off" in cli("compare", folder, folder / "darknet.json").err


def test_right_numbers_with_anothers_names_do_not_pass(demo_detector, tmp_path):
    scene = SAMPLES / "scene-1.jpg"
    found = [each._asdict() | {"name": demo_detector.names[each.class_id - 1]} for each in demo_detector(scene)]
    result = yoloconv.compare(demo_detector, journal(tmp_path / "a.jsonl", (str(scene), found)))
    assert not result.passed
    assert "calls class" in result.failure


def test_the_worst_images_are_drawn_and_never_become_sources(demo_exports, tmp_path):
    photos = copies(tmp_path / "photos", "a.jpg", "b.jpg")
    (small,) = yoloconv.convert(DEMO, None, tmp_path / "small.tflite", size=160, verify=False)
    for _ in range(2):
        result = yoloconv.compare(demo_exports[".tflite"], small.path, photos, output=photos / "out")
        assert not result.passed
        assert not result.cause
        assert result.pictures == len(result.drawn) == 2
    width, height = Image.open(result.drawn[0]).size
    assert width > 1.9 * height
    assert (photos / "out/earlier/1/differences").is_dir()


@pytest.mark.parametrize("side", [300, 1800])
def test_each_half_has_its_own_difference_in_colour_and_in_its_place(side, tmp_path):
    Image.new("RGB", (side, side)).save(tmp_path / "a.png")
    sides = []
    for name, start in (("lost", side / 6), ("new", side / 2)):
        box = [start, start, start + side / 3, start + side / 3]
        sides.append(journal(tmp_path / f"{name}.jsonl", (str(tmp_path / "a.png"), [STAR | {"box": box}])))
    (path,) = yoloconv.compare(*sides, output=tmp_path / "out").drawn
    pixels = np.asarray(Image.open(path))[-900:]
    for half, start in ((pixels[:, :900], 150), (pixels[:, -900:], 450)):
        ys, xs = np.nonzero(np.ptp(half, axis=2) > 80)
        assert (xs.min(), xs.max(), ys.max()) == pytest.approx((start, start + 300, start + 300), abs=4)


def test_what_cannot_be_drawn_is_said(tmp_path, caplog):
    photos = copies(tmp_path / "photos", "a.jpg")
    first = journal(tmp_path / "a.jsonl", ("a.jpg", [STAR]), ("elsewhere.jpg", [STAR]))
    second = journal(tmp_path / "b.jsonl", ("a.jpg", []), ("elsewhere.jpg", []))
    with caplog.at_level("INFO", "yoloconv"):
        result = yoloconv.compare(first, second, photos, output=tmp_path / "out")
    assert len(result.drawn) == 1
    assert "1 of the worst images" in caplog.text


@needs_shared
@expects_warnings(TINYS_MASK)
def test_tinys_two_masks_differ():
    weights = trained("yolov3-tiny")
    result = yoloconv.compare(yoloconv.Detector(weights, cfg="yolov3-tiny"), weights, SHARED / "photos")
    assert not result.passed
    assert result.same
    assert result.changed + result.lost


@needs_shared
@expects_warnings(TINYS_MASK)
@pytest.mark.parametrize("name", sorted(path.parent.name for path in SHARED.glob("models/*/detections.json")))
def test_darknets_own_detections_in_its_own_json(name, tmp_path):
    entries = []
    for photo, by_mode in json.loads(trained(name).with_name("detections.json").read_text()).items():
        objects = ",\n".join(
            '  {{"class_id":{}, "relative_coordinates":{{"center_x":{}, "center_y":{}, "width":{}, "height":{}}}, '
            '"confidence":{}}}'.format(each["class_id"], *each["box"], each["score"])
            for each in by_mode["stretch"]
        )
        entries.append(f'{{\n "frame_id":1, \n "filename":"data\\{photo}", \n "objects": [ \n{objects}\n ] \n}}')
    (tmp_path / "result.json").write_text("[\n" + ", \n".join(entries) + "\n]")
    result = yoloconv.compare(trained(name), tmp_path / "result.json", SHARED / "photos", resize="stretch")
    assert result.pictures == len(entries)
    assert not result.worst
    assert result.max_score_difference < 1e-3
    assert result.same == (tmp_path / "result.json").read_text().count("confidence")
