"""What earlier releases wrote still opens."""

import shutil
from importlib.metadata import version

import numpy as np
import pytest
from packaging.version import Version

import yoloconv
from tests.support import (
    DATA,
    SAMPLES,
    SUFFIXES,
    expects_warnings,
    files_in,
    probe,
    records,
)
from yoloconv.contract.description import Description
from yoloconv.contract.recipe import Recipe

FOLDER = DATA / "version-2"
FILES = probe("yolo_two_heads")


@expects_warnings("reached that limit")
@pytest.mark.parametrize(
    ("name", "outputs"), [("nms.onnx", "nms"), ("yolov8.onnx", "yolov8"), ("model.keras", "boxes")]
)
def test_exports(name, outputs):
    if name == "model.keras" and Version(version("keras")) < Version("3.16"):
        pytest.skip("Keras 3.16 saved it, and Keras does not load a later version's files")
    assert yoloconv.verify(FOLDER / name, reference=FILES[0].with_suffix(".npz")).passed
    assert yoloconv.inspect(FOLDER / name).description.outputs == outputs
    ours, theirs = (yoloconv.Detector(model, threshold=0.4) for model in (FILES[1], FOLDER / name))
    assert theirs.names == ("cat", "犬", "=1+1")
    image = np.load(FILES[0].with_suffix(".npz"))["image"]
    wanted, found = ours(image)[:1], theirs(image)[:1]
    assert len(found) == 1
    np.testing.assert_allclose(found.boxes_xyxy, wanted.boxes_xyxy, atol=0.01)


def test_a_result_folder_resumes(tmp_path):
    folder = shutil.copytree(FOLDER / "results", tmp_path / "results")
    detector = yoloconv.Detector(FOLDER / "yolov8.onnx", threshold=0.42, iou_threshold=0.05, classes=1)
    yoloconv.detect(detector, SAMPLES / "scene-1.jpg", folder, scores=False, resume=True)
    assert records(folder)[:1] == records(FOLDER / "results")
    assert len(records(folder)) == 2
    assert set(files_in(folder)) == {
        *files_in(FOLDER / "results"),
        "earlier/1/detections.csv",
        "labels/scene-1.txt",
        "labels/classes.txt",
        "pictures/scene-1.jpg",
    }
    old, new = ((each / "detections.csv").read_bytes().splitlines() for each in (FOLDER / "results", folder))
    assert [line.rpartition(b",")[0] for line in new[: len(old)]] == old  # `seconds` has been added


TWO_HEADS = probe("yolo_two_heads")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_files_of_format_version_1_still_open(suffix):
    path = DATA / "version-1" / f"model{suffix}"
    assert yoloconv.verify(path, reference=TWO_HEADS[0].with_suffix(".npz")).passed
    description = yoloconv.Detector(path).description
    assert (description.names, description.nms_kind, description.resize) == (
        ("cat", "犬", "=1+1"),
        "greedynms",
        "letterbox",
    )


def test_results_of_format_version_1_still_resume(tmp_path):
    folder = shutil.copytree(DATA / "version-1" / "results", tmp_path / "results")
    model = DATA / "version-1" / "model.tflite"
    run = yoloconv.detect(
        yoloconv.Detector(model, threshold=0.42, iou_threshold=0.05),
        SAMPLES / "scene-1.jpg",
        folder,
        formats=["darknet"],
        pictures=False,
        resume=True,
    )
    assert run.images == 1
    assert (folder / "darknet.json").read_text().count("frame_id") == 2


def test_a_later_or_damaged_description_is_explained():
    description = Description(8, 8, 3, ("a",), recipe=Recipe())
    text = description.to_json()
    assert Description.from_json(text.replace("{", '{"added_later": 1, ', 1), "m") == description
    with pytest.raises(yoloconv.ModelError, match="Upgrade yoloconv"):
        Description.from_json(text.replace('"format_version": 1', '"format_version": 3'), "m")
    for damaged in (text[:-9], "[]", text.replace("stretch", "squash")):
        with pytest.raises(yoloconv.ModelError, match="description is damaged"):
            Description.from_json(damaged, "m")


RELEASE_3 = DATA / "release-0.3"
ANCHORS = "5,7,14,11"


@pytest.mark.parametrize("name", ["from-checkpoint.onnx", "from-checkpoint.tflite"])
def test_an_export_from_a_checkpoint(name, tmp_path):
    description = yoloconv.inspect(RELEASE_3 / name).description
    assert description.names == ("cat", "dog", "Fußgänger")
    assert {fact.origin for fact in description.recipe.facts.values()} == {"unknown"}
    assert (description.recipe.trainer.value, description.recipe.anchors.value) == ("keras-yolo3", ((5, 7), (14, 11)))
    result = yoloconv.verify(RELEASE_3 / name, RELEASE_3 / "model.cfg", RELEASE_3 / "trained.h5", anchors=ANCHORS)
    assert result.passed
    assert "other" not in str(result)
    (again,) = yoloconv.convert(RELEASE_3 / "model.cfg", RELEASE_3 / name, tmp_path / "again.onnx", anchors=ANCHORS)
    assert (again.description.heads, again.description.resize) == (description.heads, "letterbox")


@pytest.mark.parametrize("name", ["two-classes.pb", "two-classes.onnx"])
def test_an_export_with_fewer_classes(name):
    assert yoloconv.Detector(RELEASE_3 / name).names == ("Fußgänger", "cat")
    assert yoloconv.verify(RELEASE_3 / name, RELEASE_3 / "model.cfg", RELEASE_3 / "model.weights").passed


def resumed(name, detector, tmp_path, **options):
    folder = shutil.copytree(RELEASE_3 / name, tmp_path / name)
    before = records(folder)
    yoloconv.detect(detector, SAMPLES / "scene-1.jpg", folder, resume=True, **options)
    assert records(folder)[:-1] == before
    assert before[0]["detections"]
    return folder


def test_a_result_folder_with_a_data_set(tmp_path):
    detector = yoloconv.Detector(RELEASE_3 / "model.weights", threshold=0.65)
    folder = resumed("results", detector, tmp_path, formats=["dataset", "csv"])
    for name in ("dataset/images/scene-0.jpg", "dataset/labels/scene-0.txt", "pictures/scene-0.jpg"):
        assert (folder / name).read_bytes() == (RELEASE_3 / "results" / name).read_bytes()
    assert (folder / "dataset/labels/scene-1.txt").exists()


def test_result_folders_of_a_checkpoint_and_of_its_export(tmp_path):
    detector = yoloconv.Detector(RELEASE_3 / "from-checkpoint.onnx", threshold=0.65)
    resumed("results-of-export", detector, tmp_path, pictures=False)
    detector = yoloconv.Detector(RELEASE_3 / "trained.h5", cfg=RELEASE_3 / "model.cfg", anchors=ANCHORS, threshold=0.65)
    with pytest.warns(yoloconv.YoloconvWarning, match="the cfg and anchors"):
        resumed("results-of-checkpoint", detector, tmp_path, pictures=False)
