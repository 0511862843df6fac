"""The verifier must fail for each known conversion mistake, and name the layer."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
import tensorflow as tf

import yoloconv
from tests.support import (
    CONV,
    DEMO,
    NET,
    ODD_PROBES,
    PROBES,
    SAMPLES,
    SHARED,
    SUFFIXES,
    TINYS_MASK,
    expects_warnings,
    head,
    make_model,
    needs_shared,
    probe,
    trained,
)
from yoloconv.commands.convert import job as conversion
from yoloconv.darknet.layers import Convolutional
from yoloconv.formats.tensorflow.format import FrozenGraph
from yoloconv.formats.tensorflow.names import DESCRIPTION_ATTRIBUTE
from yoloconv.formats.tensorflow.reader import read_graph_def
from yoloconv.graph import ops
from yoloconv.graph.lower import lower
from yoloconv.importing.readers import darknet_weights

PLAIN = "[convolutional]\nfilters=8\nsize=3\npad=1\nactivation=relu\n"
TEXT = NET + PLAIN + PLAIN + CONV + PLAIN + head() + "[route]\nlayers=2\n" + head(anchors="3,9, 20,4")
HAS_DARKNET = hasattr(cv2.dnn, "readNetFromDarknet")
needs_opencv_4 = pytest.mark.skipif(not HAS_DARKNET, reason="OpenCV 5 has no Darknet reader")


def with_op(graph, layer, kind, change):
    chosen = next(node for node in graph.nodes if node.layer == layer and isinstance(node.op, kind))
    return replace(graph, nodes=tuple(replace(n, op=change(n.op)) if n is chosen else n for n in graph.nodes))


def with_weight(value):
    def change(op):
        kernel = op.kernel_oihw.copy()
        kernel[:2, 3, 1, 1] += value
        return op.with_kernel(kernel)

    return change


def wrong_epsilon(network, weights, description):
    layers = [replace(each, epsilon=1e-3) if isinstance(each, Convolutional) else each for each in network.layers]
    return lower(replace(network, layers=tuple(layers)), weights, description)


def swapped_anchors(network, weights, description):
    first, second = description.heads
    return lower(
        network, weights, replace(description, heads=(first, replace(second, anchors_wh=second.anchors_wh[::-1])))
    )


MISTAKES = {
    "epsilon": (wrong_epsilon, 2),
    "leaky": (lambda *a: with_op(lower(*a), 2, ops.Leaky, lambda op: ops.Leaky(0.2)), 2),
    "same padding": (lambda *a: with_op(lower(*a), 2, ops.Pad, lambda op: ops.Pad(((0, 1), (0, 1), (0, 0)))), 2),
    "anchors": (swapped_anchors, 8),
    "kernel": (lambda *a: with_op(lower(*a), 3, ops.Conv, with_weight(0.2)), 3),
    "nan": (lambda *a: with_op(lower(*a), 2, ops.Conv, with_weight(np.nan)), 2),
}


@pytest.fixture
def files(tmp_path):
    def small_variances(weights):  # as in trained models
        for name, factor in (("variance", 0.01), ("kernel", 0.1), ("mean", 0.1)):
            weights[2][name] *= factor

    return make_model(tmp_path, TEXT, small_variances)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_fails_and_names_its_layer(mistake, suffix, files, tmp_path, monkeypatch, cli):
    path = tmp_path / f"m{suffix}"
    faulty_lower, layer = MISTAKES[mistake]
    monkeypatch.setattr(conversion, "lower", faulty_lower)
    outcome = cli("convert", *files, "-o", path)
    assert outcome.status == 1
    assert f"first layer that differs is layer {layer} [" in outcome.err
    assert sorted(tmp_path.iterdir()) == sorted(files)

    yoloconv.convert(*files, path, verify=False)
    outcome = cli("verify", path, "--cfg", files[0], "--weights", files[1], "--json")
    report = json.loads(outcome.out, parse_constant=pytest.fail)
    assert (outcome.status, report["passed"], report["layer"]) == (1, False, layer)


@pytest.mark.parametrize("outputs", ["boxes", "raw", "nms"])
@pytest.mark.parametrize("quantize", ["fp16", "int8"])
@pytest.mark.parametrize("mistake", MISTAKES)
def test_rounding_hides_no_mistake_from_convert(mistake, quantize, outputs, files, tmp_path, monkeypatch):
    faulty_lower, layer = MISTAKES[mistake]
    monkeypatch.setattr(conversion, "lower", faulty_lower)
    calibration = SAMPLES if quantize == "int8" else None
    with pytest.raises(yoloconv.VerificationError, match=rf"first layer that differs is layer {layer} \["):
        yoloconv.convert(*files, tmp_path / "m.tflite", quantize=quantize, outputs=outputs, calibration=calibration)


def test_only_weights_that_are_finite_on_no_image_are_called_diverged(tmp_path):
    def huge_boxes(weights):
        weights[2]["bias"][2::8] = 200

    with pytest.raises(yoloconv.VerificationError, match="lively, dull and blank images: the weights are diverged"):
        yoloconv.convert(*make_model(tmp_path, edit=huge_boxes), tmp_path / "m.tflite")


@expects_warnings("has no activation")
def test_a_large_onnx_of_another_size(tmp_path):
    files = make_model(tmp_path, NET + CONV + "[conv]\nfilters=400\n[conv]\nfilters=400\nsize=3\npad=1\n" + head())
    (export,) = yoloconv.convert(*files, tmp_path / "m.onnx", size=16, verify=False)
    result = yoloconv.verify(export.path, *files)
    assert export.size_bytes > 2**22
    assert (result.passed, result.boxes) == (True, 128)


@expects_warnings("has no activation")
def test_the_shipped_graph_is_what_runs(tmp_path, monkeypatch):
    files = make_model(tmp_path, NET + CONV + "[conv]\nfilters=200\n[conv]\nfilters=200\nsize=3\npad=1\n" + head())
    path, imported, import_graph_def = (
        yoloconv.convert(*files, tmp_path / "m.pb", verify=False)[0].path,
        [],
        tf.import_graph_def,
    )

    def watched(graph_def, **options):
        imported.append(graph_def.SerializeToString(deterministic=True))
        return import_graph_def(graph_def, **options)

    def watched_run(session, fetches, feeds):
        fed.update({tensor.op.name: values for tensor, values in feeds.items()})
        return run(session, fetches, feeds)

    fed, run = {}, tf.compat.v1.Session.run
    monkeypatch.setattr(tf, "import_graph_def", watched)
    monkeypatch.setattr(tf.compat.v1.Session, "run", watched_run)
    assert yoloconv.verify(path, *files).passed
    (ran,) = map(tf.compat.v1.GraphDef.FromString, imported)
    apart = [node for node in ran.node if node.name in fed.keys() - {"inputs"}]
    for node in apart:
        node.op = "Const"
        node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(fed[node.name]))
        del node.attr["shape"]
    assert apart
    assert ran.SerializeToString(deterministic=True) == path.read_bytes()
    apart[0].attr["dtype"].type = tf.float64.as_datatype_enum
    path.write_bytes(ran.SerializeToString())
    with pytest.raises(yoloconv.ModelError, match="TensorFlow cannot load"):
        yoloconv.verify(path, *files)


def test_a_right_model_passes(files, tmp_path, cli):
    yoloconv.convert(*files, tmp_path / "m.pb", verify=False)
    outcome = cli("verify", tmp_path / "m.pb", "--cfg", files[0], "--weights", files[1], "--images", SAMPLES, "--json")
    report = json.loads(outcome.out)
    assert (outcome.status, report["passed"], report["reference"], report["boxes"], report["images"]) == (
        0,
        True,
        "numpy",
        1536,
        8,
    )
    assert 0 < report["max_score_error"] < 1e-5
    assert report["max_box_error"] < 1e-4
    assert not yoloconv.verify(tmp_path / "m.pb", *files, tolerance=1e-10).passed


def test_the_models_own_size_is_used(tmp_path):
    files = make_model(tmp_path, NET + CONV + CONV + "[upsample]\n[route]\nlayers=-1,0\n" + head())
    files[0].write_text(files[0].read_text().replace("height=32", "height=30"))  # a size that does not line up
    for export in yoloconv.convert(*files, [tmp_path / f"m{suffix}" for suffix in SUFFIXES], size=64):
        assert yoloconv.verify(export.path, *files).boxes == 2048


@pytest.mark.parametrize("foreign", [False, True])
def test_each_file_is_read_once(foreign, files, tmp_path, monkeypatch):
    def counted(owner, name):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *arguments: calls.append(name) or original(*arguments))

    path, calls = yoloconv.convert(*files, tmp_path / "m.pb", size=64, verify=False)[0].path, []
    counted(FrozenGraph, "read_description")
    counted(darknet_weights, "read_weights")
    assert yoloconv.verify(as_foreign(path) if foreign else path, *files).boxes == 4096
    assert calls == ["read_description", "read_weights"]


def as_foreign(path, edit=lambda graph_def: None):
    """Strip the description and the names, as if another tool had made the graph."""
    graph_def = read_graph_def(path)
    del graph_def.node[0].attr[DESCRIPTION_ATTRIBUTE]
    names = {node.name: f"n{number}" for number, node in enumerate(graph_def.node[1:-1])}
    for node in graph_def.node:
        node.name, node.input[:] = names.get(node.name, node.name), [names.get(name, name) for name in node.input]
    edit(graph_def)
    path.write_bytes(graph_def.SerializeToString())
    return path


def test_another_tools_graph(files, tmp_path, monkeypatch):
    yoloconv.convert(*files, tmp_path / "right.pb")
    assert yoloconv.verify(as_foreign(tmp_path / "right.pb"), *files).passed
    monkeypatch.setattr(conversion, "lower", wrong_epsilon)
    yoloconv.convert(*files, tmp_path / "wrong.pb", verify=False)
    result = yoloconv.verify(as_foreign(tmp_path / "wrong.pb"), *files)
    assert (result.passed, result.layer) == (False, 2)


@expects_warnings("is assumed to take")
def test_another_tools_graph_detects_with_options(tmp_path, demo_detector):
    def forget_shape(graph_def):
        graph_def.node[0].attr["shape"].shape.Clear()
        graph_def.node[0].attr["shape"].shape.unknown_rank = True

    path = as_foreign(yoloconv.convert(DEMO, None, tmp_path / "m.pb")[0].path, forget_shape)
    with pytest.raises(yoloconv.UsageError, match="--size"):
        yoloconv.Detector(path)
    found = yoloconv.Detector(path, size=416, names=DEMO.with_suffix(".names"))(SAMPLES / "scene-1.jpg")
    wanted = demo_detector(SAMPLES / "scene-1.jpg")
    assert sorted(found.names) == sorted(wanted.names)
    np.testing.assert_allclose(np.sort(found.boxes_xyxy, axis=0), np.sort(wanted.boxes_xyxy, axis=0), atol=0.01)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda node: setattr(node, "name", "gone"), "'output_boxes' is missing"),
        (lambda node: node.input.insert(0, node.input.pop(1)), "rows are outside the limits"),
        (lambda node: node.input.__setitem__(2, node.input[0]), "shape [1536, 6]"),
    ],
)
def test_output_boxes_is_checked_too(edit, message, files, tmp_path):
    graph_def = read_graph_def(yoloconv.convert(*files, tmp_path / "m.pb")[0].path)
    edit(graph_def.node[-1])
    (tmp_path / "m.pb").write_bytes(graph_def.SerializeToString())
    result = yoloconv.verify(tmp_path / "m.pb", *files)
    assert not result.passed
    assert message in result.failure


def test_npz_reference(tmp_path):
    path, golden = yoloconv.convert(*probe("sam"), tmp_path / "m.tflite")[0].path, dict(np.load(PROBES / "sam.npz"))
    assert yoloconv.verify(path, reference=PROBES / "sam.npz").boxes == 192
    assert not yoloconv.verify(path, reference=PROBES / "implicit.npz").passed
    assert "input has shape" in yoloconv.verify(path, reference=PROBES / "crop.npz").failure
    np.savez(
        tmp_path / "some.npz",
        image=golden["image"],
        rows=golden["rows"][5::7],
        row_index=np.arange(192)[5::7],
        row_count=192,
    )
    result = yoloconv.verify(path, reference=tmp_path / "some.npz")
    assert (result.passed, result.boxes) == (True, 27)
    assert "27 of the 192 boxes" in str(result)
    np.savez(tmp_path / "bad.npz", image=golden["image"])
    with pytest.raises(yoloconv.UsageError, match="not a usable reference"):
        yoloconv.verify(path, reference=tmp_path / "bad.npz")


@expects_warnings(*ODD_PROBES, "needs TFLite")
@needs_opencv_4
@pytest.mark.parametrize("name", sorted(path.stem for path in PROBES.glob("*.npz")))
def test_opencv_agrees_or_is_refused(name, tmp_path):
    yoloconv.convert(*probe(name), tmp_path / "m.tflite", verify=False)
    try:
        assert yoloconv.verify(tmp_path / "m.tflite", *probe(name), reference="opencv").passed
    except yoloconv.UsageError as error:
        assert "Drop --reference opencv" in str(error)
        assert name not in (
            "yolo_two_heads",
            "yolo_new_coords",
            "lexing",
            "region",
            "reorg",
            "conv_groups",
            "conv_padding",
            "sam",
        )


@needs_opencv_4
def test_opencv_can_fail(files, tmp_path, monkeypatch):
    monkeypatch.setattr(conversion, "lower", MISTAKES["leaky"][0])
    yoloconv.convert(*files, tmp_path / "m.tflite", verify=False)
    result = yoloconv.verify(tmp_path / "m.tflite", *files, reference="opencv")
    assert (result.passed, result.layer, result.score_limit) == (False, 2, 2e-3)


@expects_warnings("names for")
@needs_shared
@needs_opencv_4
@pytest.mark.parametrize("name", ["yolov3-tiny", "yolov4-tiny", "yolo-fastest-1.1", "tiny-darknet"])
@expects_warnings(TINYS_MASK)
def test_trained_models_against_opencv(name, tmp_path):
    yoloconv.convert(trained(name), None, tmp_path / "m.tflite", verify=False)
    assert yoloconv.verify(
        tmp_path / "m.tflite", weights=trained(name), reference="opencv", images=SHARED / "photos"
    ).passed


def test_an_opencv_without_the_reader_is_named(files, tmp_path, monkeypatch, cli):
    yoloconv.convert(*files, tmp_path / "m.tflite")
    monkeypatch.delattr(cv2.dnn, "readNetFromDarknet", raising=False)
    outcome = cli("verify", tmp_path / "m.tflite", "--weights", files[1], "--reference", "opencv")
    assert outcome.status == 2
    assert "has no Darknet reader" in outcome.err
