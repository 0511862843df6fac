import json
import shutil
import textwrap

import numpy as np
import pytest

import yoloconv
from tests.support import (
    DEMO,
    FAULTS,
    SHARED,
    SUFFIXES,
    needs_shared,
    probe,
    python,
    trained,
)
from yoloconv.formats.table import FORMATS
from yoloconv.formats.tensorflow.library import GraphDef, tf
from yoloconv.formats.tensorflow.nodes import make_node
from yoloconv.formats.tensorflow.own_summary import summarize_own
from yoloconv.formats.tensorflow.reader import read_graph_def

GRAPHS = SHARED / "graphs"
SSD = "TFLite_Detection_PostProcess"
SLIM = "MobilenetV1/Predictions/Reshape_1"
EXPECTED = {
    "faced_face_corrector.pb": (
        {"training": ("bool", []), "img": ("float32", [None, 50, 50, 3])},
        dict.fromkeys("XYWH", ("float32", [None])),
        {"frozen": True, "batch_norms": 4, "foldable_batch_norms": 0, "node_count": 239},
    ),
    "kws_ds_cnn_s.pb": (
        {"wav_data": ("string", [])},
        {"labels_softmax": ("float32", [1, 12])},
        {"foldable_batch_norms": 9},
    ),
    "slim_mobilenet_v1_0.25_128_frozen.pb": (
        {"input": ("float32", [1, 128, 128, 3])},
        {SLIM: ("float32", [1, 1001])},
        {"foldable_batch_norms": 27},
    ),
    "slim_mobilenet_v1_1.0_224_eval.pbtxt": (
        {"input": ("float32", [None, 224, 224, 3])},
        {SLIM: ("float32", [None, 1001])},
        {"frozen": False, "variables": 137, "parameters": 4_254_889},
    ),
    "blazeface_front_fp16.tflite": (
        {"input": ("float32", [1, 128, 128, 3])},
        {"regressors": ("float32", [1, 896, 16]), "classificators": ("float32", [1, 896, 1])},
        {"custom_ops": []},
    ),
    "ssd_mobilenet_v1_uint8_metadata.tflite": (
        {"normalized_input_image_tensor": ("uint8", [1, 300, 300, 3])},
        {
            SSD: ("float32", [1, 10, 4]),
            f"{SSD}:1": ("float32", [1, 10]),
            f"{SSD}:2": ("float32", [1, 10]),
            f"{SSD}:3": ("float32", [1]),
        },
        {"tensor_count": 176, "operator_count": 64, "custom_ops": [SSD]},
    ),
}


def ports(report, side):
    return {tensor["name"]: (tensor["dtype"], tensor["shape"]) for tensor in report[side]}


def run_lines(report):
    scope = {}
    exec(report["python"], scope)
    return scope["outputs"]


@needs_shared
@pytest.mark.parametrize("name", EXPECTED)
def test_other_peoples_files(name, tmp_path, cli):
    path = shutil.copy(GRAPHS / name, tmp_path / "no-suffix")
    report, (inputs, outputs, facts) = json.loads(cli("inspect", path, "--json").out), EXPECTED[name]
    assert (ports(report, "inputs"), ports(report, "outputs"), {key: report[key] for key in facts}) == (
        inputs,
        outputs,
        facts,
    )
    assert sum(report["ops"].values()) == report.get("node_count", report.get("operator_count"))
    assert len(cli("inspect", path).out.splitlines()) <= 36 < len(cli("inspect", path, "--nodes").out.splitlines())
    if not name.startswith("kws") and not name.endswith("pbtxt"):  # these need a sound file and a checkpoint
        assert len(run_lines(report)) == len(outputs)


@needs_shared
def test_tflite_tensors_ops_and_labels():
    report = yoloconv.inspect(GRAPHS / "ssd_mobilenet_v1_uint8_metadata.tflite", nodes="").to_dict()
    assert report["inputs"][0]["quantization"] == {"scale": 0.0078125, "zero_point": 128}
    assert report["packed_files"]["labelmap.txt"][:2] == ["person", "bicycle"]
    assert report["metadata"]["author"] == "TensorFlow"
    first = next(operator for operator in report["operators"] if 175 in operator["inputs"])
    pixels, kernel, _ = (report["tensors"][index] for index in first["inputs"])
    assert (first["op"], pixels["constant"], pixels["bytes"], kernel["constant"], kernel["bytes"]) == (
        "CONV_2D",
        False,
        270000,
        True,
        648,
    )


def test_yolov3_cfg(cli):
    report = json.loads(cli("inspect", "yolov3", "--json").out)
    assert (len(report["layers"]), round(report["bflops"], 1), report["boxes"], report["weights_bytes"]) == (
        107,
        65.9,
        10647,
        248007048,
    )
    assert report["layers"][86]["shape"] == [26, 26, 768]
    assert report["heads"][0]["anchors_wh"][2] == [373, 326]
    assert "107 layers, 65.9 BFLOPs, 80 classes, 10647 boxes" in cli("inspect", "yolov3").out
    assert yoloconv.inspect("yolov3", size=608).details["boxes"] == 22743


def test_weights(cli):
    report = json.loads(cli("inspect", DEMO, "--json").out)
    assert (report["version"], report["images_seen"], report["fits"]) == ("0.2.0", 54000, [])
    assert report["parameters"] == yoloconv.inspect(DEMO.with_suffix(".cfg")).parameters


@needs_shared
def test_weights_that_fit_an_architecture(cli):
    assert "yolov4-tiny with classes=80" in cli("inspect", trained("yolov4-tiny")).out


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_our_exports_show_their_description(suffix, demo_exports, cli):
    printed = cli("inspect", demo_exports[suffix], "--nodes", "CONV_1?/output").out
    assert all(text in printed for text in ("RGB, 0 to 255", "circle, square", "anchors 106x106", "conv_13/output"))
    assert "conv_0/output" not in printed


def test_a_tensorflow_2_saved_model(tmp_path):
    module = tf.Module()
    module.kernel = tf.Variable(np.ones((4, 3), np.float32))
    serve = tf.function(lambda features: {"scores": tf.nn.softmax(features @ module.kernel)}, autograph=False)
    tf.saved_model.save(module, str(tmp_path), serve.get_concrete_function(tf.TensorSpec([None, 4], name="features")))
    for path in (tmp_path, tmp_path / "saved_model.pb"):
        report = yoloconv.inspect(path).to_dict()
        assert (ports(report, "inputs"), ports(report, "outputs")) == (
            {"features": ("float32", [None, 4])},
            {"scores": ("float32", [None, 3])},
        )
        assert (report["parameters"], report["variables"], report["ops"]["MatMul"], list(report["signatures"])) == (
            12,
            1,
            1,
            ["serving_default"],
        )
        assert run_lines(report)["scores"].shape == (1, 3)


def test_a_training_graph_with_a_saver_and_summaries(tmp_path):
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, [None, 4], "x")
        logits = tf.matmul(x, tf.compat.v1.get_variable("w", [4, 3]), name="logits")
        best = tf.math.top_k(logits, 2, name="best")
        tf.compat.v1.summary.histogram("seen", best.values)
        tf.compat.v1.train.Saver()
    (tmp_path / "g.pb").write_bytes(graph.as_graph_def().SerializeToString())
    report = yoloconv.inspect(tmp_path / "g.pb").to_dict()
    assert list(ports(report, "inputs")) == ["x"]
    assert ports(report, "outputs") == {"best": ("float32", [None, 2]), "best:1": ("int32", [None, 2])}


def test_unknown_ops_and_hostile_names(tmp_path, cli):
    nodes = [
        make_node("Placeholder", "x", [], dtype=tf.float32, shape=tf.TensorShape([2, 3])),
        make_node("Mystery", "m", ["x"]),
        make_node("Relu", "after", ["m:1"], T=tf.float32),
        make_node("Relu", "beside", ["x"], T=tf.float32),
    ]
    (tmp_path / "g.pb").write_bytes(GraphDef(node=nodes).SerializeToString())
    report = yoloconv.inspect(tmp_path / "g.pb").to_dict()
    assert ports(report, "outputs") == {"after": ("float32", None), "beside": ("float32", [2, 3])}
    assert report["unknown_ops"] == ["Mystery"]
    nodes[3].name, nodes[1].op = "a\x1b[2J\nb\u202e'", "\x07Bell"
    (tmp_path / "g.pb").write_bytes(GraphDef(node=nodes).SerializeToString())
    for options in ((), ("--json",), ("--nodes",)):
        outcome = cli("inspect", tmp_path / "g.pb", *options)
        assert outcome.status == 0
        assert "[2J" in outcome.out
        assert not {"\x1b", "\x07", "\u202e"}.intersection(outcome.out)
        assert "\nb" not in outcome.out


@pytest.mark.parametrize(
    "data", [b"", b"hello\n", b"\n\nplain text", b"<html>", bytes(range(9, 255)), b"\0\0\0\0TFL3", b"node { name: "]
)
def test_an_unrelated_file_gets_a_cause_and_a_remedy(data, tmp_path, cli):
    (tmp_path / "m.pb").write_bytes(data)
    outcome = cli("inspect", tmp_path / "m.pb")
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 2)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_damaged_models_never_raise_another_error(suffix, tmp_path, cli):
    path = yoloconv.convert(*probe("yolo_two_heads"), tmp_path / f"m{suffix}", verify=False)[0].path
    data, random = path.read_bytes(), np.random.default_rng(0)
    for size in (9, 300, len(data) // 2, len(data) - 900):
        path.write_bytes(data[:size])
        outcome = cli("inspect", path)
        assert (outcome.status, outcome.err.count("\n")) == (2, 2)
    for _ in range(150):
        damaged = np.frombuffer(data, np.uint8).copy()
        damaged[random.integers(len(data), size=4)] = random.integers(256, size=4)
        path.write_bytes(damaged)
        assert cli("inspect", path, "--nodes").status in (0, 2)


@pytest.mark.parametrize("name", ["m.pb", "served"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"batch": 2, "outputs": "raw", "input_type": "uint8"},
        {"size": "any", "rename": {"detections": "a/b"}},
        {"size": "any", "outputs": "raw"},
        {"outputs": "nms", "input_type": "encoded", "resize": "letterbox"},
    ],
)
def test_our_own_graphs_read_the_same_with_and_without_tensorflow(name, options, tmp_path):
    (export,) = yoloconv.convert(DEMO, None, tmp_path / name, format="savedmodel", verify=False, **options)
    quick = summarize_own(export.format, FORMATS[export.format].main_file(export.path))
    thorough = FORMATS[export.format].summarize(export.path, list_nodes=True)
    del thorough.details["nodes"]
    assert quick == thorough


def test_our_graph_goes_to_tensorflow_once_it_is_edited(demo_exports, tmp_path):
    graph_def = read_graph_def(demo_exports[".pb"])
    next(node for node in graph_def.node if node.op == "LeakyRelu").op = "HomeMade"
    (tmp_path / "m.pb").write_bytes(graph_def.SerializeToString())
    assert yoloconv.inspect(tmp_path / "m.pb").details["unknown_ops"] == ["HomeMade"]
    graph_def = read_graph_def(demo_exports[".pb"])
    graph_def.node[0].attr["shape"].shape.dim[0].size = 3
    (tmp_path / "m.pb").write_bytes(graph_def.SerializeToString())
    assert yoloconv.inspect(tmp_path / "m.pb").outputs[0].shape == (3, 10647, 11)


def test_the_printed_lines_run_a_tflite_of_free_size(cli):
    lines = cli("inspect", FAULTS / "free.tflite").out.partition("import numpy")[2]
    python(textwrap.dedent(f"    import numpy{lines}") + "\nassert outputs[0].size > 1")
