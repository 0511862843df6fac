"""All that changes results must stop a resumed run, and a model is all of its files."""

import pickle

import onnx
import pytest

import yoloconv
from tests.support import DEMO, SAMPLES

SCENE = SAMPLES / "scene-1.jpg"


@pytest.mark.parametrize(
    ("options", "word"),
    [
        ({"agnostic": True}, "agnostic"),
        ({"classes": 1}, "classes"),
        ({"threshold": 0.5}, "threshold"),
        ({"iou_threshold": 0.2}, "iou_threshold"),
        ({"resize": "letterbox"}, "resize"),
        ({"nms_kind": "diounms"}, "nms_kind"),
    ],
)
def test_each_setting(options, word, demo_exports, demo_detector, tmp_path):
    yoloconv.detect(demo_detector, SCENE, tmp_path)
    with pytest.raises(yoloconv.UsageError, match=f"differed in: {word}\\."):
        yoloconv.detect(yoloconv.Detector(demo_exports[".tflite"], **options), SAMPLES, tmp_path, resume=True)


def test_an_export_that_keeps_only_the_best_class(demo_exports, tmp_path):
    yoloconv.detect(demo_exports[".onnx"], SCENE, tmp_path / "out")
    (export,) = yoloconv.convert(DEMO, None, tmp_path / "d.onnx", target="deepstream", verify=False)
    with pytest.raises(yoloconv.UsageError, match="best class"):
        yoloconv.detect(export.path, SAMPLES, tmp_path / "out", resume=True)


def test_tiles_of_one_size_that_are_seen_at_another_scale(demo_exports, tmp_path):
    yoloconv.detect(yoloconv.Detector(DEMO, tile_size=640, tile_overlap=0.3), SCENE, tmp_path)
    with pytest.raises(yoloconv.UsageError, match="differed in: tiles"):
        shrunk = yoloconv.Detector(demo_exports[".onnx"], tile_size=640, tile_overlap=0.3)
        yoloconv.detect(shrunk, SAMPLES, tmp_path, resume=True)


def test_weights_that_are_stored_apart(demo_exports, demo_detector, tmp_path):
    onnx.save(onnx.load(demo_exports[".onnx"]), path := tmp_path / "m.onnx", save_as_external_data=True, location="w")
    yoloconv.detect(detector := yoloconv.Detector(path), SCENE, tmp_path / "out")
    pickled, weights = pickle.dumps(detector), tmp_path / "w"
    weights.write_bytes(bytes(4) + weights.read_bytes()[4:])
    with pytest.raises(yoloconv.UsageError, match="differed in: model"):
        yoloconv.detect(path, SAMPLES, tmp_path / "out", resume=True)
    weights.unlink()
    assert pickle.loads(pickled)(SCENE).names == demo_detector(SCENE).names
    with pytest.raises(yoloconv.ModelError, match="keeps its weights in 'w', which is not beside it"):
        yoloconv.Detector(path)
