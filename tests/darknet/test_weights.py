"""Weights files that only look wrong are taken, and the others are explained."""

import io
import struct
import zipfile

import numpy as np
import pytest

import yoloconv
from tests.support import (
    CONV,
    FAULTS,
    NET,
    PROBES,
    SAMPLES,
    SUFFIXES,
    TINY,
    assert_matches_darknet,
    expects_warnings,
    head,
    informs,
    make_model,
    network_of,
    outputs_of,
)
from yoloconv import CfgError, WeightsError
from yoloconv.darknet.layers import Shape
from yoloconv.darknet.weights import read_weights
from yoloconv.importing.loader import import_model
from yoloconv.reference.synthetic import builtin_image

IMAGE = builtin_image(Shape(3, 32, 48))


REGION = NET + CONV + "[conv]\nfilters=6\nactivation=linear\n[region]\nclasses=1\nanchors=1,2\nsoftmax=1\n"


@pytest.mark.parametrize("text", [NET + CONV + head(classes=1), REGION], ids=["yolo", "region"])
def test_both_header_lengths_give_equal_outputs(text, tmp_path):
    cfg, weights = make_model(tmp_path, text)
    old = tmp_path / "old.weights"
    old.write_bytes(struct.pack("<3iI", 0, 1, 0, 7) + weights.read_bytes()[20:])
    exports = [yoloconv.convert(cfg, path, path.with_suffix(".pb"))[0] for path in (weights, old)]
    np.testing.assert_array_equal(*(outputs_of(export.path, IMAGE)[0]["detections"] for export in exports))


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


FILES = FAULTS / "darknet"


def assert_converts_like(golden, cfg, weights, folder):
    golden = np.load(FILES / golden)
    for export in yoloconv.convert(FILES / cfg, FILES / weights, [folder / f"m{suffix}" for suffix in SUFFIXES]):
        assert_matches_darknet(outputs_of(export.path, golden["image"])[0]["detections"], golden)


@pytest.mark.parametrize(("name", "length"), [("header20-version0", 20), ("header16-version02", 16)])
def test_a_header_of_the_other_length(name, length, tmp_path):
    with informs(f"only one of {length} fits"):
        assert_converts_like("base.npz", "base.cfg", f"{name}.weights", tmp_path)


def test_four_bytes_lost_or_gained_at_the_end_are_not_taken_for_that(tmp_path):
    data = (FILES / "base.weights").read_bytes()
    for changed, message in (
        (data[:-4], "too short"),
        (struct.pack("<4i", 0, 1, 0, 7) + data[20:] + bytes(4), "too long"),
    ):
        (tmp_path / "m.weights").write_bytes(changed)
        with pytest.raises(yoloconv.WeightsError, match=message):
            import_model(FILES / "base.cfg", tmp_path / "m.weights")


def test_a_slightly_negative_variance(tmp_path):
    assert_converts_like("tiny-negative-variance.npz", "base.cfg", "tiny-negative-variance.weights", tmp_path)


def test_weights_that_overflow_on_a_lively_image(tmp_path):
    assert_converts_like("overflow.npz", "overflow.cfg", "overflow.weights", tmp_path)
    result = yoloconv.verify(tmp_path / "m.onnx", FILES / "overflow.cfg", images=SAMPLES)
    assert result.passed
    assert result.overflows > 0
    assert "only the finite values are compared" in str(result)


def zipped(name):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr(name, "x" * 100)
    return data.getvalue()


def blank_weights(path, size):
    with path.open("wb") as file:
        file.write(struct.pack("<3iQ", 0, 2, 0, 0))
        file.truncate(size)
    return path


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (zipped("archive/data.pkl"), "PyTorch checkpoint is damaged"),
        (zipped("yolov3.weights"), "zip archive"),
        (b"\x80\x02\x8a\nl\xfc\x9cF\xf9 j\xa8P\x19.", "PyTorch"),
        (TINY.encode("utf-16"), "whether the two are swapped"),
        (b"\0\0\0", "less than a header"),
        (b"Quota exceeded for this file, try later", "does not start like a Darknet weights file"),
    ],
    ids=range(6),
)
def test_other_files_named_weights(data, message, tmp_path):
    cfg, weights = make_model(tmp_path)
    weights.write_bytes(data)
    with pytest.raises(WeightsError, match=message):
        import_model(cfg, weights)


def test_swapped_arguments(tmp_path):
    cfg, weights = make_model(tmp_path)
    with pytest.raises(CfgError, match="whether the two are swapped"):
        import_model(weights, cfg)


@pytest.mark.parametrize(
    ("size", "message"),
    [
        (35434956, "too long.* They fit yolov3-tiny with classes=80"),
        (
            20 + 4 * (8 * 27 + 32),
            r"ends just before layer 1 \[convolutional\] \(line 12\). This is a backbone-only file",
        ),
        (1502, r"it has 1,502 bytes.* needs 4,020. The file ends inside layer 1 .*cut off"),
        (4020 + 4 * 8 * 9, "fit this cfg with classes=7"),
        (4020 - 4 * 8 * 18, "fit this cfg with channels=1"),
    ],
)
def test_wrong_size_is_explained(size, message, tmp_path):
    cfg, weights = make_model(tmp_path)
    with pytest.raises(WeightsError, match=message):
        import_model(cfg, blank_weights(weights, size))


@pytest.mark.parametrize(
    ("block", "value", "message"),
    [
        ("kernel", np.nan, "1 NaN or infinite"),
        ("bias", np.inf, "1 NaN or infinite"),
        ("variance", -1, "1 negative variances"),
    ],
)
def test_diverged_training(block, value, message, tmp_path):
    files = make_model(tmp_path, edit=lambda weights: weights[1][block].put(3, value))
    with pytest.raises(WeightsError, match=rf"layer 1 \[convolutional\] \(line 12 of the cfg\) has {message}"):
        import_model(*files)


def test_huge_values_are_named_as_the_cause_of_a_failed_verification(tmp_path):
    data = (PROBES / "activations_common.weights").read_bytes()
    damaged = tmp_path / "m.weights"
    damaged.write_bytes(data[:20] + struct.pack("<f", 1e28) + data[24:])
    # The tolerance makes it fail also in an engine that copes with such a value.
    with pytest.raises(WeightsError, match=r"m.weights: layer 0 .* 1e\+28 in its bias"):
        yoloconv.convert(PROBES / "activations_common.cfg", damaged, tmp_path / "m.tflite", tolerance=1e-12)
    assert not (tmp_path / "m.tflite").exists()
    yoloconv.convert(PROBES / "activations_common.cfg", damaged, tmp_path / "m.tflite", verify=False)
    with pytest.raises(WeightsError, match=r"m.weights: layer 0 .* 1e\+28 in its bias"):
        yoloconv.verify(tmp_path / "m.tflite", PROBES / "activations_common.cfg", damaged, tolerance=1e-12)


@expects_warnings("has no activation")
def test_connected_matrices_are_transposed_by_the_header(tmp_path):
    network = network_of(tmp_path, "[net]\nwidth=1\nheight=1\nchannels=3\n[connected]\noutput=2\n[softmax]\n")
    values = np.arange(8, dtype="<f4").tobytes()
    for minor, kernel in ((2, [[2, 3, 4], [5, 6, 7]]), (1001, [[2, 4, 6], [3, 5, 7]])):
        (tmp_path / "w").write_bytes(struct.pack("<3iQ", 0, minor, 0, 0) + values)
        assert read_weights(tmp_path / "w", network)[0]["kernel"].tolist() == kernel
