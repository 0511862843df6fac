"""`--classes` and `--partial` in `convert`, the fine-tuning recipe, and results for the next tool."""

import numpy as np
import pytest

import yoloconv
from tests.support import (
    CONV,
    DEMO,
    NET,
    SAMPLES,
    SHARED,
    expects_warnings,
    head,
    make_model,
    needs_shared,
    outputs_of,
    trained,
)
from yoloconv.images.image_files import read_image
from yoloconv.importing import class_subset
from yoloconv.importing.loader import import_model

CFG, SCENE = DEMO.with_suffix(".cfg"), SAMPLES / "scene-1.jpg"


@expects_warnings("has no class names")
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
        assert yoloconv.verify(export.path, CFG, DEMO).passed
        assert yoloconv.verify(export.path, None, weights.path).passed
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
        "yoloconv.commands.convert.job.with_only",
        lambda m, ids: class_subset.replace(class_subset.with_only(m, [1]), kept=ids),
    )
    with pytest.raises(yoloconv.VerificationError):
        yoloconv.convert(*make_model(tmp_path), tmp_path / "m.onnx", classes=0)


@needs_shared
@pytest.mark.sweep
@expects_warnings("lacks are left out")
def test_a_real_model_with_two_classes(tmp_path):
    weights, images = trained("yolo-fastest-1.1-xl"), SHARED / "coco/images"
    cut = yoloconv.convert(weights, None, tmp_path / "m.onnx", classes="person,car")[0].path
    whole = yoloconv.evaluate(yoloconv.Detector(weights, classes="person,car", threshold=0.005), images)
    assert yoloconv.evaluate(cut, images).map50 == pytest.approx(whole.map50, abs=1e-4)


@pytest.mark.parametrize(("layers", "fresh"), [(3, "2"), (1, "1, 2")])
def test_partial_weights(layers, fresh, cli, tmp_path):
    old, (cfg, _) = (
        import_model(*make_model(tmp_path, name="old")),
        make_model(tmp_path, NET + CONV + CONV + head(classes=5)),
    )
    size = 20 + 4 * sum(layer.parameters for layer in old.network.layers[:layers])
    (start := tmp_path / "start.conv.1").write_bytes(old.files[1].read_bytes()[:size])
    assert "--partial" in cli("convert", cfg, start, "-o", tmp_path / "new.weights").err
    done = cli("convert", cfg, start, "--partial", "-o", tmp_path / "new.weights")
    assert done.status == 0
    assert f"these layers start afresh: {fresh}." in done.err
    np.testing.assert_array_equal(
        import_model(cfg, tmp_path / "new.weights").weights[0]["kernel"], old.weights[0]["kernel"]
    )
    start.write_bytes(start.read_bytes()[:-8])
    assert "cut off" in cli("convert", cfg, start, "--partial", "-o", tmp_path / "new.onnx").err
