"""All that changes results must stop a resumed run, and a model is all of its files."""

import dataclasses
import json
import pickle
from unittest import mock

import onnx
import pytest

import yoloconv
from tests.support import DEMO, SAMPLES
from yoloconv.contract.recipe import Fact, Recipe
from yoloconv.detection.detector import pipeline_of
from yoloconv.detection.pipeline import Pipeline
from yoloconv.detection.settings import Settings
from yoloconv.models.model import Model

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


def changed(value):
    """Another value of the same kind."""
    if dataclasses.is_dataclass(value):
        last = dataclasses.fields(value)[-1].name
        return dataclasses.replace(value, **{last: changed(getattr(value, last))})
    if isinstance(value, tuple):
        return (changed(value[0]), *value[1:])
    if isinstance(value, bool):
        return not value
    if isinstance(value, str):
        return f"not {value}"
    return value + 1


def key_of(spec, settings):
    model = Model(spec, mock.Mock())
    return json.dumps(Pipeline(model, settings, 1).resume_key())


@pytest.fixture(scope="module")
def pipeline():
    return pipeline_of(yoloconv.Detector(DEMO, classes=[1], tile_size=416, threshold={1: 0.5}))


@pytest.mark.parametrize("name", [field.name for field in dataclasses.fields(Settings)])
def test_each_field_of_the_settings(name, pipeline):
    other = dataclasses.replace(pipeline.settings, **{name: changed(getattr(pipeline.settings, name))})
    assert key_of(pipeline.model.spec, other) != key_of(pipeline.model.spec, pipeline.settings)


@pytest.mark.parametrize("name", [field.name for field in dataclasses.fields(Recipe)])
def test_each_fact_of_the_recipe(name, pipeline):
    def key_with(fact):
        recipe = dataclasses.replace(spec.description.recipe, **{name: fact})
        description = dataclasses.replace(spec.description, recipe=recipe)
        return key_of(dataclasses.replace(spec, description=description), pipeline.settings)

    spec = pipeline.model.spec
    fact = getattr(spec.description.recipe, name) or Fact(1, "given")
    assert key_with(Fact(changed(fact.value), fact.origin)) != key_with(fact)
    assert key_with(Fact(fact.value, "measured")) == key_with(fact)


def test_other_anchors(tmp_path):
    yoloconv.detect(DEMO, SCENE, tmp_path)
    with pytest.raises(yoloconv.UsageError, match="differed in: .*(recipe|anchors)"):
        yoloconv.detect(yoloconv.Detector(DEMO, anchors=range(10, 190, 10)), SAMPLES, tmp_path, resume=True)
