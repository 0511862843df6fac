"""Anchors are measured on images, and wrong ones are noticed."""

import re
import shutil

import numpy as np
import pytest

import yoloconv
from tests.helpers import manual
from tests.helpers.endings import End, raw_export, with_ending
from tests.support import DEMO, SAMPLES, SHARED, expects_warnings, needs_shared, network_of, probe, trained
from training.scenes import TESTING, write_scenes
from yoloconv.anchors import known_sets
from yoloconv.anchors.mismatch import anchor_check
from yoloconv.anchors.slots import SlotModel
from yoloconv.darknet.weights import write_weights
from yoloconv.images.image_set import Sample
from yoloconv.importing.loader import import_model
from yoloconv.models.anchors import check_anchors
from yoloconv.models.weights import open_imported

UNLABELLED = SHARED / "coco/calibration"
LABELLED = SHARED / "coco/images"
COCO_MODELS = ("yolov3-tiny", "yolov4-tiny", "yolo-fastest-1.1", "yolo-fastest-1.1-xl")


def right_cfg(name):
    return "yolov3-tiny" if name == "yolov3-tiny" else trained(name).with_suffix(".cfg")


def with_wrong_anchors(cfg, folder, seed=0, factor=None):
    """Each is wrong by a factor of 0.6 to 2.2, or all by the one that is given."""
    text = cfg.read_text()
    if cfg.stem == "yolov3-tiny":
        text = re.sub(r"mask *= *0,1,2", "mask=1,2,3", text)
    values = np.array(re.findall(r"[\d.]+", re.search(r"(?m)^anchors *=(.*)", text)[1]), float)
    values *= factor or np.exp(np.random.default_rng(seed).uniform(np.log(0.6), np.log(2.2), len(values)))
    listed = ",".join(f"{value:.2f}" for value in values)
    (folder / "wrong.cfg").write_text(re.sub(r"(?m)^anchors *=.*", f"anchors={listed}", text))
    return folder / "wrong.cfg"


def accuracy(weights, labelled=LABELLED, **options):
    return yoloconv.evaluate(yoloconv.Detector(weights, threshold=0.005, **options), labelled)


def anchors_of(detector):
    return np.vstack([head.anchors_wh for head in detector.description.heads])


@pytest.fixture
def no_known_sets(monkeypatch):
    monkeypatch.setattr(known_sets, "_IN_PIXELS", {})
    monkeypatch.setattr(known_sets, "_IN_CELLS", {})


@needs_shared
def test_the_official_tiny_gets_the_mask_of_its_training(tmp_path):
    weights = shutil.copy(trained("yolov3-tiny"), tmp_path / "alone.weights")
    (export,) = yoloconv.convert("yolov3-tiny", weights, tmp_path / "m.onnx")
    assert yoloconv.evaluate(export.path, LABELLED).map50 > 0.43
    assert yoloconv.Detector(weights).description.heads == export.description.heads
    with pytest.warns(yoloconv.YoloconvWarning, match=r"(?s)yolov3-tiny.cfg:\d+.*43.9.*29.0.*mask=1,2,3"):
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
def test_unlabelled_images_restore_the_map(name, options, tmp_path):
    weights = trained(name)
    cfg = with_wrong_anchors(weights.with_suffix(".cfg"), tmp_path, seed=1)
    true = accuracy(weights, cfg=right_cfg(name), **options)
    measured = accuracy(weights, cfg=cfg, anchors="measure", images=UNLABELLED, **options)
    assert measured.map > true.map - 0.01


@needs_shared
@pytest.mark.sweep
@pytest.mark.parametrize("name", COCO_MODELS)
def test_they_do_so_without_a_known_set(name, no_known_sets, tmp_path):
    test_unlabelled_images_restore_the_map(name, {}, tmp_path)


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    """Labelled, and more than the bundled eight."""
    return write_scenes(tmp_path_factory.mktemp("scenes"), 32, TESTING)


def test_the_demonstration_model_is_measured_by_its_labels(scenes, cli, tmp_path):
    cfg = with_wrong_anchors(DEMO.with_suffix(".cfg"), tmp_path, seed=0)
    done = cli("convert", cfg, DEMO, "--anchors", "measure", "--images", scenes, "-o", tmp_path / "m.onnx")
    assert done.status == 0
    assert "measured: 32 labelled images" in done.out
    assert len(re.findall(r"its anchors rest on \d+, \d+, \d+ objects\n  mask = .*\n  anchors = ", done.err)) == 3
    assert yoloconv.evaluate(tmp_path / "m.onnx", scenes).map > accuracy(DEMO, scenes).map - 0.02
    assert yoloconv.verify(tmp_path / "m.onnx", cfg, DEMO).passed


@pytest.fixture(scope="module")
def bare(scenes, tmp_path_factory):
    return shutil.copytree(scenes, tmp_path_factory.mktemp("bare") / "images", ignore=shutil.ignore_patterns("*.txt"))


def test_it_asks_and_says_what_to_bring(bare, cli, tmp_path):
    command = "convert", DEMO, "--anchors", "measure", "-o", tmp_path / "m.onnx"
    for more, remedy in (
        ((), "Give some with --images"),
        (("--images", bare), r"only ranges: [\d.]+-[\d.]+,.* Label about ten of the objects"),
        (("--images", next(bare.iterdir())), "Bring about 64 images"),
    ):
        done = cli(*command, *more)
        assert done.status == 2
        assert re.search(remedy, done.err)
    assert not (tmp_path / "m.onnx").exists()


def test_ten_labelled_objects_settle_the_scale(scenes, bare, cli, tmp_path):
    few = shutil.copytree(bare, tmp_path / "few")
    labels = sorted(scenes.glob("*[0-9].txt"))[:2]
    assert 6 <= sum(len(path.read_text().splitlines()) for path in labels) <= 16
    for path in labels:
        shutil.copy(path, few)
    cfg = with_wrong_anchors(DEMO.with_suffix(".cfg"), tmp_path)
    command = "convert", cfg, DEMO, "--anchors", "measure", "--images", few, "--no-verify", "-o", tmp_path / "m.onnx"
    assert cli(*command).status == 0
    true = yoloconv.Detector(DEMO)
    np.testing.assert_allclose(anchors_of(yoloconv.Detector(tmp_path / "m.onnx")), anchors_of(true), rtol=0.1)
    kept = yoloconv.Detector(DEMO, anchors="measure", images=few)
    assert kept.description.heads == true.description.heads


def test_an_anchor_that_was_not_measured_is_asked(cli, tmp_path):
    (tmp_path / "few").mkdir()
    for path in SAMPLES.glob("scene-[45].*"):
        shutil.copy(path, tmp_path / "few")
    cfg = with_wrong_anchors(DEMO.with_suffix(".cfg"), tmp_path, factor=0.5)
    done = cli("convert", cfg, DEMO, "--anchors", "measure", "--images", tmp_path / "few", "-o", tmp_path / "m.onnx")
    assert done.status == 2
    assert re.search("Too few objects show .*80,80", done.err)
    assert not (tmp_path / "m.onnx").exists()
    assert manual.run(cli, done.err.splitlines()[-1].strip()).status == 0
    assert yoloconv.inspect(tmp_path / "m.onnx").recipe.anchors.origin == "given"


@needs_shared
@pytest.mark.parametrize("factor", [1, *(pytest.param(each, marks=pytest.mark.sweep) for each in (0.85, 1.2, None))])
@pytest.mark.parametrize("name", ["yoloface-500k-v2", "person-gray"])
def test_a_model_of_another_field_is_not_given_a_guess(name, factor, tmp_path):
    cfg = with_wrong_anchors(trained(name).with_suffix(".cfg"), tmp_path, factor=factor)
    with pytest.raises(yoloconv.OpenQuestionError, match="do not settle them"):
        yoloconv.Detector(trained(name), cfg=cfg, anchors="measure", images=UNLABELLED)


@needs_shared
@pytest.mark.sweep
@pytest.mark.parametrize("factor", [1, 0.77, 1.1, 1.3])
@pytest.mark.parametrize("name", COCO_MODELS)
def test_a_known_set_is_found_exactly(name, factor, tmp_path):
    cfg = with_wrong_anchors(trained(name).with_suffix(".cfg"), tmp_path, factor=factor)
    measured = yoloconv.Detector(trained(name), cfg=cfg, anchors="measure", images=UNLABELLED)
    assert anchors_of(measured).tolist() == anchors_of(yoloconv.Detector(trained(name), cfg=right_cfg(name))).tolist()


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


@pytest.mark.parametrize("factor", [None, 0.77, 1.3])
def test_wrong_anchors_fail_eval(factor, cli, tmp_path):
    cfg = with_wrong_anchors(DEMO.with_suffix(".cfg"), tmp_path, factor=factor)
    done = cli("eval", DEMO, SAMPLES, "--cfg", cfg)
    assert done.status == 1
    assert re.search(r"(?s)contradict its anchors: .* are \d\.\d+ times .*--anchors measure", done.err)
    assert cli("eval", DEMO, SAMPLES, "--cfg", cfg, "--anchors", "default").status == 0


@needs_shared
@pytest.mark.sweep
@pytest.mark.parametrize("factor", [0.77, 1.3])
@pytest.mark.parametrize("name", COCO_MODELS)
def test_so_do_those_of_a_real_model(name, factor, tmp_path):
    cfg = with_wrong_anchors(trained(name).with_suffix(".cfg"), tmp_path, factor=factor)
    assert not check(cfg, trained(name), LABELLED).passed


@pytest.mark.parametrize("given", [list, iter])
def test_wrong_anchors_are_an_open_question_in_convert(given, tmp_path):
    cfg = with_wrong_anchors(DEMO.with_suffix(".cfg"), tmp_path, factor=2)
    with pytest.raises(yoloconv.OpenQuestionError, match=r"contradict its present ones: .* times too (wide|tall)"):
        yoloconv.convert(cfg, DEMO, tmp_path / "m.onnx", images=given(sorted(SAMPLES.glob("*.jpg"))))
    assert not (tmp_path / "m.onnx").exists()


def test_each_answer_to_that_question_works(cli, tmp_path):
    cfg = with_wrong_anchors(DEMO.with_suffix(".cfg"), tmp_path, factor=2)
    done = cli("convert", cfg, DEMO, "--images", SAMPLES, "-o", tmp_path / "m.onnx")
    assert done.status == 2
    measuring, confirming = (line.strip() for line in done.err.splitlines()[-2:])
    assert manual.run(cli, measuring).status == 0
    assert cli("eval", tmp_path / "m.onnx", SAMPLES, "--min-map50", 90).status == 0
    assert manual.run(cli, confirming).status == 0
    done = cli("eval", tmp_path / "m.onnx", SAMPLES)
    assert done.status == 1
    assert "convert its weights again" in done.err


@pytest.mark.parametrize("is_labelled", [False, True])
@pytest.mark.parametrize(("size_wh", "is_wrong"), [((300, 12), False), ((60, 40), True)])
def test_the_length_of_a_text_strip_is_no_evidence(size_wh, is_wrong, is_labelled):
    """Two slots see one object, and give it 0.6 and 1.4 times its width."""
    description = import_model(DEMO, None).description

    def rows_of(image):
        zoom = (image[208, :, 0] == 0).mean()
        rows = np.zeros((sum(head.rows for head in description.heads), 11))
        for slot, factor in enumerate((0.6, 1.4)):
            rows[slot, :6] = 208, 208, size_wh[0] * factor * zoom, size_wh[1] * zoom, 0.9, 1
        return rows

    labels = np.array([[208, 208, *size_wh]] * is_labelled).reshape(-1, 4)
    samples = [Sample(np.zeros((416, 416, 3), np.uint8), labels, np.zeros(len(labels), int))] * 20
    assert anchor_check(SlotModel(description, rows_of), samples, None).passed != is_wrong


def test_the_verdict_keeps_the_proof_and_the_grounds_apart(scenes, cli, tmp_path):
    command = "convert", DEMO, "-o", tmp_path / "m.onnx"
    _, grounds = cli(*command, "--verbose").out.split("computes the model as it was read")
    assert "given: the cfg" in grounds
    assert "anchors were not checked on images" in grounds
    done = cli(*command, "--images", scenes)
    assert "its anchors agree with the labels of" in done.out
    assert not done.err


@needs_shared
@pytest.mark.parametrize("images", [LABELLED, UNLABELLED])
def test_tinys_wrong_mask_is_noticed(images, tmp_path):
    with pytest.warns(yoloconv.YoloconvWarning, match="mask=1,2,3"):
        found = check(trained("yolov3-tiny").with_suffix(".cfg"), trained("yolov3-tiny"), images)
    assert re.search(r"boxes of head 1 .* are [12]\.\d+ times", found.text)


@needs_shared
@pytest.mark.sweep
@pytest.mark.parametrize("images", [LABELLED, UNLABELLED, SAMPLES])
@pytest.mark.parametrize("name", [*COCO_MODELS, "person-gray", "yoloface-500k-v2", "tiny-darknet"])
def test_a_right_model_raises_no_alarm(name, images):
    found = check(right_cfg(name), trained(name), images)
    assert found is None or found.passed


def check(cfg, weights, images):
    """As `convert` does, without the conversion."""
    model = open_imported(import_model(cfg, weights))
    return check_anchors(model, model.description, yoloconv.some_pictures(images), None)


def test_an_untrained_model_is_no_evidence():
    assert check(*probe("yolo_two_heads"), SAMPLES) is None
