"""Each fact has the right value and origin, and survives a trip through an export."""

import json
import shutil

import numpy as np
import onnx
import pytest

import yoloconv
from tests.helpers.checkpoints import keras_variables, save_tf2
from tests.support import (
    DEMO,
    FAULTS,
    SAMPLES,
    SHARED,
    TINY,
    TINYS_MASK,
    expects_warnings,
    make_model,
    needs_shared,
    trained,
)
from yoloconv.importing.loader import import_model
from yoloconv.options.weights import ImportOptions

CFG = DEMO.with_suffix(".cfg")
SCENE = SAMPLES / "scene-1.jpg"
FORK = FAULTS / "checkpoints/fork"


def assert_same_objects(found, wanted):
    assert len(wanted) > 0
    assert found.names == wanted.names
    np.testing.assert_allclose(found.scores, wanted.scores, atol=1e-4)
    np.testing.assert_allclose(found.boxes_xyxy, wanted.boxes_xyxy, atol=0.05)


def test_it_is_printed_recorded_and_shown(cli, tmp_path):
    cfg, weights = make_model(tmp_path)
    printed = cli("convert", cfg, weights, "--anchors", "5,7,14,11", "-o", tmp_path / "m.onnx").out
    assert printed.index("given: --anchors") < printed.index("Verified")
    assert "given: --anchors" in cli("inspect", tmp_path / "m.onnx").out
    recipe = json.loads(cli("inspect", tmp_path / "m.onnx", "--json").out)["description"]["recipe"]
    assert recipe["anchors"] == {"value": [[5, 7], [14, 11]], "origin": "given", "ground": "--anchors"}
    assert recipe["epsilon"] == {"value": 1e-5, "origin": "stored", "ground": "Darknet"}


@pytest.mark.parametrize("factor", [1e-3, 1, 300])
@pytest.mark.parametrize(
    ("name", "options"),
    [("a.tflite", {}), ("a.onnx", {"layout": "nchw", "input_range": 1}), ("a.onnx", {"input_type": "uint8"})],
)
def test_the_range_of_our_export_does_not_hang_on_its_first_kernel(factor, name, options, tmp_path):
    def scaled(weights):
        weights[0]["kernel"] *= factor
        weights[1]["kernel"] /= max(factor, 1)

    cfg, weights = make_model(tmp_path, TINY, scaled)
    (first,) = yoloconv.convert(cfg, weights, tmp_path / name, **options)
    back = import_model(cfg, first.path)
    (second,) = yoloconv.convert(cfg, first.path, tmp_path / "b.onnx")
    assert yoloconv.verify(second.path, cfg, weights).passed
    assert (back.recipe.source_range.value, back.recipe.source_range.origin) == (
        options.get("input_range", 255),
        "stored",
    )


@needs_shared
@expects_warnings(TINYS_MASK)
def test_a_recovered_yolov3_tiny_finds_the_same_objects(tmp_path):
    (first,) = yoloconv.convert(
        trained("yolov3-tiny"), None, tmp_path / "a.tflite", size=192, verify=False, anchors="default"
    )
    (second,) = yoloconv.convert(first.path, None, tmp_path / "b.onnx")
    photo = SHARED / "photos/dog.jpg"
    assert_same_objects(yoloconv.Detector(second.path)(photo), yoloconv.Detector(first.path)(photo))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.onnx", {"resize": "letterbox", "size": (320, 256), "anchors": ",".join(map(str, range(10, 190, 10)))}),
        ("a.onnx", {"classes": [4, 1, 0], "size": "any"}),
        ("a.pb", {"input_type": "encoded", "resize": "letterbox"}),
        ("a.keras", {"resize": "letterbox"}),
    ],
)
def test_all_that_our_export_records_is_kept(name, options, tmp_path):
    (first,) = yoloconv.convert(CFG, DEMO, tmp_path / name, verify=False, **options)
    (second,) = yoloconv.convert(CFG, first.path, tmp_path / "b.tflite")
    for key in ("resize", "names", "width", "height", "heads"):
        assert getattr(second.description, key) == getattr(first.description, key)
    (direct,) = yoloconv.convert(CFG, DEMO, tmp_path / "c.onnx", verify=False, **options | {"input_type": None})
    assert_same_objects(yoloconv.Detector(second.path)(SCENE), yoloconv.Detector(direct.path)(SCENE))


def test_source_range_says_what_another_tools_graph_does_not(tmp_path):
    cfg, weights = make_model(tmp_path)
    for white in (1, 255):
        (export,) = yoloconv.convert(cfg, weights, tmp_path / "a.onnx", input_range=white, outputs="raw")
        with pytest.raises(yoloconv.UsageError, match=f"(?s)takes 0 to {white}.*Drop --source-range"):
            import_model(cfg, export.path, ImportOptions(source_range=256 - white))
        model = onnx.load(export.path)
        del model.metadata_props[:]
        onnx.save(model, tmp_path / "theirs.onnx")
        (back,) = yoloconv.convert(cfg, tmp_path / "theirs.onnx", tmp_path / "b.onnx", source_range=white)
        assert back.description.recipe.source_range.origin == "given"
        assert yoloconv.verify(back.path, cfg, weights).passed


def test_a_bundled_name_gives_a_checkpoint_only_its_architecture(tmp_path):
    path = save_tf2(keras_variables(import_model("yolov3-tiny", None, random_seed=0)), tmp_path / "ckpt", nested=True)
    (tmp_path / "own.names").write_text("\n".join(map(str, range(80))))
    options = ImportOptions(anchors="default")
    alone = import_model(path, None, options, size=608, names=tmp_path / "own.names")
    named = import_model("yolov3-tiny", path, options, size=608, names=tmp_path / "own.names")
    assert named.recipe.digest() == alone.recipe.digest()
    np.testing.assert_allclose(named.recipe.anchors.value[0], np.array([10, 14]) * 608 / 416)


def test_trained_with_darknet_keeps_a_forks_scale_x_y():
    found = yoloconv.Detector(FORK / "last.pth", cfg=FORK / "model.cfg", trained_with="darknet", threshold=0.1)
    wanted = yoloconv.Detector(FORK / "same.weights", cfg=FORK / "model.cfg", trained_with="darknet", threshold=0.1)
    assert_same_objects(found(FORK / "a.png"), wanted(FORK / "a.png"))
    with pytest.raises(yoloconv.OpenQuestionError, match="(?s)other decoding.*--trained-with darknet"):
        yoloconv.Detector(FORK / "last.pth", cfg=FORK / "model.cfg")


def test_pytorch_yolov4_is_known_by_its_keys():
    folder = FAULTS / "checkpoints/pytorch-yolov4"
    recipe = import_model(folder / "model.cfg", folder / "best.pt").recipe
    assert (recipe.trainer.value, recipe.trainer.origin) == ("pytorch-yolov4", "stored")
    assert [(rule.scale_x_y, rule.new_coords) for rule in recipe.decoding.value] == [(2, True)]


def test_two_exports_of_one_size_are_compared_without_a_note(tmp_path):
    old, new = yoloconv.convert(CFG, DEMO, [tmp_path / "old.pb", tmp_path / "new.onnx"], size=96, verify=False)
    result = yoloconv.verify(new.path, CFG, old.path)
    assert result.passed
    assert "416" not in str(result)


def test_neither_onnx_data_nor_an_index_is_probed(tmp_path):
    cfg, weights = make_model(tmp_path)
    (export,) = yoloconv.convert(cfg, weights, tmp_path / "new.onnx")
    onnx.save(
        onnx.load(export.path), export.path, save_as_external_data=True, location="new.onnx.data", size_threshold=500
    )
    assert import_model(cfg, export.path).names == export.description.names
    long_name = shutil.copy(weights, tmp_path / ("w" * 244 + ".weights"))
    assert import_model(cfg, long_name).values_sha256() == import_model(cfg, weights).values_sha256()


def test_names_beside_the_model_in_another_encoding_are_not_dropped(tmp_path):
    cfg, weights = make_model(tmp_path)
    (tmp_path / "model.names").write_bytes("a\nb\nFußgänger\n".encode("cp1252"))
    with pytest.raises(yoloconv.NamesError, match=r"model\.names.*UTF-8"):
        import_model(cfg, weights)
