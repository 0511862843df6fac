"""Ways in which other converters have failed their users. Those of TFLite are in test_tflite.py."""

import struct

import numpy as np
import pytest

import yoloconv
from tests.support import CONV, NET, SUFFIXES, TINY, head, make_model, outputs_of, rows_of
from yoloconv.darknet.layers import Shape
from yoloconv.formats.tensorflow.reader import read_graph_def
from yoloconv.reference.synthetic import builtin_image

IMAGE = builtin_image(Shape(3, 32, 48))
REGION = NET + CONV + "[conv]\nfilters=6\nactivation=linear\n[region]\nclasses=1\nanchors=1,2\nsoftmax=1\n"


def zero_everything(weights):
    for blocks in weights:
        for name in {"kernel", "bias", "mean"}.intersection(blocks):
            blocks[name][:] = 0


def logistic(x):
    return 1 / (1 + np.exp(-x))


@pytest.mark.parametrize("text", [NET + CONV + head(classes=1), REGION], ids=["yolo", "region"])
def test_both_header_lengths_give_equal_outputs(text, tmp_path):
    cfg, weights = make_model(tmp_path, text)
    old = tmp_path / "old.weights"
    old.write_bytes(struct.pack("<3iI", 0, 1, 0, 7) + weights.read_bytes()[20:])
    exports = [yoloconv.convert(cfg, path, path.with_suffix(".pb"))[0] for path in (weights, old)]
    np.testing.assert_array_equal(*(outputs_of(export.path, IMAGE)[0]["detections"] for export in exports))


@pytest.mark.parametrize("classes", [1, 3])
def test_classes_come_from_the_cfg(classes, tmp_path):
    assert rows_of(tmp_path, NET + CONV + head(classes), IMAGE).shape == (768, 5 + classes)
    with pytest.raises(yoloconv.NamesError, match=f"has 80 names, but the model has {classes} classes"):
        yoloconv.convert(tmp_path / "model.cfg", None, tmp_path / "m.pb", names="coco")


@pytest.mark.parametrize(("classes", "fault", "size"), [(1, "short", "3,876"), (20, "long", "5,244")])
def test_size_mismatch_gives_both_sizes_and_the_class_count(classes, fault, size, tmp_path):
    cfg, _ = make_model(tmp_path)
    _, weights = make_model(tmp_path, NET + CONV + CONV + head(classes), name="other")
    with pytest.raises(
        yoloconv.WeightsError, match=f"(?s)too {fault}: it has {size} bytes.*needs 4,020.*with classes={classes}\\."
    ):
        yoloconv.convert(cfg, weights, tmp_path / "m.pb")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"\n<!DOCTYPE html>\n<html>", "HTML page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"", "is empty"),
    ],
)
def test_a_failed_download(data, message, tmp_path):
    cfg, weights = make_model(tmp_path)
    weights.write_bytes(data)
    with pytest.raises(yoloconv.WeightsError, match=message):
        yoloconv.convert(cfg, weights, tmp_path / "m.pb")


@pytest.mark.parametrize(
    ("mask", "sizes"), [("0,1,2", [[10, 14], [23, 27], [37, 58]]), ("1,2,3", [[23, 27], [37, 58], [81, 82]])]
)
def test_mask_picks_the_anchors(mask, sizes, tmp_path):
    rows = rows_of(tmp_path, NET + CONV + head(1, "10,14, 23,27, 37,58, 81,82", mask), IMAGE, zero_everything, ".pb")
    np.testing.assert_allclose(rows[:3, 2:4], sizes)


def test_custom_anchors(tmp_path):
    np.testing.assert_allclose(
        rows_of(tmp_path, NET + CONV + head(1, "7,90, 90,7"), IMAGE, zero_everything)[:2, 2:4], [[7, 90], [90, 7]]
    )


@pytest.mark.parametrize("order", [[2], [0, 1, 2], [2, 1, 0], [0, 1, 2, 3], [3, 2, 1, 0]])
def test_any_number_of_heads_in_any_order(order, tmp_path):
    heads = "".join(f"[route]\nlayers={layer}\n" + head(1, "1,1, 2,2, 3,3, 4,4", str(layer)) for layer in order)
    rows = rows_of(tmp_path, NET + CONV * 4 + heads, IMAGE, zero_everything, ".pb")
    assert rows[:, 2].tolist() == [layer + 1 for layer in order for _ in range(384 // 4**layer)]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_non_square_upsampling_keeps_a_hot_cell_in_place(suffix, tmp_path):
    text = "[net]\nwidth=96\nheight=64\nchannels=1\n"
    text += "[maxpool]\nstride=8\n[maxpool]\nstride=2\n[upsample]\n[route]\nlayers=-1,0\n"

    def both_maps_raise_objectness(weights):
        zero_everything(weights)
        weights[4]["kernel"][4] = 5

    image = np.zeros((64, 96, 1), np.uint8)
    image[10, 75] = 255
    rows = rows_of(tmp_path, text + head(1, "5,5", "0"), image, both_maps_raise_objectness, suffix)
    assert rows[rows[:, 4].argmax(), :2].tolist() == [76, 12]
    assert rows[rows[:, 4] > 0.9, :2].tolist() == [[68, 4], [76, 4], [68, 12], [76, 12]]


def test_gray_model_takes_gray_and_colour_images(tmp_path):
    detector = yoloconv.Detector(make_model(tmp_path, TINY.replace("channels=3", "channels=1"))[1], threshold=0.1)
    red = np.zeros((32, 48, 3), np.uint8)
    red[8:20, 10:30, 0] = 255
    from_colour, from_gray = detector(red), detector(np.where(red[..., 0], 76, 0).astype(np.uint8))
    assert len(from_gray) > 0 and list(from_colour) == list(from_gray)


def test_batch_norm_epsilon(tmp_path):
    variances = np.array([1, 1, 1, 1, 1e-6, 1e-5, 1e-4, 1e-3])

    def only_the_mean_counts(weights):
        zero_everything(weights)
        weights[0]["gamma"][:], weights[0]["mean"][:], weights[0]["variance"][:] = 1, -0.004, variances

    text = NET + "[conv]\nfilters=8\nbatch_normalize=1\nactivation=linear\n[yolo]\nclasses=3\nanchors=1,1\n"
    rows = rows_of(tmp_path, text, IMAGE, only_the_mean_counts, ".pb")
    np.testing.assert_allclose(rows[0, 4:], logistic(0.004 / np.sqrt(variances[4:] + 1e-5)), atol=1e-6)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_stride_one_pool_on_a_negative_map(suffix, tmp_path):
    text = "[net]\nwidth=5\nheight=5\nchannels=3\n[conv]\nfilters=6\nactivation=linear\n"
    text += "[maxpool]\nsize=2\nstride=1\n[yolo]\nclasses=1\nanchors=1,1\n"

    def negative(weights):
        weights[0]["kernel"][:], weights[0]["bias"][:] = 0, -2

    np.testing.assert_allclose(
        rows_of(tmp_path, text, IMAGE[:5, :5], negative, suffix)[:, 4], [logistic(-2)] * 25, atol=1e-6
    )


def test_new_coords(tmp_path):
    def three_quarters(weights):
        weights[1]["kernel"][:], weights[1]["bias"][:] = 0, np.log(3)

    text = NET + CONV + head(1, "4,8", "0", "new_coords=1\nscale_x_y=2\n").replace("linear", "logistic")
    np.testing.assert_allclose(
        rows_of(tmp_path, text, IMAGE, three_quarters, ".pb")[1], [4, 2, 9, 18, 0.75, 0.75], atol=1e-5
    )


def test_every_optional_key_left_out(tmp_path):
    rows = rows_of(tmp_path, NET + "[convolutional]\nfilters=25\n[maxpool]\n[yolo]\n", IMAGE, zero_everything, ".pb")
    score, side = logistic(0.5), 0.5 * np.exp(0.5)
    np.testing.assert_allclose(rows[0], [score, score, side, side] + [score] * 21, atol=1e-6)


def test_default_graph_is_plain_and_runs_on_a_cpu(tmp_path):
    (export,) = yoloconv.convert(*make_model(tmp_path), tmp_path / "m.pb")
    nodes = read_graph_def(export.path).node
    assert {node.attr["data_format"].s for node in nodes if "data_format" in node.attr} == {b"NHWC"}
    assert not any(
        node.device or any(word in node.op for word in ("Var", "Switch", "Merge", "BatchNorm")) for node in nodes
    )
    first, other, again = (outputs["detections"] for outputs in outputs_of(export.path, IMAGE, 255 - IMAGE, IMAGE))
    np.testing.assert_allclose(first, again, atol=1e-5)
    assert np.abs(first - other).max() > 0.01
