"""Layers and options that no probe covers, against values worked out by hand."""

import numpy as np
import pytest

import yoloconv
from tests.support import CONV, NET, SUFFIXES, expects_warnings, head, make_model, network_of, rows_of
from yoloconv.darknet.layers import Shape
from yoloconv.reference.forward import run_layer
from yoloconv.reference.synthetic import builtin_image

BLANK = np.zeros((32, 48, 3), np.uint8)


def last_layer(folder, text, *inputs, weights=None):
    network = network_of(folder, text)
    return run_layer(
        network.layers[-1], [np.array(x, np.float32) for x in inputs], [weights or {}] * len(network.layers)
    )


def with_logits(values, layer=1):
    def edit(weights):
        weights[layer]["kernel"][:] = 0
        weights[layer]["bias"][:] = values

    return edit


@expects_warnings("has no detection head")
def test_relu6(tmp_path):
    assert last_layer(tmp_path, NET + "[activation]\nactivation=relu6\n", [[[-1, 3, 7]]]).tolist() == [[[0, 3, 6]]]


@expects_warnings("has no detection head")
def test_shortcut_from_a_larger_map_skips_cells(tmp_path):
    text = (
        "[net]\nwidth=4\nheight=4\nchannels=1\n[dropout]\n[maxpool]\nstride=2\n[shortcut]\nfrom=0\nalpha=2\nbeta=10\n"
    )
    assert last_layer(tmp_path, text, np.ones((1, 2, 2)), np.arange(16).reshape(1, 4, 4)).tolist() == [
        [[2, 22], [82, 102]]
    ]


@expects_warnings("differs in size", "has no detection head")
def test_shortcut_from_a_smaller_map_touches_only_its_cells(tmp_path):
    text = "[net]\nwidth=2\nheight=1\nchannels=1\n[dropout]\n[upsample]\n[shortcut]\nfrom=0\n"
    assert last_layer(tmp_path, text, np.ones((1, 2, 4)), [[[10, 20]]]).tolist() == [[[11, 1, 21, 1], [1, 1, 1, 1]]]


@expects_warnings("has no detection head")
def test_reverse_reorg_undoes_reorg3d(tmp_path):
    x = np.arange(3 * 32 * 48).reshape(3, 32, 48)
    packed = last_layer(tmp_path, NET + "[reorg3d]\nstride=2\n", x)
    assert (last_layer(tmp_path, NET + "[reorg3d]\nstride=2\n[reorg]\nstride=2\nreverse=1\n", packed) == x).all()


def test_softmax_groups_and_temperature(tmp_path):
    text = "[net]\nwidth=2\nheight=1\nchannels=2\n[softmax]\ngroups=2\ntemperature=2\n"
    result = last_layer(tmp_path, text, [[[0, 2 * np.log(3)]], [[5, 5]]])
    np.testing.assert_allclose(result.ravel(), [0.25, 0.75, 0.5, 0.5], atol=1e-6)


@pytest.mark.parametrize(("point", "centre"), [("center", [1, 1]), ("left_top", [4, 5]), ("right_bottom", [-2, -3])])
def test_gaussian_yolo_point(point, centre, tmp_path):
    text = (
        NET
        + CONV
        + f"[conv]\nfilters=10\nactivation=linear\n[Gaussian_yolo]\nclasses=1\nanchors=6,8\nyolo_point={point}\n"
    )
    np.testing.assert_allclose(rows_of(tmp_path, text, BLANK, with_logits(0))[0], [*centre, 6, 8, 0.5, 0.25], atol=1e-5)


@expects_warnings("class values stay raw")
@pytest.mark.parametrize(("logit", "objectness"), [(-0.1, 0), (np.log(3), 0.75)])
def test_region_with_raw_classes_and_classfix(logit, objectness, tmp_path):
    text = NET + CONV + "[conv]\nfilters=7\nactivation=linear\n[region]\nclasses=2\nanchors=3,4\nclassfix=-1\n"
    rows = rows_of(tmp_path, text, BLANK, with_logits([0, 0, 0, 0, logit, 1.5, -2]))
    np.testing.assert_allclose(rows[0], [1, 1, 6, 8, objectness, 1.5, -2], atol=1e-5)


@expects_warnings("differs in size", "dontloadscales", "has no activation", "is empty")
@pytest.mark.parametrize(
    "middle",
    [
        "[conv]\nfilters=4\nbatch_normalize=1\ndontloadscales=1\nactivation=relu6\n",
        "[conv]\nfilters=4\ncbn=1\n",
        "[conv]\nfilters=16\ngroups=8\nsize=3\npad=1\ndilation=2\nstride_x=2\n",
        "[maxpool]\nstride=2\n[shortcut]\nfrom=0\nalpha=.5\nbeta=2\nactivation=mish\n",
        "[upsample]\nstride=3\n[conv]\nfilters=11\n[shortcut]\nfrom=0\nalpha=3\n",
        "[reorg]\nstride=2\nreverse=1\n",
        "[maxpool]\nmaxpool_depth=1\nout_channels=3\n",
        "[implicit]\nfilters=3\natoms=4\n",
        "[conv]\nfilters=0\n[route]\nlayers=-1,-2\n",
        "[softmax]\ngroups=4\ntemperature=.5\n",
    ],
)
def test_every_format_agrees_with_the_reference(middle, tmp_path):
    files = make_model(tmp_path, NET + CONV + middle + head())
    for export in yoloconv.convert(*files, [tmp_path / f"m{suffix}" for suffix in SUFFIXES], batch=2):
        assert export.verification.max_score_error < 1e-4
        assert export.verification.max_box_error < 1e-3


def test_yolov1_with_softmax_and_no_sqrt(tmp_path):
    text = (
        NET + CONV + "[connected]\noutput=7\nactivation=linear\n[detection]\nside=1\nclasses=2\ncoords=4\nsoftmax=1\n"
    )
    rows = rows_of(tmp_path, text, BLANK, with_logits([0, np.log(3), 0.9, 0.5, 0.25, 0.5, 0.75]))
    np.testing.assert_allclose(rows, [[24, 8, 24, 24, 0.9, 0.25, 0.75]], atol=1e-5)


IMAGE = builtin_image(Shape(3, 32, 48))


def zero_everything(weights):
    for blocks in weights:
        for name in {"kernel", "bias", "mean"}.intersection(blocks):
            blocks[name][:] = 0


def logistic(x):
    return 1 / (1 + np.exp(-x))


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


@expects_warnings("has no activation", "too few anchors")
def test_every_optional_key_left_out(tmp_path):
    rows = rows_of(tmp_path, NET + "[convolutional]\nfilters=25\n[maxpool]\n[yolo]\n", IMAGE, zero_everything, ".pb")
    score, side = logistic(0.5), 0.5 * np.exp(0.5)
    np.testing.assert_allclose(rows[0], [score, score, side, side] + [score] * 21, atol=1e-6)
