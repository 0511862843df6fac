import numpy as np
import pytest

import yoloconv
from tests.support import FAULTS, SHARED, informs, needs_shared
from yoloconv.commands.optimize.agreement import run_graph
from yoloconv.commands.optimize.passes import pipeline
from yoloconv.formats.tensorflow.library import tf
from yoloconv.formats.tensorflow.reader import read_graph_def

GRAPHS = SHARED / "graphs"
v1 = tf.compat.v1


def values(*shape, seed=[0]):  # noqa: B006 (a counter, so that no two constants are equal)
    seed[0] += 1
    return tf.identity(np.random.default_rng(seed[0]).uniform(0.3, 1.3, shape).astype(np.float32))


def conv(x, filters=4):
    return tf.nn.conv2d(x, (values(3, 3, x.shape[-1], filters) - 0.8), 1, "SAME")


def chain(x, gamma=True):
    mean, variance, beta, scale = (values(x.shape[-1]) for _ in range(4))
    return tf.nn.batch_normalization(x, mean, variance, beta, scale if gamma else None, 1e-3)


def fused(x, op=tf.raw_ops.FusedBatchNormV3, training=False):
    keys = {key: values(x.shape[-1]) for key in ("scale", "offset", "mean", "variance")}
    return op(x=x, **keys, epsilon=0.01, is_training=training)[0]


def build(folder, body, shape=(None, 8, 8, 3), dtype=tf.float32):
    with tf.Graph().as_default() as graph:
        tf.identity(body(v1.placeholder(dtype, shape, "x")), "y")
    (folder / "in.pb").write_bytes(graph.as_graph_def().SerializeToString())
    return folder / "in.pb"


def optimized(source, folder, feeds=None, **options):
    """Also checks that a second run changes nothing and, given `feeds`, that the numbers are the same."""
    result = yoloconv.optimize(source, folder / "out.pb", **options)
    yoloconv.optimize(result.path, folder / "again.pb", verify=False)
    assert (folder / "again.pb").read_bytes() == result.path.read_bytes()
    if feeds:
        names = [tensor.name for tensor in result.outputs]
        before, after = (run_graph(read_graph_def(path), feeds, names, "graph") for path in (source, result.path))
        np.testing.assert_allclose(np.array(after), np.array(before), rtol=1e-4, atol=1e-4)
    return result


def noise(*shape):
    return np.random.default_rng(5).uniform(-1, 1, shape).astype(np.float32)


LINEAR = {
    "conv": conv,
    "depthwise": lambda x: v1.nn.depthwise_conv2d_native(x, values(3, 3, 3, 2), [1] * 4, "SAME"),
    "matmul": lambda x: tf.matmul(x[:, 0, 0], values(3, 5)),
    "transposed": lambda x: tf.matmul(x[:, 0, 0], values(5, 3), transpose_b=True),
}
NORMS = {
    "chain": chain,
    "no gamma": lambda x: chain(x, gamma=False),
    "spelt with Sqrt": lambda x: (x - values(x.shape[-1])) / tf.sqrt(values(x.shape[-1]) + 1e-3) + values(x.shape[-1]),
    "v1": lambda x: fused(x, tf.raw_ops.FusedBatchNorm),
    "v2": lambda x: fused(x, tf.raw_ops.FusedBatchNormV2),
    "v3": fused,
}


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize(
    ("linear", "norm"), [(a, b) for a in LINEAR for b in NORMS if a in ("conv", "depthwise") or b[0] != "v"]
)
def test_every_spelling_of_batch_norm_is_folded(linear, norm, bias, tmp_path):
    def body(x):
        x = LINEAR[linear](x)
        return NORMS[norm](tf.nn.bias_add(x, values(x.shape[-1])) if bias else x)

    source = build(tmp_path, body)
    assert yoloconv.inspect(source).details["foldable_batch_norms"] == 1
    result = optimized(source, tmp_path, {"x": noise(2, 8, 8, 3)})
    assert (result.folded_batch_norms, result.left_alone, result.ops_after["BiasAdd"]) == (1, (), 1)
    assert not any(op.startswith(("Mul", "Add", "Sub", "Real", "Rsqrt", "Fused")) for op in result.ops_after)
    assert [(t.name, t.shape) for t in result.inputs] == [("x", (None, 8, 8, 3))]
    assert [t.name for t in result.outputs] == ["y"]


def test_an_inception_block_without_gamma(tmp_path, cli):
    def block(x):
        def unit(x):
            return tf.nn.relu(chain(conv(x), gamma=False))

        return tf.concat([unit(x), unit(unit(x)), unit(tf.nn.avg_pool2d(x, 3, 1, "SAME"))], 3)

    source = build(tmp_path, lambda x: block(tf.stop_gradient(tf.debugging.check_numerics(block(x), "bad"))))
    result = optimized(source, tmp_path, {"x": noise(1, 8, 8, 3)})
    assert set(result.ops_after) == {
        "Placeholder",
        "Const",
        "Conv2D",
        "BiasAdd",
        "Relu",
        "AvgPool",
        "ConcatV2",
        "Identity",
    }
    printed = cli("optimize", source, "-o", tmp_path / "cli.pb").out
    assert "8 batch norms folded" in printed
    assert ["Rsqrt", "8", "0"] in [line.split() for line in printed.splitlines()]


def shared_weights(x):
    kernel = values(1, 1, 3, 4)
    return chain(tf.nn.conv2d(x, kernel, 1, "SAME")) + tf.nn.conv2d(-x, kernel, 1, "SAME")


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (shared_weights, "shared with other nodes"),
        (lambda x: fused(made := conv(x)) + made, "has other readers"),
        (lambda x: fused(conv(x), training=True), "training mode"),
        (lambda x: fused(tf.nn.relu(conv(x))), "it follows Relu"),
    ],
)
def test_what_is_not_safe_is_left_and_named(body, reason, tmp_path):
    result = optimized(build(tmp_path, body), tmp_path, {"x": noise(2, 8, 8, 3)})
    assert result.folded_batch_norms == 0
    assert len(result.left_alone) == 1
    assert reason in result.left_alone[0]


def test_a_scale_along_another_axis_is_not_a_batch_norm(tmp_path):
    result = optimized(build(tmp_path, lambda x: conv(x, 8) * values(8, 1)), tmp_path, {"x": noise(1, 8, 8, 3)})
    assert result.ops_after["Mul"] == 1


@pytest.mark.parametrize(
    ("body", "fused_count"),
    [
        (lambda x: tf.maximum(x, 0.1 * x), 1),
        (lambda x: tf.maximum(x * 0.2, x), 1),
        (lambda x: tf.maximum(x, 2 * x), 0),
        (lambda x: tf.maximum(x, 0.1 * -x), 0),
    ],
)
def test_leaky(body, fused_count, tmp_path):
    assert (
        optimized(build(tmp_path, body), tmp_path, {"x": noise(1, 8, 8, 3)}).ops_after.get("LeakyRelu", 0)
        == fused_count
    )


@pytest.mark.parametrize("functional", [False, True])
def test_a_training_switch(functional, tmp_path):
    def body(x):
        training, made = v1.placeholder_with_default(False, [], "training"), conv(x)
        return tf.cond(training, lambda: tf.nn.dropout(made, 0.5), lambda: fused(made))

    try:
        (v1.enable_control_flow_v2 if functional else v1.disable_control_flow_v2)()
        source = build(tmp_path, body)
    finally:
        v1.enable_control_flow_v2()
    assert "--set training=false" in yoloconv.optimize(source, tmp_path / "kept.pb").left_alone[0]
    result = optimized(source, tmp_path, {"x": noise(1, 8, 8, 3)}, values={"training": False})
    assert result.ops_after == {"Const": 2, "Placeholder": 1, "Conv2D": 1, "BiasAdd": 1, "Identity": 1}
    with pytest.raises(yoloconv.VerificationError, match="random op"):
        yoloconv.optimize(source, tmp_path / "random.pb", values={"training": "true"})


def test_dropout_that_keeps_everything_is_removed(tmp_path):
    def body(x):
        keep = v1.placeholder(tf.float32, [], "keep")
        return x / keep * tf.floor(keep + v1.random_uniform(tf.shape(x)))

    assert optimized(build(tmp_path, body), tmp_path, values={"keep": 1}).ops_after == {"Placeholder": 1, "Identity": 1}


def test_a_loop_is_kept_working(tmp_path):
    try:
        v1.disable_control_flow_v2()
        source = build(
            tmp_path, lambda x: tf.while_loop(lambda i, x: i < 3, lambda i, x: (i + 1, chain(conv(x, 3))), (0, x))[1]
        )
    finally:
        v1.enable_control_flow_v2()
    assert "Exit" in optimized(source, tmp_path, {"x": noise(1, 8, 8, 3)}).ops_after


def test_shapes_samples_and_cuts(tmp_path, cli):
    source = build(tmp_path, lambda x: tf.nn.relu(tf.nn.tanh(x, "a"), "b"), shape=None)
    out = tmp_path / "out.pb"
    assert "--input-shape" in cli("optimize", source, "-o", out).err
    assert not out.exists()
    np.save(tmp_path / "x.npy", noise(2, 2))
    assert "Verified" in cli("optimize", source, "-o", out, "--sample", tmp_path / "x.npy").out
    assert "Not verified" in cli("optimize", source, "-o", out, "--no-verify").out
    assert cli("optimize", source, "-o", out, "--inputs", "a", "--outputs", "b", "--input-shape", "?,5,3").status == 0
    summary = yoloconv.inspect(out)
    assert [(t.name, t.shape) for t in (*summary.inputs, *summary.outputs)] == [
        ("a", (None, 5, 3)),
        ("b", (None, 5, 3)),
    ]
    for options, message in (
        (("--outputs", "z"), "no such node"),
        (("--set", "a=1"), "not an input"),
        (("--set", "x=no"), "Give a number"),
    ):
        outcome = cli("optimize", source, "-o", out, *options)
        assert outcome.status == 2
        assert message in outcome.err
    outcome = cli("optimize", source, "-o", source)
    assert outcome.status == 2
    assert "overwrite" in outcome.err


def test_a_wrong_rewrite_is_not_written(tmp_path, monkeypatch, cli):
    def drop_batch_norms(graph):
        found = [node for node in graph.nodes.values() if node.op.startswith("FusedBatchNorm")]
        for node in found:
            graph.forward(node, node.input[0])
        return bool(found)

    monkeypatch.setattr(pipeline, "PASSES", (drop_batch_norms,))
    outcome = cli("optimize", build(tmp_path, lambda x: fused(conv(x))), "-o", tmp_path / "out.pb")
    assert outcome.status == 1
    assert "differs from the original" in outcome.err
    assert not (tmp_path / "out.pb").exists()


def gained_attributes(original, result):
    known = {
        (node.op, key)
        for body in (original.node, *(f.node_def for f in original.library.function))
        for node in body
        for key in node.attr
    }
    ops = {op for op, _ in known}
    return {(node.op, key) for node in result.node for key in node.attr if node.op in ops} - known


def test_a_graph_of_tensorflow_1_gains_no_attribute(tmp_path):
    source = FAULTS / "graphs" / "frozen-in-tf1.15.pb"
    result = optimized(source, tmp_path, values={"training": False})
    assert result.folded_batch_norms > 0
    assert gained_attributes(read_graph_def(source), read_graph_def(result.path)) == set()


def test_inlining_adds_no_attribute(tmp_path):
    source = build(tmp_path, lambda x: tf.function(lambda x: conv(x)[:, 0, 0] @ values(4, 2), autograph=False)(x))
    original = read_graph_def(source)
    for node in original.library.function[0].node_def:  # as an older release wrote them
        for key in ("grad_a", "grad_b", "explicit_paddings"):
            node.attr.pop(key, None)
    source.write_bytes(original.SerializeToString())
    result = optimized(source, tmp_path, {"x": noise(1, 8, 8, 3)})
    assert result.ops_after["MatMul"] == 1
    assert gained_attributes(original, read_graph_def(result.path)) == set()


def test_updates_of_frozen_variables_are_repaired(tmp_path, cli):
    source = FAULTS / "graphs" / "ref-switch.pb"
    assert "4 nodes still update variables that were frozen. `yoloconv optimize`" in cli("inspect", source).out
    with informs("checked against that repaired graph"):
        result = optimized(source, tmp_path, values={"training": False})
    assert result.max_error < 1e-5
    assert result.folded_batch_norms == 1
    assert set(result.ops_after) <= {"Placeholder", "Const", "Pad", "Conv2D", "BiasAdd", "Relu", "Identity"}


def test_batch_norm_as_darkflow_writes_it(tmp_path):
    source = FAULTS / "graphs" / "divide-norm.pb"
    assert yoloconv.inspect(source).details["batch_norms"] == optimized(source, tmp_path).folded_batch_norms == 1


def test_our_own_export_keeps_its_description(demo_exports, tmp_path):
    assert yoloconv.Detector(optimized(demo_exports[".pb"], tmp_path).path).names[0] == "circle"


@needs_shared
def test_slim_mobilenet(tmp_path):
    result = optimized(GRAPHS / "slim_mobilenet_v1_0.25_128_frozen.pb", tmp_path, {"input": noise(1, 128, 128, 3)})
    assert result.folded_batch_norms == 27
    assert not {"Rsqrt", "Mul", "Sub", "Add"}.intersection(result.ops_after)
    assert yoloconv.inspect(result.path).inputs[0].shape == (1, 128, 128, 3)


@needs_shared
def test_keyword_spotter(tmp_path):
    result = optimized(GRAPHS / "kws_ds_cnn_s.pb", tmp_path)
    assert result.folded_batch_norms == 9
    assert "FusedBatchNorm" not in result.ops_after
    assert result.max_error < 1e-4


@needs_shared
def test_face_corrector(tmp_path):
    result = optimized(
        GRAPHS / "faced_face_corrector.pb",
        tmp_path,
        {"img": noise(2, 50, 50, 3), "training": False},
        values={"training": "false"},
    )
    assert [(t.name, t.shape) for t in result.inputs] == [("img", (None, 50, 50, 3))]
    assert len(result.outputs) == 4
    assert not any(op.startswith(("Switch", "Merge", "Iterator")) for op in result.ops_after)


@needs_shared
def test_an_unfrozen_graph_is_refused(tmp_path):
    with pytest.raises(yoloconv.ModelError, match="is not frozen: it has 137 variables"):
        yoloconv.optimize(GRAPHS / "slim_mobilenet_v1_1.0_224_eval.pbtxt", tmp_path / "out.pb")
