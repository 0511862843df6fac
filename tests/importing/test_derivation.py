"""A graph that has no cfg gives its own."""

import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import yoloconv
from tests.commands.verify.test_verify import needs_opencv_4
from tests.graph.test_properties import section
from tests.helpers.endings import Graph
from tests.helpers.stripping import as_saved_model, strip
from tests.support import (
    CONV,
    DEMO,
    FAULTS,
    NET,
    SAMPLES,
    SHARED,
    SUFFIXES,
    TINYS_MASK,
    assert_matches_darknet,
    examples,
    expects_warnings,
    head,
    make_model,
    needs_shared,
    outputs_of,
    trained,
)
from yoloconv.darknet.parser import try_parse
from yoloconv.darknet.sections import split_sections
from yoloconv.graph.lower import unlearned_layers
from yoloconv.importing.loader import import_model
from yoloconv.options.weights import ImportOptions
from yoloconv.reference.activations import ACTIVATIONS
from yoloconv.reference.forward import run, run_maps
from yoloconv.reference.synthetic import builtin_image

NAMES = [name for name in ACTIVATIONS if not name.startswith("normalize")]
SQUEEZE_AND_EXCITATION = (
    "[convolutional]\nfilters=8\nactivation=swish\n[avgpool]\n[convolutional]\nfilters=2\nactivation=relu\n"
    "[convolutional]\nfilters=8\nactivation=logistic\n[scale_channels]\nfrom=-4\n"
)
SECTIONS = st.one_of(
    section(
        "convolutional",
        filters=(4, 8),
        size=(1, 3, 5),
        stride=(1, 1, 2),
        pad=(1,),
        groups=(1, 1, 2, 4, 8),
        batch_normalize=(0, 1),
        activation=NAMES,
    ),
    section("convolutional", filters=(8,), size=(3,), pad=(0, 1), dilation=(1, 2), activation=("leaky", "mish")),
    section("shortcut", **{"from": (-2, -3)}, activation=("linear", "leaky")),
    section("route", layers=("-2", "-1,-2", "-3,-1", "-1,-2,-3", "-1,-1")),
    section("route", layers=(-1,), groups=(2,), group_id=(0, 1)),
    section("maxpool", size=(2, 3, 5), stride=(1, 2)),
    section("upsample", stride=(2, 3)),
    section("reorg", stride=(2,)),
    section("reorg3d", stride=(2,)),
    section("sam", **{"from": (-2,)}),
    st.just(SQUEEZE_AND_EXCITATION),
)
GIVEN = {"source_range": 1, "source_order": "rgb", "trained_with": "darknet"}


@st.composite
def networks(draw):
    text = draw(section("net", width=(24, 32), height=(16, 32), channels=(3,))) + CONV
    for candidate in draw(st.lists(SECTIONS, min_size=3, max_size=10)):
        network = try_parse(split_sections(text + candidate, "drawn"))
        if network and 4 <= network.layers[-1].shape.width <= 64 and network.layers[-1].shape.channels <= 128:
            shapes = {network.layers[index].shape for index in network.layers[-1].input_layers if index >= 0}
            if len(shapes) == 1 or not candidate.startswith("[shortcut]"):
                text += candidate
    text += head()
    assume(try_parse(split_sections(text, "drawn")))
    return text


def heads_of(model):
    return run_maps(model.network, model.weights, builtin_image(model.network.input_shape))


def assert_same_heads(found, wanted):
    for one, other in zip(heads_of(found), heads_of(wanted), strict=True):
        np.testing.assert_allclose(one, other, atol=1e-3 * np.abs(other).max())


def stripped(files, folder, suffix, **options):
    (export,) = yoloconv.convert(*files, folder / f"m{suffix}", input_range=1, verify=False, **options)
    return strip(export.path)


@expects_warnings("")
@examples(30)
@given(networks(), st.sampled_from(["boxes", "raw"]))
def test_random_networks_are_derived_from_every_format(text, outputs):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files = make_model(folder, text)
        (folder / "three.txt").write_text("a\nb\nc\n")
        for suffix in SUFFIXES:
            path = stripped(files, folder, suffix, outputs=outputs)
            derived = import_model(path, None, ImportOptions(**GIVEN), names=folder / "three.txt")
            assert_same_heads(derived, import_model(*files))


@expects_warnings("")
@examples(8)
@given(networks())
def test_random_networks_are_derived_from_keras(text):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files = make_model(folder, text)
        # Only our own files keep the weights of unused layers, on a branch that stripping does not remove.
        assume(not unlearned_layers(import_model(*files).network))
        (folder / "three.txt").write_text("a\nb\nc\n")
        path = stripped(files, folder, ".keras", outputs="raw")
        derived = import_model(path, None, ImportOptions(**GIVEN), names=folder / "three.txt")
        assert_same_heads(derived, import_model(*files))


BLOCKS = NET + CONV + SQUEEZE_AND_EXCITATION + CONV.replace("stride=2", "groups=8") + "[shortcut]\nfrom=-2\n" + head()


def test_a_saved_model_is_derived(tmp_path):
    files = make_model(tmp_path, BLOCKS)
    derived = import_model(as_saved_model(stripped(files, tmp_path, ".pb")), None, ImportOptions(**GIVEN))
    assert derived.recipe.anchors.origin == "stored"
    assert derived.recipe.head_anchors == (((6, 8), (12, 9)),)
    assert_same_heads(derived, import_model(*files))


@needs_shared
@expects_warnings(TINYS_MASK, "names for")
@pytest.mark.parametrize("suffix", [".onnx", *(pytest.param(s, marks=pytest.mark.sweep) for s in (".pb", ".tflite"))])
@pytest.mark.parametrize("name", sorted(path.name for path in (SHARED / "models").glob("*")))
def test_a_trained_model_comes_back_without_bundled_cfgs(name, suffix, monkeypatch, tmp_path):
    files = trained(name).with_suffix(".cfg"), trained(name)
    original = import_model(*files)
    monkeypatch.setattr("yoloconv.importing.stock.ARCHITECTURES", ())
    order = "rgb" if original.network.input_shape.channels == 3 else None
    (export,) = yoloconv.convert(
        stripped(files, tmp_path, suffix), None, tmp_path / "again.onnx", source_range=1, source_order=order
    )
    if trained(name).with_suffix(".npz").exists():
        golden = np.load(trained(name).with_suffix(".npz"))
    else:  # Darknet on a CPU gets relu6 wrong
        image = builtin_image(original.network.input_shape)
        golden = {"image": image, "rows": run(original.network, original.weights, image)}
    (outputs,) = outputs_of(export.path, golden["image"])
    assert_matches_darknet(outputs.get("detections", outputs.get("probabilities")), golden)


def questions_of(*arguments, **options):
    with pytest.raises(yoloconv.OpenQuestionError) as raised:
        yoloconv.convert(*arguments, **options)
    return [question.fact for question in raised.value.questions]


def test_a_keras_model_with_depthwise_convolutions(tmp_path):
    folder = FAULTS / "checkpoints/depthwise"
    alone = shutil.copy(folder / "model.h5", tmp_path)
    assert {"anchors", "order"} <= set(questions_of(alone, None, tmp_path / "m.onnx"))
    options = {"anchors": "10,14,23,27,37,58", "source_range": 1, "source_order": "rgb"}
    (derived,) = yoloconv.convert(alone, None, tmp_path / "m.onnx", **options, trained_with="darknet")
    (wanted,) = yoloconv.convert(folder / "model.cfg", alone, tmp_path / "cfg.onnx", source_range=1)
    image = builtin_image(derived.description.input_shape)
    assert_matches_darknet(
        outputs_of(derived.path, image)[0]["detections"], {"rows": outputs_of(wanted.path, image)[0]["detections"]}
    )


def test_the_recovered_cfg_can_be_read_and_used(cli, demo_detector, tmp_path):
    theirs = stripped((DEMO, None), tmp_path, ".onnx")
    flags = ["--source-range", 1, "--source-order", "rgb", "--names", DEMO.with_suffix(".names")]
    assert cli("convert", theirs, "-o", tmp_path / "back.weights", *flags).status == 0
    text = (tmp_path / "back.cfg").read_text()
    assert text.count("[convolutional]") == DEMO.with_suffix(".cfg").read_text().count("[convolutional]")
    assert "learning_rate=" in text
    assert_same_heads(import_model(tmp_path / "back.weights", None), import_model(DEMO, None))


@needs_opencv_4
@needs_shared
@pytest.mark.parametrize("name", ["yolov4-tiny", "yolo-fastest-1.1"])
def test_opencv_4_finds_darknets_objects_with_the_recovered_files(name, monkeypatch, tmp_path):
    import cv2

    theirs = stripped((trained(name), None), tmp_path, ".tflite")
    monkeypatch.setattr("yoloconv.importing.stock.ARCHITECTURES", ())
    yoloconv.convert(theirs, None, tmp_path / "back.weights", source_range=1, source_order="rgb")
    golden = np.load(trained(name).with_suffix(".npz"))
    net = cv2.dnn.readNetFromDarknet(str(tmp_path / "back.cfg"), str(tmp_path / "back.weights"))
    net.setInput(cv2.dnn.blobFromImage(golden["image"], 1 / 255))
    found = np.vstack(net.forward(net.getUnconnectedOutLayersNames()))
    wanted = golden["rows"][golden["rows"][:, 4] > 0.25]
    assert len(wanted)
    side = len(golden["image"])
    np.testing.assert_allclose(found[found[:, 4] > 0.25, :5] * [side, side, side, side, 1], wanted[:, :5], rtol=2e-3)


def test_a_derived_network_takes_every_option(tmp_path):
    theirs = stripped((DEMO, None), tmp_path, ".tflite")
    options = {"source_range": 1, "source_order": "rgb", "names": DEMO.with_suffix(".names"), "size": 320}
    more = {"quantize": "int8", "calibration": SAMPLES, "outputs": "nms", "classes": ["star", "moon"]}
    (export,) = yoloconv.convert(theirs, None, tmp_path / "small.tflite", **options, **more)
    assert set(yoloconv.Detector(export.path)(SAMPLES / "scene-1.jpg").names) == {"star", "moon"}


def test_channels_that_can_be_shared_out_in_two_ways_are_asked(tmp_path):
    text = NET + CONV + head(classes=1, anchors="6,8, 12,9, 20,20", mask="0,1,2")
    path = stripped(
        make_model(tmp_path, text, lambda weights: weights[1]["bias"].fill(0)), tmp_path, ".onnx", outputs="raw"
    )
    assert "classes" in questions_of(path, None, tmp_path / "out.onnx", **GIVEN)
    for anchors, classes in ("6,8,12,9,20,20", 1), ("6,8", 13):
        (tmp_path / "names.txt").write_text("".join(f"c{number}\n" for number in range(classes)))
        options = ImportOptions(anchors=anchors, **GIVEN)
        assert import_model(path, None, options, names=tmp_path / "names.txt").network.classes == classes


def edited(path, edit):
    """`edit` takes the graph and the first convolution's input, and gives what that is to read."""
    model = onnx.load(path)
    nodes = list(onnx.load(path).graph.node)
    first = next(number for number, node in enumerate(nodes) if node.op_type == "Conv")
    del model.graph.node[first:]
    nodes[first].input[0] = edit(Graph(model.graph), nodes[first].input[0])
    model.graph.node.extend(nodes[first:])
    onnx.save(model, path)
    return path


@pytest.fixture
def raw(tmp_path):
    files = make_model(tmp_path)
    return stripped(files, tmp_path, ".onnx", outputs="raw"), import_model(*files)


def rows_for(path, pixels, folder, **options):
    options = {"anchors": "6,8,12,9", "source_order": "rgb", "trained_with": "darknet"} | options
    (export,) = yoloconv.convert(path, None, folder / "out.onnx", **options)
    return outputs_of(export.path, pixels)[0]["detections"]


MEAN = np.array([123.675, 116.28, 103.53])
STD = np.array([58.395, 57.12, 57.375])


@pytest.mark.parametrize(
    ("options", "edit", "fed"),
    [
        ({}, lambda g, x: g("Sub", g("Div", x, 127.5), 1.0), lambda x: x / 127.5 - 1),
        ({}, lambda g, x: g("Div", g("Sub", x, MEAN[:, None, None]), STD[:, None, None]), lambda x: (x - MEAN) / STD),
        ({"source_range": -1}, lambda g, x: x, lambda x: x / 127.5 - 1),
        ({"source_range": "imagenet", "source_order": "bgr"}, lambda g, x: x, lambda x: (x[..., ::-1] - MEAN) / STD),
        ({"source_range": 255, "source_order": "bgr"}, lambda g, x: g("Div", x, 255.0), lambda x: x[..., ::-1] / 255),
    ],
)
def test_the_result_takes_plain_rgb_however_the_graph_was_fed(options, edit, fed, raw, tmp_path):
    path, original = raw
    image = builtin_image(original.network.input_shape)
    wanted = run(original.network, original.weights, (255 * fed(image.astype(float))).astype(np.float32))
    assert_matches_darknet(rows_for(edited(path, edit), image, tmp_path, **options), {"rows": wanted})


@pytest.mark.parametrize("op", ["Sin", "Softmax"])
def test_any_other_node_is_refused_by_name(op, raw, tmp_path):
    with pytest.raises(yoloconv.WeightsError, match=rf"its node '.*' \({op}\)"):
        yoloconv.convert(edited(raw[0], lambda g, x: g(op, x)), None, tmp_path / "out.onnx")


def test_an_activation_that_differs_only_far_out_is_refused(raw, tmp_path):
    model = onnx.load(raw[0])
    number, node = next(pair for pair in enumerate(model.graph.node) if pair[1].op_type == "LeakyRelu")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(50), "top"))
    model.graph.node.insert(number + 1, onnx.helper.make_node("Min", ["uncut", "top"], list(node.output)))
    node.output[0] = "uncut"
    onnx.save(model, raw[0])
    with pytest.raises(yoloconv.WeightsError, match="an activation that Darknet does not have"):
        yoloconv.convert(raw[0], None, tmp_path / "out.onnx")


def test_a_graph_with_a_loop_is_refused(raw, tmp_path):
    model = onnx.load(raw[0])
    first, *_, last = (node for node in model.graph.node if node.op_type == "Conv")
    first.input[0] = last.output[0]
    onnx.save(model, raw[0])
    with pytest.raises(yoloconv.YoloconvError, match=str(raw[0].name)):
        yoloconv.convert(raw[0], None, tmp_path / "out.onnx")


def test_a_million_nodes_are_refused_quickly(raw, tmp_path):
    model = onnx.load(raw[0])
    one = onnx.ModelProto(graph={"node": [{"op_type": "Relu", "input": ["a"], "output": ["b"]}]})
    raw[0].write_bytes(model.SerializeToString() + one.SerializeToString() * 10**6)
    start = time.process_time()
    with pytest.raises(yoloconv.ModelError, match="nodes, "):
        yoloconv.convert(raw[0], None, tmp_path / "out.onnx")
    assert time.process_time() - start < 5


@expects_warnings("most of its boxes score above")
def test_an_input_without_a_batch_axis(raw, tmp_path):
    path, original = raw
    image = builtin_image(original.network.input_shape)
    model = onnx.load(path)
    (port,) = model.graph.input
    shape = [each.dim_value or 1 for each in port.type.tensor_type.shape.dim]
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(shape), "batched"))
    model.graph.node.insert(0, onnx.helper.make_node("Reshape", ["one", "batched"], [port.name]))
    port.CopyFrom(onnx.helper.make_tensor_value_info("one", onnx.TensorProto.FLOAT, shape[1:]))
    (output,) = model.graph.output
    shape = [each.dim_value for each in output.type.tensor_type.shape.dim][1:]
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(shape), "unbatched"))
    model.graph.node.append(onnx.helper.make_node("Reshape", [output.name, "unbatched"], ["head"]))
    output.CopyFrom(onnx.helper.make_tensor_value_info("head", onnx.TensorProto.FLOAT, shape))
    onnx.save(model, path)
    wanted = run(original.network, original.weights, image)
    assert_matches_darknet(rows_for(path, image, tmp_path, source_range=1), {"rows": wanted})
    found = yoloconv.Detector(path, cfg=tmp_path / "model.cfg", input_range=1, threshold=0.01)(image)
    assert len(found)
    np.testing.assert_allclose(found.scores, yoloconv.Detector(original.path, threshold=0.01)(image).scores, atol=1e-4)


def test_an_input_that_is_only_declared_without_a_batch_axis(tmp_path):
    files = make_model(tmp_path)
    path = stripped(files, tmp_path, ".onnx", outputs="raw", layout="nchw")
    model = onnx.load(path)
    for port in (*model.graph.input, *model.graph.output):
        del port.type.tensor_type.shape.dim[0]
    onnx.save(model, path)
    assert_same_heads(import_model(path, None, ImportOptions(anchors="6,8,12,9", **GIVEN)), import_model(*files))


def test_excitation_that_is_expanded_as_pytorch_does(tmp_path):
    files = make_model(tmp_path, BLOCKS)
    path = stripped(files, tmp_path, ".onnx")
    model = onnx.load(path)
    pooled = next(
        number for number, node in enumerate(model.graph.node) if "Average" in node.op_type or "Mean" in node.op_type
    )
    number, node = next(
        pair for pair in enumerate(model.graph.node) if pair[0] > pooled and pair[1].op_type == "Sigmoid"
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array([1, 8, 16, 24]), "shape"))
    model.graph.node.insert(number + 1, onnx.helper.make_node("Expand", ["cell", "shape"], list(node.output)))
    node.output[0] = "cell"
    onnx.save(model, path)
    assert_same_heads(import_model(path, None, ImportOptions(**GIVEN)), import_model(*files))
