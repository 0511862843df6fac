"""What the second release wrote still opens."""

import shutil

import numpy as np
import pytest

import yoloconv
from tests.support import DATA, SAMPLES, files_in, probe, records

FOLDER = DATA / "version-2"
FILES = probe("yolo_two_heads")


@pytest.mark.parametrize(
    ("name", "outputs"), [("nms.onnx", "nms"), ("yolov8.onnx", "yolov8"), ("model.keras", "boxes")]
)
def test_exports(name, outputs):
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
    assert records(folder)[:1] == records(FOLDER / "results") and len(records(folder)) == 2
    assert set(files_in(folder)) == {
        *files_in(FOLDER / "results"),
        "labels/scene-1.txt",
        "labels/classes.txt",
        "pictures/scene-1.jpg",
    }
    old, new = ((each / "detections.csv").read_bytes().splitlines() for each in (FOLDER / "results", folder))
    assert [line.rpartition(b",")[0] for line in new[: len(old)]] == old  # `seconds` has been added
