"""The reference and every export format against the outputs of real Darknet."""

from dataclasses import replace

import numpy as np
import onnx
import pytest

import yoloconv
from tests.support import (
    DATA,
    ODD_PROBES,
    PROBES,
    SHARED,
    SUFFIXES,
    TINYS_MASK,
    assert_matches_darknet,
    expects_warnings,
    needs_shared,
    outputs_of,
    python,
    trained,
    write_seeded_weights,
)
from yoloconv.bundled import ARCHITECTURES, bundled_cfg
from yoloconv.darknet.parser import parse
from yoloconv.darknet.sections import read_cfg
from yoloconv.importing.loader import import_model
from yoloconv.reference.forward import run

STOCK = SHARED / "darknet" / "stock"
SMALL_STOCK = ("yolov2-tiny-voc", "yolov3-tiny-prn", "yolov7-tiny", "enet-coco")
MODELS = ("yolov3-tiny", "yolov4-tiny", "yolo-fastest-1.1", "yolo-fastest-1.1-xl", "yoloface-500k-v2", "tiny-darknet")

PLAIN_TENSORFLOW = """
import sys, numpy as np, tensorflow as tf
graph_def = tf.compat.v1.GraphDef.FromString(open(sys.argv[1], "rb").read())
assert (graph_def.node[0].name, graph_def.node[-1].name) == ("inputs", "output_boxes")
with tf.Graph().as_default(), tf.compat.v1.Session() as session:
    tf.import_graph_def(graph_def, name="")
    rows, corners = session.run(["detections:0", "output_boxes:0"], {"inputs:0": np.load(sys.argv[2])["image"][None]})
assert "yoloconv" not in sys.modules
np.savez(sys.argv[3], rows=rows[0], corners=corners[0])
"""


def check_everywhere(cfg, weights, golden, folder, slack=1, suffixes=SUFFIXES):
    size = golden["image"].shape[1::-1]
    source = import_model(cfg, weights, size=size)
    assert_matches_darknet(run(source.network, source.weights, golden["image"]), golden, slack)
    paths = [folder / f"m{suffix}" for suffix in suffixes]
    trained_with = "darknet" if "cspx-p7-mish_hp" in str(cfg) else None  # the one cfg that raises the question
    for export in yoloconv.convert(cfg, weights, paths, size=size, trained_with=trained_with):
        (outputs,) = outputs_of(export.path, golden["image"])
        assert_matches_darknet(outputs.get("detections", outputs.get("probabilities")), golden, slack)
        if export.format == "onnx":
            onnx.checker.check_model(export.path, full_check=True)
        export.path.unlink()
    return source.network


def check_seeded(cfg, golden_path, folder, suffixes=SUFFIXES):
    golden = np.load(golden_path)
    weights = write_seeded_weights(golden, folder / "seeded.weights")
    check_everywhere(cfg, weights, golden, folder, 5, suffixes)
    weights.unlink()


def check_plain_tensorflow(model, golden_path, folder, slack):
    python(PLAIN_TENSORFLOW, model, golden_path, folder / "out.npz")
    rows, corners = np.load(folder / "out.npz").values()
    assert_matches_darknet(rows, np.load(golden_path), slack)
    expected = np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2, rows[:, 4:]])
    np.testing.assert_allclose(corners, expected, rtol=1e-6, atol=1e-4)
    return rows


def test_all_probes_are_present():
    assert len(list(PROBES.glob("*.npz"))) == 39


@expects_warnings(*ODD_PROBES, "needs TFLite")
@pytest.mark.parametrize("name", sorted(path.stem for path in PROBES.glob("*.npz")))
def test_probe(name, tmp_path):
    golden = np.load(PROBES / f"{name}.npz")
    network = check_everywhere(PROBES / f"{name}.cfg", PROBES / f"{name}.weights", golden, tmp_path)
    for layer, shape_hwc in zip(network.layers, golden["shapes"], strict=True):
        if layer.origin.section not in ("detection", "region"):  # Darknet records no map for these
            assert (layer.shape.height, layer.shape.width, layer.shape.channels) == tuple(shape_hwc)


@expects_warnings("COCO's names are assumed")
def test_full_yolov3_gives_all_10647_boxes(tmp_path, cli):
    golden_path = DATA / "stock" / "yolov3.npz"
    weights = write_seeded_weights(np.load(golden_path), tmp_path / "yolov3.weights")
    outcome = cli("convert", "yolov3", weights, "-o", tmp_path / "yolov3.pb")
    assert outcome.status == 0
    assert "all 10647 boxes" in outcome.out
    assert check_plain_tensorflow(tmp_path / "yolov3.pb", golden_path, tmp_path, 5).shape == (10647, 85)
    (tmp_path / "yolov3.pb").unlink()
    check_seeded("yolov3", golden_path, tmp_path, (".tflite", ".onnx"))
    weights.unlink()


@expects_warnings("COCO's names are assumed")
@pytest.mark.parametrize("name", [name for name in ARCHITECTURES[1:] if "fastest" not in name])
def test_bundled_cfg_gives_darknets_output(name, tmp_path):
    check_seeded(name, DATA / "stock" / f"{name}.npz", tmp_path, (".tflite",))


@needs_shared
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_bundled_cfg_is_the_stock_network(name):
    def essence(path):
        network = parse(read_cfg(path))
        return network.input_shape, network.letter_box, [replace(layer, origin=layer.index) for layer in network.layers]

    original = trained(name).with_suffix(".cfg") if "fastest" in name else STOCK / f"{name}.cfg"
    assert essence(bundled_cfg(name)) == essence(original)


@expects_warnings("names for")
@needs_shared
@pytest.mark.parametrize("name", MODELS)
@expects_warnings(TINYS_MASK)
def test_trained_model(name, tmp_path):
    check_everywhere(
        trained(name).with_suffix(".cfg"), trained(name), np.load(trained(name).with_suffix(".npz")), tmp_path
    )


@needs_shared
def test_official_tiny_runs_in_plain_tensorflow(tmp_path, cli):
    weights = trained("yolov3-tiny")
    assert cli("convert", weights.with_suffix(".cfg"), weights, "-o", tmp_path / "m.pb").status == 0
    check_plain_tensorflow(tmp_path / "m.pb", weights.with_suffix(".npz"), tmp_path, 1)


@needs_shared
def test_gray_relu6_model_matches_the_reference(tmp_path):
    outputs = [tmp_path / f"m{suffix}" for suffix in SUFFIXES]
    for export in yoloconv.convert(trained("person-gray"), None, outputs, images=SHARED / "photos"):
        assert export.verification.max_score_error < 1e-4
        assert export.verification.max_box_error < 1e-3
    scenes = sorted((SHARED / "coco" / "images" / "val").iterdir())[:40]
    assert sum(map(len, yoloconv.Detector(outputs[1], threshold=0.5).detect_batch(scenes))) >= 10


@needs_shared
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(p.stem, marks=() if p.stem in SMALL_STOCK else pytest.mark.sweep)
        for p in sorted(STOCK.glob("*.npz"))
    ],
)
@expects_warnings("needs TFLite 2.9", "too few anchors")
def test_stock_cfg(name, tmp_path):
    check_seeded(STOCK / f"{name}.cfg", STOCK / f"{name}.npz", tmp_path)
