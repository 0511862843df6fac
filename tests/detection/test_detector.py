"""One image in, Darknet's detections out."""

import json
import struct
import time
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image

import yoloconv
from tests.support import (
    CONV,
    DEMO,
    NET,
    SAMPLES,
    SHARED,
    SUFFIXES,
    TINY,
    TINYS_MASK,
    expects_warnings,
    head,
    make_model,
    needs_shared,
    trained,
)
from training.scenes import TESTING, make_scene
from yoloconv.boxes.geometry import Candidates, corners, iou
from yoloconv.boxes.nms import suppress
from yoloconv.contract.decoding import score_rows
from yoloconv.contract.predictions import Rows
from yoloconv.images.image_files import read_image
from yoloconv.images.resize import Placement

SCENE = SAMPLES / "scene-1.jpg"


@needs_shared
@pytest.mark.parametrize("mode", ["stretch", "letterbox"])
@pytest.mark.parametrize("name", sorted(path.parent.name for path in SHARED.glob("models/*/detections.json")))
@expects_warnings(TINYS_MASK)
def test_detections_equal_darknets(name, mode):
    detector = yoloconv.Detector(trained(name), resize=mode)
    for photo, by_mode in json.loads(trained(name).with_name("detections.json").read_text()).items():
        ours, theirs = detector(SHARED / "photos" / photo), by_mode[mode]
        alike = np.zeros((len(theirs), len(ours)), bool)
        for row, entry in zip(alike, theirs, strict=True):
            overlap = iou(corners(np.array(entry["box"])).clip(0, 1) * np.tile(ours.image_wh, 2), ours.boxes_xyxy)
            row[:] = (
                (ours.class_ids == entry["class_id"]) & (np.abs(ours.scores - entry["score"]) < 1e-3) & (overlap > 0.99)
            )
        assert alike.any(axis=1).all(), photo
        assert alike.any(axis=0).all(), photo


@needs_shared
@expects_warnings(TINYS_MASK)
def test_the_published_dog():
    found = yoloconv.Detector(trained("yolov3-tiny"), resize="letterbox", threshold=0.5)(SHARED / "photos" / "dog.jpg")
    assert found.names == ["car", "bicycle", "dog", "truck", "car"]
    np.testing.assert_allclose(found.scores, [0.62, 0.59, 0.57, 0.56, 0.52], atol=0.01)


@needs_shared
def test_a_classifier_prints_its_top_classes(tmp_path, cli):
    outcome = cli("detect", trained("tiny-darknet"), SHARED / "photos" / "dog.jpg", "-o", tmp_path, "--top", 2)
    assert outcome.status == 0
    assert "dog.jpg: dogsled 45.1%, malamute" in outcome.out
    assert outcome.out.count("%") == 2


def test_the_demonstration_model_finds_fresh_objects(demo_detector):
    hits = objects = reported = 0
    for number in range(200):
        scene = make_scene(TESTING, number)
        found = demo_detector(scene.image_rgb)
        free = np.ones(len(found), bool)
        for box, class_id in zip(scene.boxes_xyxy, scene.class_ids, strict=True):
            free[np.flatnonzero(free & (found.class_ids == class_id) & (iou(box, found.boxes_xyxy) >= 0.5))[:1]] = False
        hits, objects, reported = hits + (~free).sum(), objects + len(scene.class_ids), reported + len(found)
    print(f"recall {hits / objects:.3f}, precision {hits / reported:.3f}, {objects} objects")
    assert hits / objects >= 0.9
    assert hits / reported >= 0.9
    assert DEMO.stat().st_size < 2_000_000


@pytest.mark.parametrize(
    ("kind", "beta", "kept"), [("default", 0.6, 1), ("greedynms", 5, 2), ("diounms", 0.6, 2), ("diounms", 5, 1)]
)
def test_suppression_measures(kind, beta, kept):
    # IoU is 0.5, and the penalty (1/25)^0.6 = 0.145 takes that below 0.45.
    found = Candidates(np.array([[0, 0, 3, 3], [1, 0, 3, 3]]) / 10, np.array([0.6, 0.9]), np.array([1, 1]))
    assert suppress(found, 0.45, kind, beta).scores.tolist() == [0.9, 0.6][:kept]
    assert len(suppress(found._replace(class_ids=np.array([0, 1])), 0.45, kind, beta).scores) == 2


def test_scores_are_products_strictly_above_the_threshold():
    found = score_rows(np.array([[1, 1, 1, 1, 0.5, 1, 0.75, 0.5]]), 0.25, ())
    assert (found.scores.tolist(), found.class_ids.tolist()) == ([0.5, 0.375], [0, 1])


@pytest.mark.parametrize("model", [*SUFFIXES, "weights", "raw"])
def test_every_kind_of_model_finds_the_labelled_objects(model, demo_exports, tmp_path):
    if model == "raw":
        yoloconv.convert(DEMO, None, tmp_path / "m.onnx", outputs="raw", batch=2)
    found = yoloconv.Detector(demo_exports.get(model, DEMO if model == "weights" else tmp_path / "m.onnx"))(SCENE)
    labels = np.loadtxt(SCENE.with_suffix(".txt"))
    assert sorted(found.class_ids) == sorted(labels[:, 0])
    assert all(iou(box, corners(found.relative_boxes)).max() > 0.75 for box in corners(labels[:, 1:]))


def test_settings_come_from_the_model_unless_given(tmp_path):
    files = make_model(tmp_path, NET + "letter_box=1\n" + CONV + head(extra="nms_kind=diounms\nbeta_nms=.7\n"))
    path = yoloconv.convert(*files, tmp_path / "m.tflite")[0].path
    own, given = (
        yoloconv.Detector(path).description,
        yoloconv.Detector(path, resize="stretch", nms_kind="default").description,
    )
    assert (own.resize, own.nms_kind, own.beta_nms, given.resize, given.nms_kind) == (
        "letterbox",
        "diounms",
        0.7,
        "stretch",
        "default",
    )
    for options, message in (({"size": 64}, "fixed at 48x32"), ({"threshold": 25}, "fraction from 0 to 1")):
        with pytest.raises(yoloconv.UsageError, match=message):
            yoloconv.Detector(path, **options)


def test_the_detections_type(demo_detector):
    found, from_array = demo_detector.detect_batch([SCENE, read_image(SCENE).astype(float)])
    assert list(found) == list(from_array)
    assert (np.diff(found.scores) <= 0).all()
    assert found[found.class_ids == 3].names == ["star", "star"]
    assert len(found[:2]) == 2
    empty = demo_detector(np.zeros((20, 30), np.uint8))
    assert (list(empty), empty.boxes_xyxy.shape, empty.image_wh) == ([], (0, 4), (30, 20))
    for array, message in (
        (np.full((9, 9, 3), 0.5), "Multiply it by 255"),
        (np.zeros((3, 9, 9)), "must be"),
        (np.full((9, 9), np.nan), "0 to 255"),
    ):
        with pytest.raises(yoloconv.ImageError, match=message):
            demo_detector(array)


def test_kinds_of_image(tmp_path):
    rgb = read_image(SCENE)[:60, :90]
    assert (read_image(SCENE) == cv2.imread(str(SCENE))[..., ::-1]).all()
    gray = rgb[..., :1].repeat(3, axis=2)
    for name, stored, wanted in (
        ("gray.png", rgb[..., 0], gray),
        ("gray16.png", rgb[..., 0].astype(np.uint16) * 257, gray),
        ("rgb16.png", rgb[..., ::-1].astype(np.uint16) * 257, rgb),
        ("rgb16.tif", rgb[..., ::-1].astype(np.uint16) * 257, rgb),
        ("alpha.png", np.dstack([rgb[..., ::-1], np.full((60, 90), 9, np.uint8)]), rgb),
    ):
        cv2.imwrite(str(tmp_path / name), stored)
        np.testing.assert_array_equal(read_image(tmp_path / name), wanted, name)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(rgb)).save(tmp_path / "turned.jpg", exif=exif, quality=100, subsampling=0)
    np.testing.assert_allclose(read_image(tmp_path / "turned.jpg"), rgb.astype(int), atol=5)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [9_000, 12_000, 100_000])
def test_a_huge_image_is_refused_from_its_header(side, tmp_path):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    (tmp_path / "huge.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(99))))
    started = time.process_time()
    with pytest.raises(yoloconv.ImageError, match="limit of 80,000,000 pixels"):
        read_image(tmp_path / "huge.png")
    assert time.process_time() - started < 1


def test_a_class_as_numpy_gives_it(demo_exports):
    assert set(yoloconv.Detector(demo_exports[".tflite"], classes=np.int64(1))(SCENE).class_ids) <= {1}


def test_a_nan_objectness_is_left_out_and_said(demo_detector):
    rows = np.tile(np.float32([50, 50, 20, 20, 0.9, 1, 0, 0, 0, 0, 0]), (2, 1))
    rows[0, 4] = np.nan
    with pytest.warns(yoloconv.YoloconvWarning, match="gives NaN"):
        assert demo_detector._pipeline.candidates(Rows(rows), Placement((0, 0), (100, 100))).scores == pytest.approx(
            [0.9]
        )


def test_gray_model_takes_gray_and_colour_images(tmp_path):
    detector = yoloconv.Detector(make_model(tmp_path, TINY.replace("channels=3", "channels=1"))[1], threshold=0.1)
    red = np.zeros((32, 48, 3), np.uint8)
    red[8:20, 10:30, 0] = 255
    from_colour, from_gray = detector(red), detector(np.where(red[..., 0], 76, 0).astype(np.uint8))
    assert len(from_gray) > 0
    assert list(from_colour) == list(from_gray)


def test_a_setting_cannot_be_assigned(demo_detector):
    with pytest.raises(AttributeError, match=r"Detector\(model, threshold=...\)"):
        demo_detector.threshold = 0.99
