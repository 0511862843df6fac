"""Anchors are measured on pictures, and wrong ones are noticed."""

import re
import shutil

import numpy as np
import pytest

import yoloconv
from tests.helpers.endings import End, raw_export, with_ending
from tests.support import DEMO, SAMPLES, SHARED, expects_warnings, needs_shared, network_of, probe, trained
from training.scenes import TESTING, write_scenes
from yoloconv.darknet.weights import write_weights
from yoloconv.importing.loading import import_model
from yoloconv.measuring import known
from yoloconv.models.anchors import check_anchors
from yoloconv.models.reading import open_imported

UNLABELLED = SHARED / "coco/calibration"
LABELLED = SHARED / "coco/images"
COCO_MODELS = ("yolov3-tiny", "yolov4-tiny", "yolo-fastest-1.1", "yolo-fastest-1.1-xl")


def right_cfg(name):
    return "yolov3-tiny" if name == "yolov3-tiny" else trained(name).with_suffix(".cfg")


def with_wrong_anchors(cfg, folder, seed):
    """Each is wrong by a factor of 0.6 to 2.2."""
    text = cfg.read_text()
    if cfg.stem == "yolov3-tiny":
        text = re.sub(r"mask *= *0,1,2", "mask=1,2,3", text)
    values = np.array(re.findall(r"[\d.]+", re.search(r"(?m)^anchors *=(.*)", text)[1]), float)
    values *= np.exp(np.random.default_rng(seed).uniform(np.log(0.6), np.log(2.2), len(values)))
    listed = ",".join(f"{value:.2f}" for value in values)
    (folder / "wrong.cfg").write_text(re.sub(r"(?m)^anchors *=.*", f"anchors={listed}", text))
    return folder / "wrong.cfg"


def accuracy(weights, pictures=LABELLED, **options):
    return yoloconv.evaluate(yoloconv.Detector(weights, threshold=0.005, **options), pictures)


def anchors_of(detector):
    return np.vstack([head.anchors_wh for head in detector.description.heads])


@pytest.fixture
def no_known_sets(monkeypatch):
    monkeypatch.setattr(known, "_IN_PIXELS", {})
    monkeypatch.setattr(known, "_IN_CELLS", {})


@needs_shared
def test_the_official_tiny_gets_the_mask_of_its_training(tmp_path):
    weights = shutil.copy(trained("yolov3-tiny"), tmp_path / "alone.weights")
    (export,) = yoloconv.convert("yolov3-tiny", weights, tmp_path / "m.onnx")
    assert yoloconv.evaluate(export.path, LABELLED).map50 > 0.43
    assert yoloconv.Detector(weights).description.heads == export.description.heads
    with pytest.warns(yoloconv.YoloconvWarning, match=r"mask=1,2,3 at .*yolov3-tiny.cfg:\d+.*43.9.*29.0"):
        assert anchors_of(yoloconv.Detector(trained("yolov3-tiny")))[3].tolist() == [10, 14]


@expects_warnings("COCO's names are assumed")
def test_other_weights_keep_the_mask_of_the_bundled_cfg(tmp_path):
    (export,) = yoloconv.convert("yolov3-tiny", None, tmp_path / "m.onnx", random_weights=True, size=64)
    assert export.description.recipe.masks.value == ((3, 4, 5), (0, 1, 2))


@needs_shared
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("yolo-fastest-1.1-xl", {}),
        *(pytest.param(name, {}, marks=pytest.mark.sweep) for name in COCO_MODELS[:3]),
        pytest.param("yolov4-tiny", {"resize": "letterbox"}, marks=pytest.mark.sweep),
        pytest.param("yolov4-tiny", {"size": (512, 288)}, marks=pytest.mark.sweep),
    ],
)
def test_unlabelled_pictures_restore_the_map(name, options, tmp_path):
    weights = trained(name)
    cfg = with_wrong_anchors(weights.with_suffix(".cfg"), tmp_path, seed=1)
    true = accuracy(weights, cfg=right_cfg(name), **options)
    measured = accuracy(weights, cfg=cfg, anchors="measure", images=UNLABELLED, **options)
    assert measured.map > true.map - 0.01


@needs_shared
@pytest.mark.sweep
@pytest.mark.parametrize("name", COCO_MODELS)
def test_they_do_so_without_a_known_set(name, no_known_sets, tmp_path):
    test_unlabelled_pictures_restore_the_map(name, {}, tmp_path)


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    """Labelled, and more than the bundled eight."""
    return write_scenes(tmp_path_factory.mktemp("scenes"), 32, TESTING)


def test_the_demonstration_model_is_measured_by_its_labels(scenes, cli, tmp_path):
    cfg = with_wrong_anchors(DEMO.with_suffix(".cfg"), tmp_path, seed=0)
    done = cli("convert", cfg, DEMO, "--anchors", "measure", "--images", scenes, "-o", tmp_path / "m.onnx")
    assert done.status == 0 and "measured: 32 labelled images" in done.out
    assert len(re.findall(r"its anchors rest on \d+, \d+, \d+ objects\n  mask = .*\n  anchors = ", done.err)) == 3
    assert yoloconv.evaluate(tmp_path / "m.onnx", scenes).map > accuracy(DEMO, scenes).map - 0.02
    assert yoloconv.verify(tmp_path / "m.onnx", cfg, DEMO).passed


def test_it_refuses_and_says_what_to_bring(scenes, cli, tmp_path):
    shutil.copytree(scenes, tmp_path / "bare", ignore=shutil.ignore_patterns("*.txt"))
    command = "convert", DEMO, "--anchors", "measure", "-o", tmp_path / "m.onnx"
    for more, remedy in (
        ((), "Give some with --images"),
        (("--images", tmp_path / "bare"), "past the border of the image. Bring images with label files"),
        (("--images", next((tmp_path / "bare").iterdir())), "Bring about 64 images"),
    ):
        done = cli(*command, *more)
        assert done.status == 2 and remedy in done.err
    assert not (tmp_path / "m.onnx").exists()


def test_another_tools_raw_heads_are_measured(scenes, tmp_path):
    path = with_ending(raw_export((DEMO, None), tmp_path / "raw.onnx"), End("raw", "nchw"), tmp_path / "m.onnx")
    assert accuracy(path, scenes, anchors="measure", images=scenes).map > accuracy(DEMO, scenes).map - 0.02


def test_a_yolov2_head_is_measured_in_cells(scenes, tmp_path):
    """Each class's logistic becomes a softmax, which leaves the best class as it was."""
    first, *_ = DEMO.with_suffix(".cfg").read_text().partition("[yolo]")
    whole = import_model(DEMO, None)
    head = whole.network.heads[0].decoding
    cells_wh = np.array(head.anchors_wh) * head.grid_hw[0] / 416
    wrong = ",".join(map(str, (cells_wh * [[1.6, 0.7], [0.8, 1.5], [2, 1.2]]).ravel()))
    network = network_of(tmp_path, f"{first}[region]\nclasses=6\nnum=3\nsoftmax=1\nanchors={wrong}\n")
    write_weights(tmp_path / "model.weights", network, whole.weights[: len(network.layers)])
    detector = yoloconv.Detector(tmp_path / "model.weights", anchors="measure", images=scenes)
    np.testing.assert_allclose(anchors_of(detector), cells_wh, rtol=0.1)


def test_wrong_anchors_are_noticed_by_eval_and_convert(scenes, cli, tmp_path):
    cfg = with_wrong_anchors(DEMO.with_suffix(".cfg"), tmp_path, seed=0)
    finding = r"--anchors measure.*boxes of head \d \(anchor .*\) are \d\.\d times too"
    assert re.search(finding, cli("eval", DEMO, scenes, "--cfg", cfg, "--report", tmp_path / "r.html").err)
    assert re.search(finding, (tmp_path / "r.html").read_text())
    done = cli("convert", cfg, DEMO, "--images", scenes, "-o", tmp_path / "m.onnx")
    assert re.search(finding, done.err) and "its anchors are WRONG" in done.out


def test_the_verdict_keeps_the_proof_and_the_grounds_apart(scenes, cli, tmp_path):
    command = "convert", DEMO, "-o", tmp_path / "m.onnx"
    _, grounds = cli(*command).out.split("computes the model as it was read")
    assert "given: the cfg" in grounds and "anchors were not checked on images" in grounds
    done = cli(*command, "--images", scenes)
    assert "its anchors agree with the labels of" in done.out and not done.err


@needs_shared
@pytest.mark.parametrize("pictures", [LABELLED, UNLABELLED])
def test_tinys_wrong_mask_is_noticed(pictures, tmp_path):
    with pytest.warns(yoloconv.YoloconvWarning) as said:
        check(trained("yolov3-tiny").with_suffix(".cfg"), trained("yolov3-tiny"), pictures)
    assert re.search(r"boxes of head 1 .* are [12]\.\d times", str(said[-1].message))


@needs_shared
@pytest.mark.sweep
@pytest.mark.parametrize("pictures", [LABELLED, UNLABELLED, SAMPLES])
@pytest.mark.parametrize("name", [*COCO_MODELS, "person-gray", "yoloface-500k-v2", "tiny-darknet"])
def test_a_right_model_raises_no_alarm(name, pictures):
    assert "WRONG" not in str(check(right_cfg(name), trained(name), pictures))


def check(cfg, weights, pictures):
    """As `convert` does, without the conversion."""
    model = open_imported(import_model(cfg, weights))
    return check_anchors(model, model.description, yoloconv.some_pictures(pictures), None)


def test_an_untrained_model_is_no_evidence():
    assert "too few objects" in check(*probe("yolo_two_heads"), SAMPLES)
