"""`--tile`, the pixel limit, `--classes` and `--agnostic`."""

import pickle
import runpy
import warnings

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import yoloconv
from tests.support import DEMO, SAMPLES, SHARED, examples, expects_warnings, needs_shared, records, trained
from yoloconv.boxes.geometry import Candidates
from yoloconv.detection import tiles
from yoloconv.images.image_files import read_image

SCENES = sorted(SAMPLES.glob("*.jpg"))


@pytest.fixture(scope="module")
def mosaic(tmp_path_factory, demo_detector):
    """Scenes at the model's own size, five across and four down, on no tile's grid."""
    folder, side = tmp_path_factory.mktemp("mosaic"), demo_detector.description.width
    canvas, lines = np.full((4 * side + 60, 5 * side + 70, 3), 114, np.uint8), []
    for number in range(20):
        scene = SCENES[number % len(SCENES)]
        pixels = cv2.imread(str(scene))
        pixels = cv2.resize(pixels, None, fx=(f := side / max(pixels.shape)), fy=f, interpolation=cv2.INTER_AREA)
        (height, width), left, top = pixels.shape[:2], 13 + number % 5 * (side + 11), 7 + number // 5 * (side + 13)
        canvas[top : top + height, left : left + width] = pixels
        for class_id, *box in np.loadtxt(scene.with_suffix(".txt"), ndmin=2):
            box = (np.array(box) * [width, height, width, height] + [left, top, 0, 0]) / np.tile(canvas.shape[1::-1], 2)
            lines.append(" ".join(map(str, [int(class_id), *box])))
    cv2.imwrite(str(folder / "mosaic.png"), canvas)
    (folder / "mosaic.txt").write_text("\n".join(lines))
    return folder


@expects_warnings("are shrunk")
@pytest.mark.parametrize("kind", ["fixed", "darknet", "any size"])
def test_tiles_find_small_objects_once_each(kind, mosaic, demo_exports, tmp_path):
    model = {"fixed": demo_exports[".tflite"], "darknet": DEMO}.get(kind)
    model = model or yoloconv.convert(DEMO, None, tmp_path / "any.onnx", size="any")[0].path
    plain, tiled = (yoloconv.Detector(model, tile=tile) for tile in (False, True))
    assert yoloconv.evaluate(plain, mosaic).map50 < 0.3 < 0.9 < yoloconv.evaluate(tiled, mosaic).map50
    found = tiled(mosaic / "mosaic.png")
    for class_id, *box in np.loadtxt(mosaic / "mosaic.txt"):
        near = np.abs(found.relative_boxes - box).max(axis=1) < 0.2 * max(box[2:])
        assert (near & (found.class_ids == class_id)).sum() <= 1
    assert list(pickle.loads(pickle.dumps(tiled))(mosaic / "mosaic.png")) == list(found)


@pytest.mark.parametrize("scale", [4, 9])
def test_objects_larger_than_a_tile_are_found_once(scale, demo_detector, demo_exports):
    tiled, pixels = yoloconv.Detector(demo_exports[".tflite"], tile=True), read_image(SAMPLES / "scene-1.jpg")
    usual, found = demo_detector(pixels), tiled(cv2.resize(pixels, None, fx=scale, fy=scale))
    large = usual[(usual.relative_boxes[:, 2:] * scale > 1).any(axis=1)]
    assert len(large) >= 3
    for wanted in large:
        alike = found[(found.class_ids == wanted.class_id) & (found.scores > 0.5)]
        offsets = np.abs(alike.boxes_xyxy / scale - wanted.box).max(axis=1) / (wanted.box[2] - wanted.box[0])
        assert np.sum(offsets < 0.5) == np.sum(offsets < 0.2) == 1  # one box, which fits, and no half of one


@examples(60)
@given(st.integers(1, 9000), st.integers(1, 9000), st.integers(200, 900), st.floats(0, 0.6))
def test_each_level_covers_the_image_with_its_overlap(width, height, side, overlap):
    planned = tiles.plan((width, height), tiles.Tiling((side, side), overlap, True), (416, 416), (416, 416))
    assert planned[-1][:4] == (0, 0, width, height)
    for size in {tile.width for tile in planned[:-1]}:
        for axis, length in enumerate((width, height)):
            starts = sorted({tile[axis] for tile in planned[:-1] if tile.width == size})
            assert starts[0] == 0
            assert starts[-1] + size >= length
            assert (np.diff(starts) <= size * (1 - overlap) + 1).all()


def test_shrinking_is_mentioned_once(cli, demo_exports, mosaic, tmp_path):
    model, large = demo_exports[".tflite"], mosaic / "mosaic.png"
    cv2.imwrite(str(tmp_path / "other.png"), cv2.imread(str(large))[5:, 5:])
    assert cli("detect", model, large, tmp_path / "other.png", "-o", tmp_path / "out").err.count("Add --tile") == 1
    assert cli("eval", model, mosaic).err.count("Add --tile") == 1
    assert "--tile" not in cli("detect", model, large, "--tile", "-o", tmp_path / "out").err
    assert "differed in: tiles" in cli("detect", model, large, "--resume", "-o", tmp_path / "out").err
    with warnings.catch_warnings(action="error", category=yoloconv.YoloconvWarning):
        yoloconv.Detector(model)(SCENES[0])


def test_the_pixel_limit(cli, demo_exports, tmp_path):
    cv2.imwrite(str(path := tmp_path / "wide.png"), np.zeros((9000, 20500), np.uint8))  # past Pillow's own limit too
    run = "detect", demo_exports[".tflite"], path, "-o", tmp_path / "out", "--no-pictures"
    refused = cli(*run)
    assert refused.status == 1
    assert "--max-pixels" in refused.err
    assert cli(*run, "--max-pixels", 200_000_000).status == 0
    assert records(tmp_path / "out")[0]["width"] == 20500


def test_classes(cli, demo_exports, demo_detector, tmp_path):
    model, everything = demo_exports[".tflite"], demo_detector(SCENES[0])
    first, second = sorted(set(everything.class_ids.tolist()))[:2]
    cli("detect", model, SCENES[0], "--classes", f"{demo_detector.names[first]},{second}", "-o", tmp_path)
    wanted = everything[np.isin(everything.class_ids, [first, second])]
    assert [found["name"] for found in records(tmp_path)[0]["detections"]] == wanted.names != everything.names
    whole, part = (yoloconv.evaluate(yoloconv.Detector(model, classes=c), SAMPLES) for c in (None, first))
    assert list(part.classes) == [entry for entry in whole.classes if entry.class_id == first]
    assert "no class 'stra'" in (error := cli("detect", model, SCENES[0], "--classes", "stra").err)
    assert "'star'" in error


def test_agnostic_suppression_leaves_one_class_to_a_box(demo_exports):
    def boxes(agnostic):
        detector = yoloconv.Detector(demo_exports[".tflite"], threshold=1e-4, agnostic=agnostic)
        return [found.box for found in detector(SCENES[0])]

    assert len(set(boxes(False))) < len(boxes(False))
    assert len(set(boxes(True))) == len(boxes(True)) > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [({"tile_overlap": 40}, "fraction"), ({"tile_size": 8}, "at least 32"), ({"classes": []}, "empty")],
)
def test_bad_options(options, message, demo_exports):
    with pytest.raises(yoloconv.UsageError, match=message):
        yoloconv.Detector(demo_exports[".tflite"], **options)


@pytest.mark.parametrize("size_hw", [(2000, 2000), (1500, 2600), (200, 3000), (900, 900)])
@pytest.mark.parametrize("shade", [0, 255])
def test_what_fills_a_tile_makes_no_object(size_hw, shade, demo_exports):
    for model in (DEMO, demo_exports[".tflite"]):
        assert list(yoloconv.Detector(model, tile=True)(np.full((*size_hw, 3), shade, np.uint8))) == []


def candidates(*rows):
    table = np.reshape(rows, (-1, 5))
    return Candidates(table[:, :4], table[:, 4].astype(np.float32), np.zeros(len(table), int))


def test_parts_and_cut_boxes_rank_below_whole_ones():
    fine, whole = tiles.Tile(0, 0, 500, 500, 200, 0, 200, 12), tiles.Tile(0, 0, 1000, 1000, np.inf, 200, np.inf, 0)
    wing, cut_off, bird = (0.4, 0.4, 0.3, 0.3, 0.8), (0.8, 0.85, 0.4, 0.2, 0.6), (0.2, 0.2, 0.3, 0.3, 0.9)
    kept, cut = tiles.gather([fine, whole], [candidates(wing, cut_off), candidates(bird)], (1000, 1000))
    assert tiles.absorb(kept, cut, False).scores == pytest.approx([0.8 * 0.35, 0.9, 0.6 * 0.5])


def test_sightings_of_one_object_are_averaged_by_their_scores():
    sightings = candidates((0.5, 0.5, 0.2, 0.2, 0.9), (0.54, 0.5, 0.2, 0.2, 0.3), (0.1, 0.1, 0.1, 0.1, 0.5))
    assert tiles.averaged(sightings.take([0, 2]), sightings).boxes_cxcywh[:, 0] == pytest.approx([0.51, 0.1])


@needs_shared
@pytest.mark.sweep
@pytest.mark.parametrize("name", ["yolov4-tiny", "yolo-fastest-1.1"])
@expects_warnings("Add --tile")
def test_tiles_lose_little_against_one_run_over_a_whole_mosaic(name, tmp_path):
    runpy.run_path(str(SHARED / "coco/mosaics.py"))["write_mosaics"](tmp_path / "mosaics")
    weights = trained(name)
    fixed = yoloconv.convert(weights, None, tmp_path / "m.tflite")[0].path
    ways = [(fixed, {}), (fixed, {"tile": True}), (weights, {"tile": True}), (weights, {"size": (3520, 3424)})]
    plain, *tiled, whole = (
        yoloconv.evaluate(yoloconv.Detector(model, threshold=0.005, **options), tmp_path / "mosaics").map50
        for model, options in ways
    )
    print(f"{name}: plain {plain}, tiles of an export and of Darknet files {tiled}, one run {whole}")
    assert plain < 0.05
    assert min(tiled) > whole - 0.04
