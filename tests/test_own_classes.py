"""`--classes` and `--partial` in `convert`, the fine-tuning recipe, and results for the next tool."""

import csv
import re
import shutil

import nbclient
import nbformat
import numpy as np
import pytest

import yoloconv
from tests.support import (
    CONV,
    DEMO,
    FAULTS,
    NET,
    ROOT,
    SAMPLES,
    SHARED,
    copies,
    files_in,
    head,
    make_model,
    needs_shared,
    outputs_of,
    records,
    stop_after,
    trained,
)
from training.loss import targets
from training.scenes import SAMPLES as OTHER_SCENES
from training.scenes import write_scenes
from yoloconv.darknet.loading import load_darknet
from yoloconv.darknet.parser import with_classes
from yoloconv.models import cutting
from yoloconv.pictures.reading import read_image

CFG, SCENE = DEMO.with_suffix(".cfg"), SAMPLES / "scene-1.jpg"


def test_kept_classes_keep_their_scores(demo_exports, tmp_path):
    whole = outputs_of(demo_exports[".onnx"], read_image(SCENE))[0]["detections"]
    *models, weights = yoloconv.convert(
        DEMO, None, [tmp_path / f"m.{s}" for s in ("onnx", "tflite", "weights")], classes="moon,1"
    )
    for export in models:
        assert export.description.names == ("moon", "square")
        np.testing.assert_allclose(
            outputs_of(export.path, read_image(SCENE))[0]["detections"][:, 4:], whole[:, [4, 10, 6]], atol=1e-4
        )
        assert (
            yoloconv.verify(export.path, CFG, DEMO).passed and yoloconv.verify(export.path, None, weights.path).passed
        )
    assert yoloconv.Detector(weights.path).names == ("moon", "square")
    chosen = yoloconv.evaluate(yoloconv.Detector(DEMO, classes="moon,square", threshold=0.005), SAMPLES)
    assert yoloconv.evaluate(models[0].path, SAMPLES).map == pytest.approx(chosen.map)


def test_a_wrong_cut_is_caught_and_a_softmax_refused(tmp_path, monkeypatch):
    region = (
        "[convolutional]\nfilters=16\nactivation=linear\n[region]\nclasses=3\nnum=2\nanchors=1,2,3,2.5\nsoftmax=1\n"
    )
    with pytest.raises(yoloconv.UsageError, match="softmax"):
        yoloconv.convert(*make_model(tmp_path, NET + CONV + region), tmp_path / "m.onnx", classes=0)
    monkeypatch.setattr(
        "yoloconv.conversion.job.with_only", lambda m, ids: cutting.replace(cutting.with_only(m, [1]), kept=ids)
    )
    with pytest.raises(yoloconv.VerificationError):
        yoloconv.convert(*make_model(tmp_path), tmp_path / "m.onnx", classes=0)


@needs_shared
@pytest.mark.sweep
def test_a_real_model_with_two_classes(tmp_path):
    weights, images = trained("yolo-fastest-1.1-xl"), SHARED / "coco/images"
    cut = yoloconv.convert(weights, None, tmp_path / "m.onnx", classes="person,car")[0].path
    whole = yoloconv.evaluate(yoloconv.Detector(weights, classes="person,car", threshold=0.005), images)
    assert yoloconv.evaluate(cut, images).map50 == pytest.approx(whole.map50, abs=1e-4)


@pytest.mark.parametrize(("layers", "fresh"), [(3, "2"), (1, "1, 2")])
def test_partial_weights(layers, fresh, cli, tmp_path):
    old, (cfg, _) = (
        load_darknet(*make_model(tmp_path, name="old")),
        make_model(tmp_path, NET + CONV + CONV + head(classes=5)),
    )
    size = 20 + 4 * sum(layer.parameters for layer in old.network.layers[:layers])
    (start := tmp_path / "start.conv.1").write_bytes(old.files[1].read_bytes()[:size])
    assert "--partial" in cli("convert", cfg, start, "-o", tmp_path / "new.weights").err
    done = cli("convert", cfg, start, "--partial", "-o", tmp_path / "new.weights")
    assert done.status == 0 and f"these layers start afresh: {fresh}." in done.err
    np.testing.assert_array_equal(
        load_darknet(cfg, tmp_path / "new.weights").weights[0]["kernel"], old.weights[0]["kernel"]
    )
    start.write_bytes(start.read_bytes()[:-8])
    assert "cut off" in cli("convert", cfg, start, "--partial", "-o", tmp_path / "new.onnx").err


def test_no_object_is_trained_as_background(demo_detector):
    for labels in ([2, 0.5, 0.5, 0.9, 0.01], [0, 1, 1, 0.002, 0.002], [5, 0.3, 0.3, 0.2, 0.2]):
        wanted = targets(demo_detector.description, np.array(labels))
        assert wanted[:, 5 + labels[0]].sum() == wanted[:, 4].sum() >= 1 and wanted[wanted[:, 4] > 0, -1].all()


def fine_tuned(folder, **settings):
    notebook = nbformat.read(ROOT / "notebooks/fine-tune.ipynb", 4)
    notebook.cells[1].source += "".join(f"\n{name} = {value!r}" for name, value in settings.items())
    nbclient.NotebookClient(notebook, timeout=1800, resources={"metadata": {"path": folder}}).execute()
    print("".join(output.get("text", "") for cell in notebook.cells for output in cell.get("outputs", ())))
    return folder / "yoloconv-demo/tuned.tflite"


@needs_shared
@pytest.mark.sweep
def test_the_recipe_does_no_harm(tmp_path):
    weights = trained("yolo-fastest-1.1").absolute()
    for number, path in enumerate(sorted((SHARED / "coco/images/val").glob("*.jpg"))):
        copies(tmp_path / "ab"[number % 2], path.name, picture=path)
        if (labels := SHARED / f"coco/labels/val/{path.stem}.txt").exists():
            shutil.copy(labels, tmp_path / "ab"[number % 2])
    files = {"CFG": str(weights.with_suffix(".cfg")), "WEIGHTS": str(weights), "NAMES": "coco"}
    tuned = fine_tuned(tmp_path, **files, DATA="a", NEW_LOOK=False)
    before, after = (yoloconv.evaluate(model, tmp_path / "b").map50 for model in (weights, tuned))
    print(before, after)
    assert after > before - 0.01


@needs_shared
@pytest.mark.sweep
def test_the_recipe_teaches_new_classes(tmp_path):
    model = load_darknet(trained("yolo-fastest-1.1").absolute(), None)
    (tmp_path / "six.cfg").write_text(with_classes(model.cfg, model.network, 6).text())
    files = {"CFG": "six.cfg", "WEIGHTS": str(model.files[1]), "DATA": str(write_scenes(tmp_path / "scenes", 400))}
    tuned = fine_tuned(tmp_path, **files, NEW_CLASSES=True, SIZE=256, EPOCHS=5)
    print(score := yoloconv.evaluate(tuned, write_scenes(tmp_path / "others", 64, OTHER_SCENES)).map50)
    assert score > 0.8


def test_a_model_scores_full_marks_on_its_own_labels(demo_detector, tmp_path):
    photos = copies(copies(tmp_path / "in", "a.jpg", "sub/a.jpg"), "classes.jpg", picture=SAMPLES / "scene-2.jpg")
    yoloconv.detect(demo_detector, photos, tmp_path / "out", formats=["voc", "yolo"])
    assert {"classes.txt", "labels/classes.txt", "voc/sub/a.xml"} <= set(files_in(tmp_path / "out"))
    assert yoloconv.evaluate(demo_detector, photos, labels=tmp_path / "out/voc").map50 > 0.99
    assert yoloconv.evaluate(demo_detector, tmp_path / "out").map50 > 0.99
    video = FAULTS / "videos/intact/slow-motion-40.mp4"
    yoloconv.detect(demo_detector, [photos, video], tmp_path / "out", formats=["dataset", "csv"], max_frames=2)
    result = yoloconv.evaluate(demo_detector, tmp_path / "out/dataset/data.yaml")
    assert result.images == 5 and result.map50 > 0.99 and result.darknet.fp == 0
    assert next(csv.reader((tmp_path / "out/detections.csv").read_text().splitlines()))[-1] == "seconds"


def test_crops_and_empty_pictures_through_a_resumed_run(demo_detector, tmp_path):
    from PIL import Image

    Image.new("RGB", (300, 300), "gray").save(copies(tmp_path / "in", "a.jpg", "c.jpg") / "b.jpg")
    options = {"crops": True, "skip_empty": True, "formats": ["dataset"], "resume": True}
    with pytest.raises(KeyboardInterrupt):
        yoloconv.detect(demo_detector, tmp_path / "in", tmp_path / "out", progress=stop_after(1), **options)
    yoloconv.detect(demo_detector, tmp_path / "in", tmp_path / "out", **options)
    names, found = files_in(tmp_path / "out"), records(tmp_path / "out")[0]["detections"]
    assert sum(name.startswith("crops/") for name in names) == 2 * len(found) and not any(
        "/b." in name for name in names
    )
    x0, y0, x1, y1 = found[0]["box"]
    assert Image.open(tmp_path / f"out/crops/{found[0]['name']}/a-1.jpg").size == pytest.approx(
        (x1 - x0, y1 - y0), abs=2
    )
    yoloconv.detect(demo_detector, tmp_path / "in", tmp_path / "out", pictures=False)
    assert files_in(tmp_path / "out") == ["detections.jsonl", "yoloconv-run.json"]


def test_one_picture_prints_its_boxes(cli, demo_exports, tmp_path):
    out = cli("detect", demo_exports[".tflite"], SCENE, "-o", tmp_path).out
    assert (
        len(re.findall(r"^  \w+ +[01]\.\d\d( +\d+){4}$", out, re.MULTILINE))
        == len(records(tmp_path)[0]["detections"])
        > 0
    )
