"""Each port's names and containers, on small generated files. Layers of one shape would show a wrong order."""

import json
import shutil
from collections import Counter
from itertools import islice
from pathlib import PosixPath

import numpy as np
import pytest
import tensorflow as tf

import yoloconv
from tests.helpers.checkpoints import (
    DEVICE,
    keras_variables,
    save_h5,
    save_named_h5,
    save_pt,
    save_safetensors,
    save_tf1,
    save_tf2,
    state_dict,
    variables,
)
from tests.support import CONV, FAULTS, NET, head, informs
from yoloconv.importing.loader import import_model
from yoloconv.importing.recipe.ports import PORTS
from yoloconv.options.weights import ImportOptions
from yoloconv.reference.forward import run

IMAGE = np.random.default_rng(0).integers(0, 256, (32, 48, 3), np.uint8)
SAME_SHAPE = CONV.replace("stride=2", "stride=1")
CHAIN = NET + CONV + SAME_SHAPE * 11 + head()  # more than ten, so that sorting the names as text would be wrong
ERIKS = {"conv": "module_list.{0}.conv_{0}", "norm": "module_list.{0}.batch_norm_{0}"}


def model_of(folder, text=CHAIN):
    (folder / "net.cfg").write_text(text)
    return import_model(folder / "net.cfg", None, random_seed=0)


def assert_reads_as(path, model, port, cfg, **options):
    found = import_model(cfg, path, ImportOptions(**options))
    assert found.recipe.trainer.value == port
    wanted = run(model.network, model.weights, IMAGE)
    np.testing.assert_allclose(run(found.network, found.weights, IMAGE)[:, :5], wanted[:, :5], rtol=1e-3, atol=1e-4)
    return found


def numbered(model):
    indices = [layer.index for layer in model.network.layers if layer.blocks]
    return variables(model, 1e-3, [f"conv_{n}/kernel" for n in indices], [f"bnorm_{n}" for n in indices])


def slim(model):
    scopes = [f"detector/darknet-53/Conv{f'_{n}' if n else ''}" for n in range(11)]
    scopes += ["detector/yolo-v3/Conv", "detector/yolo-v3/Conv_1"]
    return variables(model, 1.001e-5, [f"{s}/weights" for s in scopes], [f"{s}/BatchNorm" for s in scopes], "biases")


SAVERS = {  # how it saves, and the port for which such a file is taken
    "keras-yolo3": (lambda model, stem: save_h5(model, stem), "keras-yolo3"),
    "yolov3-tf2": (lambda model, stem: save_tf2(keras_variables(model), stem, nested=True), "yolov3-tf2"),
    "hunglc007": (lambda model, stem: save_tf2(keras_variables(model), stem), "hunglc007"),
    "hunglc007-nearest": (lambda model, stem: save_tf2(keras_variables(model), stem), "hunglc007"),
    "pythonlessons": (lambda model, stem: save_tf2(keras_variables(model), stem), "hunglc007"),
    "mystic123": (lambda model, stem: save_tf1(slim(model), stem), "mystic123"),
    "experiencor": (lambda model, stem: save_named_h5(numbered(model), stem), "experiencor"),
    "experiencor-one-file": (lambda model, stem: save_named_h5(numbered(model), stem), "experiencor"),
    "imageai": (lambda model, stem: save_named_h5(numbered(model), stem), "experiencor"),
    "ultralytics": (lambda model, stem: save_pt({"model": state_dict(model)}, stem), "ultralytics"),
    "ultralytics-2019": (
        lambda model, stem: save_pt({"model": state_dict(model, 1e-5, **ERIKS), "best_loss": 1.0}, stem),
        "ultralytics-2019",
    ),
    "eriklindernoren": (lambda model, stem: save_pt(state_dict(model, 1e-5, **ERIKS), stem), "eriklindernoren"),
    "tianxiaomo": (
        lambda model, stem: save_pt(state_dict(model, 1e-5, "models.{0}.conv{0}", "models.{0}.bn{0}"), stem),
        "tianxiaomo",
    ),
}


def test_no_port_is_left_out():
    elsewhere = {"darknet", "pytorch-yolov4", "david8862", "bubbliiiing", "yunyang1994", "yunyang1994-ema"}
    assert set(PORTS) == SAVERS.keys() | elsewhere


@pytest.mark.parametrize("port", SAVERS)
def test_each_port(port, tmp_path):
    save, taken_for = SAVERS[port]
    path = save(model_of(tmp_path), tmp_path / "saved")
    assert yoloconv.inspect(path).to_dict()["trained_with"] == taken_for
    found = assert_reads_as(path, model_of(tmp_path), port, tmp_path / "net.cfg", trained_with=port)
    scores = run(found.network, found.weights, IMAGE)[:, 5:]
    assert np.allclose(scores.sum(axis=1), 1) == (port == "experiencor")


def test_imageais_own_file_gives_anchors_and_names(tmp_path):
    tiny = import_model("yolov3-tiny", None, random_seed=0)
    convolutions = [layer for layer in tiny.network.layers if layer.blocks]
    norms = [f"bnorm_{layer.index}" for layer in convolutions if layer.batch_normalize]
    named = variables(tiny, 1e-3, [f"conv_{layer.index}/kernel" for layer in convolutions], norms)
    path = save_named_h5(named, tmp_path / "model")
    config = tmp_path / "detection_config.json"
    labels = [f"c{number}" for number in range(80)]
    config.write_text(json.dumps({"labels": labels, "anchors": [[80, 81, 90, 91, 95, 96], [10, 11, 20, 21, 30, 31]]}))
    model = import_model(path, None, ImportOptions(trained_with="imageai", anchors=config), names=config)
    assert model.recipe.head_anchors == (((80, 81), (90, 91), (95, 96)), ((10, 11), (20, 21), (30, 31)))
    assert model.names == tuple(labels)
    assert model.description.resize == "stretch"


def test_both_of_experiencors_decoders_are_offered(tmp_path):
    path = save_named_h5(numbered(model_of(tmp_path)), tmp_path / "saved")
    (question,) = import_model(tmp_path / "net.cfg", path).questions
    answers = {answer.value: answer.when for answer in question.answers}
    assert "predict.py" in answers["experiencor"]
    assert "yolo3_one_file" in answers["experiencor-one-file"]


def test_bubbliiiing(tmp_path):
    scopes = ["backbone.conv1", "backbone.conv2"]
    for block in (1, 2, 3):
        scopes += [f"backbone.resblock_body{block}.conv{conv}" for conv in (1, 2, 3, 4)]
    scopes += [
        "backbone.conv3",
        "conv_for_P5",
        "yolo_headP5.0",
        "yolo_headP5.1",
        "upsample.upsample.0",
        "yolo_headP4.0",
    ]
    text = NET + CONV + SAME_SHAPE * 19 + head()
    convs = [*(f"{scope}.conv" for scope in scopes), "yolo_headP4.1"]
    state = state_dict(model_of(tmp_path, text), 1e-5, convs, [*(f"{scope}.bn" for scope in scopes), ""])
    path = save_pt(dict(sorted(state.items())), tmp_path / "m.pth")
    assert_reads_as(path, model_of(tmp_path, text), "bubbliiiing", tmp_path / "net.cfg")


def test_yunyang1994_and_its_moving_averages(tmp_path):
    scopes = ["darknet/conv0"]
    residuals = iter(range(23))
    for conv, count in {1: 1, 4: 2, 9: 8, 26: 8, 43: 4}.items():
        scopes.append(f"darknet/conv{conv}")
        for number in islice(residuals, count):
            scopes += [f"darknet/residual{number}/conv1", f"darknet/residual{number}/conv2"]
    for numbers, size in {range(52, 57): "l", range(57, 63): "m", range(63, 69): "s"}.items():
        scopes += [*(f"conv{number}" for number in numbers), f"conv_{size}obj_branch", f"conv_{size}bbox"]
    text = NET + CONV + SAME_SHAPE * 73 + head()
    kernels = [f"{scope}/weight" for scope in scopes]
    named = variables(model_of(tmp_path, text), 1e-3, kernels, [f"{scope}/batch_normalization" for scope in scopes])
    cfg = tmp_path / "net.cfg"
    assert_reads_as(save_tf1(named, tmp_path / "plain"), model_of(tmp_path, text), "yunyang1994", cfg)
    averaged = {f"{name}/ExponentialMovingAverage": value for name, value in named.items()}
    path = save_tf1({name: value * 2 for name, value in named.items()} | averaged, tmp_path / "both")
    assert_reads_as(path, model_of(tmp_path, text), "yunyang1994-ema", cfg, trained_with="yunyang1994-ema")
    with informs("plain values are used.*yunyang1994-ema"):
        import_model(cfg, path)


def test_a_tensorflow_checkpoint_with_brackets_in_its_path_and_a_counter(tmp_path):
    (tmp_path / "run").mkdir()
    named = keras_variables(model_of(tmp_path))
    save_tf2(named, tmp_path / "run/ckpt", nested=True, step=tf.Variable(7.0))
    folder = shutil.move(tmp_path / "run", tmp_path / "run [2]")
    for path in (folder, folder / "ckpt", folder / "ckpt.index"):
        assert_reads_as(path, model_of(tmp_path), "yolov3-tf2", tmp_path / "net.cfg")
    path = save_tf1(slim(model_of(tmp_path)) | {"step": np.int64(7)}, tmp_path / "old")
    assert_reads_as(path, model_of(tmp_path), "mystic123", tmp_path / "net.cfg")


@pytest.mark.parametrize("prefix", ["_orig_mod.", "model.", "module._orig_mod."])
def test_a_wrapper_its_prefix_and_other_objects(prefix, tmp_path):
    state = state_dict(model_of(tmp_path), 1e-5, **ERIKS)
    saved = {"anything": {prefix + name: value for name, value in state.items()}, "seen": Counter("aab")}
    path = save_pt(saved | {"data": PosixPath("/data/train.txt")}, tmp_path / "m.pt")
    assert_reads_as(path, model_of(tmp_path), "eriklindernoren", tmp_path / "net.cfg")


def test_a_torch_device_beside_the_weights(tmp_path):
    path = save_pt({"net": state_dict(model_of(tmp_path), 1e-5, **ERIKS), "device": DEVICE}, tmp_path / "m.pt")
    assert_reads_as(path, model_of(tmp_path), "eriklindernoren", tmp_path / "net.cfg")


def test_wrapped_files_that_pytorch_wrote():
    folder = FAULTS / "checkpoints/wrapped"
    options = ImportOptions(trained_with="darknet")
    net, state = (import_model(folder / "model.cfg", folder / name, options) for name in ("net.pth", "state.pth"))
    assert net.values_sha256() == state.values_sha256()
    assert net.weights[0]["kernel"].std() > 0


def test_safetensors_and_a_checkpoint_that_is_named_weights(tmp_path):
    state = state_dict(model_of(tmp_path), 1e-5, **ERIKS)
    for path in (save_safetensors(state, tmp_path / "m.safetensors"), save_pt(state, tmp_path / "m.weights")):
        assert_reads_as(path, model_of(tmp_path), "eriklindernoren", tmp_path / "net.cfg")


def test_it_says_which_of_two_sets_of_weights_it_took(tmp_path):
    state = state_dict(model_of(tmp_path))
    path = save_pt({"model": {name: value * 2 for name, value in state.items()}, "ema": state}, tmp_path / "m.pt")
    with informs("'model'.*--weights-key ema"):
        import_model(tmp_path / "net.cfg", path, ImportOptions(trained_with="ultralytics"))
    options = {"trained_with": "ultralytics", "weights_key": "ema"}
    found = assert_reads_as(path, model_of(tmp_path), "ultralytics", tmp_path / "net.cfg", **options)
    assert found.description.sources["weights_key"] == "ema"


def test_anchor_buffers_decide_the_port(tmp_path):
    text = NET + CONV + head(classes=1)
    state = state_dict(model_of(tmp_path, text), 1e-5, **ERIKS)
    state["module_list.2.yolo_2.anchors"] = np.array([[6, 8], [12, 9]])
    for key in ("model_state_dict", "model"):
        model = model_of(tmp_path, text)
        found = assert_reads_as(
            save_pt({key: state}, tmp_path / "m.pth"), model, "eriklindernoren", tmp_path / "net.cfg"
        )
        np.testing.assert_allclose(  # ultralytics-2019 would ignore the class
            run(found.network, found.weights, IMAGE)[:, 5], run(model.network, model.weights, IMAGE)[:, 5], atol=1e-4
        )
