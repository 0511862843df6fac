"""Verification switches off what an engine does for speed. A user's program does not, so both must agree."""

import gc
import pickle
import tempfile

import cv2
import numpy as np
import pytest

import yoloconv
from tests.support import DEMO, SAMPLES
from yoloconv.engines.runner import EngineOptions
from yoloconv.engines.table import open_runner
from yoloconv.images.image_files import read_image
from yoloconv.images.resize import fit
from yoloconv.importing.identify import open_export
from yoloconv.models import in_memory

SCENE = SAMPLES / "scene-1.jpg"
KINDS = [{}, {"outputs": "raw"}, {"outputs": "nms"}, {"size": "any"}, {"input_type": "uint8"}, {"layout": "nchw"}]


def under_both(path, batch):
    """TensorFlow's optimizer and constants, OpenCV's Winograd, Keras' compiled call, and the choice of engine."""
    file = open_export(path)
    names = [file.description.node(role) for role in file.description.output_roles]
    runs = (open_runner(file, EngineOptions(1, verifying=flag)).run(batch, names) for flag in (True, False))
    return zip(*(run.values() for run in runs), strict=True)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *(("m.pb", options) for options in KINDS),
        ("m", {"format": "savedmodel", "outputs": "nms"}),
        ("m.keras", {}),
        ("m.keras", {"outputs": "raw"}),
        ("m.onnx", {"target": "opencv"}),
        ("m.onnx", {"target": "opencv-model"}),
    ],
)
def test_each_kind_of_export(name, options, tmp_path):
    (export,) = yoloconv.convert(DEMO, None, tmp_path / name, verify=False, **options)
    own = export.description
    batch = own.input_encoding.feed([fit(read_image(SCENE), own.input_shape, "stretch")[0].round()])
    for exact, usual in under_both(export.path, batch):
        np.testing.assert_allclose(usual, exact, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("resize", ["stretch", "letterbox", "crop"])
def test_encoded_images_of_any_height(resize, tmp_path):
    """Whether Darknet's last row is black hangs on the last bit of a division."""
    options = {"size": (256, 160), "resize": resize, "verify": False}
    yoloconv.convert(DEMO, None, tmp_path / "e.pb", input_type="encoded", **options)
    plain = yoloconv.convert(DEMO, None, tmp_path / "m.tflite", **options)[0]
    images = [cv2.resize(read_image(SCENE), (400, height)) for height in (*range(295, 305), *range(160, 330, 9))]
    inputs = [fit(image, plain.description.input_shape, resize)[0] for image in images]
    runner = open_runner(open_export(plain.path), EngineOptions(1))
    wanted = np.concatenate([runner.run(pixels[None], ["detections"])["detections"] for pixels in inputs])
    files = np.array([cv2.imencode(".png", image[..., ::-1])[1].tobytes() for image in images], object)
    for found in next(under_both(tmp_path / "e.pb", files)):
        np.testing.assert_allclose(found[..., 4:], wanted[..., 4:], atol=1e-4)


def test_a_large_model_waits_in_a_file_that_goes_with_it(monkeypatch, tmp_path):
    wanted = yoloconv.Detector(DEMO, engine="onnxruntime")(SCENE).scores
    monkeypatch.setattr(in_memory, "_LARGE_BYTES", 0)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    detector = yoloconv.Detector(DEMO, engine="onnxruntime")
    assert len(list(tmp_path.rglob("model"))) == 1
    np.testing.assert_array_equal(detector(SCENE).scores, wanted)
    pickled = pickle.dumps(detector)
    del detector
    gc.collect()
    assert not list(tmp_path.iterdir())
    np.testing.assert_array_equal(pickle.loads(pickled)(SCENE).scores, wanted)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "no room"))
    np.testing.assert_array_equal(yoloconv.Detector(DEMO, engine="onnxruntime")(SCENE).scores, wanted)
