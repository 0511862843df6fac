"""One rule finds the files that a list, a .data file or COCO JSON names, and every guess is announced."""

import json
import shutil
import warnings

import numpy as np
import pytest
from PIL import Image

import yoloconv
from tests.support import DEMO, FAULTS, SAMPLES, copies, expects_warnings, files_in, informs, records
from yoloconv import YoloconvWarning
from yoloconv.darknet.names import read_names
from yoloconv.images.image_set import ImageSet

SCENE, OTHER = SAMPLES / "scene-1.jpg", SAMPLES / "scene-5.jpg"


@pytest.fixture(scope="module")
def detector(demo_exports):
    return yoloconv.Detector(demo_exports[".tflite"], threshold=0.5)


def write_coco(path, detector, images, edit=lambda stored: None):
    """Labels that are the model's own detections, so that it scores 100. `images` maps file names to files."""
    stored = {
        "images": [],
        "annotations": [],
        "categories": [{"id": n + 1, "name": name} for n, name in enumerate(detector.names)],
    }
    for number, (name, image) in enumerate(images.items()):
        found = detector(image)
        stored["images"].append(
            {"id": number, "file_name": name, "width": found.image_wh[0], "height": found.image_wh[1]}
        )
        for class_id, _, _, (x0, y0, x1, y1) in found:
            stored["annotations"].append(
                {"image_id": number, "category_id": class_id + 1, "bbox": [x0, y0, x1 - x0, y1 - y0]}
            )
    edit(stored)
    path.write_text(json.dumps(stored))
    return path


def test_two_entries_never_become_one_file(tmp_path, cli):
    (copies(tmp_path, "0.jpg") / "list.txt").write_text("day1/0.jpg\nday2/0.jpg\n")
    outcome = cli("detect", DEMO, tmp_path / "list.txt", "-o", tmp_path / "out")
    assert outcome.status == 1
    assert records(tmp_path / "out") == []
    assert "day1/0.jpg: there is no such file" in outcome.err
    assert "day2/0.jpg: there is no such file" in outcome.err


@pytest.mark.parametrize("root", ["/content/drive/set/", "C:\\Users\\me\\set\\", "elsewhere/"])
def test_a_list_from_another_machine_moves_as_a_whole(root, tmp_path, facts):
    copies(tmp_path, "day1/0.jpg", "day2/0.jpg", "0.jpg", "lists/0.jpg")
    (tmp_path / "lists" / "all.txt").write_text("".join(f"{root}day{n}/0.jpg\n" for n in (1, 2, 3)))
    assert ImageSet.of(tmp_path / "lists" / "all.txt").paths == [tmp_path / f"day{n}" / "0.jpg" for n in (1, 2, 3)]
    assert f"its paths are taken from {tmp_path}, so that" in facts()


def test_paths_as_written_need_no_warning_and_repeats_get_one(tmp_path, monkeypatch):
    monkeypatch.chdir(copies(tmp_path, "data/obj/a.jpg"))
    for line in ("data/obj/a.jpg", "obj/a.jpg", tmp_path / "data/obj/a.jpg"):
        (tmp_path / "data" / "list.txt").write_text(f"{line}\n")
        with warnings.catch_warnings(action="error"):
            assert ImageSet.of("data/list.txt").paths[0].samefile("data/obj/a.jpg")
    (tmp_path / "data" / "list.txt").write_text("obj/a.jpg\n./obj/a.jpg\n")
    with informs("already listed"):
        assert len(ImageSet.of("data/list.txt").paths) == 1


@expects_warnings("fits both")
def test_a_data_file_means_its_own_project(tmp_path, monkeypatch):
    for project in "AB":
        data = copies(tmp_path / project / "data", "obj/0.jpg", "obj/1.jpg")
        (data / "obj.names").write_text(f"{project}\n")
        (data / "valid.txt").write_text("data/obj/0.jpg\n")
        (data / "train.txt").write_text("data/obj/1.jpg\n")
        (data / "obj.data").write_text("names=data/obj.names\nvalid=data/valid.txt\ntrain=data/train.txt\n")
    monkeypatch.chdir(tmp_path / "B")
    with pytest.warns(YoloconvWarning, match="fits both .*/A/data/obj.names and data/obj.names. The first is used"):
        assert read_names("../A/data/obj.data", 1) == ("A",)
    assert ImageSet.of("../A/data/obj.data").paths == [tmp_path / "A/data/obj/0.jpg"]
    assert ImageSet(("../A/data/obj.data",), is_for_calibration=True).paths == [tmp_path / "A/data/obj/1.jpg"]


def test_a_data_file_is_a_source_and_a_calibration_set(tmp_path, cli):
    (tmp_path / "list.txt").write_text("".join(f"{path}\n" for path in SAMPLES.glob("*.jpg")))
    (data := tmp_path / "obj.data").write_text("valid=list.txt\n")
    model = tmp_path / "m.tflite"
    assert cli("convert", DEMO, "-o", model, "--size", 224, "--quantize", "int8", "--calibration", data).status == 0
    assert "8 images" in cli("detect", model, data, "-o", tmp_path / "out").out


def test_coco_images_are_those_beside_the_json(detector, tmp_path, monkeypatch):
    path = write_coco(copies(tmp_path / "set", "images/0.jpg") / "truth.json", detector, {"0.jpg": SCENE})
    monkeypatch.chdir(copies(tmp_path, "0.jpg", image=OTHER))
    with pytest.warns(YoloconvWarning, match="fits both"):
        assert yoloconv.evaluate(detector, path).map50 == 1


@expects_warnings("are both in", "fits both")
@pytest.mark.parametrize(
    ("place", "name"),
    [
        ("truth.json", "val/0.jpg"),
        ("truth.json", "/old/val/0.jpg"),
        ("val.json", "0.jpg"),
        ("set/val/truth.json", "0.jpg"),
    ],
)
def test_coco_names_that_repeat_in_two_folders(place, name, detector, tmp_path):
    copies(copies(tmp_path / "set", "val/0.jpg"), "train/0.jpg", image=OTHER)
    result = yoloconv.evaluate(detector, tmp_path / "set", labels=write_coco(tmp_path / place, detector, {name: SCENE}))
    assert (result.map50, result.images) == (1, 1)


def test_coco_names_that_could_mean_either_folder(detector, tmp_path):
    copies(tmp_path / "set", "val/0.jpg", "train/0.jpg")
    with pytest.raises(
        yoloconv.UsageError, match="fits both .*train/0.jpg and .*val/0.jpg.\n  help: Name the one folder"
    ):
        yoloconv.evaluate(
            detector, tmp_path / "set", labels=write_coco(tmp_path / "x.json", detector, {"0.jpg": SCENE})
        )


def test_coco_names_without_their_folders(detector, tmp_path, facts):
    copies(copies(tmp_path / "set", "a/0.jpg"), "b/1.jpg", image=OTHER)
    labels = write_coco(tmp_path / "x.json", detector, {"0.jpg": SCENE, "1.jpg": OTHER})
    result = yoloconv.evaluate(detector, tmp_path / "set", labels=labels)
    assert (result.map50, result.images) == (1, 2)
    assert "by their file names alone" in facts()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda stored: stored["images"][1].update(id=0), "2 of its images have the id 0"),
        (lambda stored: stored["categories"][1].update(id=1), "2 of its categories have the id 1"),
        (lambda stored: stored["images"][1].update(file_name="link.jpg"), "are the same file"),
        (lambda stored: [entry.update(bbox=[0.1] * 4) for entry in stored["annotations"]], "in pixels"),
    ],
)
def test_ambiguous_coco_json(edit, message, detector, tmp_path):
    path = write_coco(copies(tmp_path, "0.jpg", "1.jpg") / "x.json", detector, {"0.jpg": SCENE, "1.jpg": SCENE}, edit)
    (tmp_path / "link.jpg").symlink_to("0.jpg")
    with pytest.raises(yoloconv.LabelError, match=message):
        yoloconv.evaluate(detector, path)


@pytest.mark.parametrize(("orientation", "turns"), [(6, 1), (8, -1)])
def test_coco_labels_that_ignore_the_exif_rotation(orientation, turns, detector, tmp_path):
    def as_stored(stored):
        stored["images"][0].update(width=380, height=416)
        for entry in stored["annotations"]:
            x, y, w, h = entry["bbox"]
            entry["bbox"] = [y, 416 - x - w, h, w] if turns == 1 else [380 - y - h, x, h, w]

    exif, pixels = Image.Exif(), np.rot90(np.asarray(Image.open(SCENE))[:380], turns)
    exif[0x0112] = orientation
    Image.fromarray(pixels).save(image := tmp_path / "0.png", exif=exif)
    assert yoloconv.evaluate(detector, write_coco(tmp_path / "upright.json", detector, {"0.png": image})).map == 1
    path = write_coco(tmp_path / "stored.json", detector, {"0.png": image}, as_stored)
    assert yoloconv.evaluate(detector, path, labelled_on="stored").map == 1
    Image.fromarray(np.rot90(pixels, -turns)).save(image)
    with pytest.raises(yoloconv.LabelError, match="has no EXIF rotation"):
        yoloconv.evaluate(detector, path)


def test_coco_numbers_that_were_saved_as_text(detector, tmp_path):
    def as_text(stored):
        stored["images"][0].update(width="416", height="416")
        for entry in stored["annotations"]:
            entry.update(bbox=list(map(str, entry["bbox"])), iscrowd="0")

    assert (
        yoloconv.evaluate(
            detector, write_coco(copies(tmp_path, "0.jpg") / "x.json", detector, {"0.jpg": SCENE}, as_text)
        ).map
        == 1
    )


def test_categories_that_are_paired_by_order_are_shown(detector, tmp_path):
    path = write_coco(
        copies(tmp_path, "0.jpg") / "x.json",
        detector,
        {"0.jpg": SCENE},
        lambda stored: stored["categories"][3].update(name="Stern"),
    )
    with pytest.warns(YoloconvWarning, match="by order.*stern = star"):
        assert yoloconv.evaluate(detector, path).map50 == 1


def test_one_label_file_cannot_serve_two_images(detector, tmp_path):
    copies(tmp_path, "day/0.jpg", "val/0.jpg")
    copies(tmp_path, "labels/0.txt", image=SCENE.with_suffix(".txt"))
    with pytest.raises(yoloconv.LabelError, match="would label both"):
        yoloconv.evaluate(detector, tmp_path)
    shutil.copy(OTHER.with_suffix(".txt"), tmp_path / "val" / "0.txt")
    with pytest.warns(YoloconvWarning, match="so .*labels/0.txt is not used"):
        yoloconv.evaluate(detector, tmp_path / "val")


def test_a_crowded_image_and_the_names_of_a_data_file(tmp_path, cli):
    dense = shutil.copytree(FAULTS / "dense", tmp_path / "dense")
    (dense / "dense.data").rename(dense / "set.data").write_text("valid=list.txt\nnames=set.names\n")
    (dense / "dense.names").rename(dense / "set.names")
    (dense / "other.names").write_text("other\n")
    command = "eval", dense / "dense.weights", dense / "set.data", "--json"
    report = json.loads(cli(*command).out)
    assert (report["map50"], report["classes"][0]["name"], report["classes"][0]["objects"]) == (1, "cell", 256)
    assert "'cell' is not a class of the model" in cli(*command, "--names", dense / "other.names").err


def test_the_users_images_in_the_output_folder_are_not_passed_over(demo_detector, tmp_path):
    photos = copies(tmp_path / "photos", "a.jpg", "sub/b.jpg", "sub/pictures/c.jpg")
    for given in (photos, photos / "**/*.jpg"):
        with pytest.raises(yoloconv.UsageError, match="b.jpg lies in the output folder"):
            yoloconv.detect(demo_detector, given, photos / "sub")
    assert files_in(photos) == ["a.jpg", "sub/b.jpg", "sub/pictures/c.jpg"]


@expects_warnings("Add --tile")
def test_no_drawing_is_taken_for_a_source(demo_detector, demo_exports, tmp_path):
    photos = copies(tmp_path / "photos", "a.jpg", "differences/mine.jpg")
    lenient = yoloconv.Detector(demo_exports[".tflite"], threshold=0.001)
    for _ in range(2):
        assert yoloconv.compare(demo_detector, lenient, photos, output=photos / "diff").drawn
        yoloconv.detect(demo_detector, photos, photos / "out", crops=True)
    for given in (photos, photos / "**/*.jpg", photos / "**"):
        assert yoloconv.detect(demo_detector, given, tmp_path / "other").images == 2
    assert yoloconv.detect(demo_detector, photos / "diff/differences/*.jpg", tmp_path / "other").images == 2


@expects_warnings("1 .cr2, 1 .svg", "It was skipped")
def test_a_photograph_that_is_not_read_is_a_failure(demo_detector, tmp_path):
    photos = copies(tmp_path / "photos", "a.jpg", "a.cr2", "b.jxl", "logo.svg")
    (failure,) = yoloconv.detect(demo_detector, photos, tmp_path / "out").failures
    assert "b.jxl is in a format that is not read" in failure
    with pytest.raises(yoloconv.ImageError, match="b.jxl"):
        yoloconv.convert(DEMO, None, tmp_path / "m.onnx", images=photos)


def test_a_model_is_not_taken_for_an_image(demo_exports, cli, tmp_path):
    done = cli("detect", demo_exports[".onnx"], DEMO, SAMPLES, "-o", tmp_path / "out")
    assert done.status == 2
    assert "is a model's file" in done.err
    assert not (tmp_path / "out").exists()
