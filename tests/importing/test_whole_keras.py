"""A whole-model .h5 is read by its graph, and gives what Keras computed."""

import shutil

import keras
import numpy as np
import pytest

import yoloconv
from tests.helpers import keras_models
from tests.helpers.keras_models import CFG, IMAGE
from tests.support import FAULTS, SUFFIXES, make_model, outputs_of

KERAS_2 = FAULTS / "checkpoints/keras-2"


@pytest.fixture
def convert(tmp_path):
    def run(path, **options):
        (tmp_path / "net.cfg").write_text(CFG)
        (export,) = yoloconv.convert(tmp_path / "net.cfg", path, tmp_path / "m.tflite", outputs="raw", **options)
        return outputs_of(export.path, IMAGE)[0]["head_0"], export.description.recipe

    return run


@pytest.mark.parametrize("habit", ["plain", "bilinear", "nested", "rescaling", "david8862"])
def test_keras_3(habit, convert, tmp_path):
    wanted = keras_models.save(tmp_path / "m.h5", habit)
    head, recipe = convert(tmp_path / "m.h5", source_range=None if habit == "rescaling" else 1)
    np.testing.assert_allclose(head, wanted, atol=1e-4)
    assert (recipe.epsilon.value, recipe.epsilon.origin) == (1e-3, "stored")
    assert recipe.upsampling.value == ("bilinear" if habit == "bilinear" else "nearest")
    assert (recipe.trainer and recipe.trainer.value) == ("david8862" if habit == "david8862" else None)


@pytest.mark.parametrize("habit", ["ops", "nested"])
def test_keras_2(habit, convert):
    head, _ = convert(KERAS_2 / f"{habit}.h5", source_range=1)
    np.testing.assert_allclose(head, np.load(KERAS_2 / "heads.npz")[habit], atol=1e-4)


@pytest.mark.parametrize(
    ("habit", "named"),
    [
        ("bicubic", "'up' .*interpolation=bicubic"),
        ("slope", "negative_slope=0.3"),
        ("lambda", "'up' .*holds Python code"),
    ],
)
def test_what_no_cfg_says_is_refused_by_name(habit, named, convert, tmp_path):
    keras_models.save(tmp_path / "m.h5", habit)
    with pytest.raises(yoloconv.WeightsError, match=named):
        convert(tmp_path / "m.h5", source_range=1)


def test_same_padding_at_stride_2_is_a_fact_of_the_recipe(convert, tmp_path):
    wanted = keras_models.save(tmp_path / "m.h5", "same")
    head, recipe = convert(tmp_path / "m.h5", source_range=1)
    np.testing.assert_allclose(head, wanted, atol=1e-4)
    assert recipe.padding.value == "same"


@pytest.mark.parametrize("habit", ["plain", "same", "bilinear", "nested", "rescaling"])
def test_a_whole_model_needs_no_cfg(habit, tmp_path):
    wanted = keras_models.save(tmp_path / "m.h5", habit)
    options = {"anchors": "6,8,12,9", "trained_with": "darknet", "source_range": 255 if habit == "rescaling" else 1}
    for export in yoloconv.convert(
        tmp_path / "m.h5", None, [tmp_path / f"m{s}" for s in SUFFIXES], outputs="raw", **options
    ):
        np.testing.assert_allclose(outputs_of(export.path, IMAGE)[0]["head_0"], wanted, atol=1e-4)


@pytest.mark.parametrize(("habit", "named"), [("bicubic", "'up'"), ("slope", "an activation that Darknet does not")])
def test_without_a_cfg_too_a_layer_is_refused_by_name(habit, named, tmp_path):
    keras_models.save(tmp_path / "m.h5", habit)
    with pytest.raises(yoloconv.WeightsError, match=named):
        yoloconv.convert(tmp_path / "m.h5", None, tmp_path / "m.onnx")


def test_the_user_may_vouch_for_a_lambda(convert, tmp_path):
    wanted = keras_models.save(tmp_path / "m.h5", "lambda")
    head, recipe = convert(tmp_path / "m.h5", trained_with="darknet", source_range=1)
    np.testing.assert_allclose(head, wanted, atol=1e-4)
    assert recipe.upsampling.origin == "given"


class Keras2Depthwise(keras.layers.DepthwiseConv2D):
    def __init__(self, groups, **keywords):
        super().__init__(**keywords)


def test_depthwise_convolutions(tmp_path):
    folder = shutil.copytree(FAULTS / "checkpoints/depthwise", tmp_path / "in")
    (export,) = yoloconv.convert(folder / "model.h5", None, tmp_path / "m.onnx", outputs="raw", source_range=1)
    image = np.resize(IMAGE, (64, 64, 3))
    objects = {"DepthwiseConv2D": Keras2Depthwise}
    wanted = keras.saving.load_model(folder / "model.h5", objects, compile=False)(image[None] / 255)[0]
    np.testing.assert_allclose(outputs_of(export.path, image)[0]["head_0"], wanted, atol=1e-4)


def test_our_own_keras_export_saved_as_h5(tmp_path):
    cfg, weights = make_model(tmp_path)
    (export,) = yoloconv.convert(cfg, weights, tmp_path / "m.keras", outputs="raw")
    keras.saving.load_model(export.path).save(tmp_path / "m.h5")
    (back,) = yoloconv.convert(cfg, tmp_path / "m.h5", tmp_path / "back.onnx")
    assert yoloconv.verify(back.path, cfg, weights).passed


def test_weights_alone_are_named_with_the_remedy(convert, tmp_path):
    keras_models.save(tmp_path / "m.h5")
    keras.saving.load_model(tmp_path / "m.h5").save_weights(tmp_path / "m.weights.h5")
    with pytest.raises(yoloconv.WeightsError, match=r"(?s)\.weights\.h5 of Keras 3.*model\.save"):
        convert(tmp_path / "m.weights.h5")
