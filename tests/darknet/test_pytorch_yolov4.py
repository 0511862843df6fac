"""--trained-with pytorch-yolov4, against values that are worked out here from the trainers' rules."""

import numpy as np
import onnx
import pytest

import yoloconv
from tests.support import (
    CONV,
    FAULTS,
    NET,
    SUFFIXES,
    expects_warnings,
    head,
    make_model,
    outputs_of,
)

TRAINER = "pytorch-yolov4"
CFG = """[net]\nwidth=8\nheight=8\nchannels=3
[reorg]
[convolutional]\nbatch_normalize=1\nfilters=4\nsize=1\nstride=1\npad=1\nactivation=silu
[maxpool]\nsize=2\nstride=1
[shortcut]\nfrom=-2\nactivation=leaky
[route_lhalf]\nlayers=-1,-3
[implicit_add]\nfilters=4
[implicit_mul]\nfilters=7
[route]\nlayers=4
[shift_channels]\nfrom=5
[convolutional]\nfilters=7\nsize=1\nstride=1\npad=1\nactivation=linear
[control_channels]\nfrom=6
[yolo]\nmask=1\nanchors=9,9,3,5\nnum=2\nclasses=2\nscale_x_y=1.05\nnms_kind=greedynms
"""
RANDOM = np.random.default_rng(1)
IMAGE = RANDOM.integers(0, 256, (8, 8, 3))
BETA, GAMMA, MEAN = RANDOM.normal(-0.3, 0.3, 4), RANDOM.uniform(0.01, 0.02, 4), RANDOM.normal(0, 0.3, 4)
VARIANCE = RANDOM.uniform(1e-4, 3e-4, 4)  # small, so that the epsilon shows
FIRST, ADDED, FACTORS = RANDOM.normal(0, 0.5, (4, 12)), RANDOM.normal(0, 1, 4), RANDOM.normal(1, 0.3, 7)
BIAS, SECOND = RANDOM.normal(0, 1, 7), RANDOM.normal(0, 0.5, (7, 4))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def trainers_rows():
    x = IMAGE / 255
    x = np.concatenate([x[::2, ::2], x[1::2, ::2], x[::2, 1::2], x[1::2, 1::2]], axis=2)
    x = (x @ FIRST.T - MEAN) / np.sqrt(VARIANCE + 1e-4) * GAMMA + BETA
    conv, rows = x * sigmoid(x), []
    bordered = np.pad(conv, ((0, 1), (0, 1), (0, 0)))
    for row, column in np.ndindex(4, 4):
        total = bordered[row : row + 2, column : column + 2].max(axis=(0, 1)) + conv[row, column]
        p = sigmoid((SECOND @ (np.r_[total[:2], conv[row, column, :2]] + ADDED) + BIAS) * FACTORS)
        rows.append([*(p[:2] * 2 - 0.5 + (column, row)) * 2, *(p[2:4] * 2) ** 2 * (3, 5), *p[4:]])
    return np.array(rows)


def write(folder, implicit=(ADDED, FACTORS)):
    (folder / "m.cfg").write_text(CFG)
    blocks = (BETA, GAMMA, MEAN, VARIANCE, FIRST, *implicit, BIAS, SECOND)
    values = np.concatenate([block.ravel() for block in blocks]).astype("<f4")
    (folder / "m.weights").write_bytes(np.array([0, 2, 5, 0, 0], "<i4").tobytes() + values.tobytes())
    return folder / "m.cfg", folder / "m.weights"


@expects_warnings("the trainer ignores")
@pytest.mark.parametrize("suffix", [*SUFFIXES, ".keras"])
def test_exports_give_the_trainers_rows(suffix, tmp_path):
    files = write(tmp_path)
    with pytest.warns(yoloconv.YoloconvWarning, match="ignores activation=leaky"):
        (export,) = yoloconv.convert(*files, tmp_path / f"m{suffix}", trained_with=TRAINER)
    np.testing.assert_allclose(outputs_of(export.path, IMAGE)[0]["detections"], trainers_rows(), rtol=1e-4, atol=1e-5)
    stored = yoloconv.inspect(export.path).details["description"]
    assert (stored["trained_with"], stored["resize"], stored["nms_kind"]) == (TRAINER, "letterbox", "default")
    assert yoloconv.verify(export.path, *files).passed


@expects_warnings("the trainer ignores")
@pytest.mark.parametrize("size", [None, "any"])
def test_no_onnx_runtime_can_merge_the_border_into_its_pool(size, tmp_path):
    (export,) = yoloconv.convert(*write(tmp_path), tmp_path / "m.onnx", trained_with=TRAINER, size=size)
    graph = onnx.load(export.path).graph
    (pool,) = (node for node in graph.node if node.op_type == "MaxPool")
    (pad,) = (node for node in graph.node if pool.input[0] in node.output)
    (border,) = (onnx.numpy_helper.to_array(each) for each in graph.initializer if each.name == pad.input[2])
    assert 0 < border < 1e-30


@expects_warnings("the trainer ignores")
def test_the_border_names_its_mode_without_which_ncnn_cannot_load_it(tmp_path):
    (export,) = yoloconv.convert(*write(tmp_path), tmp_path / "m.onnx", trained_with=TRAINER)
    (pad,) = (node for node in onnx.load(export.path).graph.node if node.op_type == "Pad")
    assert onnx.helper.get_node_attr_value(pad, "mode") == b"constant"


@expects_warnings("the trainer ignores")
def test_other_kinds_of_export_and_every_command(tmp_path, cli):
    cfg, weights = write(tmp_path)
    for name, options in {"raw.tflite": {"outputs": "raw"}, "any.onnx": {"size": "any"}}.items():
        yoloconv.convert(cfg, weights, tmp_path / name, trained_with=TRAINER, **options)
    rows = trainers_rows()
    for model in (weights, tmp_path / "raw.tflite", tmp_path / "any.onnx"):
        found = yoloconv.Detector(model, trained_with=TRAINER, threshold=0.01)(IMAGE)
        assert found.scores[0] == pytest.approx((rows[:, 4:5] * rows[:, 5:]).max(), abs=1e-5)
    assert "control_channels" in cli("inspect", cfg, "--trained-with", TRAINER).out
    assert (
        cli("verify", tmp_path / "any.onnx", "--cfg", cfg, "--weights", weights, "--trained-with", TRAINER).status == 0
    )


def test_a_cfg_that_was_adapted_for_darknet_gets_one_logistic(tmp_path):
    text = "[net]\nwidth=2\nheight=2\nchannels=3\n"
    text += "[convolutional]\nfilters=6\nactivation={}\n[yolo]\nclasses=1\nanchors=2,2\n{}"
    (tmp_path / "m.weights").write_bytes(np.array([0, 2, 5, 0, 0], "<i4").tobytes() + bytes(4 * 24))
    for parts in (("linear", ""), ("logistic", "new_coords=1\nscale_x_y=2")):
        (tmp_path / "m.cfg").write_text(text.format(*parts))
        (export,) = yoloconv.convert(tmp_path / "m.cfg", None, tmp_path / "m.tflite", trained_with=TRAINER)
        assert outputs_of(export.path, IMAGE[:2, :2])[0]["detections"][0].tolist() == [0.5, 0.5, 2, 2, 0.5, 0.5]


@expects_warnings("the trainer ignores")
def test_weights_that_lack_the_implicit_values_are_refused(tmp_path):
    with pytest.raises(yoloconv.WeightsError, match="lacks just the values of the implicit layers"):
        yoloconv.convert(*write(tmp_path, implicit=()), tmp_path / "m.tflite", trained_with=TRAINER)


def test_the_option_is_suggested(tmp_path, cli):
    for cfg in (write(tmp_path)[0], FAULTS / "darknet" / "silu.cfg", FAULTS / "darknet" / "scaled-pytorch.cfg"):
        assert f"--trained-with {TRAINER}" in cli("inspect", cfg).err
        assert "--trained-with" not in cli("inspect", cfg, "--trained-with", TRAINER).err
    assert not cli("inspect", "yolov4").err


@pytest.mark.parametrize(("fine_first", "is_asked"), [(True, True), (False, False)])
def test_a_leaky_cfg_with_its_signs_is_asked_about(fine_first, is_asked, cli, tmp_path):
    between = "[route]\nlayers=-3\n" + (CONV if fine_first else "[upsample]\nstride=2\n")
    text = NET + CONV + head(extra="scale_x_y=1.05\n") + between + head(extra="scale_x_y=1.05\n")
    command = "convert", *make_model(tmp_path, text), "-o", tmp_path / "m.onnx"
    done = cli(*command)
    assert (done.status, "Which code trained it?" in done.err) == ((2, True) if is_asked else (0, False))
    assert cli(*command, "--trained-with", "darknet").status == 0
